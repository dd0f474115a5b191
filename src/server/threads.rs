//! The threads of `raymesh serve`: one for each kind of work, so that none holds up a more urgent one.
//!
//! More would only pass requests to each other, and cost memory on a large node.

use std::time::Duration;

use tokio::runtime::{Builder, Runtime};

/// Against the other threads, this leaves the controller a tenth of a busy core.
const CONTROLLER_NICENESS: i32 = 10;

pub struct Threads {
    pub admission: Runtime,
    /// Also the Lease, the certificates and the admin port.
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

/// A timer that becomes the runtime's earliest costs a system call and another turn of its event loop. This one
/// is always earlier than the deadline for a request's body, which nearly every request has to set.
async fn keep_a_timer_pending() {
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

/// Only Linux gives each thread a priority of its own. Where that is refused, admission is a little slower.
fn lower_priority() {
    if cfg!(target_os = "linux") {
        _ = rustix::process::nice(CONTROLLER_NICENESS);
    }
}
