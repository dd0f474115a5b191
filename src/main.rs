//! The `raymesh` program.

/// An admission makes hundreds of small allocations, on which glibc's allocator is slow.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    raymesh::run()
}
