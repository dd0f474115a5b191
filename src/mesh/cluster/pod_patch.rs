//! The patch for a new Ray node.

use crate::api::{Choice, Level, Stamp, labels};
use crate::mesh::lifecycle::first_health_check_seconds;
use crate::mesh::lifecycle::sidecar::{self, Proxy};
use crate::mesh::mode::Plan;
use crate::mesh::names::{Naming, POD_IP, Variable, dns_wait};
use crate::mesh::peers::source_address;
use crate::mesh::ports::{Ports, ports_to_reserve};
use crate::mesh::snapshot::NewPod;
use crate::mesh::tuning::{Tuning, unthrottle_gcs_wait};
use crate::model::istio::DataPlane;
use crate::model::istio::sidecar::{INTERCEPTION, NATIVE, TPROXY};
use crate::model::k8s::{Container, CpuBounds, JsonPatch, Pod, sysctl};
use crate::model::kuberay::NodeOf;
use crate::model::ray::{
    Address, Flag, Flags, Form, Launch, NodeKind, RayNode, RayPorts, StartCommand,
};

/// The head's variable for the delay between a node's registration and its first health check.
const FIRST_HEALTH_CHECK: &str = "RAY_health_check_initial_delay_ms";

/// A Ray Pod that is being admitted, read without the flags that an earlier invocation of this
/// webhook added.
#[derive(Debug)]
pub struct IncomingPod<'a> {
    pod: &'a Pod,
    pub place: NodeOf<'a>,
    pub node: RayNode,
    pub ray_index: usize,
    ray: &'a Container,
    stamp: Stamp,
    /// The start command without raymesh's flags. `launch` is the result of parsing it.
    users_command: StartCommand<'a>,
    launch: Launch,
}

/// The outcome of a [`Naming`].
#[derive(Debug, PartialEq)]
pub enum Hostname {
    Unchanged,
    DashedIp,
    /// A name that no Pod has had.
    Unique(String),
    /// A name that an earlier Pod may have had.
    Stable(String),
}

impl<'a> IncomingPod<'a> {
    /// `None` if no container is Ray's.
    pub fn read(pod: &'a Pod, place: NodeOf<'a>) -> Option<Self> {
        let (ray_index, ray) = RayNode::ray_container(pod)?;
        let stamp = Stamp::read(&pod.metadata.annotations).unwrap_or_default();
        let command = StartCommand::of(ray);
        let users_command = if stamp.flags.is_empty() {
            command
        } else {
            command.without(&stamp.flags)
        };
        let launch = users_command.read();
        let node = RayNode::read(place.kind, pod, ray, &launch, "");
        Some(Self {
            pod,
            place,
            node,
            ray_index,
            ray,
            stamp,
            users_command,
            launch,
        })
    }

    pub fn as_new_pod(&self) -> NewPod<'_> {
        NewPod {
            place: self.place,
            node: &self.node,
            has_sidecar: !matches!(Proxy::of(self.pod), Proxy::Absent),
        }
    }

    /// The node as it will start, including any flags that an earlier invocation of this webhook
    /// inserted.
    pub fn node_as_patched(&self) -> RayNode {
        if self.stamp.flags.is_empty() {
            return self.node.clone();
        }
        let mut launch = StartCommand::of(self.ray).read();
        if self.has_flags_out_of_reach() {
            launch.form = Form::ThroughVariable;
        }
        RayNode::read(self.place.kind, self.pod, self.ray, &launch, "")
    }

    /// Whether another webhook has moved the command, with raymesh's flags in it, to where raymesh
    /// cannot edit it. Those flags then stand, and KubeRay's variable has them too.
    fn has_flags_out_of_reach(&self) -> bool {
        self.launch.form == Form::NotEditable && self.users_command.has_inserted(&self.stamp.flags)
    }

    pub fn data_plane(&self, plan: &Plan) -> DataPlane {
        plan.snapshot.data_plane_of(self.as_new_pod())
    }

    pub fn naming(&self, plan: &Plan) -> Naming {
        Naming::choose(plan, self.place, &self.node, self.launch.expands)
    }

    /// The host name that the Pod takes over, if an earlier Pod may have had it.
    pub fn reused_name<'b>(&'b self, hostname: &'b Hostname) -> Option<&'b str> {
        match hostname {
            Hostname::Stable(name) => Some(name),
            Hostname::Unchanged if self.stamp.hostname.is_none() => self.node.hostname.as_deref(),
            Hostname::Unchanged | Hostname::DashedIp | Hostname::Unique(_) => None,
        }
    }

    /// Whether [`Self::patch`] needs the namespace's [`CpuBounds`].
    pub fn resizes_sidecar(&self, plan: &Plan) -> bool {
        self.tuning(plan).is_some_and(|it| it.would_resize())
    }

    fn tuning<'b>(&'b self, plan: &'b Plan) -> Option<Tuning<'b>> {
        Tuning::of(plan, self.pod, self.node.cpus.or_containers(self.ray))
    }

    /// `dns_may_lag` says whether a DNS cache may hold a wrong answer for the Pod's name.
    pub fn patch(
        &self,
        plan: &Plan,
        hostname: &Hostname,
        dns_may_lag: bool,
        bounds: &CpuBounds,
    ) -> JsonPatch {
        let mut ops = JsonPatch::default();
        let (name, is_ours) = match hostname {
            Hostname::Unique(name) | Hostname::Stable(name) => {
                ops.add(&["spec", "hostname"], name.as_str());
                (Some(name), true)
            }
            Hostname::Unchanged | Hostname::DashedIp => (
                self.node.hostname.as_ref(),
                self.stamp.hostname == self.node.hostname,
            ),
        };
        let subdomain = self.node.subdomain.as_ref().unwrap_or(&plan.names.service);
        if name.is_some() && self.node.subdomain.is_none() {
            ops.add(&["spec", "subdomain"], subdomain.as_str());
        }

        let mesh_hostname = if *subdomain == plan.names.service {
            name.map(String::as_str)
        } else {
            None
        };
        let address = self.advertised_name(plan, hostname, mesh_hostname);
        let data_plane = self.data_plane(plan);
        // Record the membership only if the Pod has the cluster's data plane, so that a Pod which
        // differs from the living ones cannot change their mode.
        let membership = if data_plane == plan.data_plane() {
            plan.snapshot.implicit_membership(self.as_new_pod())
        } else {
            None
        };
        let ports = Ports::plan(plan);
        let flags = self.flags(plan, &ports, address.as_deref());
        let mut stamp = Stamp {
            flags: flags
                .iter()
                .map(|(flag, value)| format!("--{}={value}", flag.name()))
                .collect(),
            hostname: if is_ours { name.cloned() } else { None },
            transport: Some(plan.stamped_transport().word().to_owned()),
            membership: membership.map(|cause| cause.word().to_owned()),
            adopted: plan.mode.is_adopted,
            tcp_worker_ports: plan.level() == Level::L7 && !plan.mode.lists_worker_ports,
        };
        if self.has_flags_out_of_reach() {
            stamp.flags.clone_from(&self.stamp.flags);
        }
        let mut command = self.users_command.with(&self.launch, &stamp.flags);

        // Keep these steps in this order, because each later step shifts the indices of the init
        // containers.
        let has_sidecar = data_plane == DataPlane::Sidecar;
        let ray_ports = RayPorts::of(&self.node, &flags.followed_by(&self.node.flags));
        sidecar::configure(&mut ops, self.pod, self.place.kind, &ray_ports, plan);
        if let Some(tuning) = self.tuning(plan) {
            tuning.apply(&mut ops, (self.ray_index, self.ray), bounds);
        }
        if has_sidecar {
            unthrottle_gcs_wait(&mut ops, plan, self.pod, self.ray);
            sidecar::start_after_proxy(&mut ops, self.pod, plan, &ports, &mut command);
        }
        if dns_may_lag && let Some(name) = &address {
            self.await_dns(&mut ops, plan, hostname, name);
        }
        self.patch_container(&mut ops, plan, command);
        let colliding = ports_to_reserve(plan, &ports, &self.node);
        if !colliding.is_empty() {
            sysctl::reserve_ports(&mut ops, self.pod, &colliding);
        }

        self.patch_metadata(&mut ops, plan, &stamp, mesh_hostname, has_sidecar);
        ops
    }

    /// The name that Ray is told to advertise. `mesh_hostname` is the Pod's host name, if that is
    /// under the mesh Service.
    fn advertised_name(
        &self,
        plan: &Plan,
        hostname: &Hostname,
        mesh_hostname: Option<&str>,
    ) -> Option<String> {
        if plan.level() != Level::L7 || self.node.address != Address::Unset {
            return None;
        }
        let names = plan.names.of_pod(&self.node);
        match hostname {
            Hostname::DashedIp => names.dashed_ip_expression(),
            _ => names.fqdn(mesh_hostname?, &plan.names.service),
        }
    }

    fn await_dns(&self, ops: &mut JsonPatch, plan: &Plan, hostname: &Hostname, name: &str) {
        let cache_seconds = plan.settings.dns_cache_seconds;
        if cache_seconds == 0 {
            return;
        }
        if *hostname == Hostname::DashedIp {
            dns_wait::await_own_name(ops, self.pod, self.ray, cache_seconds, name);
        } else {
            dns_wait::await_cache_expiry(ops, self.pod, self.ray, cache_seconds);
        }
    }

    fn patch_metadata(
        &self,
        ops: &mut JsonPatch,
        plan: &Plan,
        stamp: &Stamp,
        mesh_hostname: Option<&str>,
        has_sidecar: bool,
    ) {
        let wanted_labels = [
            (labels::NODE, Some("true")),
            (labels::LEVEL, Some(plan.level().word())),
            (labels::HOSTNAME, mesh_hostname),
        ];
        let meta = &self.pod.metadata;
        ops.update_map(&["metadata", "labels"], &meta.labels, &wanted_labels);
        let native =
            sidecar::native_annotation(self.pod, has_sidecar && plan.has_native_sidecars());
        let gets_tproxy = has_sidecar && source_address::gets_tproxy(plan, self.place.kind);
        let interception =
            sidecar::injector_annotation(self.pod, INTERCEPTION, gets_tproxy.then_some(TPROXY));
        let stamp = stamp.to_json();
        let wanted_annotations = [
            (Stamp::ANNOTATION, Some(stamp.as_str())),
            (NATIVE, native),
            (INTERCEPTION, interception),
        ];
        ops.update_map(
            &["metadata", "annotations"],
            &meta.annotations,
            &wanted_annotations,
        );
    }

    /// The flags to insert into the command. Each is a number or a validated name, so none needs
    /// quoting.
    fn flags(&self, plan: &Plan, ports: &Ports, address: Option<&str>) -> Flags {
        let template = plan
            .cluster
            .group(self.place.kind, self.place.group)
            .map_or(&self.node, |group| &group.node);
        let mut flags = ports
            .flags_for(&self.node, template)
            .followed_by(&self.ports_of_one_branch(plan));
        if let Some(address) = address {
            flags.set(Flag::NodeIpAddress, address);
        }
        flags
    }

    /// The ports that one `ray start` call in the command sets and another call would pick at
    /// random.
    fn ports_of_one_branch(&self, plan: &Plan) -> Flags {
        let mut flags = Flags::default();
        if !plan.level().pins_ports() {
            return flags;
        }
        for (flag, _) in self.node.flags.iter() {
            if flag.is_a_port_of_every_node()
                && !self.launch.always_sets(flag)
                && let Some(port) = self.node.flags.port(flag)
            {
                flags.set_port(flag, port);
            }
        }
        flags
    }

    fn patch_container(&self, ops: &mut JsonPatch, plan: &Plan, wanted: StartCommand) {
        let index = self.ray_index.to_string();
        let field = |name| ["spec", "containers", &index, name];
        if *wanted.command != self.ray.command {
            ops.add(&field("command"), wanted.command);
        }
        if *wanted.args != self.ray.args {
            ops.add(&field("args"), wanted.args);
        }
        if let Some(position) = self.ray.env_index(StartCommand::VARIABLE)
            && let Some(current) = self.ray.env_literal(StartCommand::VARIABLE)
            && current != wanted.generated
        {
            let position = position.to_string();
            let value = ["spec", "containers", &index, "env", &position, "value"];
            ops.add(&value, wanted.generated);
        }
        if self.ray.env_var(POD_IP.name).is_none() {
            ops.add_env("containers", self.ray_index, POD_IP);
        }
        if self.place.kind == NodeKind::Head
            && let Some(seconds) = first_health_check_seconds(plan)
            && self.ray.env_var(FIRST_HEALTH_CHECK).is_none()
        {
            ops.add_env(
                "containers",
                self.ray_index,
                Variable {
                    name: FIRST_HEALTH_CHECK,
                    value: &(seconds * 1000).to_string(),
                },
            );
        }
    }
}
