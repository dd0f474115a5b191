//! Where facts come from: watches that fill a trimmed cache, and live reads for what it lacks.

mod config;
mod kind;
mod live;
mod releases;
mod routed;
mod source;
mod space;
mod survey;
mod watch;
mod world;

pub use config::Config;
pub use kind::{Key, Kind, StoredMesh};
pub use source::{Source, Unavailable};
pub use survey::survey;
pub use watch::watch;
pub use world::World;
