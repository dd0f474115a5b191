//! `POST /mutate`: takes the snapshot for an object, and has the core patch it.

use std::sync::Arc;

use super::state::Webhook;
use super::wire::{DecodeError, ObjectVersion, Operation, Request, Subject, Verdict};
use super::{naming, prerequisites, unreadable};
use crate::api::{Level, annotations, labels};
use crate::cache::{Key, Unavailable};
use crate::mesh::cluster::checks;
use crate::mesh::cluster::{Hostname, IncomingPod};
use crate::mesh::lifecycle;
use crate::mesh::ports::{self, Ports};
use crate::mesh::snapshot::ServiceOwner;
use crate::model::k8s::{CpuBounds, Job, JsonPatch, Service};
use crate::model::kuberay::{self, NodeOf, RayCluster, WorkloadKind};
use crate::model::ray::{NodeKind, StartCommand};

#[derive(Debug, thiserror::Error)]
enum MutateError {
    #[error(transparent)]
    DecodeError(#[from] DecodeError),
    #[error("no container has the variable {}", StartCommand::VARIABLE)]
    NoRayContainer,
    #[error("its RayCluster is gone")]
    NoCluster,
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
}

pub async fn mutate(webhook: &Webhook, request: &Request<'_>) -> Verdict {
    let subject = request.subject();
    let outcome = match (subject, request.operation) {
        // A Pod is patched only on creation. KubeRay also updates whole Pods, but a Pod's spec is immutable.
        (Subject::Pod, Operation::Create) => pod(webhook, request).await,
        (Subject::Service, Operation::Create | Operation::Update) => {
            service(webhook, request).await.map(Verdict::of)
        }
        (Subject::Job, Operation::Create) => job(webhook, request).await.map(Verdict::of),
        _ => return Verdict::Unchanged,
    };
    if let Ok(verdict) = &outcome {
        webhook.metrics.count_findings(verdict.errors());
    }
    outcome.unwrap_or_else(|error| {
        tracing::warn!(kind = subject.label(), %error, "could not plan for an object");
        match error {
            // A Pod without its patch stays broken for life. The controller repairs a Service later.
            MutateError::Unavailable(_) if subject == Subject::Pod => {
                Verdict::Postponed(error.to_string())
            }
            _ => Verdict::PassedOver(error.to_string()),
        }
    })
}

async fn pod(webhook: &Webhook, request: &Request<'_>) -> Result<Verdict, MutateError> {
    let pod = match request.pod() {
        Ok(pod) => pod,
        Err(error) => {
            return unreadable::refuse_pod(webhook, request, &error)
                .await?
                .ok_or(error.into());
        }
    };
    if labels::is_skipped(&pod.metadata.labels) {
        return Ok(Verdict::Unchanged);
    }
    let Some(place) = NodeOf::pod(&pod) else {
        let mut ops = JsonPatch::default();
        if pod.metadata.label(labels::HELPER).is_some() {
            lifecycle::finish_with_proxy(&mut ops, &pod);
        }
        return Ok(Verdict::of(ops));
    };
    let incoming = IncomingPod::read(&pod, place).ok_or(MutateError::NoRayContainer)?;

    let key = Key::new(request.namespace_or(&pod.metadata.namespace), place.cluster);
    let knows_the_pod = |cluster: &RayCluster| {
        cluster.meta.uid == place.cluster_uid
            && cluster.unreadable_field.is_none()
            && cluster.group(place.kind, place.group).is_some()
    };
    let guess = || RayCluster::around(&key.namespace, place, &pod, &incoming.node);
    let Some(mut cluster) = webhook
        .reader
        .cluster_or_guess(&key, knows_the_pod, guess)
        .await?
    else {
        return Err(MutateError::NoCluster);
    };
    let unreadable_field = cluster.unreadable_field.clone();
    if unreadable_field.is_some() {
        // Guess the spec from the Pod, to decide whether raymesh would patch the Pod.
        cluster = Arc::new(guess().with_meta(cluster.meta.clone()));
    }
    let mut plan = webhook.plan_for(Arc::clone(&cluster), &incoming).await?;
    if place.kind == NodeKind::Head
        && unreadable_field.is_none()
        && webhook.prerequisites.wait(&webhook.reader, &plan).await
    {
        plan = webhook.plan_for(cluster, &incoming).await?;
        if let Some(reason) = prerequisites::reason_to_postpone(&webhook.reader, &plan) {
            return Ok(Verdict::Postponed(reason));
        }
    }
    if !plan.manages(incoming.data_plane(&plan)) {
        return Ok(Verdict::Unchanged);
    }
    if let Some(overflow) = &plan.snapshot.overflow {
        return Ok(Verdict::Postponed(overflow.to_string()));
    }
    if let Some(field) = unreadable_field {
        let kind = WorkloadKind::RayCluster.name();
        return Ok(Verdict::refusing(checks::unreadable(
            kind,
            &plan.cluster.meta,
            &field,
        )));
    }
    let hostname = naming::choose(
        &webhook.reader,
        &plan.cluster,
        incoming.naming(&plan),
        &request.uid,
    )
    .await;
    tracing::debug!(key.namespace, cluster = key.name, ?hostname, level = %plan.level(), "admitting a node");
    let dns_may_lag = match incoming.reused_name(&hostname) {
        Some(name) => webhook.reader.dns_may_lag(&plan.cluster, Some(name)),
        None => hostname == Hostname::DashedIp && webhook.reader.dns_may_lag(&plan.cluster, None),
    };
    let bounds = if incoming.resizes_sidecar(&plan) {
        webhook.reader.cpu_bounds(&key.namespace).await
    } else {
        CpuBounds::Unknown
    };
    Ok(Verdict::of(incoming.patch(
        &plan,
        &hostname,
        dns_may_lag,
        &bounds,
    )))
}

async fn job(webhook: &Webhook, request: &Request<'_>) -> Result<JsonPatch, MutateError> {
    let job: Job = request.view(ObjectVersion::New)?;
    let Some(owner) = kuberay::controller_of(&job.metadata) else {
        return Ok(JsonPatch::default());
    };
    let namespace = request.namespace_or(&job.metadata.namespace);
    let submitted_to = || {
        let index = webhook.reader.index();
        let dashboard = index.service(namespace, kuberay::dashboard_service(&job)?)?;
        kuberay::selected_cluster(dashboard).map(str::to_owned)
    };
    let name = if owner.kind == "RayCluster" {
        Some(owner.name.clone())
    } else {
        submitted_to()
    };
    let known = match name {
        Some(name) => {
            webhook
                .reader
                .cluster(&Key::new(namespace, &name), |_| true)
                .await?
        }
        None => None,
    };
    // If the cluster is unknown, plan for a stock one: the Namespace still decides whether raymesh applies.
    let cluster = known.unwrap_or_else(|| Arc::new(RayCluster::stock(namespace, &owner.name)));
    let plan = webhook.plan_of(cluster).await?;
    Ok(if plan.level() == Level::Off {
        JsonPatch::default()
    } else {
        lifecycle::prepare_job(&plan, &job)
    })
}

async fn service(webhook: &Webhook, request: &Request<'_>) -> Result<JsonPatch, MutateError> {
    let mut service: Service = request.view(ObjectVersion::New)?;
    let mut ops = JsonPatch::default();
    if service.metadata.annotation(annotations::PROBE) == Some("") {
        ops.add(
            &["metadata", "annotations", annotations::PROBE],
            annotations::PROBE_ANSWER,
        );
    }
    let (Some(name), Some(owner)) = (
        kuberay::selected_cluster(&service),
        kuberay::controller_of(&service.metadata),
    ) else {
        return Ok(ops);
    };

    let key = Key::new(request.namespace_or(&service.metadata.namespace), name);
    let is_current =
        |cluster: &RayCluster| owner.kind != "RayCluster" || owner.uid == cluster.meta.uid;
    let guess = || RayCluster::behind(&key.namespace, name, &service);
    let Some(cluster) = webhook
        .reader
        .cluster_or_guess(&key, is_current, guess)
        .await?
    else {
        // A Service outlives its RayJob's cluster, and is updated as it is deleted.
        return Ok(ops);
    };
    if cluster.unreadable_field.is_some()
        || ServiceOwner::of(&service, &cluster) != ServiceOwner::KubeRay
    {
        return Ok(ops);
    }
    let plan = webhook.plan_of(cluster).await?;
    if plan.level() == Level::Off {
        return Ok(ops);
    }
    if request.operation == Operation::Update
        && let Ok(old) = request.view(ObjectVersion::Old)
    {
        ports::keep_cluster_ip(&mut ops, &mut service, &old);
    }
    ports::set_protocols(&mut ops, &plan, &Ports::plan(&plan), &service);
    Ok(ops)
}
