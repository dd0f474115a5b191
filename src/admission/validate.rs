//! `POST /validate`: gathers the facts for an object, and has the core check it.

use std::sync::Arc;

use super::review::{DecodeError, ObjectVersion, Operation, Request, Subject};
use super::verdict::Verdict;
use super::{Enforcement, Webhook};
use crate::api::{Finding, Severity, labels};
use crate::checks;
use crate::index::{Key, Unavailable};
use crate::k8s::{Meta, Pod, Service};
use crate::plan::{ClusterState, MeshPlan, Origin, Ownership, Plan, PodSummary, ServiceOwner};
use crate::ray::{self, Node, NodeOf, RayCluster, StartCommand, Workload, WorkloadKind, manifest};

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
    /// For the hand-written Services around it, which are not this object's to answer for.
    neighbours: Vec<Finding>,
    /// Whether KubeRay made it, or it is being deleted.
    is_beyond_refusal: bool,
    /// The codes of the errors that it got from its RayCluster.
    inherited: Vec<String>,
}

pub async fn validate(webhook: &Webhook, request: &Request<'_>) -> Verdict {
    let is_judged = match request.subject() {
        Subject::Pod => request.operation == Operation::Create,
        _ => request.operation != Operation::Other,
    };
    if !is_judged {
        return Verdict::Unchanged;
    }
    let Examination { mut own, neighbours, is_beyond_refusal, inherited } =
        match examine(webhook, request, ObjectVersion::New).await {
            Ok(examination) => examination,
            Err(error @ ExamineError::DecodeError(_))
                if webhook.reader.is_live() && matches!(request.subject(), Subject::Workload(_)) =>
            {
                return Verdict::PassedOver(format!(
                    "{error}. In the mesh, its new Pods will be refused (RM076)."
                ));
            }
            Err(error) => return Verdict::PassedOver(error.to_string()),
        };
    webhook.metrics.count_findings(&own);

    let is_error = |finding: &Finding| finding.severity == Severity::Error;
    let mut may_refuse =
        webhook.enforcement == Enforcement::Deny && !is_beyond_refusal && own.iter().any(is_error);
    let mut before = Vec::new();
    if may_refuse && request.operation == Operation::Update {
        match examine(webhook, request, ObjectVersion::Old).await {
            Ok(examination) => before = examination.own,
            // Then we cannot tell that this update adds the error.
            Err(_) => may_refuse = false,
        }
    }
    // Messages name groups, never their places or sizes, so reordering and scaling leave them the same.
    let is_added = |finding: &Finding| {
        !inherited.contains(&finding.code)
            && !before.iter().any(|old| old.code == finding.code && old.message == finding.message)
    };
    let errors = own.extract_if(.., |finding| may_refuse && is_error(finding) && is_added(finding)).collect();
    own.extend(neighbours);
    Verdict::Judged { errors, warnings: own }
}

pub async fn examine(
    webhook: &Webhook,
    request: &Request<'_>,
    version: ObjectVersion,
) -> Result<Examination, ExamineError> {
    match request.subject() {
        Subject::Workload(kind) => workload(webhook, &read_workload(request, kind, version)?).await,
        Subject::Service => service(webhook, request, request.view(version)?).await,
        Subject::Pod => pod(webhook, request, request.pod()?.as_ref()).await,
        Subject::Job | Subject::Other => Ok(Examination::default()),
    }
}

pub fn read_workload(
    request: &Request,
    kind: WorkloadKind,
    version: ObjectVersion,
) -> Result<Workload, DecodeError> {
    let manifest: manifest::WorkloadManifest = match kind {
        WorkloadKind::RayCluster => request.view::<manifest::RayCluster>(version)?.into(),
        WorkloadKind::RayJob => request.view::<manifest::RayJob>(version)?.into(),
        WorkloadKind::RayService => request.view::<manifest::RayService>(version)?.into(),
        WorkloadKind::RayCronJob => request.view::<manifest::RayCronJob>(version)?.into(),
    };
    let namespace = request.namespace_or(&manifest.metadata.namespace).to_owned();
    Ok(Workload::read(kind, &namespace, manifest))
}

/// The state that a resource's cluster would have if it had no Pods yet. So a verdict does not depend
/// on what happens to be running.
pub async fn state_of(webhook: &Webhook, workload: &Workload) -> Result<ClusterState, Unavailable> {
    let meta = &workload.meta;
    let cluster = workload.cluster.clone().unwrap_or_else(|| RayCluster::stock(&meta.namespace, &meta.name));
    let mut facts = webhook.reader.facts_of_manifest(&cluster, workload.serve.clone()).await?;
    facts.pod_summary = PodSummary::default();
    let mesh = webhook.reader.index().mesh_context(&meta.namespace, &webhook.settings);
    Ok(ClusterState { cluster: Arc::new(cluster), facts, pods: Vec::new(), mesh, origin: Origin::Manifest })
}

async fn workload(webhook: &Webhook, workload: &Workload) -> Result<Examination, ExamineError> {
    let mesh_plan = MeshPlan::new(state_of(webhook, workload).await?, &webhook.settings);
    let plan = &mesh_plan.plan;
    Ok(Examination {
        own: without_ignored(checks::workload(workload, &mesh_plan), plan, &workload.meta),
        neighbours: without_ignored(checks::services_around(plan), plan, &workload.meta),
        is_beyond_refusal: ray::controller_of(&workload.meta).is_some() || workload.meta.is_terminating(),
        inherited: Vec::new(),
    })
}

async fn service(
    webhook: &Webhook,
    request: &Request<'_>,
    mut service: Service,
) -> Result<Examination, ExamineError> {
    service.metadata.namespace = request.namespace_or(&service.metadata.namespace).to_owned();
    // The cache may not yet have the owner of a Service that KubeRay or raymesh has just made.
    let has_ray_owner = ray::controller_of(&service.metadata).is_some();
    let is_beyond_refusal = has_ray_owner || service.metadata.is_terminating();
    let mut examination = Examination { is_beyond_refusal, ..Examination::default() };
    let mut clusters = webhook.reader.index().clusters_affected_by(&service);
    // Ray's guide has the Service applied before its cluster.
    let selects_ray = service.spec.selector.keys().any(|key| key.starts_with(ray::labels::DOMAIN));
    if clusters.is_empty() && selects_ray && !has_ray_owner {
        clusters.push(Arc::new(RayCluster::behind(
            &service.metadata.namespace,
            ray::selected_cluster(&service).unwrap_or("ray"),
            &service,
        )));
    }
    if let Some(stored) = webhook.reader.index().service(&service.metadata.namespace, &service.metadata.name)
    {
        service.metadata.remember_controller(&stored.metadata);
    }
    clusters.retain(|cluster| {
        cluster.unreadable_field.is_none()
            && Ownership::of(&service.metadata, &cluster.meta) != Ownership::Predecessor
            && ServiceOwner::of(&service, cluster) == ServiceOwner::User
    });
    for cluster in clusters {
        let mut facts = webhook.reader.facts(&cluster).await?;
        facts.services.retain(|other| other.metadata.name != service.metadata.name);
        facts.services.push(Arc::new(service.clone()));
        let plan = Plan::new(cluster, facts, &webhook.settings);
        for finding in without_ignored(checks::service(&plan, &service), &plan, &service.metadata) {
            if !examination.own.contains(&finding) {
                examination.own.push(finding);
            }
        }
    }
    Ok(examination)
}

async fn pod(webhook: &Webhook, request: &Request<'_>, pod: &Pod) -> Result<Examination, ExamineError> {
    let meta =
        Meta { namespace: request.namespace_or(&pod.metadata.namespace).to_owned(), ..pod.metadata.clone() };
    let is_skipped = labels::is_skipped(&pod.metadata.labels);
    let (Some(place), Some((ray_index, ray)), false) =
        (NodeOf::pod(pod), Node::ray_container(pod), is_skipped)
    else {
        return Ok(Examination::default());
    };
    let node = Node::read(place.kind, pod, ray, &StartCommand::of(ray).read(), "");
    let key = Key::new(&meta.namespace, place.cluster);
    let known = webhook.reader.cluster(&key, |cluster| cluster.meta.uid == place.cluster_uid).await?;
    let cluster = known.unwrap_or_else(|| Arc::new(RayCluster::around(&key.namespace, place, pod, &node)));
    let facts = webhook.reader.facts(&cluster).await?;
    let plan = webhook.last_plan.or_new(cluster, facts, &webhook.settings);

    let own = without_ignored(checks::pod(&plan, &meta, &node, ray_index), &plan, &meta);
    let has_error = own.iter().any(|finding| finding.severity == Severity::Error);
    let inherited = if has_error { checks::codes_of_templates(&plan) } else { Vec::new() };
    // Installing raymesh must not stop a cluster that it leaves alone from replacing a Pod.
    let is_beyond_refusal = plan.cluster.is_guessed || !plan.manages(plan.next_data_plane(&node));
    Ok(Examination { own, neighbours: Vec::new(), is_beyond_refusal, inherited })
}

fn without_ignored(findings: Vec<Finding>, plan: &Plan, object: &Meta) -> Vec<Finding> {
    checks::without_ignored(
        findings,
        [object, &plan.cluster.meta].into_iter().chain(plan.facts.namespace.as_deref()),
    )
}
