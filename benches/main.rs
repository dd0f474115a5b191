//! The benchmarks of `docs/performance.md`. Each part runs in a sandbox, and prints Markdown tables.
//!
//! Nothing here asserts a time. A run fails only if it would measure the wrong thing.

#![expect(clippy::cast_precision_loss, reason = "counts here are far below 2^52")]

mod admission;
mod adoption;
mod capture;
mod chart;
mod data_path;
mod fairness;
mod figures;
mod fleet;
mod floor;
mod load;
mod push;
mod scale_up;
#[expect(dead_code, reason = "the scenarios use more of it")]
#[path = "../tests/mesh/scene.rs"]
mod scene;
mod servers;
mod size;
mod stalls;

use rig::Sandbox;

fn main() {
    // Cargo adds `--bench`.
    let arguments: Vec<String> = std::env::args()
        .skip(1)
        .filter(|word| !word.starts_with("--"))
        .collect();
    if let [floor::COMMAND, address, cert, key] =
        Vec::from_iter(arguments.iter().map(String::as_str))[..]
    {
        return floor::serve(address, cert, key);
    }
    for part in &arguments {
        match part.as_str() {
            "admission" => Sandbox::part(part, false, admission::run),
            "size" => Sandbox::part(part, false, size::run),
            "push" => Sandbox::part(part, true, push::run),
            "scale-up" => Sandbox::part(part, false, scale_up::run),
            "fleet" => Sandbox::part(part, false, fleet::run),
            "fairness" => Sandbox::part(part, false, fairness::run),
            "mesh" => Sandbox::part(part, true, data_path::levels::run),
            "large" => Sandbox::part(part, true, data_path::tuning::large),
            "busy" => Sandbox::part(part, true, data_path::tuning::busy),
            "many" => Sandbox::part(part, true, data_path::tuning::many),
            "libraries" => Sandbox::part(part, true, data_path::libraries::run),
            "start" => Sandbox::part(part, true, data_path::start::run),
            "adoption" => Sandbox::part(part, true, adoption::run),
            _ => panic!("there is no part {part}; the Makefile lists them"),
        }
    }
}
