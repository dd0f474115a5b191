//! Reads an `AdmissionReview` v1.
//!
//! The objects are kept as raw JSON, so that a review of a malformed object still gets an answer with its
//! uid. The exception is a well-formed Pod, which nearly every review holds: it is decoded in the same pass.

use std::borrow::Cow;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::abridged::Abridged;
use super::body::{MAX_VALUES, has_too_many_values};
use crate::k8s::{Meta, Pod, decode};
use crate::ray::{GCS_WAIT, WorkloadKind};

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
struct Review<'a, Object: Default> {
    #[serde(borrow)]
    api_version: Cow<'a, str>,
    #[serde(borrow)]
    kind: Cow<'a, str>,
    #[serde(borrow)]
    request: Option<Request<'a, Object>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Request<'a, Object: Default = Option<&'a RawValue>> {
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
    object: Object,
    #[serde(borrow)]
    old_object: Option<&'a RawValue>,
    /// Set instead of `object` if the Pod was decoded in the same pass as the request.
    #[serde(skip)]
    pod: Option<Box<Pod>>,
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

impl<'a, Object: Default + Deserialize<'a>> Request<'a, Object> {
    fn read(text: &'a str) -> Result<Self, NotAReview> {
        let review: Review<Object> = serde_json::from_str(text)?;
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
            ("ray.io", kind, "") => WorkloadKind::named(kind).map_or(Subject::Other, Subject::Workload),
            _ => Subject::Other,
        }
    }
}

impl<'a> Request<'a> {
    /// Parses a review, and decodes its Pod in the same pass. Values are not counted, so the body must be too
    /// small to exceed their limit.
    pub fn parse(body: &'a Abridged) -> Result<Self, NotAReview> {
        Self::of_a_pod(body).map_or_else(|| Self::parse_envelope(body.original), Ok)
    }

    /// Parses a review without decoding its objects, so it takes little time and memory whatever they hold.
    pub fn parse_envelope(body: &'a [u8]) -> Result<Self, NotAReview> {
        Self::read(std::str::from_utf8(body)?)
    }

    /// The fast path for a Pod's review. Returns `None` for any other review, and on any error, which the
    /// slow path then reports.
    fn of_a_pod(body: &'a Abridged) -> Option<Self> {
        let mut request = Request::<Option<Box<Pod>>>::read(std::str::from_utf8(&body.json).ok()?).ok()?;
        if let Some(args) = body.gcs_wait_args {
            let mut init_containers = request.object.as_mut()?.spec.init_containers.iter_mut();
            let wait = init_containers.find(|container| container.name == GCS_WAIT)?;
            wait.unparsed_args = Some(args.into());
        }
        let is_a_pod =
            request.subject() == Subject::Pod && !request.object.as_ref()?.spec.containers.is_empty();
        let Request { uid, kind, sub_resource, name, namespace, operation, object, old_object, .. } = request;
        is_a_pod.then_some(Self {
            uid,
            kind,
            sub_resource,
            name,
            namespace,
            operation,
            object: None,
            old_object,
            pod: object,
        })
    }

    /// The new object, of a request whose subject is a Pod.
    pub fn pod(&self) -> Result<Cow<'_, Pod>, DecodeError> {
        self.decoded_pod()
            .map_or_else(|| self.view(ObjectVersion::New).map(Cow::Owned), |pod| Ok(Cow::Borrowed(pod)))
    }

    /// The Pod, if it was read with the request.
    pub fn decoded_pod(&self) -> Option<&Pod> {
        self.pod.as_deref()
    }

    /// The object's name, or the prefix of a Pod's that is yet to be generated.
    pub fn name(&self) -> &str {
        self.pod.as_ref().map_or(&self.name, |pod| pod.metadata.name_or_prefix())
    }

    /// The metadata of the new object, even of one that has too many values to be decoded whole.
    pub fn metadata(&self) -> Option<Meta> {
        #[derive(Deserialize)]
        struct WithMetadata {
            metadata: Meta,
        }

        serde_json::from_str(self.object?.get()).ok().map(|WithMetadata { metadata }| metadata)
    }

    /// The request's namespace, or else the object's, or else `default`. The object's own is empty in a
    /// manifest, and in a request before Kubernetes 1.24.
    pub fn namespace_or<'b>(&'b self, objects: &'b str) -> &'b str {
        [self.namespace.as_ref(), objects]
            .into_iter()
            .find(|namespace| !namespace.is_empty())
            .unwrap_or("default")
    }

    pub fn view<T: DeserializeOwned>(&self, version: ObjectVersion) -> Result<T, DecodeError> {
        match version {
            ObjectVersion::New => view("object", self.object),
            ObjectVersion::Old => view("oldObject", self.old_object),
        }
    }

    /// What the API server would send if the manifest were applied.
    pub fn creating(manifest: &Manifest<'a>) -> Self {
        let group = manifest.api_version.rsplit_once('/').map_or("", |(group, _)| group);
        let kind = GroupKind { group: group.into(), kind: manifest.kind.into() };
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

    let as_a_whole = |limit| DecodeError { name, path: String::new(), cause: None, limit };
    let json = raw.map(RawValue::get).filter(|json| json.starts_with('{')).ok_or_else(|| as_a_whole(None))?;
    if has_too_many_values(json) {
        return Err(as_a_whole(Some(format!("at most {MAX_VALUES} values"))));
    }
    // Tracking the path costs time, so it is done only once something is known to be wrong.
    serde_json::from_str(json).or_else(|_| {
        serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json)).map_err(|error| {
            DecodeError {
                name,
                path: format!(".{}", error.path())
                    .chars()
                    .filter(|c| !c.is_control())
                    .take(LONGEST_PATH)
                    .collect(),
                limit: decode::exceeded_limit(error.inner()),
                cause: Some(error.into_inner()),
            }
        })
    })
}
