//! One pass over one cluster: compare what is with what should be, and write only the difference.

use super::Controller;
use super::snapshot::Snapshot;
use super::writes::{Failure, Write};
use crate::index::Key;
use crate::owned::MeshService;

#[derive(Default)]
pub struct PassResult {
    pub writes: u32,
    pub pods: usize,
    pub failed: bool,
    /// Whether KubeRay has yet to notice that the webhook is back.
    pub is_waiting: bool,
}

pub async fn reconcile(controller: &Controller, key: &Key) -> PassResult {
    let mut outcome = PassResult::default();
    let Some(snapshot) = Snapshot::take(controller, key) else { return outcome };
    outcome.pods = snapshot.pods.len();

    // A first failure is most often a race with the cache, and not worth a word.
    let is_repeat = controller.throttle.failed_last_time(key);
    let mut send = async |writes: Vec<Write>| {
        let mut first_failure: Option<Failure> = None;
        for write in writes {
            outcome.writes += 1;
            if let Err(failure) = write.send(&controller.client, &snapshot.plan.cluster).await {
                outcome.failed = true;
                first_failure.get_or_insert(failure);
            }
        }
        first_failure.inspect(|failure| {
            if is_repeat {
                tracing::warn!(key.namespace, cluster = key.name, %failure, "a write failed again");
            }
        })
    };

    let service = MeshService::of(&snapshot.plan, &snapshot.around, &snapshot.pods);
    match send(snapshot.object_writes(service.as_ref())).await {
        Some(_) if !is_repeat => {}
        failure => _ = send(snapshot.status_writes(service.as_ref(), failure.as_ref())).await,
    }
    if snapshot.is_waiting_for_us && controller.throttle.may_wake(key) {
        send(snapshot.wake_kuberay().into_iter().collect()).await;
    }
    outcome.is_waiting = snapshot.is_waiting_for_us;
    outcome
}
