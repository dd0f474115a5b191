//! Limits the requests that are judged at once for one namespace.
//!
//! A small request can make raymesh read and hold a namespace's largest objects, which the size of its body
//! does not show. A request that needs no read is done before the next one begins, and never has to wait.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use super::body::{BUSY, Refusal};

const AT_ONCE: usize = 4;

/// How long a request waits for its turn, while its body takes memory that all namespaces share.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Turns(Mutex<HashMap<String, Weak<Semaphore>>>);

impl Turns {
    /// Waits for a turn, which lasts until the permit is dropped.
    pub async fn take(&self, namespace: &str) -> Result<OwnedSemaphorePermit, Refusal> {
        match timeout(PATIENCE, self.of(namespace).acquire_owned()).await {
            Ok(Ok(permit)) => Ok(permit),
            Ok(Err(_)) | Err(_) => Err(BUSY),
        }
    }

    fn of(&self, namespace: &str) -> Arc<Semaphore> {
        let mut by_namespace = self.0.lock();
        if let Some(in_use) = by_namespace.get(namespace).and_then(Weak::upgrade) {
            return in_use;
        }
        by_namespace.retain(|_, semaphore| semaphore.strong_count() > 0);
        let new = Arc::new(Semaphore::new(AT_ONCE));
        by_namespace.insert(namespace.to_owned(), Arc::downgrade(&new));
        new
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use futures::future::join_all;

    use super::*;

    #[tokio::test]
    async fn a_namespace_waits_only_for_its_own_requests_and_is_forgotten_after_them() {
        let turns = Turns::default();
        let mut held = join_all([(); AT_ONCE].map(|()| turns.take("busy"))).await;
        assert!(turns.take("busy").now_or_never().is_none());
        assert!(turns.take("other").now_or_never().is_some());
        held.pop();
        assert!(turns.take("busy").now_or_never().is_some());

        drop(held);
        let _last = turns.take("last").await;
        assert_eq!(turns.0.lock().len(), 1);
    }
}
