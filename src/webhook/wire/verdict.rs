//! The webhook's answer.

use std::collections::BTreeSet;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Serialize;

use super::review::{API_VERSION, KIND};
use crate::api::Finding;
use crate::model::k8s::JsonPatch;

/// The most characters in all warnings. The API server cuts every warning short once they come to more
/// than 4,096.
const WARNINGS_BUDGET: usize = 4000;

/// The most errors in a refusal, so that the response stays small whatever the object holds.
const MAX_ERRORS: usize = 20;

#[derive(Debug)]
pub enum Verdict {
    Unchanged,
    Patched(JsonPatch),
    /// Admitted unchanged, with a warning.
    PassedOver(String),
    /// Refused for now. Whoever creates the object will try again.
    Postponed(String),
    /// Refused if there are any `errors`.
    Judged {
        errors: Vec<Finding>,
        warnings: Vec<Finding>,
    },
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Answer<'a> {
    api_version: &'static str,
    kind: &'static str,
    response: Response<'a>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Response<'a> {
    uid: &'a str,
    allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch_type: Option<&'static str>,
    /// The JSON patch, in base64.
    #[serde(skip_serializing_if = "Option::is_none")]
    patch: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Refusal>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
}

#[derive(Serialize)]
struct Refusal {
    code: u16,
    message: String,
}

impl Verdict {
    pub fn of(ops: JsonPatch) -> Self {
        if ops.is_empty() {
            Self::Unchanged
        } else {
            Self::Patched(ops)
        }
    }

    pub fn refusing(error: Finding) -> Self {
        Self::Judged {
            errors: vec![error],
            warnings: Vec::new(),
        }
    }

    pub fn errors(&self) -> &[Finding] {
        if let Self::Judged { errors, .. } = self {
            errors
        } else {
            &[]
        }
    }

    /// Logs a denial with only the findings' codes and the field, since a message can quote the manifest.
    pub fn log_if_denied(&self) {
        if let Some(Finding { name, path, .. }) = self.errors().first() {
            let codes: BTreeSet<&str> = self
                .errors()
                .iter()
                .map(|error| error.code.as_str())
                .collect();
            tracing::info!(
                name,
                codes = Vec::from_iter(codes).join(","),
                field = path,
                "denied"
            );
        }
    }

    pub fn label(&self) -> &'static str {
        match self {
            Self::Unchanged => "unchanged",
            Self::Patched(_) => "patched",
            Self::PassedOver(_) => "passed_over",
            Self::Postponed(_) => "postponed",
            Self::Judged { errors, .. } if !errors.is_empty() => "denied",
            Self::Judged { warnings, .. } if !warnings.is_empty() => "warned",
            Self::Judged { .. } => "clean",
        }
    }

    pub fn into_review(self, uid: &str, kind: &str) -> serde_json::Result<String> {
        let mut response = Response {
            uid,
            allowed: true,
            ..Response::default()
        };
        match self {
            Self::Unchanged => {}
            Self::Patched(ops) => {
                response.patch_type = Some("JSONPatch");
                response.patch = Some(STANDARD.encode(serde_json::to_vec(&ops.into_patch())?));
            }
            Self::PassedOver(why) => response
                .warnings
                .push(format!("raymesh passed this over: {why}")),
            Self::Judged { errors, warnings } => {
                response.warnings = warning_lines(&warnings, kind);
                if !errors.is_empty() {
                    let lines: Vec<String> = errors.iter().take(MAX_ERRORS).map(sentence).collect();
                    response.allowed = false;
                    response.status = Some(Refusal {
                        code: 403,
                        message: lines.join("\n"),
                    });
                }
            }
            Self::Postponed(message) => {
                response.allowed = false;
                response.status = Some(Refusal { code: 503, message });
            }
        }
        serde_json::to_string(&Answer {
            api_version: API_VERSION,
            kind: KIND,
            response,
        })
    }
}

fn sentence(finding: &Finding) -> String {
    format!(
        "{} {}: {} {}",
        finding.code, finding.path, finding.message, finding.fix
    )
}

/// Formats the warnings within [`WARNINGS_BUDGET`]. `kind` is the kind under review, and a finding on another
/// kind is prefixed with its object's kind and name.
fn warning_lines(warnings: &[Finding], kind: &str) -> Vec<String> {
    let mut lines = Vec::new();
    let mut length = 0;
    for finding in warnings {
        let about = if finding.kind == kind {
            String::new()
        } else {
            format!("{} {}: ", finding.kind, finding.name)
        };
        let line = about + &sentence(finding);
        length += line.len();
        if length > WARNINGS_BUDGET {
            lines.push(format!(
                "raymesh has {} more findings; `raymesh check` lists them all",
                warnings.len() - lines.len()
            ));
            break;
        }
        lines.push(line);
    }
    lines
}
