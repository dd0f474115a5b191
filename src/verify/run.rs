//! One run of `verify`: start the probes, have them call each other, ask their sidecars, and send plaintext.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Context;
use futures::future::join_all;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::jiff::Timestamp;
use kube::api::{DynamicObject, ListParams};
use kube::{Api, Client};

use super::diagnosis::Diagnosis;
use super::evidence::{Access, Connection, Evidence, Outcome, Plaintext, PlaintextCall, Verdict};
use super::probe::Probe;
use super::probed::Probed;
use super::sample::{Candidate, Sample};
use super::sidecar::Sidecar;
use super::{between_nodes, calls, plaintext};
use crate::api::{RayMesh, Status};
use crate::cache::{self, Kind};
use crate::mesh::snapshot::mesh_service_name;
use crate::model::kuberay::labels;

pub struct VerifyOptions<'a> {
    pub namespace: &'a str,
    pub cluster: &'a str,
    pub most_workers: usize,
    pub timeout: Duration,
}

/// `client` must not retry, since the API server reports refused plaintext as 503.
pub async fn verify(client: &Client, options: &VerifyOptions<'_>) -> anyhow::Result<Evidence> {
    let timed_out = || {
        format!(
            "no result within {} s; give a longer --timeout",
            options.timeout.as_secs()
        )
    };
    tokio::time::timeout(options.timeout, gather(client, options))
        .await
        .with_context(timed_out)?
}

async fn gather(client: &Client, options: &VerifyOptions<'_>) -> anyhow::Result<Evidence> {
    let VerifyOptions {
        namespace, cluster, ..
    } = *options;
    let api = Api::<Pod>::namespaced(client.clone(), namespace);
    let pods = api
        .list(&ListParams::default().labels(&format!("{}={cluster}", labels::CLUSTER)))
        .await;
    let sample = Sample::of(
        &pods.context("cannot list the cluster's Pods")?.items,
        options.most_workers,
    );
    let head = sample.head.with_context(|| {
        format!("no head of a RayCluster {cluster} runs in namespace {namespace}")
    })?;

    let mut unknowns = Vec::new();
    if sample.workers.is_empty() {
        unknowns.push("No worker runs, so no connection between nodes was tried.".to_owned());
    }
    let candidates = Vec::from_iter([head].into_iter().chain(sample.workers));
    let (nodes, mut probes) =
        start_probes(&api, candidates, options.timeout, &mut unknowns).await?;

    let mut connections = calls::connect(&nodes, &mut probes).await?;
    // Read the sidecars before sending plaintext, which would increase their counts of denials.
    let sidecars = read_sidecars(&nodes, &mut probes).await?;
    let servers = calls::try_servers(&nodes, &mut probes, &connections).await?;
    let plaintext = send_plaintext(client, namespace, &nodes).await;
    mark_mtls(&mut connections, &plaintext);
    if let Some(error) = plaintext.iter().find_map(|call| call.error.as_ref()) {
        unknowns.push(format!(
            "Plaintext could not be sent to every port: {error}."
        ));
    }

    let status = read_status(client, namespace, cluster).await;
    let diagnosis = Diagnosis {
        namespace,
        cluster,
        sidecars: &sidecars,
        status: status.as_ref(),
    };
    let mut faults = diagnosis.faults(&connections, &plaintext);
    let between_nodes = between_nodes::plaintext(&sample.names, &sidecars, &connections);
    faults.extend(between_nodes::fault(&between_nodes));
    let policy = mesh_service_name(cluster);
    Ok(Evidence {
        namespace: namespace.to_owned(),
        cluster: cluster.to_owned(),
        time: Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string(),
        raymesh_version: env!("CARGO_PKG_VERSION"),
        verdict: match (faults.is_empty(), unknowns.is_empty()) {
            (false, _) => Verdict::Failed,
            (true, false) => Verdict::Inconclusive,
            (true, true) => Verdict::Verified,
        },
        total_nodes: sample.total,
        plaintext_between_nodes: (sidecars.len() == nodes.len()).then_some(between_nodes),
        access: nodes
            .first()
            .and_then(|head| sidecars.get(head.name()))
            .map(|sidecar| Access {
                ray_ports: sidecar.exempt(namespace, &policy, 0),
                dashboard: sidecar.exempt(namespace, &policy, 1),
                policies: sidecar.policies(),
            }),
        nodes: nodes
            .iter()
            .map(|probed| probed.describe(sidecars.get(probed.name())))
            .collect(),
        connections,
        servers,
        plaintext,
        faults,
        unknowns,
    })
}

/// Marks each connection that got through to a port which refuses plaintext.
fn mark_mtls(connections: &mut [Connection], plaintext: &[PlaintextCall]) {
    for connection in connections
        .iter_mut()
        .filter(|connection| connection.outcome == Outcome::Connected)
    {
        let same_port = plaintext
            .iter()
            .find(|call| call.to == connection.to && call.kind == connection.kind);
        if same_port.is_some_and(|call| call.outcome == Plaintext::Refused) {
            connection.outcome = Outcome::Mtls;
        }
    }
}

/// Starts a probe in each Pod, and adds to `unknowns` what cannot be tried. The first Pod is the head, without
/// which nothing can.
async fn start_probes(
    api: &Api<Pod>,
    candidates: Vec<Candidate>,
    timeout: Duration,
    unknowns: &mut Vec<String>,
) -> anyhow::Result<(Vec<Probed>, Vec<Probe>)> {
    let started = join_all(
        candidates
            .iter()
            .map(|node| Probe::start(api, node, timeout.as_secs())),
    )
    .await;
    let (mut nodes, mut probes) = (Vec::new(), Vec::new());
    for (node, started) in candidates.into_iter().zip(started) {
        match started {
            Ok((probe, greeting)) => {
                nodes.push(Probed { node, greeting });
                probes.push(probe);
            }
            Err(error) if nodes.is_empty() => {
                return Err(error.context(format!("Pod {}", node.pod.name)));
            }
            Err(error) => unknowns.push(format!(
                "Pod {} was not tried: {}.",
                node.pod.name,
                cache::describe(error.as_ref())
            )),
        }
    }
    for probed in &nodes {
        if probed.greeting.node_manager_port.is_none() {
            unknowns.push(format!(
                "Ray does not run in Pod {}, so none of its ports was tried there.",
                probed.name()
            ));
        }
    }
    Ok((nodes, probes))
}

async fn read_sidecars(
    nodes: &[Probed],
    probes: &mut [Probe],
) -> anyhow::Result<BTreeMap<String, Sidecar>> {
    let injected = nodes
        .iter()
        .zip(probes)
        .filter(|(probed, _)| probed.node.pod.setup.has_sidecar);
    let reads = injected.map(|(probed, probe)| async move {
        Ok((
            probed.name().to_owned(),
            probe
                .sidecar()
                .await
                .with_context(|| format!("Pod {}", probed.name()))?,
        ))
    });
    join_all(reads).await.into_iter().collect()
}

async fn send_plaintext(client: &Client, namespace: &str, nodes: &[Probed]) -> Vec<PlaintextCall> {
    let ports = nodes.iter().flat_map(|probed| {
        probed
            .ports()
            .map(move |(kind, port)| (probed.name(), kind, port))
    });
    let calls = ports.map(|(pod, kind, port)| async move {
        let (outcome, error) = plaintext::send(client, namespace, pod, port).await;
        PlaintextCall {
            to: pod.to_owned(),
            port,
            kind,
            outcome,
            error,
        }
    });
    join_all(calls).await
}

/// Reads the cluster's status. Errors such as a missing permission are ignored, since the status only adds
/// detail to a diagnosis.
async fn read_status(client: &Client, namespace: &str, cluster: &str) -> Option<Status> {
    let api =
        Api::<DynamicObject>::namespaced_with(client.clone(), namespace, &Kind::RayMesh.resource());
    serde_json::from_value::<RayMesh>(api.get(cluster).await.ok()?.data)
        .ok()?
        .status
}
