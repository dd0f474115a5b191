//! The `raymesh` program.

fn main() -> std::process::ExitCode {
    raymesh::run()
}
