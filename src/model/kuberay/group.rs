//! A group of a RayCluster, read as the Pod that KubeRay will make of it.

use std::fmt::Write;

use get_size2::GetSize;

use super::init_containers::NetworkInit;
use super::labels;
use super::manifest::{ClusterSpec, GroupSpec};
use super::network_policy::Denied;
use crate::model::k8s::{Container, EnvVar, Meta, Pod, Scalar, Version};
use crate::model::ray::{
    Flag, Form, NodeKind, RayNode, RayPorts, Role, StartCommand, is_ray_accelerator, shell,
    whole_cpus,
};

/// From this `rayVersion` on, KubeRay 1.6 and later probe by HTTP request and not by command.
const HTTP_PROBES_SINCE: Version = Version::new(2, 53);

/// KubeRay's default for `maxReplicas`, which says nothing of the size that a group will reach.
pub const NO_MAXIMUM: u32 = i32::MAX.unsigned_abs();

#[derive(Clone, Debug, PartialEq, GetSize)]
pub struct Group {
    pub name: String,
    /// The most replicas that the group may have without an edit by the user.
    pub max_replicas: u32,
    /// Pods in each replica.
    pub hosts: u32,
    /// The flags that `rayStartParams` sets.
    pub params: Vec<Flag>,
    /// The keys of `rayStartParams` whose values are not strings.
    pub unquoted_params: Vec<String>,
    /// The port flags in `rayStartParams` whose values the shell will not read as one word.
    pub split_params: Vec<(Flag, Split)>,
    /// The port of the HTTP probes that KubeRay will add.
    pub kuberays_probe: Option<u16>,
    pub network_init: Option<NetworkInit>,
    #[get_size(ignore)]
    pub denied: Denied,
    pub node: RayNode,
}

/// What the shell makes of a value that KubeRay does not quote.
#[derive(Clone, Copy, Debug, PartialEq, Eq, GetSize)]
pub enum Split {
    /// A further argument, which aborts `ray start`.
    StrayWord,
    /// The end of the command, so that the flags after it are lost.
    EndOfCommand,
}

impl Group {
    pub fn max_pods(&self) -> u32 {
        self.max_replicas.saturating_mul(self.hosts)
    }

    pub fn shares_a_hostname(&self) -> bool {
        self.node.hostname.is_some() && self.max_pods() > 1
    }

    pub fn read(kind: NodeKind, group: &GroupSpec, cluster: &Meta, spec: &ClusterSpec) -> Self {
        let count =
            |count: Option<i64>| count.map(|count| u32::try_from(count.max(0)).unwrap_or(u32::MAX));
        let (name, max_replicas) = match kind {
            NodeKind::Head => (labels::HEAD_GROUP, 1),
            NodeKind::Worker if spec.enable_in_tree_autoscaling => (
                group.group_name.as_str(),
                count(group.max_replicas).unwrap_or(u32::MAX),
            ),
            NodeKind::Worker => (
                group.group_name.as_str(),
                count(group.replicas.max(group.min_replicas)).unwrap_or(0),
            ),
        };
        let node = read_node(kind, name, group, cluster, spec);
        let has_http_probes =
            Version::parse(&spec.ray_version).is_some_and(|ray| ray >= HTTP_PROBES_SINCE);
        let params = || group.ray_start_params.iter();
        Self {
            name: name.to_owned(),
            max_replicas,
            hosts: count(group.num_of_hosts).unwrap_or(1).max(1),
            params: params().filter_map(|(name, _)| Flag::named(name)).collect(),
            unquoted_params: params()
                .filter(|(_, value)| !matches!(value, Scalar::Text(_)))
                .map(|(name, _)| name.to_string())
                .collect(),
            split_params: params()
                .filter_map(|(name, value)| Some((Flag::named(name)?, value)))
                .filter(|(flag, _)| flag.is_about_ports() && node.form != Form::Written)
                .filter_map(|(flag, value)| Some((flag, Split::of(&value.to_string())?)))
                .collect(),
            kuberays_probe: if has_http_probes && !node.has_own_probes {
                RayPorts::of(&node, &node.flags).port(Role::AgentHttp)
            } else {
                None
            },
            network_init: NetworkInit::first_of(&group.template),
            denied: spec
                .network_policy
                .as_ref()
                .map(|policy| policy.denied_to(kind, name))
                .unwrap_or_default(),
            node,
        }
    }
}

impl Split {
    fn of(value: &str) -> Option<Self> {
        const NEXT: &str = "--next";
        let script = format!("--flag={value} {NEXT}");
        let words = shell::commands(&script).next().unwrap_or_default();
        // A value that contains a second flag is a known way to pass extra flags, so it is
        // accepted.
        if words
            .get(1)
            .is_some_and(|word| !word.text().starts_with("--"))
        {
            Some(Self::StrayWord)
        } else if words.last().is_none_or(|word| word.text() != NEXT) {
            Some(Self::EndOfCommand)
        } else {
            None
        }
    }
}

fn read_node(
    kind: NodeKind,
    name: &str,
    group: &GroupSpec,
    cluster: &Meta,
    spec: &ClusterSpec,
) -> RayNode {
    let mut pod = group.template.clone();
    pod.metadata.labels.extend(group.labels.clone());
    add_labels(&mut pod, kind, name, &cluster.name);
    let overwrites = [cluster, &pod.metadata].iter().any(|meta| {
        meta.annotation(labels::OVERWRITE_COMMAND)
            .is_some_and(|value| value.eq_ignore_ascii_case("true"))
    });
    let mut ray = pod.spec.containers.first().cloned().unwrap_or_default();
    add_start_command(&mut ray, generated_command(group), overwrites);
    let launch = StartCommand::of(&ray).read();
    let mut node = RayNode::read(
        kind,
        &pod,
        pod.spec.containers.first().unwrap_or(&ray),
        &launch,
        &spec.ray_version,
    );
    node.uses_ray_tls |= spec.tls_options.enabled;
    node.has_accelerator |= declares_an_accelerator(group);
    node.mentions.scan_template(&pod);
    node
}

/// Whether the group declares an accelerator to Ray, in its `resources` or in the JSON of
/// `rayStartParams.resources`.
fn declares_an_accelerator(group: &GroupSpec) -> bool {
    let json = group
        .ray_start_params
        .get("resources")
        .map(Scalar::to_string)
        .unwrap_or_default();
    // The JSON is quoted for the shell in several ways, and its entries are all `name: count`.
    let mut entries = json.split(',').filter_map(|entry| entry.rsplit_once(':'));
    entries.any(|(name, count)| {
        is_ray_accelerator(name, count.trim_end_matches(['}', '"', '\'', ' ']))
    }) || group
        .resources
        .iter()
        .any(|(name, count)| is_ray_accelerator(name, &count.to_string()))
}

/// Adds the labels that KubeRay will add, so that selectors can be matched against a template.
fn add_labels(pod: &mut Pod, kind: NodeKind, group: &str, cluster: &str) {
    let identifier = format!("{cluster}-{}", kind.label());
    let overridable = [
        ("ray.io/is-ray-node", "yes"),
        (labels::IDENTIFIER, &identifier),
        ("app.kubernetes.io/name", "kuberay"),
        ("app.kubernetes.io/created-by", "kuberay-operator"),
    ];
    for (key, value) in overridable {
        pod.metadata
            .labels
            .entry(key.into())
            .or_insert_with(|| value.into());
    }
    for (key, value) in [
        (labels::CLUSTER, cluster),
        (labels::NODE_TYPE, kind.label()),
        (labels::GROUP, group),
    ] {
        pod.metadata.labels.insert(key.into(), value.into());
    }
}

/// The `ray start` that KubeRay generates, limited to the flags that raymesh reads. Like
/// KubeRay, this quotes nothing.
fn generated_command(group: &GroupSpec) -> String {
    let mut command = "ray start --metrics-export-port=8080".to_owned();
    let counts = group.resources.iter().filter_map(|(name, count)| {
        match name.to_ascii_lowercase().as_str() {
            "cpu" => Some((
                Flag::NumCpus.name(),
                whole_cpus(&count.to_string())?.to_string(),
            )),
            "gpu" => Some((Flag::NumGpus.name(), count.to_string())),
            _ => None,
        }
    });
    let params = group
        .ray_start_params
        .iter()
        .map(|(name, value)| (name.as_str(), value.to_string()));
    for (name, value) in params.chain(counts) {
        if (Flag::named(name).is_some() || Flag::is_misspelt(name))
            && !value.eq_ignore_ascii_case("false")
        {
            _ = write!(command, " --{name}={value}");
        }
    }
    command
}

fn add_start_command(ray: &mut Container, generated: String, overwrites: bool) {
    let users: String = ray.words().flat_map(|word| [" ", word, " "]).collect();
    if !overwrites && !users.contains("ray start") {
        let joint = if users.is_empty() { "" } else { " && " };
        ray.command = ["/bin/bash", "-c", "--"].map(Into::into).into();
        ray.args = vec![format!("{users}{joint}ulimit -n 65536; {generated}").into()];
    }
    ray.env.push(EnvVar {
        name: StartCommand::VARIABLE.into(),
        value: generated.into(),
        value_from: None,
    });
}
