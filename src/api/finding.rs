//! One thing that is wrong, in the form that users and their tools read.

use get_size2::GetSize;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Warning,
    Error,
}

/// Something that keeps Ray from working in the mesh, or may.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, GetSize)]
pub struct Finding {
    /// A stable code, such as RM001.
    pub code: String,
    /// An error certainly breaks the cluster. A warning is anything less.
    #[get_size(ignore)]
    pub severity: Severity,
    pub kind: String,
    pub namespace: String,
    pub name: String,
    /// The field at fault.
    pub path: String,
    /// What will happen.
    pub message: String,
    /// What to do about it.
    pub fix: String,
}
