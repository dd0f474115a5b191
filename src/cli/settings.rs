//! The flags that change what raymesh plans, and so belong to every command.

use std::sync::Arc;

use clap::{ArgAction, Args, FromArgMatches};
use ipnet::IpNet;

use crate::api::{Access, AccessLog, Choice, Level, ObjectLabel, Principal};
use crate::mesh::snapshot::{ClusterDomain, NativeSidecars, Settings};
use crate::model::k8s::LabelSelector;

#[derive(clap::Args)]
#[command(next_help_heading = "The cluster and its mesh")]
pub struct SettingFlags {
    /// A cap on the level that a cluster gets without an annotation: l7, mtls, plain or off
    #[arg(long, env = "RAYMESH_DEFAULT_LEVEL", value_name = "LEVEL", value_parser = level, default_value_t = Settings::default().default_level)]
    default_level: Level,

    /// Give l7, and not mtls, to every cluster with sidecars on which it can work
    #[arg(long, env = "RAYMESH_PREFER_L7", value_name = "BOOL", default_value_t = false, action = ArgAction::Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    prefer_l7: bool,

    /// Who may reach a cluster's own ports, unless an annotation is stricter: mesh, namespace or cluster
    #[arg(long, env = "RAYMESH_DEFAULT_ACCESS", value_name = "ACCESS", value_parser = access, default_value_t)]
    default_access: Access,

    /// What KubeRay's operators run as, each as namespace or namespace/serviceaccount. Isolated clusters let them in
    #[arg(
        long,
        env = "RAYMESH_OPERATORS",
        value_name = "NS[/SA],…",
        value_delimiter = ','
    )]
    operators: Vec<Principal>,

    /// The cluster's DNS suffix, as istiod and KubeRay know it
    #[arg(
        long,
        env = "RAYMESH_CLUSTER_DOMAIN",
        value_name = "DOMAIN",
        default_value_t
    )]
    cluster_domain: ClusterDomain,

    /// Istio's root namespace
    #[arg(long, env = "RAYMESH_ISTIO_NAMESPACE", value_name = "NAME", default_value_t = Settings::default().istio_namespace)]
    istio_namespace: String,

    /// How long DNS caches keep an answer; a Pod that takes over a name waits this long. 0 turns that off
    #[arg(long, env = "RAYMESH_DNS_CACHE_SECONDS", value_name = "SECONDS", default_value_t = Settings::default().dns_cache_seconds)]
    dns_cache_seconds: u16,

    /// Whether Ray's Pods ask Istio for a native sidecar: auto (from Kubernetes 1.32), always or never
    #[arg(
        long,
        env = "RAYMESH_NATIVE_SIDECARS",
        value_name = "WHEN",
        default_value = "auto"
    )]
    native_sidecars: NativeSidecars,

    /// Whether raymesh may make EnvoyFilters
    #[arg(long, env = "RAYMESH_ENVOY_FILTERS", value_name = "BOOL", default_value_t = true, action = ArgAction::Set)]
    envoy_filters: bool,

    /// Whether raymesh may make AuthorizationPolicies. Without them no cluster is isolated
    #[arg(long, env = "RAYMESH_AUTHORIZATION_POLICIES", value_name = "BOOL", default_value_t = true, action = ArgAction::Set)]
    authorization_policies: bool,

    /// The ranges of Pod addresses, if every Pod is in the mesh. Scaling then edits no Istio object
    #[arg(long, env = "RAYMESH_POD_NETWORKS", value_name = "CIDR,…", value_delimiter = ',', value_parser = pod_network)]
    pod_networks: Vec<IpNet>,

    /// How the sidecars of new Pods log their connections to other nodes: text, json or off
    #[arg(long, env = "RAYMESH_PEER_ACCESS_LOG", value_name = "FORMAT", value_parser = access_log, default_value = "text")]
    peer_access_log: AccessLog,

    /// The namespaces that the webhook configurations leave out. A cluster there gets level off
    #[arg(long, env = "RAYMESH_EXCLUDED_NAMESPACES", value_name = "NAME,…", value_delimiter = ',', default_values_t = Settings::default().excluded_namespaces)]
    excluded_namespaces: Vec<String>,

    /// Work only in namespaces with these labels, as in team=ml. Give the webhook configurations the same selector [default: all]
    #[arg(long, env = "RAYMESH_NAMESPACE_SELECTOR", value_name = "SELECTOR")]
    namespace_selector: Option<LabelSelector>,

    /// Labels for each object that raymesh makes. A key alone takes its value from the RayCluster, or else its Namespace
    #[arg(
        long,
        env = "RAYMESH_OBJECT_LABELS",
        value_name = "KEY[=VALUE],…",
        value_delimiter = ','
    )]
    object_labels: Vec<ObjectLabel>,
}

impl SettingFlags {
    /// The settings among a server's arguments, which the chart writes as `--flag=value`.
    pub fn among(arguments: &[String]) -> Option<Arc<Settings>> {
        let command = Self::augment_args(clap::Command::new("serve").no_binary_name(true));
        let is_setting = |argument: &&String| {
            let name = argument
                .strip_prefix("--")
                .and_then(|flag| Some(flag.split_once('=')?.0));
            name.is_some()
                && command
                    .get_arguments()
                    .any(|known| known.get_long() == name)
        };
        let matches = command
            .clone()
            .try_get_matches_from(arguments.iter().filter(is_setting))
            .ok()?;
        Self::from_arg_matches(&matches).ok()?.into_settings().ok()
    }

    pub fn into_settings(self) -> anyhow::Result<Arc<Settings>> {
        anyhow::ensure!(
            self.authorization_policies || self.default_access == Access::Mesh,
            "--default-access={} cannot be enforced with --authorization-policies=false",
            self.default_access
        );
        Ok(Arc::new(Settings {
            default_level: self.default_level,
            prefer_l7: self.prefer_l7,
            default_access: self.default_access,
            operators: self.operators,
            cluster_domain: self.cluster_domain,
            istio_namespace: self.istio_namespace,
            dns_cache_seconds: self.dns_cache_seconds,
            native_sidecars: self.native_sidecars,
            envoy_filters: self.envoy_filters,
            authorization_policies: self.authorization_policies,
            pod_networks: self.pod_networks,
            peer_access_log: self.peer_access_log,
            excluded_namespaces: self.excluded_namespaces,
            namespace_selector: self.namespace_selector.unwrap_or_default(),
            object_labels: self.object_labels,
        }))
    }
}

fn level(word: &str) -> Result<Level, &'static str> {
    Level::from_word(word).ok_or("expected l7, mtls, plain or off")
}

fn access(word: &str) -> Result<Access, &'static str> {
    Access::from_word(word).ok_or("expected mesh, namespace or cluster")
}

fn access_log(word: &str) -> Result<AccessLog, &'static str> {
    AccessLog::from_word(word).ok_or("expected text, json or off")
}

fn pod_network(text: &str) -> Result<IpNet, String> {
    let network: IpNet = text
        .trim()
        .parse()
        .map_err(|_| "expected a range such as 10.244.0.0/16")?;
    if network.prefix_len() == 0 {
        Err(
            "that range holds every address, so nodes could call nothing outside the mesh"
                .to_owned(),
        )
    } else if network != network.trunc() {
        Err(format!(
            "the address is not the start of its range; that would be {}",
            network.trunc()
        ))
    } else {
        Ok(network)
    }
}
