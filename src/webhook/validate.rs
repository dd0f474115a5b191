//! `POST /validate`: takes the snapshot for an object, and has the core check it.

use std::collections::HashSet;
use std::sync::Arc;

use super::state::{Enforcement, Webhook};
use super::too_large;
use super::wire::{DecodeError, ObjectVersion, Operation, Request, Subject, Verdict};
use crate::api::rules;
use crate::api::{Finding, labels};
use crate::cache::{Key, Unavailable};
use crate::mesh::cluster::checks;
use crate::mesh::cluster::{ClusterPlan, IncomingPod};
use crate::mesh::mode::Plan;
use crate::mesh::ports::Ports;
use crate::mesh::ports::checks::services;
use crate::mesh::report::without_ignored;
use crate::mesh::snapshot::{NewPod, Ownership, ServiceOwner, Snapshot, Source};
use crate::model::k8s::{Meta, Pod, Service};
use crate::model::kuberay::{self, NodeOf, RayCluster, Workload, WorkloadKind};

#[derive(Debug, thiserror::Error)]
pub enum ExamineError {
    #[error(transparent)]
    DecodeError(#[from] DecodeError),
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
}

/// The findings for one object.
#[derive(Default)]
pub struct Examination {
    pub own: Vec<Finding>,
    /// Findings on the hand-written Services around the object's cluster. They never refuse this object.
    neighbours: Vec<Finding>,
    /// Whether the object is never refused, for example because KubeRay made it or it is being deleted.
    is_beyond_refusal: bool,
    /// The codes of the errors that a Pod inherits from its RayCluster, or from raymesh's own patch.
    inherited: HashSet<String>,
    /// What could not be examined, for the command line.
    pub notes: Vec<String>,
}

pub async fn validate(webhook: &Webhook, request: &Request<'_>) -> Verdict {
    let is_judged = match request.subject() {
        Subject::Pod => request.operation == Operation::Create,
        _ => request.operation != Operation::Other,
    };
    if !is_judged {
        return Verdict::Unchanged;
    }
    let (reader, namespace) = (&webhook.reader, request.namespace_or(""));
    if let Some(overflow) = reader
        .index()
        .overflow_affecting(namespace, &reader.settings)
    {
        return Verdict::PassedOver(overflow.to_string());
    }
    let Examination {
        mut own,
        neighbours,
        is_beyond_refusal,
        inherited,
        ..
    } = match examine(webhook, request, ObjectVersion::New).await {
        Ok(examination) => examination,
        Err(ExamineError::DecodeError(error)) => {
            return undecodable(webhook, request, &error).await;
        }
        Err(error) => return Verdict::PassedOver(error.to_string()),
    };
    webhook.metrics.count_findings(&own);

    let mut may_refuse = webhook.enforcement == Enforcement::Deny
        && !is_beyond_refusal
        && own.iter().any(rules::is_denied);
    let mut before = Vec::new();
    if may_refuse && request.operation == Operation::Update {
        match examine(webhook, request, ObjectVersion::Old).await {
            Ok(examination) => before = examination.own,
            // Without the old object's findings, we cannot tell whether this update adds the error.
            Err(_) => may_refuse = false,
        }
    }
    // Only an error that the update adds is refused. Messages identify a group by name, never by index or
    // size, so reordering or scaling groups does not make an old error look new.
    let before: HashSet<_> = before.iter().map(|old| (&old.code, &old.message)).collect();
    let is_added = |finding: &Finding| {
        !inherited.contains(&finding.code) && !before.contains(&(&finding.code, &finding.message))
    };
    let errors = own
        .extract_if(.., |finding| {
            may_refuse && rules::is_denied(finding) && is_added(finding)
        })
        .collect();
    own.extend(neighbours);
    Verdict::Judged {
        errors,
        warnings: own,
    }
}

async fn undecodable(webhook: &Webhook, request: &Request<'_>, error: &DecodeError) -> Verdict {
    let Subject::Workload(kind) = request.subject() else {
        return Verdict::PassedOver(error.to_string());
    };
    let was_within_limits = || read_workload(request, kind, ObjectVersion::Old).is_ok();
    if let Some(refusal) = too_large::refuse(webhook, request, error, was_within_limits).await {
        webhook.metrics.count_findings(refusal.errors());
        return refusal;
    }
    Verdict::PassedOver(format!(
        "{error}. In the mesh, its new Pods will be refused (RM076)."
    ))
}

pub async fn examine(
    webhook: &Webhook,
    request: &Request<'_>,
    version: ObjectVersion,
) -> Result<Examination, ExamineError> {
    match request.subject() {
        Subject::Workload(kind) => workload(webhook, &read_workload(request, kind, version)?).await,
        Subject::Service => service(webhook, request, request.view(version)?).await,
        Subject::Pod => pod(webhook, request, &request.pod()?).await,
        Subject::Job | Subject::Other => Ok(Examination::default()),
    }
}

pub fn read_workload(
    request: &Request,
    kind: WorkloadKind,
    version: ObjectVersion,
) -> Result<Workload, DecodeError> {
    let mut workload = match kind {
        WorkloadKind::RayCluster => Workload::of_ray_cluster(request.view(version)?),
        WorkloadKind::RayJob => Workload::of_ray_job(request.view(version)?),
        WorkloadKind::RayService => Workload::of_ray_service(request.view(version)?),
        WorkloadKind::RayCronJob => match Workload::of_ray_cron_job(request.view(version)?) {
            Some(workload) => workload,
            None => Workload::of_older_ray_cron_job(request.view(version)?),
        },
    };
    let namespace = request.namespace_or(&workload.meta.namespace).to_owned();
    workload.set_namespace(&namespace);
    Ok(workload)
}

/// The snapshot of a resource's cluster, with its running Pods.
pub async fn current_snapshot(
    webhook: &Webhook,
    workload: &Workload,
) -> Result<Snapshot, Unavailable> {
    let meta = &workload.meta;
    let cluster = workload
        .cluster
        .clone()
        .unwrap_or_else(|| RayCluster::stock(&meta.namespace, &meta.name));
    webhook
        .reader
        .snapshot(Arc::new(cluster), workload.owner.clone())
        .await
}

/// The snapshot that a resource's cluster would have without any Pods. Leaving them out keeps a verdict from
/// depending on what is running.
pub async fn snapshot_without_pods(
    webhook: &Webhook,
    workload: &Workload,
) -> Result<Snapshot, Unavailable> {
    let mut snapshot = current_snapshot(webhook, workload).await?;
    snapshot.set_pods(Vec::new());
    snapshot.has_access_policy = false;
    if snapshot.source == Source::Live {
        snapshot.source = Source::Request;
    }
    Ok(snapshot)
}

/// The snapshot of the existing cluster that a RayJob selects to run on.
async fn snapshot_of_selected(webhook: &Webhook, key: &Key) -> Result<Snapshot, Unavailable> {
    let known = webhook.reader.cluster(key, |_| true).await?;
    let cluster = known.unwrap_or_else(|| Arc::new(RayCluster::stock(&key.namespace, &key.name)));
    webhook.reader.snapshot(cluster, None).await
}

async fn workload(webhook: &Webhook, workload: &Workload) -> Result<Examination, ExamineError> {
    let snapshot = match &workload.selected_cluster {
        Some(name) => {
            snapshot_of_selected(webhook, &Key::new(&workload.meta.namespace, name)).await?
        }
        None => snapshot_without_pods(webhook, workload).await?,
    };
    Ok(examine_workload(webhook, workload, snapshot))
}

pub fn examine_workload(webhook: &Webhook, workload: &Workload, snapshot: Snapshot) -> Examination {
    let cluster_plan = ClusterPlan::new(snapshot, &webhook.reader.settings);
    let plan = &cluster_plan.plan;
    let neighbours = if workload.selected_cluster.is_some() {
        Vec::new()
    } else {
        checks::services_around(plan, &cluster_plan.ports)
    };
    Examination {
        own: without_ignored(
            checks::workload(workload, &cluster_plan),
            &plan.snapshot,
            &workload.meta,
        ),
        neighbours: without_ignored(neighbours, &plan.snapshot, &workload.meta),
        notes: checks::notes(workload, &cluster_plan),
        is_beyond_refusal: kuberay::controller_of(&workload.meta).is_some()
            || workload.meta.is_terminating(),
        inherited: HashSet::new(),
    }
}

async fn service(
    webhook: &Webhook,
    request: &Request<'_>,
    mut service: Service,
) -> Result<Examination, ExamineError> {
    service.metadata.namespace = request.namespace_or(&service.metadata.namespace).to_owned();
    // The cache may not yet have the owner of a Service that KubeRay or raymesh has just made.
    let has_ray_owner = kuberay::controller_of(&service.metadata).is_some();
    let is_beyond_refusal = has_ray_owner || service.metadata.is_terminating();
    let mut examination = Examination {
        is_beyond_refusal,
        ..Examination::default()
    };
    let mut clusters = webhook.reader.index().clusters_affected_by(&service);
    // Ray's guide applies the Service before its RayCluster, so infer the cluster from the Service.
    let selects_ray = service
        .spec
        .selector
        .keys()
        .any(|key| key.starts_with(kuberay::labels::DOMAIN));
    if clusters.is_empty() && selects_ray && !has_ray_owner {
        clusters.push(Arc::new(RayCluster::behind(
            &service.metadata.namespace,
            kuberay::selected_cluster(&service).unwrap_or("ray"),
            &service,
        )));
    }
    clusters.retain(|cluster| {
        cluster.unreadable_field.is_none()
            && Ownership::of(&service.metadata, &cluster.meta) != Ownership::Predecessor
            && ServiceOwner::of(&service, cluster) == ServiceOwner::User
    });
    for cluster in clusters {
        let mut snapshot = webhook.reader.snapshot(cluster, None).await?;
        snapshot
            .services
            .retain(|other| other.metadata.name != service.metadata.name);
        snapshot.services.push(Arc::new(service.clone()));
        let plan = Plan::new(snapshot, &webhook.reader.settings);
        for finding in without_ignored(
            services::service(&plan, &Ports::plan(&plan), &service),
            &plan.snapshot,
            &service.metadata,
        ) {
            if !examination.own.contains(&finding) {
                examination.own.push(finding);
            }
        }
    }
    Ok(examination)
}

async fn pod(
    webhook: &Webhook,
    request: &Request<'_>,
    pod: &Pod,
) -> Result<Examination, ExamineError> {
    let meta = Meta {
        namespace: request.namespace_or(&pod.metadata.namespace).to_owned(),
        ..pod.metadata.clone()
    };
    if labels::is_skipped(&pod.metadata.labels) {
        return Ok(Examination::default());
    }
    let Some(incoming) = NodeOf::pod(pod).and_then(|place| IncomingPod::read(pod, place)) else {
        return Ok(Examination::default());
    };
    let (place, unpatched) = (incoming.place, incoming.as_new_pod());
    let key = Key::new(&meta.namespace, place.cluster);
    let known = webhook
        .reader
        .cluster(&key, |cluster| cluster.meta.uid == place.cluster_uid)
        .await?;
    let guess = || {
        Arc::new(RayCluster::around(
            &key.namespace,
            place,
            pod,
            unpatched.node,
        ))
    };
    let plan = webhook
        .plan_for(known.unwrap_or_else(guess), &incoming)
        .await?;

    let findings_for = |pod| checks::pod(&plan, &meta, pod, incoming.ray_index);
    let node = incoming.node_as_patched();
    let own = without_ignored(
        findings_for(NewPod {
            node: &node,
            ..unpatched
        }),
        &plan.snapshot,
        &meta,
    );
    let mut inherited = HashSet::new();
    if own.iter().any(rules::is_denied) {
        let without_our_flags = findings_for(unpatched);
        let is_ours = |finding: &&Finding| {
            without_our_flags
                .iter()
                .all(|other| other.code != finding.code)
        };
        inherited.extend(checks::codes_of_templates(&plan));
        inherited.extend(
            own.iter()
                .filter(is_ours)
                .map(|finding| finding.code.clone()),
        );
    }
    // Never refuse a Pod that raymesh does not manage: installing raymesh must not stop such a cluster from
    // replacing its Pods.
    let is_beyond_refusal = plan.cluster.is_guessed || !plan.manages(incoming.data_plane(&plan));
    Ok(Examination {
        own,
        is_beyond_refusal,
        inherited,
        ..Examination::default()
    })
}
