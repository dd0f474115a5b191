//! Keeps costly work off the thread that admits Pods.
//!
//! An ordinary Pod takes microseconds, and is handled on the thread that received it. A request that a tenant
//! can make costly runs on another thread, and queues only behind requests in the same lane.

use std::future::poll_fn;
use std::pin::pin;

use tokio::sync::Semaphore;
use tokio::task::block_in_place;

/// How many requests run concurrently in one lane. This bounds the number of threads, and the memory for
/// decoded objects.
const WIDTH: usize = 2;

pub struct Lane(Semaphore);

#[derive(Default)]
pub struct Lanes {
    /// Parsing the envelope of a large body, which tells what kind of object it holds.
    pub large_bodies: Lane,
    /// Large Pods, and those of clusters with very many groups or ports.
    pub costly_pods: Lane,
    /// Every kind other than Pod. If such a request times out, the API server proceeds without an answer.
    pub others: Lane,
}

impl Default for Lane {
    fn default() -> Self {
        Self(Semaphore::new(WIDTH))
    }
}

impl Lane {
    /// Runs `work` once the lane has room. While `work` is polled, the runtime moves its other tasks to
    /// another thread.
    pub async fn run<T>(&self, work: impl Future<Output = T>) -> T {
        // Nothing closes the semaphore.
        let _turn = self.0.acquire().await;
        let mut work = pin!(work);
        poll_fn(|context| block_in_place(|| work.as_mut().poll(context))).await
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, mpsc};
    use std::time::Duration;

    use super::*;

    /// The work in the lanes ends only after a later task has run on the runtime's one worker.
    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    async fn work_in_a_full_lane_holds_up_neither_the_runtime_nor_another_lane() {
        let lanes = Arc::new(Lanes::default());
        let (mut releases, mut tasks) = (Vec::new(), Vec::new());
        for _ in 0..=WIDTH {
            let ((release, released), lanes) = (mpsc::channel::<()>(), Arc::clone(&lanes));
            releases.push(release);
            let work = async move { released.recv_timeout(Duration::from_mins(1)) };
            tasks.push(tokio::spawn(async move { lanes.others.run(work).await }));
        }
        while lanes.others.0.available_permits() > 0 {
            tokio::task::yield_now().await;
        }
        let release_all = async move { drop(releases) };
        tokio::spawn(async move { lanes.costly_pods.run(release_all).await });
        for task in tasks {
            assert_eq!(task.await.unwrap(), Err(mpsc::RecvTimeoutError::Disconnected));
        }
    }
}
