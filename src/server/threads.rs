//! The threads of `raymesh serve`: one for each kind of work, so that none holds up a more urgent one.
//!
//! More would only pass requests to each other, and cost memory on a large node.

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
        Ok(Self {
            admission: one_thread("admission").build()?,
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

/// Only Linux gives each thread a priority of its own. Where that is refused, admission is a little slower.
fn lower_priority() {
    if cfg!(target_os = "linux") {
        _ = rustix::process::nice(CONTROLLER_NICENESS);
    }
}
