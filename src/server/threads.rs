//! The threads of `raymesh serve`: one for each kind of work, so that none holds up a more urgent one.
//!
//! More threads would only hand requests to each other, and would cost memory on a node with many cores.

use tokio::runtime::{Builder, Runtime};

use crate::webhook::LANE_WIDTH;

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
        Ok(Self {
            // Without this cap, a burst in the lane starts threads faster than they fall idle, and the
            // allocator keeps freed memory for each of them.
            admission: one_thread("admission")
                .max_blocking_threads(LANE_WIDTH)
                .build()?,
            watches: one_thread("watches").build()?,
            controller: one_thread("controller")
                .on_thread_start(lower_priority)
                .build()?,
        })
    }
}

fn one_thread(name: &str) -> Builder {
    let mut builder = Builder::new_multi_thread();
    builder.thread_name(name).worker_threads(1).enable_all();
    builder
}

/// Lowers the current thread's priority, which only Linux supports. On failure, admission is a bit slower.
fn lower_priority() {
    if cfg!(target_os = "linux") {
        _ = rustix::process::nice(CONTROLLER_NICENESS);
    }
}
