//! Whether callers from outside a cluster can reach its head: the submitter, clients and gateways.

use super::authorization;
use crate::api::annotations::ALLOW;
use crate::api::{Level, rules};
use crate::mesh::access::accounts::submitter_account;
use crate::mesh::access::calls::{Calls, DashboardClient};
use crate::mesh::mode::Plan;
use crate::mesh::ports::{Ports, head_refuses_plaintext};
use crate::mesh::report::{NodeLocation, Report};
use crate::model::istio::DataPlane;
use crate::model::k8s::{PortSet, Service};
use crate::model::kuberay::{self, JobSettings, Paths};
use crate::model::ray::Role;

/// Parts of the names of the gateway classes that Istio serves, in its own and in its vendors'
/// builds.
const ISTIO_GATEWAY_CLASSES: [&str; 3] = ["istio", "asm", "openshift"];

pub fn check_submitter(report: &mut Report, calls: &Calls, job: &JobSettings, paths: Paths) {
    let Calls { plan, ports, .. } = *calls;
    let Some((pod, account)) = job.submitter.as_ref().zip(submitter_account(plan, job)) else {
        return;
    };
    let path = format!("{}.submitterPodTemplate", paths.owner);
    let isolation = calls.isolation;
    let data_plane =
        plan.snapshot
            .helper_data_plane(&pod.labels, &pod.annotations, pod.host_network);
    // Compare with the data plane that a new head would get. If the running Pods have another,
    // other findings report that.
    let plaintext = match (data_plane, plan.next_data_plane(&plan.cluster.head.node)) {
        (DataPlane::Outside, DataPlane::Ambient | DataPlane::Sidecar) => Some((
            "is outside the mesh and the head is in it",
            "Put the submitter in the mesh, by a label in submitterPodTemplate or on the Namespace.",
        )),
        (DataPlane::Sidecar, DataPlane::Ambient) if plan.headless_head_ports().is_some() => Some((
            "has a sidecar, which calls the ambient head's headless Service in plaintext",
            "Put the submitter in ambient mode too.",
        )),
        _ => None,
    };
    let is_strict = head_refuses_plaintext(plan, ports, Role::Dashboard);
    let caller = match plaintext {
        Some(_) => None,
        None => Some(&account),
    };
    if let Some((cause, fix)) = plaintext
        && (is_strict || isolation.is_some())
    {
        let refuser = if is_strict {
            "STRICT"
        } else {
            "the cluster's access"
        };
        let message = format!("The submitter {cause}, so {refuser} will refuse the job.");
        report.add_with_fix(&rules::MIXED_MEMBERSHIP, &path, message, fix);
    } else if isolation.is_some_and(|isolation| !isolation.admits_to_dashboard(&account)) {
        let cluster = &plan.cluster.meta.name;
        let message = format!(
            "RayCluster {cluster} has access {}, which refuses the submitter, {account}.",
            plan.access()
        );
        let fix = format!(
            "Run the submitter as a ServiceAccount of that cluster, or add {account} to its {ALLOW}."
        );
        report.add_with_fix(&rules::POLICY_DENIES_SUBMITTER, &path, message, fix);
    } else if let Some(refusal) =
        calls.refusal_at_dashboard(DashboardClient::Submitter, caller, &[])
    {
        let (message, fix) = authorization::at_dashboard(calls, &refusal, "the submitter", caller);
        report.add_with_fix(&rules::POLICY_DENIES_SUBMITTER, &path, message, fix);
    }
}

pub fn check_head_service(report: &mut Report, plan: &Plan, ports: &Ports, head: &NodeLocation) {
    let cluster = &plan.cluster;
    let own_services = cluster
        .head_service
        .iter()
        .chain(&plan.snapshot.serve.service);
    let mut in_service = cluster.kuberays_head_ports();
    in_service.extend(
        own_services
            .flat_map(Service::tcp_ports)
            .flat_map(|port| [Some(port.port), head.node.target_of(port)])
            .flatten(),
    );
    let is_needed = |role: &Role| match role {
        // With a headless head Service, workers connect to the GCS at the Pod's IP, where the mesh
        // Service declares the port.
        Role::Gcs => {
            !cluster.workers.is_empty()
                && (plan.headless_head_ports().is_none() || !plan.level().pins_ports())
        }
        // The cluster of a RayJob or a RayService is not meant to be used through Ray Client.
        Role::Client => kuberay::controller_of(&cluster.meta).is_none(),
        Role::ServeHttp => plan.snapshot.serve.http_port().is_some(),
        _ => true,
    };
    let needed = [Role::Gcs, Role::Dashboard, Role::Client, Role::ServeHttp]
        .into_iter()
        .filter(is_needed);
    let missing = needed
        .filter_map(|role| ports.on_head(role))
        .collect::<PortSet>()
        .without(&in_service);
    if missing.is_empty() {
        return;
    }
    let (cause, fix) = if head.node.declared_ports.iter().any(|port| port.is_rays) {
        (
            "The head declares ports, so KubeRay leaves",
            format!("Declare {missing} too."),
        )
    } else {
        (
            "The head declares no ports, so KubeRay takes its defaults and leaves",
            format!("Declare all of the head's ports, with {missing}."),
        )
    };
    let message = format!(
        "{cause} {missing} out of the head Service. Under STRICT they cannot be reached through it."
    );
    report.add_with_fix(
        &rules::HEAD_PORT_DROPPED,
        &format!("{}.ports", head.container_path()),
        message,
        fix,
    );
}

pub fn check_serve(report: &mut Report, calls: &Calls, paths: Paths) {
    let Calls { plan, ports, .. } = *calls;
    if plan.cluster.ray_service().is_none() || !head_refuses_plaintext(plan, ports, Role::ServeHttp)
    {
        return;
    }
    let serve = &plan.snapshot.serve;
    if let Some(class) = &serve.gateway_class
        && !ISTIO_GATEWAY_CLASSES
            .iter()
            .any(|name| class.contains(name))
    {
        let message = format!(
            "KubeRay sends every request through a Gateway of class {class}. Unless that is in the mesh, STRICT refuses them all."
        );
        let path = format!(
            "{}.upgradeStrategy.clusterUpgradeOptions.gatewayClassName",
            paths.owner
        );
        report.add(&rules::GATEWAY_OUTSIDE_MESH, &path, message);
    }
    if serve.excludes_head || can_check_head_proxy(plan) {
        return;
    }
    let cause = "The head Service has a cluster IP, so under STRICT KubeRay cannot check Serve on the head, and sends requests to workers only.";
    let path = format!("{}.headGroupSpec", paths.cluster);
    if serve.has_proxy_on_head_only || plan.cluster.workers.is_empty() {
        report.add(
            &rules::SERVE_HAS_NO_ENDPOINT,
            &path,
            format!("{cause} No worker runs a proxy, so Serve will have no endpoint."),
        );
    } else {
        report.add(&rules::HEAD_PROXY_UNREACHABLE, &path, cause);
    }
}

/// Whether the operator can health-check Serve's proxy on the head. It connects to the head's Pod
/// IP, which needs a headless Service that is visible to the operator.
fn can_check_head_proxy(plan: &Plan) -> bool {
    let namespace = &plan.cluster.meta.namespace;
    let sees_mesh_service = plan
        .snapshot
        .watching_operators()
        .any(|operator| operator.namespace == *namespace);
    !plan.transport().has_istio_rules()
        || plan.headless_head_ports().is_some()
        || (sees_mesh_service && plan.level() == Level::Mtls && !plan.mode.relies_on_matcher())
}
