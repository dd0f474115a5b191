//! Logs: one JSON object a line, on standard error.

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

pub fn start(level: LevelFilter) {
    // Other libraries' logs are off at every level, because they print whole objects, including env values
    // and command lines.
    let targets = Targets::new().with_target("raymesh", level);
    let format = tracing_subscriber::fmt::layer()
        .json()
        .flatten_event(true)
        .with_span_list(false)
        .with_writer(std::io::stderr);
    tracing_subscriber::registry()
        .with(format)
        .with(targets)
        .init();
}
