//! Every kind of finding. A code keeps its meaning for good, and is never used again.

use crate::api::{Finding, Severity};
use crate::ray::manifest::Meta;

#[derive(Debug)]
pub struct Rule {
    pub code: &'static str,
    pub severity: Severity,
    /// The reason of the `Ready` condition, if this makes it false.
    unready: Option<&'static str>,
}

pub const LEVEL_CANNOT_WORK: Rule =
    Rule { code: "RM020", severity: Severity::Error, unready: Some("LevelCannotWork") };
pub const SERVICE_NAME_TAKEN: Rule =
    Rule { code: "RM022", severity: Severity::Error, unready: Some("ServiceNameTaken") };
pub const RAY_START_NOT_FOUND: Rule = Rule { code: "RM030", severity: Severity::Warning, unready: None };
pub const NOT_ADOPTED: Rule =
    Rule { code: "RM060", severity: Severity::Warning, unready: Some("NotAdopted") };
pub const POD_NOT_ADMITTED: Rule =
    Rule { code: "RM061", severity: Severity::Warning, unready: Some("PodNotAdmitted") };
pub const NO_SIDECAR: Rule = Rule { code: "RM062", severity: Severity::Warning, unready: Some("NoSidecar") };
pub const LEVEL_HELD: Rule = Rule { code: "RM063", severity: Severity::Warning, unready: None };

pub const PORT_UNDECLARED: Rule =
    Rule { code: "RM064", severity: Severity::Warning, unready: Some("PortUndeclared") };
pub const OPERATOR_OUTSIDE_MESH: Rule =
    Rule { code: "RM065", severity: Severity::Warning, unready: Some("OperatorOutsideMesh") };
pub const MTLS_TURNED_OFF: Rule =
    Rule { code: "RM066", severity: Severity::Warning, unready: Some("MtlsTurnedOff") };
pub const USERS_RULE_APPLIES: Rule = Rule { code: "RM067", severity: Severity::Warning, unready: None };

pub const HEAD_PROXY_UNREACHABLE: Rule = Rule { code: "RM068", severity: Severity::Warning, unready: None };

const ALL: &[Rule] = &[
    LEVEL_CANNOT_WORK,
    SERVICE_NAME_TAKEN,
    RAY_START_NOT_FOUND,
    NOT_ADOPTED,
    POD_NOT_ADMITTED,
    NO_SIDECAR,
    LEVEL_HELD,
    PORT_UNDECLARED,
    OPERATOR_OUTSIDE_MESH,
    MTLS_TURNED_OFF,
    USERS_RULE_APPLIES,
    HEAD_PROXY_UNREACHABLE,
];

impl Rule {
    pub fn unready_reason(finding: &Finding) -> Option<&'static str> {
        ALL.iter().find(|rule| rule.code == finding.code)?.unready
    }

    pub(super) fn at(&self, kind: &str, object: &Meta, path: &str, message: String, fix: String) -> Finding {
        Finding {
            code: self.code.to_owned(),
            severity: self.severity,
            kind: kind.to_owned(),
            namespace: object.namespace.clone(),
            name: object.name.clone(),
            path: path.to_owned(),
            message,
            fix,
        }
    }
}
