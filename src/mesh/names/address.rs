//! Whether calls to the address that a node advertises stay in the mesh.

use crate::api::{Level, rules};
use crate::mesh::mode::Plan;
use crate::mesh::report::{NodeLocation, Report, key};
use crate::model::istio::DataPlane;
use crate::model::ray::{Flag, NodeKind, SecondInterface};

pub(super) fn check(report: &mut Report, plan: &Plan, location: &NodeLocation) {
    if plan.level() == Level::L7 {
        http_proxy(report, plan, location);
    }
    if plan.next_data_plane(location.node) != DataPlane::Outside {
        second_interface(report, plan, location);
    }
}

/// Reports a list that would do if the nodes advertised their addresses, as they do without raymesh.
fn http_proxy(report: &mut Report, plan: &Plan, location: &NodeLocation) {
    let names = plan.names.of_pod(location.node);
    let domain = names.service_fqdn(&names.service);
    for list in &location.node.no_proxy {
        if list.covers(&domain) {
            continue;
        }
        let (variable, cluster_domain) = (list.variable, &plan.settings.cluster_domain);
        let message = format!(
            "At level l7 the nodes advertise names, and {variable} of {location} exempts them only by address. So Ray's calls to them that obey it, such as Ray Client's and the state API's, go to the HTTP proxy."
        );
        let fix =
            format!("Add .svc.{cluster_domain} to {variable}, with no `*`. Or use level mtls.");
        let path = format!("{}.env", location.container_path());
        report.add_with_fix(&rules::NAMES_GO_TO_PROXY, &path, message, fix);
    }
}

fn second_interface(report: &mut Report, plan: &Plan, location: &NodeLocation) {
    // At `l7` raymesh sets the flag. A worker takes its address from its route to the head.
    let follows_default_route = plan.level() != Level::L7 && location.node.kind == NodeKind::Head;
    let (cause, path) = match &location.node.second_interface {
        Some(SecondInterface::Flag(word)) => (
            format!("The node-ip-address of {location} comes from {word}"),
            location.flag_path(Flag::NodeIpAddress),
        ),
        Some(SecondInterface::DefaultRoute) if follows_default_route => (
            format!("Ray finds the address of {location} by its default route, which is moved"),
            key(
                &location.pod_path("metadata.annotations"),
                SecondInterface::ANNOTATION,
            ),
        ),
        _ => return,
    };
    let message = format!(
        "{cause}, so it advertises a second interface. The mesh knows only its Pod IP, so calls to it are plaintext, which STRICT refuses."
    );
    report.add(&rules::SECOND_INTERFACE, &path, message);
}
