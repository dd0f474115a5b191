//! What every command needs of its process: an exit status, its two output streams and a runtime.

use std::io::{ErrorKind, Write};

use super::terminal;

/// The exit status.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ExitStatus {
    Clean = 0,
    FoundFaults = 1,
    CouldNotWork = 2,
}

/// Writes to standard output. A reader that closes the pipe early, such as `head`, is no error.
pub fn print(text: &str) -> anyhow::Result<()> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// Writes to standard error. If that is closed there is nobody to tell, and the exit status still holds.
pub fn print_to_stderr(text: &str) {
    _ = std::io::stderr().write_all(text.as_bytes());
}

/// Writes one line, which may quote the input, to standard error.
pub fn tell(line: &str) {
    print_to_stderr(&format!("{}\n", terminal::line(line)));
}

pub fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?
        .block_on(work)
}
