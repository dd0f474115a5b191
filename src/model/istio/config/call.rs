//! A call, as the server's proxy sees it.

use std::net::IpAddr;

use crate::model::k8s::{Map, ServiceAccount};

/// A Pod, as policies select it.
#[derive(Clone, Copy)]
pub struct Peer<'a> {
    pub namespace: &'a str,
    pub labels: &'a Map,
}

/// A call to any of a Pod's ports. Ray's and KubeRay's calls carry no JWT.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    /// `None` for a call in plaintext.
    pub caller: Option<&'a ServiceAccount>,
    /// The mesh's trust domain, if it is known from a sidecar.
    pub trust_domain: Option<&'a str>,
    /// The addresses that the call may come from. Empty if they are not known.
    pub sources: &'a [IpAddr],
    /// The HTTP request, or `None` if the proxy treats the port as TCP.
    pub request: Option<HttpRequest>,
}

/// What is known of an HTTP request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HttpRequest {
    pub method: Text<'static>,
    pub path: Text<'static>,
}

/// What is known of one attribute of a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Text<'a> {
    Absent,
    Is(&'a str),
    StartsWith(&'a str),
}

impl Text<'_> {
    pub const UNKNOWN: Self = Self::StartsWith("");
}
