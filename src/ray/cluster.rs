//! A RayCluster, with each group read as the Pod that KubeRay will make of it.

use std::fmt::Write;

use super::manifest::{self, ClusterSpec, GroupSpec};
use super::switches::is_on;
use super::{Flag, Node, NodeKind, NodeOf, RayVersion, StartCommand, controller_of, labels};
use crate::k8s::{Container, EnvVar, Meta, Pod, PortSet, Scalar, Service};

#[derive(Clone, Debug, PartialEq)]
pub struct RayCluster {
    pub meta: Meta,
    pub head: Group,
    pub workers: Vec<Group>,
    pub autoscaler: Option<Autoscaler>,
    pub is_suspended: bool,
    pub uses_token_auth: bool,
    /// Whether KubeRay makes a NetworkPolicy that denies egress.
    pub denies_egress: bool,
    /// Whether this stands in for a RayCluster that was not seen.
    pub is_guessed: bool,
    /// The path of the field that could not be decoded, if one could not. Then only `meta` is real.
    pub unreadable_field: Option<String>,
    /// The user's `headService`.
    pub head_service: Option<Service>,
    /// Whether KubeRay, with its default settings, makes the head Service headless.
    asks_for_headless: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Group {
    pub name: String,
    /// The most replicas that the group may have without an edit by the user.
    pub max_replicas: u32,
    /// Pods in each replica.
    pub hosts: u32,
    /// The flags that `rayStartParams` sets.
    pub params: Vec<Flag>,
    /// The keys there whose values are not strings.
    pub unquoted_params: Vec<String>,
    pub node: Node,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Autoscaler {
    /// Knows nodes by their Pod's address.
    V1,
    /// Knows nodes by their Pod's name.
    V2,
}

impl RayCluster {
    pub fn read(manifest: manifest::RayCluster) -> Self {
        let manifest::RayCluster { metadata, spec } = manifest;
        let group = |kind, group| Group::read(kind, group, &metadata, &spec);
        let head = group(NodeKind::Head, &spec.head_group_spec);
        let workers = spec.worker_group_specs.iter().map(|spec| group(NodeKind::Worker, spec)).collect();
        let head_container = spec.head_group_spec.template.spec.containers.first();
        Self {
            autoscaler: spec.enable_in_tree_autoscaling.then(|| {
                Autoscaler::chosen(&spec.autoscaler_options.version, head_container, head.node.version)
            }),
            uses_token_auth: spec.auth_options.map_or_else(
                || head.node.token_auth.unwrap_or(head.node.version.surely_defaults_to_token_auth()),
                |options| options.mode != "disabled",
            ),
            denies_egress: spec.network_policy.is_some_and(|policy| policy.mode != "DenyAllIngress"),
            is_guessed: false,
            unreadable_field: None,
            head,
            workers,
            is_suspended: spec.suspend,
            asks_for_headless: match &spec.head_group_spec.head_service {
                Some(service) => service.is_headless(),
                None => matches!(spec.head_group_spec.service_type.as_str(), "" | "ClusterIP"),
            },
            head_service: spec.head_group_spec.head_service,
            meta: metadata.trimmed(),
        }
    }

    /// The best guess at a cluster of which only one Pod is known.
    pub fn around(namespace: &str, place: NodeOf, pod: &Pod, node: &Node) -> Self {
        let mut cluster = Self::stock(namespace, place.cluster);
        let group = Group { name: place.group.to_owned(), node: node.clone(), ..cluster.head.clone() };
        cluster.head.node = Node { kind: NodeKind::Head, ..node.clone() };
        if place.kind == NodeKind::Worker {
            cluster.workers.push(group);
        } else if pod.spec.containers.iter().any(|container| container.name == "autoscaler") {
            let ray = Node::ray_container(pod).map(|(_, container)| container);
            cluster.autoscaler = Some(Autoscaler::chosen("", ray, node.version));
        }
        cluster
    }

    /// The best guess at a cluster of which only a Service is known.
    pub fn behind(namespace: &str, name: &str, service: &Service) -> Self {
        let mut cluster = Self::stock(namespace, name);
        // A RayService owns its Services and its clusters alike.
        cluster.meta.owner_references.clone_from(&service.metadata.owner_references);
        let node = Node { kind: NodeKind::Worker, ..cluster.head.node.clone() };
        cluster.workers.push(Group { name: "workers".to_owned(), node, ..cluster.head.clone() });
        cluster
    }

    /// A cluster of which only the name is known.
    pub fn stock(namespace: &str, name: &str) -> Self {
        let metadata = Meta { name: name.to_owned(), namespace: namespace.to_owned(), ..Meta::default() };
        Self {
            is_guessed: true,
            ..Self::read(manifest::RayCluster { metadata, spec: ClusterSpec::default() })
        }
    }

    /// A stand-in for a cluster whose spec cannot be decoded.
    pub fn unreadable(meta: Meta, field: String) -> Self {
        Self { unreadable_field: Some(field), ..Self::stock(&meta.namespace, &meta.name) }.with_meta(meta)
    }

    pub fn with_meta(self, meta: Meta) -> Self {
        Self { meta: meta.trimmed(), ..self }
    }

    /// The head's group, then the workers'.
    pub fn groups(&self) -> impl Iterator<Item = &Group> {
        std::iter::once(&self.head).chain(&self.workers)
    }

    /// The most Pods that it may have without an edit by the user.
    pub fn max_pods(&self) -> usize {
        let counts = self.groups().map(|group| usize::try_from(group.max_pods()).unwrap_or(usize::MAX));
        counts.fold(0, usize::saturating_add)
    }

    pub fn group(&self, kind: NodeKind, name: &str) -> Option<&Group> {
        match kind {
            NodeKind::Head => Some(&self.head),
            NodeKind::Worker => self.workers.iter().find(|group| group.name == name),
        }
    }

    /// Of a guessed cluster we don't know the labels, so only the kind of node can rule a group out.
    pub fn is_selected(&self, group: &Group, by: &Service) -> bool {
        if self.is_guessed {
            return by
                .spec
                .selector
                .get(labels::NODE_TYPE)
                .is_none_or(|kind| kind == group.node.kind.label());
        }
        by.selects(&group.node.labels)
    }

    /// The name of the RayService that made this cluster.
    pub fn ray_service(&self) -> Option<&str> {
        controller_of(&self.meta).filter(|owner| owner.kind == "RayService").map(|owner| owner.name.as_str())
    }

    pub fn head_service_name(&self) -> String {
        let chosen =
            self.head_service.as_ref().map(|service| &service.metadata.name).filter(|name| !name.is_empty());
        chosen.cloned().unwrap_or_else(|| format!("{}-head-svc", self.meta.name))
    }

    /// The same as a comparison with [`Self::head_service_name`], without its allocation.
    pub fn has_head_service_name(&self, name: &str) -> bool {
        match self.head_service.as_ref().filter(|service| !service.metadata.name.is_empty()) {
            Some(service) => service.metadata.name == name,
            None => name.strip_suffix("-head-svc") == Some(&self.meta.name),
        }
    }

    /// The ports of the head Service that KubeRay will make, if that will be headless.
    pub fn expected_headless_ports(&self) -> Option<PortSet> {
        const WHEN_NONE_IS_DECLARED: [u16; 5] = [6379, 8000, 8080, 8265, 10001];
        let declared = self.head.node.declared_ports.iter().filter(|port| port.is_rays);
        let declared: PortSet = declared.map(|port| port.number).collect();
        let ports = if declared.is_empty() { WHEN_NONE_IS_DECLARED.into_iter().collect() } else { declared };
        self.asks_for_headless.then_some(ports)
    }
}

impl Autoscaler {
    fn chosen(by_field: &str, head: Option<&Container>, ray: RayVersion) -> Self {
        let by_env = head.and_then(|head| head.env_literal("RAY_enable_autoscaler_v2"));
        let is_v2 = match by_field {
            "" => by_env.map_or(ray.defaults_to_autoscaler_v2(), is_on),
            version => version == "v2",
        };
        if is_v2 { Self::V2 } else { Self::V1 }
    }
}

impl Group {
    pub fn max_pods(&self) -> u32 {
        self.max_replicas.saturating_mul(self.hosts)
    }

    pub fn shares_a_hostname(&self) -> bool {
        self.node.hostname.is_some() && self.max_pods() > 1
    }

    fn read(kind: NodeKind, group: &GroupSpec, cluster: &Meta, spec: &ClusterSpec) -> Self {
        let count = |count: Option<i64>| count.map(|count| u32::try_from(count.max(0)).unwrap_or(u32::MAX));
        let (name, max_replicas) = match kind {
            NodeKind::Head => (labels::HEAD_GROUP, 1),
            NodeKind::Worker if spec.enable_in_tree_autoscaling => {
                (group.group_name.as_str(), count(group.max_replicas).unwrap_or(u32::MAX))
            }
            NodeKind::Worker => {
                (group.group_name.as_str(), count(group.replicas.max(group.min_replicas)).unwrap_or(0))
            }
        };

        let mut pod = group.template.clone();
        add_labels(&mut pod, kind, name, &cluster.name);
        let overwrites = [cluster, &pod.metadata].iter().any(|meta| {
            meta.annotation(labels::OVERWRITE_COMMAND).is_some_and(|value| value.eq_ignore_ascii_case("true"))
        });
        let mut ray = pod.spec.containers.first().cloned().unwrap_or_default();
        add_start_command(&mut ray, generated_command(group), overwrites);
        let launch = StartCommand::of(&ray).read();
        let mut node =
            Node::read(kind, &pod, pod.spec.containers.first().unwrap_or(&ray), &launch, &spec.ray_version);
        node.uses_ray_tls |= spec.tls_options.enabled;
        Self {
            name: name.to_owned(),
            max_replicas,
            hosts: count(group.num_of_hosts).unwrap_or(1).max(1),
            params: group.ray_start_params.keys().filter_map(|name| Flag::named(name)).collect(),
            unquoted_params: group
                .ray_start_params
                .iter()
                .filter(|(_, value)| !matches!(value, Scalar::Text(_)))
                .map(|(name, _)| name.clone())
                .collect(),
            node,
        }
    }
}

/// The labels that KubeRay adds, so that selectors can be tried on a template.
fn add_labels(pod: &mut Pod, kind: NodeKind, group: &str, cluster: &str) {
    let identifier = format!("{cluster}-{}", kind.label());
    let overridable = [
        ("ray.io/is-ray-node", "yes"),
        (labels::IDENTIFIER, &identifier),
        ("app.kubernetes.io/name", "kuberay"),
        ("app.kubernetes.io/created-by", "kuberay-operator"),
    ];
    for (key, value) in overridable {
        pod.metadata.labels.entry(key.to_owned()).or_insert_with(|| value.to_owned());
    }
    for (key, value) in
        [(labels::CLUSTER, cluster), (labels::NODE_TYPE, kind.label()), (labels::GROUP, group)]
    {
        pod.metadata.labels.insert(key.to_owned(), value.to_owned());
    }
}

/// KubeRay's `ray start`, as far as the flags that we read. Like KubeRay, it quotes nothing.
fn generated_command(group: &GroupSpec) -> String {
    let mut command = "ray start --metrics-export-port=8080".to_owned();
    let counts =
        group.resources.iter().filter_map(|(name, count)| match name.to_ascii_lowercase().as_str() {
            "cpu" => Some((Flag::NumCpus.name(), count)),
            "gpu" => Some((Flag::NumGpus.name(), count)),
            _ => None,
        });
    let params = group.ray_start_params.iter().map(|(name, value)| (name.as_str(), value));
    for (name, value) in params.chain(counts) {
        let value = value.to_string();
        if Flag::named(name).is_some() && !value.eq_ignore_ascii_case("false") {
            _ = write!(command, " --{name}={value}");
        }
    }
    command
}

fn add_start_command(ray: &mut Container, generated: String, overwrites: bool) {
    let users: String = ray.command.iter().chain(&ray.args).flat_map(|word| [" ", word, " "]).collect();
    if !overwrites && !users.contains("ray start") {
        let joint = if users.is_empty() { "" } else { " && " };
        ray.command = ["/bin/bash", "-c", "--"].map(str::to_owned).into();
        ray.args = vec![format!("{users}{joint}ulimit -n 65536; {generated}")];
    }
    ray.env.push(EnvVar { name: StartCommand::VARIABLE.to_owned(), value: generated, value_from: None });
}
