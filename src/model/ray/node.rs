//! A Ray node, read from a Pod or from a group's template.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use compact_str::CompactString;
use get_size2::GetSize;

use super::declared_ports::DeclaredPorts;
use super::flags::{Flag, Flags, variable_name};
use super::hardware::{Cpus, has_accelerator};
use super::http_proxy::NoProxy;
use super::interface::SecondInterface;
use super::launch::{Form, Launch, StartCommand};
use super::role::Role;
use super::software::Mentions;
use super::switches::{ServeSwitches, is_on};
use super::version::RayVersion;
use crate::model::istio::{Bypass, sidecar};
use crate::model::k8s::{Container, EnvVar, Map, Pod, PortSet, ServicePort, size, sysctl};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, GetSize)]
pub enum NodeKind {
    Head,
    Worker,
}

impl NodeKind {
    /// The value of the `ray.io/node-type` label.
    pub fn label(self) -> &'static str {
        match self {
            Self::Head => "head",
            Self::Worker => "worker",
        }
    }
}

/// What the user told Ray to advertise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, GetSize)]
pub enum Address {
    Unset,
    Ip,
    Name,
}

/// A user or group id that Ray's container is given.
#[derive(Clone, Debug, PartialEq, GetSize)]
pub struct RunAs {
    pub field: &'static str,
    pub value: i64,
    /// Whether the container sets it, rather than the Pod.
    pub is_containers: bool,
}

/// All that planning needs to know of a node. It keeps no command line, and no env value but those
/// that are flags, ports or hosts.
#[derive(Clone, Debug, PartialEq, GetSize)]
pub struct RayNode {
    pub kind: NodeKind,
    #[get_size(size_fn = size::of_map)]
    pub labels: Map,
    pub declared_ports: DeclaredPorts,
    pub settings: Arc<NodeSettings>,
}

/// The rest of a [`RayNode`], through which its fields are reached. It is equal for most groups of a wide
/// cluster, so those share one copy.
#[derive(Clone, Debug, PartialEq, GetSize)]
pub struct NodeSettings {
    #[get_size(size_fn = size::of_map)]
    pub annotations: Map,
    pub host_network: bool,
    pub has_runtime_class: bool,
    /// The ports that its sysctl keeps out of the ephemeral range, if it sets that sysctl.
    pub reserved_ports: Option<PortSet>,
    /// Empty for the namespace's default.
    pub service_account: CompactString,
    pub hostname: Option<String>,
    pub overrides_hostname: bool,
    pub subdomain: Option<String>,
    #[get_size(ignore)]
    pub form: Form,
    pub flags: Flags,
    pub address: Address,
    pub second_interface: Option<SecondInterface>,
    /// The lists that keep Ray's calls from an HTTP proxy only while they go to an IP address.
    pub no_proxy: Vec<NoProxy>,
    /// The two ports that are set by env, not by flag.
    pub env_ports: Vec<(Role, u16)>,
    #[get_size(ignore)]
    pub version: RayVersion,
    #[get_size(ignore)]
    pub cpus: Cpus,
    pub has_tpu: bool,
    /// A GPU, a TPU or the like: a sign that it will train or serve across nodes.
    pub has_accelerator: bool,
    pub uses_ray_tls: bool,
    /// What `RAY_AUTH_MODE` says, if it is set.
    pub token_auth: Option<bool>,
    /// What `RAY_enable_autoscaler_v2` says, if it is set.
    pub autoscaler_v2: Option<bool>,
    pub run_as: Vec<RunAs>,
    pub has_own_probes: bool,
    /// The ports to which the kubelet sends a request.
    pub probed_ports: PortSet,
    pub serve_switches: ServeSwitches,
    /// The software that the node names. Field paths are relative to the Pod.
    pub mentions: Mentions,
    /// The cluster's DNS suffix, as KubeRay wrote it into a worker.
    pub kuberays_domain: Option<CompactString>,
}

impl Deref for RayNode {
    type Target = NodeSettings;

    fn deref(&self) -> &NodeSettings {
        &self.settings
    }
}

impl DerefMut for RayNode {
    fn deref_mut(&mut self) -> &mut NodeSettings {
        Arc::make_mut(&mut self.settings)
    }
}

impl RayNode {
    /// The index and the view of Ray's container. Istio may have moved it from index 0.
    pub fn ray_container(pod: &Pod) -> Option<(usize, &Container)> {
        let mut containers = pod.spec.containers.iter().enumerate();
        containers.find(|(_, container)| container.env_var(StartCommand::VARIABLE).is_some())
    }

    /// Reads a node from a Pod. `ray` is the Pod's Ray container, and `launch` was read from that
    /// container.
    pub fn read(
        kind: NodeKind,
        pod: &Pod,
        ray: &Container,
        launch: &Launch,
        claimed_version: &str,
    ) -> Self {
        let flags = launch.flags().resolved_in(ray);
        let given = |text: &String| (!text.is_empty()).then(|| text.clone());
        let env_port = |role, name| Some((role, ray.env_literal(name)?.parse().ok()?));
        let settings = NodeSettings {
            annotations: pod.metadata.read_annotations(),
            host_network: pod.spec.host_network,
            has_runtime_class: pod.spec.runtime_class_name.is_some(),
            reserved_ports: sysctl::reserved_ports(pod),
            service_account: pod.spec.service_account().clone(),
            hostname: given(&pod.spec.hostname),
            overrides_hostname: !pod.spec.hostname_override.is_empty(),
            subdomain: given(&pod.spec.subdomain),
            form: launch.form,
            address: flags
                .get(Flag::NodeIpAddress)
                .map_or(Address::Unset, |value| address(value, ray)),
            second_interface: SecondInterface::of(pod, ray, &flags),
            no_proxy: NoProxy::relying_on_addresses(ray, kind == NodeKind::Head),
            has_accelerator: has_accelerator(pod, &flags),
            cpus: Cpus::of(pod, ray, &flags, launch.form),
            flags,
            env_ports: [
                env_port(Role::AutoscalerMetrics, "AUTOSCALER_METRIC_PORT"),
                env_port(Role::DashboardMetrics, "DASHBOARD_METRIC_PORT"),
            ]
            .into_iter()
            .flatten()
            .collect(),
            version: RayVersion::of(&ray.image, claimed_version),
            has_tpu: ray
                .limit_or_request("google.com/tpu")
                .is_some_and(|count| count.to_string() != "0"),
            uses_ray_tls: ray.env_var("RAY_USE_TLS").is_some_and(may_be_on),
            token_auth: ray
                .env_literal("RAY_AUTH_MODE")
                .map(|mode| mode.eq_ignore_ascii_case("token")),
            autoscaler_v2: ray.env_literal("RAY_enable_autoscaler_v2").map(is_on),
            run_as: ["runAsUser", "runAsGroup"]
                .into_iter()
                .filter_map(|field| run_as(field, pod, ray))
                .collect(),
            has_own_probes: ray.liveness_probe.is_some() && ray.readiness_probe.is_some(),
            probed_ports: ray.probed_ports().collect(),
            serve_switches: ServeSwitches::read(|name| ray.env_literal(name)),
            mentions: Mentions::of_pod(pod),
            kuberays_domain: ray.env_literal("FQ_RAY_IP").and_then(domain_of),
        };
        Self {
            kind,
            labels: pod.metadata.labels.clone(),
            declared_ports: DeclaredPorts::of(pod, ray),
            settings: Arc::new(settings),
        }
    }

    /// The probed ports, plus `also`, whose probes a sidecar would capture. The status port is left
    /// out, because the sidecar answers a rewritten probe itself.
    pub fn probed_through_sidecar(&self, also: Option<u16>) -> PortSet {
        let bypasses = || {
            self.annotations
                .iter()
                .filter_map(|(name, value)| Bypass::of(name, value))
        };
        let is_captured = |&port: &u16| {
            port != sidecar::STATUS_PORT && !bypasses().any(|bypass| bypass.covers_inbound(port))
        };
        self.probed_ports
            .iter()
            .chain(also)
            .filter(is_captured)
            .collect()
    }

    /// The port of this node that a Service's port leads to.
    pub fn target_of(&self, port: &ServicePort) -> Option<u16> {
        port.target(|name| {
            self.declared_ports
                .iter()
                .find(|declared| declared.name == name)
                .map(|declared| declared.number)
        })
    }
}

/// Whether a boolean variable is on, or has a `valueFrom` whose value raymesh cannot read.
fn may_be_on(variable: &EnvVar) -> bool {
    variable.value_from.is_some() || is_on(&variable.value)
}

/// The suffix of `service.namespace.svc.suffix`.
fn domain_of(service_fqdn: &str) -> Option<CompactString> {
    let suffix = service_fqdn.splitn(3, '.').nth(2)?.strip_prefix("svc.")?;
    Some(suffix.trim_end_matches('.').into())
}

fn run_as(field: &'static str, pod: &Pod, ray: &Container) -> Option<RunAs> {
    [
        (&ray.security_context, true),
        (&pod.spec.security_context, false),
    ]
    .into_iter()
    .find_map(|(context, is_containers)| {
        Some(RunAs {
            field,
            value: context.as_ref()?.get(field)?.as_i64()?,
            is_containers,
        })
    })
}

/// Classifies a value of `--node-ip-address`. A value that is known only at run time counts as an
/// IP unless it looks like a name. That errs towards `mtls`, which works with an IP.
fn address(value: &str, ray: &Container) -> Address {
    let is_name = if let Some(variable) = variable_name(value) {
        let field = ray.env_var(variable).and_then(EnvVar::pod_field);
        let named = |word| variable.to_ascii_uppercase().contains(word);
        match field {
            Some(field) => field.starts_with("metadata."),
            None => named("FQDN") || named("HOSTNAME"),
        }
    } else if value.contains(['$', '`']) {
        [".svc", "hostname -f", "hostname --fqdn"]
            .iter()
            .any(|sign| value.contains(sign))
    } else {
        !matches!(value, "" | "localhost") && value.parse::<std::net::IpAddr>().is_err()
    };
    if is_name { Address::Name } else { Address::Ip }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_a_name_only_with_a_sign_of_one() {
        for (value, expected) in [
            ("$MY_POD_IP", Address::Ip),
            ("$(hostname -I | cut -d' ' -f1)", Address::Ip),
            ("0.0.0.0", Address::Ip),
            ("fd00::5", Address::Ip),
            ("$(hostname --fqdn)", Address::Name),
            (
                "$(hostname -I | tr -d ' ' | sed 's/\\./-/g').hl.ml.svc.cluster.local",
                Address::Name,
            ),
            ("head.hl.ml", Address::Name),
            ("${NODE_FQDN}", Address::Name),
        ] {
            assert_eq!(address(value, &Container::default()), expected, "{value}");
        }
    }
}
