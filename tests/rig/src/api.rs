//! The Kubernetes API, as an administrator, in plain JSON.

use serde_json::Value;

use crate::http::Http;

#[derive(Clone, Copy, Debug)]
pub struct Kind {
    api_version: &'static str,
    plural: &'static str,
    is_namespaced: bool,
}

impl Kind {
    pub const NAMESPACE: Self = Self::global("v1", "namespaces");
    pub const POD: Self = Self::namespaced("v1", "pods");
    pub const SERVICE: Self = Self::namespaced("v1", "services");
    pub const SERVICE_ACCOUNT: Self = Self::namespaced("v1", "serviceaccounts");
    pub const CONFIG_MAP: Self = Self::namespaced("v1", "configmaps");
    pub const EVENT: Self = Self::namespaced("v1", "events");
    pub const NODE: Self = Self::global("v1", "nodes");
    pub const ENDPOINT_SLICE: Self = Self::namespaced("discovery.k8s.io/v1", "endpointslices");
    pub const OLD_ENDPOINT_SLICE: Self =
        Self::namespaced("discovery.k8s.io/v1beta1", "endpointslices");
    pub const JOB: Self = Self::namespaced("batch/v1", "jobs");
    pub const DESTINATION_RULE: Self =
        Self::namespaced("networking.istio.io/v1", "destinationrules");
    pub const VIRTUAL_SERVICE: Self = Self::namespaced("networking.istio.io/v1", "virtualservices");
    pub const ENVOY_FILTER: Self = Self::namespaced("networking.istio.io/v1alpha3", "envoyfilters");
    pub const PEER_AUTHENTICATION: Self =
        Self::namespaced("security.istio.io/v1", "peerauthentications");
    pub const AUTHORIZATION_POLICY: Self =
        Self::namespaced("security.istio.io/v1", "authorizationpolicies");
    pub const SIDECAR: Self = Self::namespaced("networking.istio.io/v1", "sidecars");
    pub const CLUSTER_ROLE: Self = Self::global("rbac.authorization.k8s.io/v1", "clusterroles");
    pub const LEASE: Self = Self::namespaced("coordination.k8s.io/v1", "leases");
    pub const MUTATING_WEBHOOKS: Self = Self::global(
        "admissionregistration.k8s.io/v1",
        "mutatingwebhookconfigurations",
    );
    pub const VALIDATING_WEBHOOKS: Self = Self::global(
        "admissionregistration.k8s.io/v1",
        "validatingwebhookconfigurations",
    );
    pub const RESOURCE_QUOTA: Self = Self::namespaced("v1", "resourcequotas");
    pub const LIMIT_RANGE: Self = Self::namespaced("v1", "limitranges");
    pub const ACCESS_REVIEW: Self = Self::global("authorization.k8s.io/v1", "subjectaccessreviews");
    pub const ADMISSION_POLICY: Self = Self::global(
        "admissionregistration.k8s.io/v1",
        "validatingadmissionpolicies",
    );
    pub const ADMISSION_POLICY_BINDING: Self = Self::global(
        "admissionregistration.k8s.io/v1",
        "validatingadmissionpolicybindings",
    );
    pub const RAY_CLUSTER: Self = Self::namespaced("ray.io/v1", "rayclusters");
    pub const RAY_JOB: Self = Self::namespaced("ray.io/v1", "rayjobs");
    pub const RAY_CRON_JOB: Self = Self::namespaced("ray.io/v1", "raycronjobs");
    pub const RAY_SERVICE: Self = Self::namespaced("ray.io/v1", "rayservices");
    pub const RAY_MESH: Self = Self::namespaced("raymesh.dev/v1alpha1", "raymeshes");

    const fn namespaced(api_version: &'static str, plural: &'static str) -> Self {
        Self {
            api_version,
            plural,
            is_namespaced: true,
        }
    }

    const fn global(api_version: &'static str, plural: &'static str) -> Self {
        Self {
            api_version,
            plural,
            is_namespaced: false,
        }
    }
}

/// Works in one namespace.
#[derive(Clone)]
pub struct Api {
    pub(crate) http: Http,
    pub(crate) server: String,
    pub(crate) token: &'static str,
    pub namespace: String,
}

impl Api {
    pub fn within(&self, namespace: &str) -> Self {
        Self {
            namespace: namespace.to_owned(),
            ..self.clone()
        }
    }

    /// The body, if the status is a success.
    pub fn request(
        &self,
        method: &str,
        path: &str,
        content_type: &str,
        body: &str,
    ) -> Result<String, String> {
        let headers = [
            ("Authorization", &format!("Bearer {}", self.token)[..]),
            ("Content-Type", content_type),
        ];
        match self.http.send(
            method,
            &format!("{}{path}", self.server),
            &headers,
            body.as_bytes(),
        )? {
            (200..300, text) => Ok(text),
            (status, text) => Err(format!("{method} {path}: {status} {text}")),
        }
    }

    /// `tail` is what follows the collection's path, such as `/name/status` or a query.
    pub fn call(
        &self,
        method: &str,
        kind: Kind,
        tail: &str,
        body: &Value,
    ) -> Result<Value, String> {
        let root = if kind.api_version == "v1" {
            "api"
        } else {
            "apis"
        };
        let scope = if kind.is_namespaced {
            format!("namespaces/{}/", self.namespace)
        } else {
            String::new()
        };
        let content_type = match (method, body) {
            ("PATCH", Value::Array(_)) => "application/json-patch+json",
            ("PATCH", _) => "application/merge-patch+json",
            _ => "application/json",
        };
        let body = if body.is_null() {
            String::new()
        } else {
            body.to_string()
        };
        let text = self.request(
            method,
            &format!("/{root}/{}/{scope}{}{tail}", kind.api_version, kind.plural),
            content_type,
            &body,
        )?;
        Ok(serde_json::from_str(&text).unwrap())
    }

    /// `null` if there is no such object.
    #[track_caller]
    pub fn get(&self, kind: Kind, name: &str) -> Value {
        match self.call("GET", kind, &format!("/{name}"), &Value::Null) {
            Err(error) if error.contains(": 404 ") => Value::Null,
            answer => answer.unwrap(),
        }
    }

    #[track_caller]
    pub fn list(&self, kind: Kind, selector: &str) -> Vec<Value> {
        let mut list = self
            .call(
                "GET",
                kind,
                &format!("?labelSelector={selector}"),
                &Value::Null,
            )
            .unwrap();
        serde_json::from_value(list["items"].take()).unwrap()
    }

    #[track_caller]
    pub fn create(&self, kind: Kind, manifest: &Value) -> Value {
        self.call("POST", kind, "", manifest).unwrap()
    }

    /// A list is a JSON patch, and an object a merge patch. `name` may end in a subresource.
    #[track_caller]
    pub fn patch(&self, kind: Kind, name: &str, patch: &Value) -> Value {
        self.call("PATCH", kind, &format!("/{name}"), patch)
            .unwrap()
    }

    #[track_caller]
    pub fn delete(&self, kind: Kind, name: &str) {
        self.call("DELETE", kind, &format!("/{name}"), &Value::Null)
            .unwrap();
    }
}
