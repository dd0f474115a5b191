//! Whether the ports that nobody can pin are mTLS between a cluster's nodes.

use super::status::{Observed, State};
use crate::api::Finding;
use crate::checks::Rule;
use crate::istio::DataPlane;
use crate::plan::{NoEnvoyFilter, Plan};

const HANGS: &str = "Under STRICT, Ray Train and whatever else listens on a random port will hang";

pub fn state(plan: &Plan, observed: &Observed, findings: &[Finding]) -> State {
    if plan.data_plane == DataPlane::Ambient {
        return State::yes("Ambient", "Ambient mode encrypts every port.");
    }
    if plan.data_plane == DataPlane::Outside {
        let message =
            format!("{HANGS}: no label puts the head in the mesh. Label its Namespace or its Pods.");
        return State::no("OutsideMesh", message);
    }
    if !plan.level().pins_ports() {
        return State::no("LevelTooLow", format!("{HANGS} at level {}. Use mtls or l7.", plan.level()));
    }
    if let Some(cause) = plan.no_envoy_filter {
        let reason = match cause {
            NoEnvoyFilter::TurnedOff => "EnvoyFiltersOff",
            NoEnvoyFilter::RootNamespace => "RootNamespace",
            NoEnvoyFilter::NotServed => "EnvoyFiltersUnavailable",
        };
        return State::no(reason, format!("{HANGS}, because {cause}. {}", cause.remedy()));
    }
    if let Some(failure) = &observed.write_failure {
        return State::no("WriteFailed", failure);
    }
    let gap = |finding: &Finding| Rule::coded(&finding.code)?.uncovers();
    if let Some((reason, finding)) = findings.iter().find_map(|finding| Some((gap(finding)?, finding))) {
        return State::of_finding(reason, finding);
    }
    match observed.service.map(|service| &service.shadowed).filter(|ports| !ports.is_empty()) {
        Some(ports) => State::no(
            "PortsShadowed",
            format!(
                "Other Services route HTTP on ports {ports}, so calls to a node that draws one are plaintext. Make the cluster STRICT, or export those Services to fewer namespaces."
            ),
        ),
        None => State::yes("PeerChains", "Every port between two nodes is mTLS."),
    }
}
