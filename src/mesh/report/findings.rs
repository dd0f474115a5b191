//! Gathers the findings for one object.

use std::collections::BTreeSet;

use crate::api::{Finding, Rule, Severity, annotations, rules};
use crate::mesh::snapshot::Snapshot;
use crate::model::k8s::Meta;

/// The longest text in a finding. Findings quote manifests, which may hold anything,
/// and end up in headers, logs and terminals.
const MAX_TEXT: usize = 700;

pub struct Report<'a> {
    kind: &'static str,
    meta: &'a Meta,
    /// If false, errors are downgraded to warnings, since nothing outside the mesh is refused.
    may_refuse: bool,
    findings: Vec<Finding>,
}

impl<'a> Report<'a> {
    pub fn new(kind: &'static str, meta: &'a Meta, may_refuse: bool) -> Self {
        Self {
            kind,
            meta,
            may_refuse,
            findings: Vec::new(),
        }
    }

    pub fn add_with_fix(
        &mut self,
        rule: &Rule,
        path: &str,
        message: impl AsRef<str>,
        fix: impl AsRef<str>,
    ) {
        let mut finding = rule.at(self.kind, self.meta, path, message.as_ref(), fix.as_ref());
        if !self.may_refuse {
            finding.severity = Severity::Warning;
        }
        self.findings.push(finding);
    }

    /// Adds a finding, downgraded to a warning unless it `is_certain`, since an error refuses the
    /// object or fails its check.
    pub fn add_if_certain_or_warn(
        &mut self,
        is_certain: bool,
        rule: &Rule,
        path: &str,
        message: &str,
        fix: &str,
    ) {
        self.add_with_fix(rule, path, message, fix);
        if !is_certain && let Some(finding) = self.findings.last_mut() {
            finding.severity = Severity::Warning;
        }
    }

    /// Adds a finding with the rule's general fix.
    pub fn add(&mut self, rule: &Rule, path: &str, message: impl AsRef<str>) {
        self.add_with_fix(rule, path, message, rule.fix);
    }

    /// Returns the findings, with those that admission denies first.
    pub fn finish(mut self) -> Vec<Finding> {
        self.findings
            .sort_by_key(|finding| !rules::is_denied(finding));
        self.findings
    }
}

impl Rule {
    pub fn at(&self, kind: &str, object: &Meta, path: &str, message: &str, fix: &str) -> Finding {
        Finding {
            code: self.code.to_owned(),
            severity: self.severity(),
            kind: kind.to_owned(),
            namespace: printable(&object.namespace),
            name: printable(object.name_or_prefix()),
            path: printable(path),
            message: printable(message),
            fix: printable(fix),
        }
    }
}

fn printable(text: &str) -> String {
    text.chars()
        .map(|c| if c.is_control() { ' ' } else { c })
        .take(MAX_TEXT)
        .collect()
}

/// Drops the codes that `raymesh.dev/ignore` lists on the object, on its cluster or on their
/// Namespace.
pub fn without_ignored(
    mut findings: Vec<Finding>,
    snapshot: &Snapshot,
    object: &Meta,
) -> Vec<Finding> {
    let annotated = [object, &snapshot.cluster.meta]
        .into_iter()
        .chain(snapshot.namespace.as_deref());
    let lists = annotated.filter_map(|meta| meta.annotation(annotations::IGNORE));
    let ignored: BTreeSet<String> = lists
        .flat_map(annotations::entries)
        .map(str::to_ascii_uppercase)
        .collect();
    findings.retain(|finding| !ignored.contains(&finding.code));
    findings
}

/// Appends a map key to a field path. A key that contains a dot or a slash goes in brackets.
pub fn key(parent: &str, key: &str) -> String {
    if key.contains(['.', '/']) {
        format!("{parent}[{key}]")
    } else {
        format!("{parent}.{key}")
    }
}
