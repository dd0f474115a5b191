//! What is wrong with raymesh's or Istio's installation, whatever the cluster.

use crate::api::Finding;
use crate::api::rules::{ISTIO_BREAKS_GRPC, MESH_SETTING_DISAGREES, WEBHOOK_SILENT};
use crate::mesh::snapshot::Settings;
use crate::model::istio::Istiod;
use crate::model::k8s::Meta;

/// Reports that the webhook did not answer a probe. `how` says how the probe ended.
pub fn webhook_silent(how: &str) -> Finding {
    let message = format!(
        "The webhook did not answer a dry run: {how}. New Ray Pods will be refused, or start without their ports."
    );
    of_webhook(&message, WEBHOOK_SILENT.fix)
}

/// Reports that raymesh is not installed. `sign` says what shows that.
pub fn not_installed(sign: &str) -> Finding {
    let message = format!(
        "raymesh is not installed: {sign}. Under STRICT, Ray's nodes cannot reach each other without it."
    );
    of_webhook(
        &message,
        "Install its Helm chart, as docs/install.md describes.",
    )
}

fn of_webhook(message: &str, fix: &str) -> Finding {
    let configuration = Meta {
        name: "00-raymesh".to_owned(),
        ..Meta::default()
    };
    WEBHOOK_SILENT.at(
        "MutatingWebhookConfiguration",
        &configuration,
        "webhooks",
        message,
        fix,
    )
}

pub fn istiod(istiod: &Istiod, settings: &Settings) -> Vec<Finding> {
    let meta = &istiod.pod.metadata;
    let disagreements = disagreements(istiod, settings).into_iter();
    let of_settings = disagreements
        .map(|(path, message, fix)| MESH_SETTING_DISAGREES.at("Pod", meta, path, &message, &fix));
    broken_version(istiod)
        .into_iter()
        .chain(of_settings)
        .collect()
}

fn broken_version(istiod: &Istiod) -> Option<Finding> {
    let (_, tag) = istiod
        .container()?
        .image
        .split('@')
        .next()?
        .rsplit_once(':')?;
    let mut lines = istiod.mesh_config.iter().flat_map(|text| text.lines());
    let has_workaround = lines.any(|line| line.contains("sanitize_te") && line.contains("false"));
    if tag.split('-').next() != Some("1.21.0") || has_workaround {
        return None;
    }

    let message = "Istio 1.21.0 strips the `te` header that Ray's gRPC needs, so calls through a port declared as grpc fail.";
    Some(ISTIO_BREAKS_GRPC.at(
        "Pod",
        &istiod.pod.metadata,
        "spec.containers[0].image",
        message,
        ISTIO_BREAKS_GRPC.fix,
    ))
}

/// The place, the message and the fix of each setting that is not what raymesh assumes.
fn disagreements(istiod: &Istiod, settings: &Settings) -> Vec<(&'static str, String, String)> {
    const EDS: &str = "PILOT_ENABLE_EDS_FOR_HEADLESS_SERVICES";

    let mut found = Vec::new();
    if let Some(domain) = istiod.cluster_domain()
        && !settings.cluster_domain.is(domain)
    {
        found.push((
            "spec.containers[0].args",
            format!("istiod has the cluster domain {domain}, and raymesh has {}. So raymesh's Istio objects name hosts that istiod does not know.", settings.cluster_domain),
            "Give raymesh's --cluster-domain and Istio's global.proxy.clusterDomain the cluster's real domain.".to_owned(),
        ));
    }
    if istiod
        .container()
        .and_then(|container| container.env_literal(EDS))
        == Some("true")
    {
        found.push((
            "spec.containers[0].env",
            "istiod balances the calls to a headless Service over its Pods, so a call to one node can reach another.".to_owned(),
            format!("Turn {EDS} off."),
        ));
    }
    let Some(mesh) = istiod.mesh() else {
        return found;
    };
    let root = mesh.root_namespace();
    if root != settings.istio_namespace {
        found.push((
            "meshConfig.rootNamespace",
            format!("The mesh's root namespace is {root}, and raymesh has {}. So it misses STRICT and every other mesh-wide policy.", settings.istio_namespace),
            format!("Give raymesh --istio-namespace={root}."),
        ));
    }
    if !mesh.default_service_export_to.is_empty()
        && !mesh
            .default_service_export_to
            .iter()
            .any(|scope| scope == "*")
    {
        found.push((
            "meshConfig.defaultServiceExportTo",
            "Services are not exported to the whole mesh, so KubeRay's operator may not see a head Service, and then sends plaintext.".to_owned(),
            "Annotate each RayJob's and RayService's `headService` with networking.istio.io/exportTo, naming `.` and the operator's namespace.".to_owned(),
        ));
    }
    if !mesh.trust_domain_aliases.is_empty() {
        found.push((
            "meshConfig.trustDomainAliases",
            "raymesh learns the trust domain from the sidecars, which do not show its aliases. So it does not recognise a principal that is written with an alias.".to_owned(),
            "In the policies that select Ray's Pods, write principals with cluster.local, which stands for them all.".to_owned(),
        ));
    }
    found
}
