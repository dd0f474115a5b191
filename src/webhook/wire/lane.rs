//! Keeps costly work off the thread that admits Pods.
//!
//! An ordinary Pod takes microseconds, and is handled on the thread that received it. A large Pod, and any
//! other kind of object, is handled in the lane.

use std::future::poll_fn;
use std::pin::pin;
use std::task::ready;

use tokio::sync::Semaphore;
use tokio::task::block_in_place;

/// How many requests compute at once. The runtime needs a spare thread for each.
pub const LANE_WIDTH: usize = 2;

pub struct Lane(Semaphore);

impl Default for Lane {
    fn default() -> Self {
        Self(Semaphore::new(LANE_WIDTH))
    }
}

impl Lane {
    /// Runs `work`. While it is polled, the runtime moves its other tasks to another thread.
    ///
    /// Each poll takes a permit and returns it, so work that waits for the API server delays no other work.
    pub async fn run<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        let mut next_permit = pin!(self.0.acquire());
        poll_fn(|context| {
            // Acquiring cannot fail, since nothing closes the semaphore.
            let _permit = ready!(next_permit.as_mut().poll(context));
            next_permit.set(self.0.acquire());
            block_in_place(|| work.as_mut().poll(context))
        })
        .await
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, mpsc};
    use std::time::Duration;

    use futures::FutureExt;
    use tokio::sync::oneshot;

    use super::*;

    /// The work in the lane ends only after a later task has run on the runtime's one worker.
    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    async fn a_full_lane_holds_up_further_work_but_not_the_runtime() {
        let lane = Arc::new(Lane::default());
        let (mut releases, mut tasks) = (Vec::new(), Vec::new());
        for _ in 0..LANE_WIDTH {
            let ((release, released), lane) = (mpsc::channel::<()>(), Arc::clone(&lane));
            releases.push(release);
            let work = async move { released.recv_timeout(Duration::from_mins(1)) };
            tasks.push(tokio::spawn(async move { lane.run(work).await }));
        }
        while lane.0.available_permits() > 0 {
            tokio::task::yield_now().await;
        }
        let mut further = pin!(lane.run(async {}));
        assert_eq!(further.as_mut().now_or_never(), None);

        tokio::spawn(async move { drop(releases) });
        for task in tasks {
            assert_eq!(
                task.await.unwrap(),
                Err(mpsc::RecvTimeoutError::Disconnected)
            );
        }
        further.await;
    }

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    async fn work_that_waits_leaves_the_lane_and_needs_room_to_resume() {
        let lane = Lane::default();
        let (answer, answered) = oneshot::channel();
        let mut waiting = pin!(lane.run(answered));
        assert_eq!(waiting.as_mut().now_or_never(), None);

        let whole_lane = lane
            .0
            .try_acquire_many(LANE_WIDTH.try_into().unwrap())
            .unwrap();
        answer.send(7).unwrap();
        assert_eq!(waiting.as_mut().now_or_never(), None);
        drop(whole_lane);
        assert_eq!(waiting.await, Ok(7));
    }
}
