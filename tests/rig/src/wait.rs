//! Waits on conditions, never for a fixed time.

use std::time::{Duration, Instant};

const INTERVAL: Duration = Duration::from_millis(100);

/// Far more than anything takes, so that only a real failure runs into it on a busy machine.
fn patience() -> Duration {
    Duration::from_secs(
        std::env::var("RAYMESH_PATIENCE_SECONDS").map_or(240, |seconds| seconds.parse().unwrap()),
    )
}

/// Tries until `attempt` succeeds. Its last error says what was seen instead.
#[track_caller]
pub fn eventually<T>(what: &str, mut attempt: impl FnMut() -> Result<T, String>) -> T {
    let started = Instant::now();
    loop {
        match attempt() {
            Ok(value) => return value,
            Err(seen) if started.elapsed() > patience() => {
                panic!("gave up waiting for {what}: {seen}")
            }
            Err(_) => std::thread::sleep(INTERVAL),
        }
    }
}

/// Reads until what is read passes `test`, and returns that.
#[track_caller]
pub fn until<T: std::fmt::Debug>(
    what: &str,
    mut read: impl FnMut() -> T,
    test: impl Fn(&T) -> bool,
) -> T {
    eventually(what, || {
        let seen = read();
        if test(&seen) {
            Ok(seen)
        } else {
            Err(format!("{seen:?}"))
        }
    })
}
