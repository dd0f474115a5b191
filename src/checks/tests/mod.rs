//! The findings, as tables.

mod access;
mod ambient;
mod authorization;
mod findings;
mod mesh;
