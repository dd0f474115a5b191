//! The wait between the attempts of anything that is retried, and the rule for logging its failures.

use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

/// How long failures must last before they are logged. A brief failure is most often a lost race.
const QUIET_START: Duration = Duration::from_secs(2);

pub const BETWEEN_LOG_LINES: Duration = Duration::from_mins(1);

/// The state of one series of consecutive failures.
pub struct Backoff {
    policy: ExponentialBuilder,
    longest: Duration,
    delays: ExponentialBackoff,
    /// When a failure may next be logged, or `None` while nothing is failing.
    next_log_line: Option<Instant>,
}

/// What to do after one failure.
pub struct Retry {
    pub delay: Duration,
    pub should_log: bool,
}

impl Backoff {
    /// The delay doubles from `first` up to `longest`. There is no limit on the number of attempts.
    pub fn new(first: Duration, longest: Duration) -> Self {
        let policy = ExponentialBuilder::new()
            .with_min_delay(first)
            .with_max_delay(longest)
            .without_max_times();
        Self {
            policy,
            longest,
            delays: policy.build(),
            next_log_line: None,
        }
    }

    pub fn is_failing(&self) -> bool {
        self.next_log_line.is_some()
    }

    pub fn record_success(&mut self) {
        self.delays = self.policy.build();
        self.next_log_line = None;
    }

    pub fn record_failure(&mut self) -> Retry {
        self.record_failure_at(Instant::now())
    }

    fn record_failure_at(&mut self, now: Instant) -> Retry {
        let due = self.next_log_line.get_or_insert(now + QUIET_START);
        let should_log = now >= *due;
        if should_log {
            *due = now + BETWEEN_LOG_LINES;
        }
        Retry {
            delay: self.delays.next().unwrap_or(self.longest),
            should_log,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_run_of_failures_is_logged_soon_and_then_each_minute() {
        let mut backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(32));
        let start = Instant::now();
        for _ in 0..2 {
            let (mut elapsed, mut attempts, mut logged) = (0, Vec::new(), Vec::new());
            while elapsed < 130 {
                let retry = backoff.record_failure_at(start + Duration::from_secs(elapsed));
                attempts.push(elapsed);
                logged.extend(retry.should_log.then_some(elapsed));
                elapsed += retry.delay.as_secs();
            }
            assert_eq!(attempts, [0, 1, 3, 7, 15, 31, 63, 95, 127]);
            assert_eq!(logged, [3, 63, 127]);
            backoff.record_success();
            assert!(!backoff.is_failing());
        }
    }
}
