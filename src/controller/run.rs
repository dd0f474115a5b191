//! The controller's loop: it starts the reconciles that the queue allows, and schedules their next ones.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::channel::mpsc::UnboundedReceiver;
use futures::future::OptionFuture;
use futures::stream::FuturesUnordered;
use kube::Client;
use tokio::time::{sleep, sleep_until};
use tracing::Instrument;

use super::disputes::Disputes;
use super::lease::Leadership;
use super::metrics::Metrics;
use super::quota::Quotas;
use super::reconcile::Reconcile;
use super::schedule::{Next, Queue, Throttle};
use crate::cache::{Key, Kind, Priority, Reader};

pub struct Controller {
    client: Client,
    reader: Arc<Reader>,
    metrics: Metrics,
    leadership: Leadership,
    quotas: Quotas,
}

/// What one cluster's reconciles pass on to each other.
#[derive(Default)]
struct Memory {
    throttle: Throttle,
    disputes: Disputes,
    /// The time of the latest retry that was asked for. The timers of earlier ones are ignored.
    retry: Option<Instant>,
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
            quotas: Quotas::default(),
        }
    }

    /// Runs for ever. `touched` names the RayClusters whose snapshots may have changed.
    pub async fn run(self, touched: UnboundedReceiver<(Key, Priority)>) {
        self.reader.filled().await;
        tokio::select! {
            () = self.work(touched) => {}
            () = self.metrics.export_leadership(&self.leadership) => {}
        }
    }

    async fn work(&self, mut touched: UnboundedReceiver<(Key, Priority)>) {
        let mut is_elected = self.leadership.is_elected.clone();
        is_elected.mark_changed();
        let mut queue = Queue::default();
        let mut memories: HashMap<Key, Memory> = HashMap::new();
        let mut reconciles = FuturesUnordered::new();
        let (mut pauses, mut retries) = (FuturesUnordered::new(), FuturesUnordered::new());
        loop {
            let now = Instant::now();
            while let Some((key, priority)) = queue.pop(now) {
                let memory = memories.remove(&key).unwrap_or_default();
                reconciles.push(self.visit(key, priority, memory));
            }
            let free_place = queue
                .next_free_place(now)
                .map(|time| sleep_until(time.into()));
            tokio::select! {
                Some(first) = touched.next() => {
                    let arrived = std::iter::from_fn(|| touched.try_recv().ok());
                    for (key, priority) in [first].into_iter().chain(arrived) {
                        queue.push(key, priority);
                    }
                }
                Ok(()) = is_elected.changed() => {
                    for key in self.every_cluster() {
                        queue.push(key, Priority::Normal);
                    }
                }
                Some((key, priority, memory, Next { pause, retry })) = reconciles.next() => {
                    queue.finish(&key);
                    pauses.push(after(pause, key.clone()));
                    if let Some(time) = retry {
                        let delay = time.saturating_duration_since(Instant::now());
                        retries.push(after(delay, (key.clone(), priority, time)));
                    }
                    if retry.is_some() || self.exists(&key) {
                        memories.insert(key, Memory { retry, ..memory });
                    }
                }
                Some(key) = pauses.next() => queue.release(key),
                Some((key, priority, time)) = retries.next() => {
                    if memories.get(&key).is_some_and(|memory| memory.retry == Some(time)) {
                        queue.push(key, priority);
                    }
                }
                Some(()) = OptionFuture::from(free_place) => {}
                else => return,
            }
        }
    }

    /// Every RayCluster, and every `RayMesh`, which may have outlived its cluster.
    fn every_cluster(&self) -> Vec<Key> {
        let index = self.reader.index();
        [index.keys(Kind::RayCluster), index.keys(Kind::RayMesh)].concat()
    }

    fn exists(&self, key: &Key) -> bool {
        self.reader
            .index()
            .cluster(&key.namespace, &key.name)
            .is_some()
    }

    async fn visit(
        &self,
        key: Key,
        priority: Priority,
        mut memory: Memory,
    ) -> (Key, Priority, Memory, Next) {
        if !*self.leadership.is_elected.borrow() {
            return (key, priority, Memory::default(), Next::default());
        }
        let span = tracing::info_span!("pass", namespace = key.namespace, cluster = key.name);
        let reconcile = Reconcile {
            client: &self.client,
            reader: &self.reader,
            leadership: &self.leadership,
            quotas: &self.quotas,
        };
        let run = reconcile.run(&key, &mut memory.throttle, &mut memory.disputes);
        let outcome = run.instrument(span.clone()).await;
        self.metrics.count(&outcome);
        let next = span.in_scope(|| memory.throttle.record(&outcome, Instant::now()));
        (key, priority, memory, next)
    }
}

async fn after<T>(delay: Duration, value: T) -> T {
    sleep(delay).await;
    value
}
