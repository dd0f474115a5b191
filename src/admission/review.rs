//! `AdmissionReview` v1, in and out.
//!
//! The objects stay raw here, so that one of an unexpected shape still gets an answer with its uid.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::patch::Ops;

const API_VERSION: &str = "admission.k8s.io/v1";
const KIND: &str = "AdmissionReview";

#[derive(Debug, thiserror::Error)]
pub enum NotAReview {
    #[error("the body is not UTF-8: {0}")]
    NotText(#[from] std::str::Utf8Error),
    #[error("the body is not an AdmissionReview: {0}")]
    Malformed(#[from] serde_json::Error),
    #[error("expected an object with kind {KIND} and apiVersion {API_VERSION}")]
    OtherKind,
    #[error("the AdmissionReview has no request")]
    NoRequest,
    #[error("the AdmissionReview's request has no uid")]
    NoUid,
}

/// An object that does not fit our view of its kind. It names the field, never the value.
#[derive(Debug, thiserror::Error)]
#[error("{0} has an unexpected shape")]
pub struct OddShape(String);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Review<'a> {
    #[serde(borrow)]
    api_version: Cow<'a, str>,
    #[serde(borrow)]
    kind: Cow<'a, str>,
    #[serde(borrow)]
    request: Option<Request<'a>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Request<'a> {
    #[serde(borrow)]
    pub uid: Cow<'a, str>,
    #[serde(borrow)]
    kind: GroupKind<'a>,
    #[serde(borrow)]
    sub_resource: Cow<'a, str>,
    /// The object's own may be empty, before Kubernetes 1.24.
    #[serde(borrow)]
    pub namespace: Cow<'a, str>,
    pub operation: Operation,
    #[serde(borrow)]
    object: Option<&'a RawValue>,
    #[serde(borrow)]
    old_object: Option<&'a RawValue>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct GroupKind<'a> {
    #[serde(borrow)]
    group: Cow<'a, str>,
    #[serde(borrow)]
    kind: Cow<'a, str>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Operation {
    Create,
    Update,
    #[default]
    #[serde(other)]
    Other,
}

/// What is under review. A closed set, since it becomes a metric's label.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    Pod,
    Service,
    Job,
    Other,
}

impl Subject {
    pub fn label(self) -> &'static str {
        match self {
            Self::Pod => "Pod",
            Self::Service => "Service",
            Self::Job => "Job",
            Self::Other => "other",
        }
    }
}

impl<'a> Request<'a> {
    pub fn parse(body: &'a [u8]) -> Result<Self, NotAReview> {
        let review: Review = serde_json::from_str(std::str::from_utf8(body)?)?;
        if review.api_version != API_VERSION || review.kind != KIND {
            return Err(NotAReview::OtherKind);
        }
        let request = review.request.ok_or(NotAReview::NoRequest)?;
        if request.uid.is_empty() { Err(NotAReview::NoUid) } else { Ok(request) }
    }

    pub fn subject(&self) -> Subject {
        match (self.kind.group.as_ref(), self.kind.kind.as_ref(), self.sub_resource.as_ref()) {
            ("", "Pod", "") => Subject::Pod,
            ("", "Service", "") => Subject::Service,
            ("batch", "Job", "") => Subject::Job,
            _ => Subject::Other,
        }
    }

    pub fn object<T: DeserializeOwned>(&self) -> Result<T, OddShape> {
        view("object", self.object)
    }

    pub fn old_object<T: DeserializeOwned>(&self) -> Result<T, OddShape> {
        view("oldObject", self.old_object)
    }
}

fn view<T: DeserializeOwned>(name: &str, raw: Option<&RawValue>) -> Result<T, OddShape> {
    const LONGEST_PATH: usize = 120;

    let json = raw
        .map(RawValue::get)
        .filter(|json| json.starts_with('{'))
        .ok_or_else(|| OddShape(name.to_owned()))?;
    // Tracking the path costs time, so it is done only once something is known to be wrong.
    serde_json::from_str(json).or_else(|_| {
        serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json)).map_err(|error| {
            OddShape(
                format!("{name}.{}", error.path())
                    .chars()
                    .filter(|c| !c.is_control())
                    .take(LONGEST_PATH)
                    .collect(),
            )
        })
    })
}

#[derive(Debug)]
pub enum Verdict {
    Unchanged,
    Patched(Ops),
    /// Admitted unchanged, with a warning.
    PassedOver(String),
    /// Refused for now. Whoever creates the object will try again.
    Postponed(String),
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
    pub fn of(ops: Ops) -> Self {
        if ops.is_empty() { Self::Unchanged } else { Self::Patched(ops) }
    }

    pub fn label(&self) -> &'static str {
        match self {
            Self::Unchanged => "unchanged",
            Self::Patched(_) => "patched",
            Self::PassedOver(_) => "passed_over",
            Self::Postponed(_) => "postponed",
        }
    }

    pub fn into_review(self, uid: &str) -> serde_json::Result<Vec<u8>> {
        let mut response = Response { uid, allowed: true, ..Response::default() };
        match self {
            Self::Unchanged => {}
            Self::Patched(ops) => {
                response.patch_type = Some("JSONPatch");
                response.patch = Some(STANDARD.encode(serde_json::to_vec(&ops.into_patch())?));
            }
            Self::PassedOver(why) => response.warnings.push(format!("raymesh left this unchanged: {why}")),
            Self::Postponed(message) => {
                response.allowed = false;
                response.status = Some(Refusal { code: 503, message });
            }
        }
        serde_json::to_vec(&Answer { api_version: API_VERSION, kind: KIND, response })
    }
}
