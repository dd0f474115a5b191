//! The `raymesh` program.

/// An admission makes hundreds of small allocations, which cost glibc's allocator a fifth of its time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    raymesh::run()
}
