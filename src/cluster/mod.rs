//! Where facts come from: watches that fill a trimmed cache, and live reads for what it lacks.

mod kind;
mod live;
mod source;
mod watch;
mod world;

pub use kind::{Key, Kind, StoredMesh};
pub use source::{Source, Unavailable};
pub use watch::watch;
pub use world::World;
