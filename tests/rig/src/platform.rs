//! What a platform team puts between a controller and the API server's storage. Each holds in one namespace.

use std::net::TcpListener;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::relay::serve_tls;
use crate::{Api, ControlPlane, Kind, eventually, until};

/// Limits the namespace's Services, and waits until the quota is in force.
pub fn limit_services(api: &Api, most: u32) {
    let spec = json!({"spec": {"hard": {"services": most.to_string()}}});
    if api.get(Kind::RESOURCE_QUOTA, "limits").is_null() {
        api.create(
            Kind::RESOURCE_QUOTA,
            &json!({"metadata": {"name": "limits"}}),
        );
    }
    api.patch(Kind::RESOURCE_QUOTA, "limits", &spec);
    let status = || api.get(Kind::RESOURCE_QUOTA, "limits")["status"].take();
    until("the quota", status, |status| {
        status["hard"] == spec["spec"]["hard"] && status["used"]["services"].is_string()
    });
}

/// Denies, with the message `not by our rules`, each write to these resources for which a CEL expression is
/// false. `probe` is an object that it denies.
pub fn require(api: &Api, resources: &[&str], expression: &str, probe: (Kind, &Value)) {
    const MESSAGE: &str = "not by our rules";
    let name = &api.namespace;
    let spec = json!({
        "matchConstraints": {"namespaceSelector": only(api), "resourceRules": [writes_to(resources)]},
        "validations": [{"expression": expression, "message": MESSAGE}],
    });
    api.create(
        Kind::ADMISSION_POLICY,
        &json!({"metadata": {"name": name}, "spec": spec}),
    );
    let spec = json!({"policyName": name, "validationActions": ["Deny"]});
    api.create(
        Kind::ADMISSION_POLICY_BINDING,
        &json!({"metadata": {"name": name}, "spec": spec}),
    );
    eventually("the policy to be in force", || {
        match api.call("POST", probe.0, "?dryRun=All", probe.1) {
            Err(error) if error.contains(MESSAGE) => Ok(()),
            other => Err(format!("{other:?}")),
        }
    });
}

pub fn lift_requirement(api: &Api) {
    api.delete(Kind::ADMISSION_POLICY_BINDING, &api.namespace);
}

/// Makes each write to Istio's networking objects time out after so many seconds, for as long as the
/// returned socket lives.
#[must_use]
pub fn stall_istio_writes(api: &Api, seconds: u32) -> TcpListener {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let client = json!({"url": format!("https://{}", silent.local_addr().unwrap())});
    let resources = ["destinationrules", "virtualservices", "envoyfilters"];
    register(api, Kind::VALIDATING_WEBHOOKS, &resources, &client, seconds);
    eventually("the webhook to be in force", || {
        match api.call(
            "POST",
            Kind::DESTINATION_RULE,
            "?dryRun=All&timeout=1s",
            &probe_rule(),
        ) {
            Ok(_) => Err("it was not called".to_owned()),
            Err(_) => Ok(()),
        }
    });
    silent
}

/// Has a webhook set a field of each DestinationRule's `trafficPolicy` as it is written.
pub fn set_in_destination_rules(plane: &ControlPlane, api: &Api, field: &str, value: &Value) {
    let patch =
        json!([{"op": "add", "path": format!("/spec/trafficPolicy/{field}"), "value": value}]);
    let patch = STANDARD.encode(patch.to_string());
    let answer = move |body: String| async move {
        let uid = serde_json::from_str::<Value>(&body).unwrap()["request"]["uid"].take();
        let response =
            json!({"uid": uid, "allowed": true, "patchType": "JSONPatch", "patch": patch});
        let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
        ([("Content-Type", "application/json")], review.to_string())
    };
    let url = serve_tls(&plane.pki, axum::Router::new().fallback(answer));
    let client = json!({"url": url, "caBundle": plane.pki.ca_bundle()});
    register(
        api,
        Kind::MUTATING_WEBHOOKS,
        &["destinationrules"],
        &client,
        10,
    );
    let stored = || api.call("POST", Kind::DESTINATION_RULE, "?dryRun=All", &probe_rule());
    _ = until("the webhook to be in force", stored, |stored| {
        stored
            .as_ref()
            .is_ok_and(|rule| rule["spec"]["trafficPolicy"][field] == *value)
    });
}

fn register(api: &Api, kind: Kind, resources: &[&str], client: &Value, seconds: u32) {
    let webhook = json!({
        "name": "policy.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
        "failurePolicy": "Fail", "timeoutSeconds": seconds, "clientConfig": client,
        "namespaceSelector": only(api), "rules": [writes_to(resources)],
    });
    api.create(
        kind,
        &json!({"metadata": {"name": api.namespace}, "webhooks": [webhook]}),
    );
}

fn probe_rule() -> Value {
    json!({
        "apiVersion": "networking.istio.io/v1", "kind": "DestinationRule",
        "metadata": {"name": "probe"}, "spec": {"host": "probe", "trafficPolicy": {}},
    })
}

fn only(api: &Api) -> Value {
    json!({"matchLabels": {"kubernetes.io/metadata.name": api.namespace}})
}

fn writes_to(resources: &[&str]) -> Value {
    json!({"apiGroups": ["*"], "apiVersions": ["*"], "resources": resources, "operations": ["CREATE", "UPDATE"]})
}
