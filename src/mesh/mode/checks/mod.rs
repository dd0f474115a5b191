//! Checks on the annotations, and on membership of the mesh.

pub mod annotations;
pub mod membership;
pub mod mesh_settings;
