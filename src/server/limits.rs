//! How many connections each port may have, and how much memory the cache.

use rustix::process::{Resource, getrlimit};

/// The most connections to the webhook. Each can buffer 54 KiB of incomplete headers, and this many stay
/// within a quarter of the chart's memory limit.
const MOST_FOR_THE_WEBHOOK: usize = 1024;

pub const ADMIN_CONNECTIONS: usize = 32;

/// File descriptors reserved for the watches, the controller's writes, certificate files and the runtimes.
const OTHER_FILES: usize = 96;

/// The lowest connection limit. With fewer, one API server's connections would evict each other.
const FEWEST: usize = 8;

pub fn webhook_connections() -> usize {
    match getrlimit(Resource::Nofile).current {
        Some(files) => within(usize::try_from(files).unwrap_or(usize::MAX)),
        None => MOST_FOR_THE_WEBHOOK,
    }
}

/// The connection limit for a limit of `files` descriptors. Each request may open a second connection, to the
/// API server.
fn within(files: usize) -> usize {
    (files.saturating_sub(ADMIN_CONNECTIONS + OTHER_FILES) / 2).clamp(FEWEST, MOST_FOR_THE_WEBHOOK)
}

/// The cache gets half of the memory. The rest is for the program, for requests, and for decoding large objects.
pub fn cache_bytes(memory_limit_mib: usize) -> usize {
    memory_limit_mib.saturating_mul(1 << 20) / 2
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_cap_is_below_both_the_file_limit_and_the_memory_limit() {
        assert_eq!(
            [64, 256, 1024, 1 << 20].map(super::within),
            [8, 64, 448, 1024]
        );
    }
}
