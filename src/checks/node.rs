//! One node's settings other than its ports.

use std::fmt;

use super::report::{Report, key};
use super::rules;
use crate::istio::{self, DataPlane, capture, sidecar};
use crate::k8s::PortSet;
use crate::plan::Plan;
use crate::ray::{Address, Flag, Flags, Form, Group, Node, NodeKind, RayPorts, Role};

/// A node, and where it is written: a group of a Ray resource, or a Pod.
pub struct NodeLocation<'a> {
    pub node: &'a Node,
    /// The group, and its path.
    pub group: Option<(&'a Group, String)>,
    /// With those that raymesh will add.
    pub flags: &'a Flags,
    pub ray_ports: RayPorts,
    pub serve: &'a [(Role, u16)],
    ray_index: usize,
}

impl<'a> NodeLocation<'a> {
    pub fn of_groups(plan: &'a Plan, root: &'a str) -> impl Iterator<Item = Self> {
        plan.cluster.groups().zip(&plan.ports.groups).enumerate().map(move |(index, (group, ports))| {
            let path = index
                .checked_sub(1)
                .map_or(format!("{root}.headGroupSpec"), |index| format!("{root}.workerGroupSpecs[{index}]"));
            Self {
                node: &group.node,
                group: Some((group, path)),
                flags: &ports.flags,
                ray_ports: ports.ray_ports.clone(),
                serve: &ports.serve,
                ray_index: 0,
            }
        })
    }

    pub fn of_pod(node: &'a Node, ray_index: usize) -> Self {
        Self {
            node,
            group: None,
            flags: &node.flags,
            ray_ports: RayPorts::of(node, &node.flags),
            serve: &[],
            ray_index,
        }
    }

    /// `field` is counted from the Pod, as in `spec.hostname`.
    pub fn pod_path(&self, field: &str) -> String {
        self.group.as_ref().map_or(field.to_owned(), |(_, path)| format!("{path}.template.{field}"))
    }

    pub fn container_path(&self) -> String {
        self.pod_path(&format!("spec.containers[{}]", self.ray_index))
    }

    pub fn flag_path(&self, flag: Flag) -> String {
        match &self.group {
            Some((group, path)) if self.node.form != Form::Written && group.params.contains(&flag) => {
                format!("{path}.rayStartParams.{}", flag.name())
            }
            Some((_, path)) if self.node.form == Form::Generated => format!("{path}.rayStartParams"),
            _ => self.container_path(),
        }
    }

    pub fn role_path(&self, role: Role) -> String {
        role.flag().map_or(self.container_path(), |flag| self.flag_path(flag))
    }

    fn own_range_flag(&self) -> Option<Flag> {
        [Flag::WorkerPortList, Flag::MaxWorkerPort, Flag::MinWorkerPort]
            .into_iter()
            .find(|&flag| self.node.flags.has(flag))
    }

    pub fn has_own_range(&self) -> bool {
        self.own_range_flag().is_some()
    }

    pub fn range_path(&self) -> String {
        self.flag_path(self.own_range_flag().unwrap_or(Flag::MaxWorkerPort))
    }
}

/// By name and not by index, so that a finding stays the same when groups move.
impl fmt::Display for NodeLocation<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.group, self.node.kind) {
            (None, _) => f.write_str("this Pod"),
            (_, NodeKind::Head) => f.write_str("the head"),
            (Some((group, _)), NodeKind::Worker) => write!(f, "group {}", group.name),
        }
    }
}

pub fn check(report: &mut Report, plan: &Plan, location: &NodeLocation) {
    if location.node.form == Form::NotFound && plan.covers(location.node) {
        let message = format!(
            "The command of {location} has no `ray start`, so Ray may not get its ports and its name."
        );
        report.add(&rules::RAY_START_NOT_FOUND, &location.container_path(), message);
    }
    if plan.facts.data_plane(&plan.cluster, location.node) != DataPlane::Sidecar {
        return;
    }
    proxy_identity(report, location);
    bypasses(report, location);
    proxy_comes_first(report, plan, location);
}

fn proxy_identity(report: &mut Report, location: &NodeLocation) {
    for id in location.node.run_as.iter().filter(|id| id.value == istio::PROXY_ID) {
        let owner = if id.is_containers { location.container_path() } else { location.pod_path("spec") };
        let message = format!(
            "Ray's {} in {location} is {}, the proxy's own. Its calls would skip the sidecar, and STRICT will refuse them.",
            id.field, id.value
        );
        report.add(&rules::PROXY_IDENTITY, &format!("{owner}.securityContext.{}", id.field), message);
    }
}

fn bypasses(report: &mut Report, location: &NodeLocation) {
    let ports = location
        .ray_ports
        .fixed_ports()
        .union(&location.ray_ports.workers.possible())
        .union(&location.serve.iter().map(|&(_, port)| port).collect());
    for (field, settings) in [("annotations", &location.node.annotations), ("labels", &location.node.labels)]
    {
        for (name, bypass) in
            settings.iter().filter_map(|(name, value)| Some((name, capture::Bypass::of(name, value)?)))
        {
            let affected = match bypass {
                capture::Bypass::Everything => ports.clone(),
                capture::Bypass::Ports(listed) => ports.intersection(&listed.into_iter().collect()),
                capture::Bypass::AllBut(listed) => ports.without(&listed.into_iter().collect::<PortSet>()),
            };
            if !affected.is_empty() {
                let message = format!(
                    "{name} takes ports {affected} of {location} out of the mesh. They are plaintext, and fail wherever the other side is STRICT."
                );
                report.add(
                    &rules::PORT_BYPASSES_MESH,
                    &key(&location.pod_path(&format!("metadata.{field}")), name),
                    message,
                );
            }
        }
    }
}

fn proxy_comes_first(report: &mut Report, plan: &Plan, location: &NodeLocation) {
    let annotation = |name| location.node.annotations.get(name).map(String::as_str);
    let is_native =
        annotation(sidecar::NATIVE).map_or(plan.has_native_sidecars(), |native| native != "false");
    if !is_native && annotation(sidecar::PROXY_CONFIG).is_some_and(sidecar::holds_the_application) {
        let message = format!(
            "KubeRay takes the first container of {location} for Ray's, and so will not notice when Ray dies."
        );
        report.add(
            &rules::PROXY_COMES_FIRST,
            &key(&location.pod_path("metadata.annotations"), sidecar::PROXY_CONFIG),
            message,
        );
    }
}

/// For a Pod. A name that only the running container can spell is taken on trust.
pub fn check_advertised_name(report: &mut Report, plan: &Plan, location: &NodeLocation) {
    let node = location.node;
    let Some(advertised) = node
        .flags
        .get(Flag::NodeIpAddress)
        .filter(|name| node.address == Address::Name && !name.contains(['$', '`']))
    else {
        return;
    };
    let own = node
        .hostname
        .as_ref()
        .zip(node.subdomain.as_ref())
        .and_then(|(hostname, subdomain)| plan.names.fqdn(hostname, subdomain));
    let is_own = own
        .as_ref()
        .is_some_and(|own| format!("{own}.").starts_with(&format!("{}.", advertised.trim_end_matches('.'))));
    if !is_own {
        let own = own.unwrap_or_else(|| "none".to_owned());
        let message = format!(
            "This Pod advertises {advertised}, but its own name is {own}. The head will declare it dead."
        );
        report.add(&rules::NAME_NOT_ITS_OWN, "spec.hostname", message);
    }
}
