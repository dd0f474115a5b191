//! Whether KubeRay's operator can call the dashboard of a RayJob's or a RayService's head.

use super::authorization;
use crate::api::{Principal, Rule, rules};
use crate::mesh::access::calls::{Calls, DashboardClient};
use crate::mesh::access::isolation::Isolation;
use crate::mesh::lifecycle::checks::{first_if_all, has_joined, operators};
use crate::mesh::ports::head_refuses_plaintext;
use crate::mesh::report::Report;
use crate::model::istio::{self, DataPlane, Destination, ExportTo, Peer};
use crate::model::k8s::ServiceAccount;
use crate::model::kuberay::{Operator, WorkloadKind};
use crate::model::ray::Role;

/// The resource for which the operator polls a head's dashboard.
#[derive(Clone, Copy)]
pub struct Polled<'a> {
    pub kind: WorkloadKind,
    pub name: &'a str,
}

/// Reports only the first fault on the path from the operator to the dashboard.
pub fn check(report: &mut Report, calls: &Calls, polled: Polled, path: &str) {
    let isolation = calls.isolation;
    let fault = in_plaintext(calls, isolation)
        .or_else(|| locked_out(calls, isolation?))
        .or_else(|| refused_by_policy(calls, polled.kind));
    if let Some(Fault {
        rule,
        is_certain,
        cause,
        fix,
    }) = fault
    {
        let message = format!(
            "{cause} {} {} will never progress.",
            polled.kind.name(),
            polled.name
        );
        report.add_if_certain_or_warn(is_certain, rule, path, &message, &fix);
    }
}

struct Fault {
    rule: &'static Rule,
    is_certain: bool,
    cause: String,
    fix: String,
}

impl Fault {
    fn new(rule: &'static Rule, cause: String, fix: impl Into<String>) -> Self {
        Self {
            rule,
            is_certain: true,
            cause,
            fix: fix.into(),
        }
    }
}

/// The fault if the operator sends plaintext and the head refuses it.
fn in_plaintext(calls: &Calls, isolation: Option<&Isolation>) -> Option<Fault> {
    let plan = calls.plan;
    let refuser = match isolation {
        _ if is_dashboard_strict(calls) => "STRICT".to_owned(),
        Some(_) => format!("access {}", plan.access()),
        None => return None,
    };
    // A sidecar does not tunnel to the ambient Pod behind a headless Service.
    let needs_ambient =
        plan.data_plane() == DataPlane::Ambient && plan.headless_head_ports().is_some();
    let is_outside = |operator: &Operator| {
        !operator.calls_through_mesh()
            || (needs_ambient && operator.data_plane == DataPlane::Sidecar)
    };
    if let Some(operator) = first_if_all(plan, is_outside) {
        let how = if operator.calls_through_mesh() {
            "has a sidecar, which calls the ambient head's headless Service in plaintext"
        } else {
            "calls the head from outside the mesh"
        };
        let fix = if needs_ambient {
            "Put the operator in ambient mode, without a sidecar or `--use-kubernetes-proxy`. One with a sidecar needs a head Service with a cluster IP."
        } else {
            rules::OPERATOR_OUTSIDE_MESH.fix
        };
        return Some(Fault::new(
            &rules::OPERATOR_OUTSIDE_MESH,
            format!("{operator} {how}, and {refuser} refuses that."),
            fix,
        ));
    }
    let inside = operators(calls.plan).filter(|operator| !is_outside(operator));
    let hidden: Option<Vec<_>> = inside
        .map(|operator| Some((operator, what_hides_the_head(calls, operator)?)))
        .collect();
    let (operator, obstruction) = hidden?.into_iter().next()?;
    let cause = format!(
        "{operator} is kept from the head Service by {obstruction}, so it sends plaintext."
    );
    Some(Fault::new(
        &rules::OPERATOR_CANNOT_SEE_HEAD,
        cause,
        rules::OPERATOR_CANNOT_SEE_HEAD.fix,
    ))
}

/// The fault if the cluster's own access setting denies the operator.
fn locked_out(calls: &Calls, isolation: &Isolation) -> Option<Fault> {
    let plan = calls.plan;
    let (access, is_none_listed) = (plan.access(), plan.settings.operators.is_empty());
    let unlisted = plan
        .snapshot
        .unlisted_operators
        .iter()
        .filter(|operator| operator.watches(&plan.cluster.meta.namespace));
    let labelled = Vec::from_iter(operators(calls.plan).chain(unlisted.map(AsRef::as_ref)));
    let Some(operator) = labelled.first() else {
        if !is_none_listed {
            return None;
        }
        let cause = format!(
            "Access is {access}, and raymesh's --operators is empty. Unless KubeRay's operator is let in otherwise,"
        );
        let fault = Fault::new(
            &rules::OPERATOR_LOCKED_OUT,
            cause,
            rules::OPERATOR_LOCKED_OUT.fix,
        );
        return Some(Fault {
            is_certain: false,
            ..fault
        });
    };
    if labelled
        .iter()
        .any(|operator| isolation.admits_to_dashboard(&operator.service_account))
    {
        return None;
    }
    let fault = Fault::new(
        &rules::OPERATOR_LOCKED_OUT,
        format!("Access {access} refuses {operator} since raymesh's --operators does not list it."),
        format!(
            "If that Pod is the operator, add {} to --operators.",
            operator.service_account
        ),
    );
    // Any tenant can give a Pod the operator's label. If `--operators` is set, an unlisted Pod
    // therefore causes only a warning, which refuses no resource and changes no condition.
    Some(Fault {
        is_certain: is_none_listed,
        ..fault
    })
}

fn refused_by_policy(calls: &Calls, kind: WorkloadKind) -> Option<Fault> {
    let fault = |who: String, caller: Option<&ServiceAccount>, sources| {
        let refusal =
            calls.refusal_at_dashboard(DashboardClient::Operator(kind), caller, sources)?;
        let (cause, fix) = authorization::at_dashboard(calls, &refusal, &who, caller);
        Some(Fault::new(&rules::POLICY_DENIES_OPERATOR, cause, fix))
    };
    let of_pods = operators(calls.plan).map(|operator| {
        let caller = if operator.calls_through_mesh() {
            Some(&operator.service_account)
        } else {
            None
        };
        fault(operator.to_string(), caller, &operator.addresses)
    });
    let mut faults = Vec::from_iter(of_pods);
    if faults.is_empty() {
        for listed in &calls.plan.settings.operators {
            let Principal::ServiceAccount(account) = listed else {
                return None;
            };
            let who = format!("KubeRay's operator, {account},");
            faults.push(fault(who, Some(account), &[]));
        }
    }
    faults
        .into_iter()
        .collect::<Option<Vec<_>>>()?
        .into_iter()
        .next()
}

/// A note on an operator whose calls to a STRICT head could not be checked, because its config is
/// unreadable.
pub fn unread_config(calls: &Calls) -> Option<String> {
    let operator = operators(calls.plan)
        .find(|operator| operator.unread_config.is_some() && has_joined(operator))?;
    if !is_dashboard_strict(calls) {
        return None;
    }
    Some(format!(
        "{operator} takes its flags from a --config that cannot be read here. If that sets useKubernetesProxy, STRICT refuses its calls (RM065)."
    ))
}

fn is_dashboard_strict(&Calls { plan, ports, .. }: &Calls) -> bool {
    head_refuses_plaintext(plan, ports, Role::Dashboard)
}

fn what_hides_the_head(&Calls { plan, ports, .. }: &Calls, operator: &Operator) -> Option<String> {
    let namespace = &plan.cluster.meta.namespace;
    let stored = plan.head_service();
    let name = match stored {
        Some(service) => service.metadata.name.clone(),
        None => plan.cluster.head_service_name(),
    };
    if let Some(service) = stored.or(plan.cluster.head_service.as_ref())
        && !ExportTo::of_service(namespace, service).includes(&operator.namespace)
    {
        return Some(format!("its annotation {}", istio::EXPORT_TO));
    }
    // A Sidecar resource does not apply to ztunnel.
    if operator.data_plane != DataPlane::Sidecar {
        return None;
    }
    let client = Peer {
        namespace: &operator.namespace,
        labels: &operator.labels,
    };
    let ports = ports.on_head(Role::Dashboard).into_iter().collect();
    let hiding = plan.snapshot.policies.hides(
        client,
        Destination {
            namespace,
            fqdn: &plan.names.service_fqdn(&name),
            ports: &ports,
        },
    )?;
    Some(format!("Sidecar {}", hiding.sidecar))
}
