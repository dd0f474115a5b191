//! The threads of `raymesh serve`: one for each kind of work, so that none holds up a more urgent one.
//!
//! More threads would only hand requests to each other, and would cost memory on a node with many cores.

use std::time::Duration;

use tokio::runtime::{Builder, Runtime};

/// The controller thread's nice value. Competing with the other threads, it gets a tenth of a busy core.
const CONTROLLER_NICENESS: i32 = 10;

pub struct Threads {
    pub admission: Runtime,
    /// Runs the watches, and also the leader election, the certificates and the admin port.
    pub watches: Runtime,
    pub controller: Runtime,
}

impl Threads {
    pub fn start() -> std::io::Result<Self> {
        let admission = one_thread("admission").build()?;
        admission.spawn(keep_a_timer_pending());
        Ok(Self {
            admission,
            watches: one_thread("watches").build()?,
            controller: one_thread("controller").on_thread_start(lower_priority).build()?,
        })
    }
}

fn one_thread(name: &str) -> Builder {
    let mut builder = Builder::new_multi_thread();
    builder.thread_name(name).worker_threads(1).enable_all();
    builder
}

/// Keeps a one-second timer pending, so that the body timeout which nearly every request sets is never the
/// runtime's earliest timer. A new earliest timer costs a system call and another turn of the event loop.
async fn keep_a_timer_pending() {
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

/// Lowers the current thread's priority, which only Linux supports. On failure, admission is a bit slower.
fn lower_priority() {
    if cfg!(target_os = "linux") {
        _ = rustix::process::nice(CONTROLLER_NICENESS);
    }
}
