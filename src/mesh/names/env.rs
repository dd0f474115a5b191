//! The environment variables that raymesh adds to a container.

use serde::Serialize;

/// The variable that gives a container its Pod's IP.
pub const POD_IP: FieldVariable = FieldVariable {
    name: "POD_IP",
    value_from: Source::FieldRef {
        api_version: "v1",
        field_path: "status.podIP",
    },
};

/// A variable with a literal value.
#[derive(Serialize)]
pub struct Variable<'a> {
    pub name: &'a str,
    pub value: &'a str,
}

/// A variable that the downward API fills.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct FieldVariable {
    pub name: &'static str,
    value_from: Source,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
enum Source {
    FieldRef {
        api_version: &'static str,
        field_path: &'static str,
    },
}
