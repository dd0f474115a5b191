//! `POST /mutate`: gathers the facts for an object, and has the core patch it.

use std::sync::Arc;

use super::review::{DecodeError, ObjectVersion, Operation, Request, Subject};
use super::verdict::Verdict;
use super::{Webhook, naming};
use crate::api::{Level, annotations, labels};
use crate::index::{Key, Unavailable};
use crate::k8s::{Job, JsonPatch, Service};
use crate::patch::{self, Hostname, IncomingPod};
use crate::plan::{Plan, ServiceOwner};
use crate::ray::{self, NodeKind, NodeOf, RayCluster, StartCommand};

#[derive(Debug, thiserror::Error)]
enum MutateError {
    #[error(transparent)]
    DecodeError(#[from] DecodeError),
    #[error("no container has the variable {}", StartCommand::VARIABLE)]
    NoRayContainer,
    #[error("its RayCluster is gone, or cannot be read")]
    NoCluster,
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
}

pub async fn mutate(webhook: &Webhook, request: &Request<'_>) -> Verdict {
    let subject = request.subject();
    let outcome = match (subject, request.operation) {
        // KubeRay sends whole Pods as updates, and a Pod's spec cannot change.
        (Subject::Pod, Operation::Create) => pod(webhook, request).await,
        (Subject::Service, Operation::Create | Operation::Update) => service(webhook, request).await,
        (Subject::Job, Operation::Create) => job(webhook, request).await,
        _ => return Verdict::Unchanged,
    };
    outcome.map_or_else(
        |error| {
            tracing::warn!(kind = subject.label(), %error, "could not plan for an object");
            match error {
                // A Pod without its patch stays broken for life. The controller mends a Service later.
                MutateError::Unavailable(_) if subject == Subject::Pod => {
                    Verdict::Postponed(error.to_string())
                }
                _ => Verdict::PassedOver(error.to_string()),
            }
        },
        Verdict::of,
    )
}

async fn pod(webhook: &Webhook, request: &Request<'_>) -> Result<JsonPatch, MutateError> {
    let pod = request.pod()?;
    let mut ops = JsonPatch::default();
    if pod.metadata.label(labels::SKIP) == Some("true") {
        return Ok(ops);
    }
    let Some(place) = NodeOf::pod(&pod) else {
        if pod.metadata.label(labels::HELPER).is_some() {
            patch::finish_with_proxy(&mut ops, &pod);
        }
        return Ok(ops);
    };
    let incoming = IncomingPod::read(&pod, place).ok_or(MutateError::NoRayContainer)?;

    let key = Key::new(request.namespace_or(&pod.metadata.namespace), place.cluster);
    let knows_the_pod = |cluster: &RayCluster| {
        cluster.meta.uid == place.cluster_uid && cluster.group(place.kind, place.group).is_some()
    };
    let cluster = match webhook.reader.cluster(&key, knows_the_pod).await? {
        Some(cluster) => cluster,
        None if webhook.reader.is_live() => return Err(MutateError::NoCluster),
        None => Arc::new(RayCluster::around(&key.namespace, place, &pod, &incoming.node)),
    };
    let mut facts = webhook.reader.facts(&cluster).await?;
    // A new head replaces the one that kept the cluster from being adopted.
    facts.pod_summary.has_unadmitted_head &= place.kind != NodeKind::Head;

    let plan = webhook.last_plan.or_new(cluster, facts, &webhook.settings);
    if !plan.covers(&incoming.node) {
        return Ok(ops);
    }
    let hostname = naming::choose(&webhook.reader, &plan.cluster, incoming.naming(&plan), &request.uid).await;
    tracing::debug!(key.namespace, cluster = key.name, ?hostname, level = %plan.level(), "admitting a node");
    let dns_may_lag = match incoming.reused_name(&hostname) {
        Some(name) => webhook.reader.was_held_lately(&plan.cluster, name),
        None => hostname == Hostname::DashedIp && webhook.reader.is_live(),
    };
    Ok(incoming.patch(&plan, &hostname, dns_may_lag))
}

async fn job(webhook: &Webhook, request: &Request<'_>) -> Result<JsonPatch, MutateError> {
    let job: Job = request.view(ObjectVersion::New)?;
    let Some(owner) = ray::controller_of(&job.metadata) else { return Ok(JsonPatch::default()) };
    let namespace = request.namespace_or(&job.metadata.namespace);
    let submitted_to = || {
        let index = webhook.reader.index();
        let dashboard = index.service(namespace, ray::dashboard_service(&job)?)?;
        ray::selected_cluster(dashboard).map(str::to_owned)
    };
    let name = if owner.kind == "RayCluster" { Some(owner.name.clone()) } else { submitted_to() };
    let known = match name {
        Some(name) => webhook.reader.cluster(&Key::new(namespace, &name), |_| true).await?,
        None => None,
    };
    // Without its cluster, the Namespace still says whether raymesh is wanted.
    let cluster = known.unwrap_or_else(|| Arc::new(RayCluster::stock(namespace, &owner.name)));
    let facts = webhook.reader.facts(&cluster).await?;
    let plan = Plan::new(cluster, facts, &webhook.settings);
    Ok(if plan.level() == Level::Off { JsonPatch::default() } else { patch::prepare_job(&plan, &job) })
}

async fn service(webhook: &Webhook, request: &Request<'_>) -> Result<JsonPatch, MutateError> {
    let mut service: Service = request.view(ObjectVersion::New)?;
    let mut ops = JsonPatch::default();
    if service.metadata.annotation(annotations::PROBE) == Some("") {
        ops.add(&["metadata", "annotations", annotations::PROBE], annotations::PROBE_ANSWER);
    }
    let Some(name) =
        ray::selected_cluster(&service).filter(|_| ServiceOwner::of(&service) == ServiceOwner::KubeRay)
    else {
        return Ok(ops);
    };

    let key = Key::new(request.namespace_or(&service.metadata.namespace), name);
    let owner = ray::controller_of(&service.metadata).filter(|owner| owner.kind == "RayCluster");
    let cluster = match webhook
        .reader
        .cluster(&key, |cluster| owner.is_none_or(|owner| owner.uid == cluster.meta.uid))
        .await?
    {
        Some(cluster) => cluster,
        // A Service outlives its RayJob's cluster, and is updated as it is deleted.
        None if webhook.reader.is_live() => return Ok(ops),
        None => Arc::new(RayCluster::behind(&key.namespace, name, &service)),
    };
    let facts = webhook.reader.facts(&cluster).await?;
    let plan = Plan::new(cluster, facts, &webhook.settings);
    if plan.level() == Level::Off {
        return Ok(ops);
    }
    if request.operation == Operation::Update
        && let Ok(old) = request.view(ObjectVersion::Old)
    {
        patch::keep_cluster_ip(&mut ops, &mut service, &old);
    }
    patch::set_protocols(&mut ops, &plan, &service);
    Ok(ops)
}
