//! Where a node's settings are written, so that a finding can point at the field.

use std::fmt;

use super::findings::key;
use crate::model::kuberay::{Group, RayCluster};
use crate::model::ray::{Flag, Flags, Form, GroupPorts, NodeKind, RayNode, RayPorts, Role};

/// A node, and where it is written: a group of a Ray resource, or a Pod.
pub struct NodeLocation<'a> {
    pub node: &'a RayNode,
    /// The group, and its path.
    pub group: Option<(&'a Group, String)>,
    /// The node's flags, including those that raymesh will add.
    pub flags: &'a Flags,
    pub ray_ports: RayPorts,
    pub serve: &'a [(Role, u16)],
    ray_index: usize,
}

impl<'a> NodeLocation<'a> {
    pub fn of_groups(
        cluster: &'a RayCluster,
        ports: &'a [GroupPorts],
        root: &'a str,
    ) -> impl Iterator<Item = Self> {
        cluster
            .groups()
            .zip(ports)
            .enumerate()
            .map(move |(index, (group, ports))| {
                let path = match index.checked_sub(1) {
                    None => format!("{root}.headGroupSpec"),
                    Some(worker) => format!("{root}.workerGroupSpecs[{worker}]"),
                };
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

    pub fn of_pod(node: &'a RayNode, ray_index: usize) -> Self {
        Self {
            node,
            group: None,
            flags: &node.flags,
            ray_ports: RayPorts::of(node, &node.flags),
            serve: &[],
            ray_index,
        }
    }

    /// The full path of `field`, which is relative to the Pod, as in `spec.hostname`.
    pub fn pod_path(&self, field: &str) -> String {
        match &self.group {
            Some((_, path)) => format!("{path}.template.{field}"),
            None => field.to_owned(),
        }
    }

    pub fn container_path(&self) -> String {
        self.pod_path(&format!("spec.containers[{}]", self.ray_index))
    }

    pub fn flag_path(&self, flag: Flag) -> String {
        match &self.group {
            Some((group, path))
                if self.node.form != Form::Written && group.params.contains(&flag) =>
            {
                format!("{path}.rayStartParams.{}", flag.name())
            }
            Some((_, path)) if self.node.form == Form::Generated => {
                format!("{path}.rayStartParams")
            }
            _ => self.container_path(),
        }
    }

    /// The path of a flag that Ray does not know.
    pub fn unknown_flag_path(&self, name: &str) -> String {
        match &self.group {
            Some((_, path)) if self.node.form != Form::Written => {
                key(&format!("{path}.rayStartParams"), name)
            }
            _ => self.container_path(),
        }
    }

    pub fn role_path(&self, role: Role) -> String {
        match role.flag() {
            Some(flag) => self.flag_path(flag),
            None => self.container_path(),
        }
    }

    fn own_range_flag(&self) -> Option<Flag> {
        [
            Flag::WorkerPortList,
            Flag::MaxWorkerPort,
            Flag::MinWorkerPort,
        ]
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

/// Identifies a group by name, not by index, so that a finding stays the same when groups are
/// reordered.
impl fmt::Display for NodeLocation<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.group, self.node.kind) {
            (None, _) => f.write_str("this Pod"),
            (_, NodeKind::Head) => f.write_str("the head"),
            (Some((group, _)), NodeKind::Worker) => write!(f, "group {}", group.name),
        }
    }
}
