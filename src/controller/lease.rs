//! Leader election. Two leaders for a moment do no harm: both would write the same.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use kube::Client;
use kube_lease_manager::{LeaseCreateMode, LeaseManagerBuilder};
use tokio::sync::watch;

use crate::api::labels::MANAGER;
use crate::backoff::Backoff;

/// How long after its last renewal a dead leader is replaced.
const DURATION_SECONDS: u64 = 15;
/// How long before its end the Lease is renewed.
const GRACE_SECONDS: u64 = 8;

const FIRST_RETRY: Duration = Duration::from_millis(500);
const LONGEST_RETRY: Duration = Duration::from_secs(4);

/// Keeps `is_leader` true while this process holds the Lease in the client's namespace. Once `stop`
/// resolves it gives the Lease up.
pub async fn lead(client: Client, is_leader: watch::Sender<bool>, stop: impl Future<Output = ()>) {
    let mut stop = std::pin::pin!(stop);
    let (mut holds, task) = tokio::select! {
        manager = manager(&client) => manager.watch().await,
        () = &mut stop => return,
    };
    let relay = async {
        while holds.changed().await.is_ok() {
            let leads = *holds.borrow_and_update();
            if is_leader.send_if_modified(|led| std::mem::replace(led, leads) != leads) {
                tracing::info!(leads, "leadership changed");
            }
        }
    };
    tokio::select! {
        () = relay => {}
        () = stop => {}
    }
    is_leader.send_replace(false);
    // The manager releases the Lease when nobody listens any more.
    drop(holds);
    _ = task.await;
}

async fn manager(client: &Client) -> kube_lease_manager::LeaseManager {
    // Two processes can share a host name, and a restarted container also keeps its process id.
    let host = std::env::var("HOSTNAME").unwrap_or_else(|_| MANAGER.to_owned());
    let identity = format!("{host}-{:016x}", RandomState::new().hash_one(std::process::id()));
    let mut backoff = Backoff::new(FIRST_RETRY, LONGEST_RETRY);
    loop {
        let builder = LeaseManagerBuilder::new(client.clone(), MANAGER)
            .with_namespace(client.default_namespace())
            .with_identity(&identity)
            .with_duration(DURATION_SECONDS)
            .with_grace(GRACE_SECONDS)
            .with_create_mode(LeaseCreateMode::AutoCreate);
        // Replicas that start together race to create it, and the losers find it on their next try.
        let error = match builder.build().await {
            Ok(manager) => return manager,
            Err(error) => error,
        };
        let retry = backoff.record_failure();
        if retry.should_log {
            tracing::warn!(%error, "cannot set up the Lease; retrying");
        }
        tokio::time::sleep(retry.delay).await;
    }
}
