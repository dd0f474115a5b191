//! The work queue: it decides which cluster is reconciled, and when.

use std::convert::Infallible;
use std::sync::Arc;

use futures::channel::mpsc::UnboundedReceiver;
use futures::{FutureExt, StreamExt, stream};
use kube::Client;
use kube::api::DynamicObject;
use kube::runtime::controller::{self, Action, applier};
use kube::runtime::reflector::{ObjectRef, store::Writer};
use kube::runtime::watcher::Event;
use tokio::sync::watch;
use tracing::Instrument;

use super::lease::Leadership;
use super::metrics::Metrics;
use super::observed::Observed;
use super::reconcile::{Reconcile, ReconcileResult};
use super::throttle::Throttle;
use crate::cache::{Key, Kind, Reader};

/// How many clusters are reconciled concurrently. More would only queue at the API server, ahead of
/// admission's reads.
const CONCURRENCY: u16 = 4;

pub struct Controller {
    client: Client,
    reader: Arc<Reader>,
    metrics: Metrics,
    leadership: Leadership,
    throttle: Throttle,
}

impl Controller {
    pub fn new(
        client: Client,
        reader: Arc<Reader>,
        metrics: Metrics,
        leadership: Leadership,
    ) -> Self {
        Self {
            client,
            reader,
            metrics,
            leadership,
            throttle: Throttle::default(),
        }
    }

    /// Runs for ever. `touched` names the RayClusters whose snapshots may have changed.
    pub async fn run(self, touched: UnboundedReceiver<Key>) {
        self.reader.filled().await;
        let controller = Arc::new(self);

        // kube-runtime needs a store of its own for scheduling. This store holds only names, since the objects
        // are in the index.
        let resource = Kind::RayCluster.resource();
        let mut names = Writer::<DynamicObject>::new(resource.clone());
        names.apply_watcher_event(&Event::InitDone);
        let store = names.as_reader();
        let queue = stream::select(touched, controller.all_on_taking_over()).map(|key| {
            let stand_in = DynamicObject::new(&key.name, &resource).within(&key.namespace);
            let reference = ObjectRef::from_obj_with(&stand_in, resource.clone());
            if controller
                .reader
                .index()
                .cluster(&key.namespace, &key.name)
                .is_some()
            {
                names.apply_watcher_event(&Event::Apply(stand_in));
            } else {
                names.apply_watcher_event(&Event::Delete(stand_in));
                controller.throttle.forget(&key);
            }
            Ok::<_, Infallible>(reference)
        });

        let reconcile = |cluster: Arc<DynamicObject>, controller: Arc<Self>| {
            let text = |field: &Option<String>| field.clone().unwrap_or_default();
            let key = Key {
                namespace: text(&cluster.metadata.namespace),
                name: text(&cluster.metadata.name),
            };
            let span = tracing::info_span!("pass", namespace = key.namespace, cluster = key.name);
            async move { Ok::<_, Infallible>(controller.visit(&key).await) }
                .instrument(span)
                .boxed()
        };
        let config = controller::Config::default().concurrency(CONCURRENCY);
        // Errors are ignored: they occur only for clusters that were deleted while they were queued.
        let reconciles = applier(
            reconcile,
            |_, never, _| match *never {},
            Arc::clone(&controller),
            store,
            queue,
            config,
        );
        tokio::select! {
            _ = reconciles.count() => {}
            () = controller.metrics.export_leadership(&controller.leadership) => {}
        }
    }

    fn all_on_taking_over(&self) -> impl stream::Stream<Item = Key> {
        let mut is_leader = self.leadership.is_elected.clone();
        is_leader.mark_changed();
        let next = move |mut is_leader: watch::Receiver<bool>| async move {
            is_leader.changed().await.ok()?;
            let leads = *is_leader.borrow_and_update();
            let clusters = if leads {
                self.reader.index().keys(Kind::RayCluster)
            } else {
                Vec::new()
            };
            Some((stream::iter(clusters), is_leader))
        };
        stream::unfold(is_leader, next).flatten()
    }

    async fn visit(&self, key: &Key) -> Action {
        if !*self.leadership.is_elected.borrow() {
            return Action::await_change();
        }
        if let Some(wait) = self.throttle.wait(key) {
            return Action::requeue(wait);
        }
        // Take the copy in a separate statement, so that the index's lock is released before planning.
        let observed = Observed::take(&self.reader.index(), key, &self.reader.settings);
        let result = match observed {
            Some(observed) => {
                let reconcile = Reconcile {
                    client: &self.client,
                    leadership: &self.leadership,
                    settings: &self.reader.settings,
                    stale: self.reader.stale_kinds(),
                    is_retry: self.throttle.is_failing(key),
                    may_wake: observed.stored.is_waiting_for_us && self.throttle.may_wake(key),
                };
                reconcile.run(observed).await
            }
            None => ReconcileResult::default(),
        };
        self.metrics.count(&result);
        match self.throttle.record(key, &result) {
            Some(delay) => Action::requeue(delay),
            None => Action::await_change(),
        }
    }
}
