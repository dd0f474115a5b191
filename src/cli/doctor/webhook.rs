//! Probes the webhook through the API server, which also tests its configuration, network and certificate.

use std::time::Duration;

use k8s_openapi::api::core::v1::{Service, ServiceSpec};
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client, ResourceExt};

use super::installation::Server;
use crate::api::Finding;
use crate::api::annotations::{PROBE, PROBE_ANSWER};
use crate::cache::{self, Backoff, Index, Kind};
use crate::cli::process::tell;
use crate::mesh::cluster::checks;
use crate::mesh::snapshot::Settings;
use crate::model::kuberay::labels;

/// A replica that has just become ready is not yet reachable through its Service, so the probe is retried.
const ATTEMPTS: u32 = 4;
const FIRST_RETRY: Duration = Duration::from_millis(500);
const LONGEST_RETRY: Duration = Duration::from_secs(2);

enum Probe {
    Answered,
    /// It holds how the probe ended.
    Unanswered(String),
    /// It holds why the probe could not be sent.
    NotSent(String),
}

/// Picks a namespace that the webhooks cover: the one examined, or else one with a RayCluster, or else any.
pub fn namespace_to_probe(
    index: &Index,
    settings: &Settings,
    examined: Option<&str>,
) -> Option<String> {
    let is_covered = |name: &String| {
        !settings.excluded_namespaces.contains(name)
            && index
                .namespace(name)
                .is_none_or(|meta| settings.selects(meta) && !meta.is_terminating())
    };
    if let Some(name) = examined {
        return Some(name.to_owned()).filter(is_covered);
    }
    let with_clusters = index
        .keys(Kind::RayCluster)
        .into_iter()
        .map(|key| key.namespace);
    let all = index.keys(Kind::Namespace).into_iter().map(|key| key.name);
    with_clusters.chain(all).find(is_covered)
}

pub async fn examine(client: &Client, server: &Server, namespace: Option<&str>) -> Option<Finding> {
    let attempts = if matches!(server, Server::NotInstalled(_)) {
        1
    } else {
        ATTEMPTS
    };
    let outcome = match namespace {
        Some(namespace) => probe(client, namespace, attempts).await,
        None => Probe::NotSent(
            "raymesh's webhooks select none of the namespaces that were examined".to_owned(),
        ),
    };
    match (outcome, server) {
        // An installation under other names still answers.
        (Probe::Answered, _) => None,
        (_, Server::NotInstalled(evidence)) => Some(checks::not_installed(evidence)),
        (Probe::Unanswered(how), Server::Installed { .. }) => Some(checks::webhook_silent(&how)),
        (Probe::Unanswered(how), Server::Forbidden) => Some(checks::webhook_silent(&format!(
            "{how}. raymesh is down, is not installed, or does not select this namespace"
        ))),
        (Probe::NotSent(why), _) => {
            tell(&format!("Not examined: the webhook, because {why}."));
            None
        }
    }
}

async fn probe(client: &Client, namespace: &str, attempts: u32) -> Probe {
    let mut backoff = Backoff::new(FIRST_RETRY, LONGEST_RETRY);
    for _ in 1..attempts {
        match probe_once(client, namespace).await {
            Probe::Unanswered(_) => tokio::time::sleep(backoff.record_failure().delay).await,
            outcome => return outcome,
        }
    }
    probe_once(client, namespace).await
}

async fn probe_once(client: &Client, namespace: &str) -> Probe {
    let metadata = ObjectMeta {
        generate_name: Some("raymesh-doctor-".to_owned()),
        // The webhook configuration selects KubeRay's Services by this label.
        labels: Some([(labels::NODE_TYPE.to_owned(), "probe".to_owned())].into()),
        annotations: Some([(PROBE.to_owned(), String::new())].into()),
        ..ObjectMeta::default()
    };
    let spec = ServiceSpec {
        cluster_ip: Some("None".to_owned()),
        ..ServiceSpec::default()
    };
    let service = Service {
        metadata,
        spec: Some(spec),
        status: None,
    };
    let dry_run = PostParams {
        dry_run: true,
        ..PostParams::default()
    };
    match Api::namespaced(client.clone(), namespace)
        .create(&dry_run, &service)
        .await
    {
        Ok(answer)
            if answer
                .annotations()
                .get(PROBE)
                .is_some_and(|value| value == PROBE_ANSWER) =>
        {
            Probe::Answered
        }
        Ok(_) => Probe::Unanswered("the API server did not call it, or got no answer".to_owned()),
        Err(kube::Error::Api(status)) if status.code == 403 => Probe::NotSent(format!(
            "you may not dry-run the creation of a Service in {namespace}"
        )),
        Err(error) => Probe::Unanswered(cache::describe(&error)),
    }
}
