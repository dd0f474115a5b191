//! Reads an `AdmissionReview` v1.
//!
//! The objects are kept as raw JSON, so that a review of a malformed object still gets an answer with its
//! uid.

use std::borrow::Cow;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::body::{MAX_VALUES, has_too_many_values};
use crate::model::k8s::{Meta, Pod, decode};
use crate::model::kuberay::WorkloadKind;

pub const API_VERSION: &str = "admission.k8s.io/v1";
pub const KIND: &str = "AdmissionReview";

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
#[error("{name}{path} has an unexpected shape")]
pub struct DecodeError {
    name: &'static str,
    pub path: String,
    /// serde's error. It may quote the field's value, so only the CLI shows it.
    pub cause: Option<serde_json::Error>,
    /// The limit that the object is over, if that is what is wrong with it.
    pub limit: Option<String>,
}

/// An object from a file, which stands in for the object of a request.
pub struct Manifest<'a> {
    pub api_version: &'a str,
    pub kind: &'a str,
    /// The namespace that the object would be applied in.
    pub namespace: &'a str,
    pub json: &'a RawValue,
}

/// Which of a request's two objects.
#[derive(Clone, Copy, Debug)]
pub enum ObjectVersion {
    New,
    Old,
}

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
    #[serde(borrow)]
    name: Cow<'a, str>,
    #[serde(borrow)]
    namespace: Cow<'a, str>,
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

/// The kind of the object under review. It is a closed set, since it becomes a metric's label.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    Pod,
    Service,
    Job,
    Workload(WorkloadKind),
    Other,
}

impl Subject {
    pub fn label(self) -> &'static str {
        match self {
            Self::Pod => "Pod",
            Self::Service => "Service",
            Self::Job => "Job",
            Self::Workload(kind) => kind.name(),
            Self::Other => "other",
        }
    }
}

impl<'a> Request<'a> {
    /// Parses a review without decoding its objects, so it takes little time and memory whatever they hold.
    pub fn parse(body: &'a [u8]) -> Result<Self, NotAReview> {
        let review: Review = serde_json::from_str(std::str::from_utf8(body)?)?;
        if review.api_version != API_VERSION || review.kind != KIND {
            return Err(NotAReview::OtherKind);
        }
        let request = review.request.ok_or(NotAReview::NoRequest)?;
        if request.uid.is_empty() {
            Err(NotAReview::NoUid)
        } else {
            Ok(request)
        }
    }

    pub fn subject(&self) -> Subject {
        match (
            self.kind.group.as_ref(),
            self.kind.kind.as_ref(),
            self.sub_resource.as_ref(),
        ) {
            ("", "Pod", "") => Subject::Pod,
            ("", "Service", "") => Subject::Service,
            ("batch", "Job", "") => Subject::Job,
            ("ray.io", kind, "") => {
                WorkloadKind::named(kind).map_or(Subject::Other, Subject::Workload)
            }
            _ => Subject::Other,
        }
    }

    /// The new object, of a request whose subject is a Pod.
    pub fn pod(&self) -> Result<Pod, DecodeError> {
        self.view(ObjectVersion::New)
    }

    /// The object's name, or the prefix of a name that is yet to be generated.
    pub fn name(&self) -> String {
        if !self.name.is_empty() {
            return self.name.to_string();
        }
        self.metadata()
            .unwrap_or_default()
            .name_or_prefix()
            .to_owned()
    }

    /// The metadata of the new object, even of one that has too many values to be decoded whole.
    pub fn metadata(&self) -> Option<Meta> {
        #[derive(Deserialize)]
        struct WithMetadata {
            metadata: Meta,
        }

        let object: WithMetadata = serde_json::from_str(self.object?.get()).ok()?;
        Some(object.metadata)
    }

    /// The request's namespace, or else the object's, or else `default`. The object's own is empty in a
    /// manifest, and in a request before Kubernetes 1.24.
    pub fn namespace_or<'b>(&'b self, objects: &'b str) -> &'b str {
        if !self.namespace.is_empty() {
            &self.namespace
        } else if !objects.is_empty() {
            objects
        } else {
            "default"
        }
    }

    pub fn view<T: DeserializeOwned>(&self, version: ObjectVersion) -> Result<T, DecodeError> {
        match version {
            ObjectVersion::New => view("object", self.object),
            ObjectVersion::Old => view("oldObject", self.old_object),
        }
    }

    /// What the API server would send if the manifest were applied.
    pub fn creating(manifest: &Manifest<'a>) -> Self {
        let group = manifest
            .api_version
            .rsplit_once('/')
            .map_or("", |(group, _)| group);
        let kind = GroupKind {
            group: group.into(),
            kind: manifest.kind.into(),
        };
        Self {
            kind,
            namespace: manifest.namespace.into(),
            operation: Operation::Create,
            object: Some(manifest.json),
            ..Self::default()
        }
    }
}

fn view<T: DeserializeOwned>(name: &'static str, raw: Option<&RawValue>) -> Result<T, DecodeError> {
    const LONGEST_PATH: usize = 120;

    let as_a_whole = |limit| DecodeError {
        name,
        path: String::new(),
        cause: None,
        limit,
    };
    let json = match raw {
        Some(raw) if raw.get().starts_with('{') => raw.get(),
        _ => return Err(as_a_whole(None)),
    };
    if has_too_many_values(json) {
        return Err(as_a_whole(Some(format!("at most {MAX_VALUES} values"))));
    }
    // Tracking the path costs time, so it is done only once something is known to be wrong.
    if let Ok(object) = serde_json::from_str(json) {
        return Ok(object);
    }
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json)).map_err(
        |error| {
            let path = format!(".{}", error.path());
            DecodeError {
                name,
                path: path
                    .chars()
                    .filter(|c| !c.is_control())
                    .take(LONGEST_PATH)
                    .collect(),
                limit: decode::exceeded_limit(error.inner()),
                cause: Some(error.into_inner()),
            }
        },
    )
}
