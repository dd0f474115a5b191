//! Pods and Pod templates.

use std::net::IpAddr;

use compact_str::CompactString;
use litemap::LiteMap;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::meta::Meta;
use super::values::decode::{nullable, short_list, short_map};
use super::values::{Millicores, Scalar};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Pod {
    #[serde(deserialize_with = "nullable")]
    pub metadata: Meta,
    #[serde(deserialize_with = "nullable")]
    pub spec: PodSpec,
    #[serde(deserialize_with = "nullable")]
    pub status: PodStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpec {
    #[serde(deserialize_with = "short_list")]
    pub containers: Vec<Container>,
    #[serde(deserialize_with = "short_list")]
    pub init_containers: Vec<Container>,
    #[serde(deserialize_with = "nullable")]
    pub hostname: String,
    /// The name that the Pod has for itself, whatever DNS calls it.
    #[serde(deserialize_with = "nullable")]
    pub hostname_override: String,
    #[serde(deserialize_with = "nullable")]
    pub subdomain: String,
    #[serde(deserialize_with = "nullable")]
    pub host_network: bool,
    pub restart_policy: CompactString,
    pub runtime_class_name: Option<CompactString>,
    #[serde(deserialize_with = "nullable")]
    service_account_name: CompactString,
    /// The deprecated spelling, which Kubernetes still honours.
    #[serde(deserialize_with = "nullable")]
    service_account: CompactString,
    /// The Pod-level resources, available from Kubernetes 1.32.
    #[serde(deserialize_with = "nullable")]
    pub resources: Resources,
    pub security_context: Option<serde_json::Value>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Container {
    pub name: CompactString,
    pub image: CompactString,
    pub image_pull_policy: Option<CompactString>,
    #[serde(deserialize_with = "nullable")]
    pub command: Vec<CompactString>,
    #[serde(deserialize_with = "nullable")]
    pub args: Vec<CompactString>,
    #[serde(deserialize_with = "nullable")]
    pub env: Vec<EnvVar>,
    #[serde(deserialize_with = "nullable")]
    pub env_from: Vec<IgnoredAny>,
    #[serde(deserialize_with = "nullable")]
    pub ports: Vec<ContainerPort>,
    #[serde(deserialize_with = "nullable")]
    pub resources: Resources,
    pub liveness_probe: Option<Probe>,
    pub readiness_probe: Option<Probe>,
    pub startup_probe: Option<Probe>,
    /// `Always` makes an init container a sidecar.
    pub restart_policy: Option<String>,
    pub security_context: Option<serde_json::Value>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Probe {
    http_get: Option<ProbeTarget>,
    grpc: Option<ProbeTarget>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct ProbeTarget {
    port: Option<Scalar>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct EnvVar {
    pub name: CompactString,
    #[serde(deserialize_with = "nullable")]
    pub value: CompactString,
    pub value_from: Option<EnvSource>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct EnvSource {
    pub field_ref: Option<FieldRef>,
    pub resource_field_ref: Option<ResourceFieldRef>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ResourceFieldRef {
    pub resource: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FieldRef {
    pub field_path: CompactString,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerPort {
    pub name: CompactString,
    /// An `i64` rather than a `u16`, so that an out-of-range number does not make the whole
    /// object unreadable.
    pub container_port: i64,
}

/// The quantity of each resource, by name.
pub type Quantities = LiteMap<CompactString, Scalar>;

pub fn cpu_in(quantities: &Quantities) -> Option<Millicores> {
    Millicores::parse(&quantities.get("cpu")?.to_string())
}

/// A container's CPU request and limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ContainerCpu {
    pub request: Millicores,
    pub limit: Millicores,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Resources {
    #[serde(deserialize_with = "short_map")]
    pub limits: Quantities,
    #[serde(deserialize_with = "short_map")]
    pub requests: Quantities,
    /// The claims for devices from dynamic resource allocation.
    #[serde(deserialize_with = "nullable")]
    pub claims: Vec<IgnoredAny>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct PodStatus {
    pub phase: String,
    #[serde(rename = "podIP")]
    pod_ip: String,
    #[serde(rename = "podIPs", deserialize_with = "nullable")]
    pod_ips: Vec<PodIp>,
    #[serde(deserialize_with = "nullable")]
    pub conditions: Vec<PodCondition>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct PodIp {
    ip: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct PodCondition {
    #[serde(rename = "type")]
    pub type_: String,
    pub status: String,
}

impl Pod {
    pub fn all_containers(&self) -> impl Iterator<Item = &Container> {
        self.spec
            .containers
            .iter()
            .chain(&self.spec.init_containers)
    }

    /// The primary address, and on a dual-stack Pod one of the other family.
    pub fn addresses(&self) -> Vec<IpAddr> {
        let others = self.status.pod_ips.iter().map(|entry| &entry.ip);
        let mut addresses: Vec<IpAddr> = Vec::new();
        for text in [&self.status.pod_ip].into_iter().chain(others) {
            let Ok(address) = text.parse::<IpAddr>() else {
                continue;
            };
            let address = address.to_canonical();
            if addresses
                .iter()
                .all(|earlier| earlier.is_ipv4() != address.is_ipv4())
            {
                addresses.push(address);
            }
        }
        addresses
    }

    pub fn is_ready(&self) -> bool {
        let mut conditions = self.status.conditions.iter();
        conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
    }

    pub fn is_finished(&self) -> bool {
        matches!(self.status.phase.as_str(), "Succeeded" | "Failed")
    }
}

impl PodSpec {
    /// The name of the Pod's ServiceAccount. Empty for the namespace's default.
    pub fn service_account(&self) -> &CompactString {
        if self.service_account_name.is_empty() {
            &self.service_account
        } else {
            &self.service_account_name
        }
    }
}

impl Container {
    /// The index of an environment variable. If several have the same name, the last takes effect.
    pub fn env_index(&self, name: &str) -> Option<usize> {
        self.env.iter().rposition(|variable| variable.name == name)
    }

    pub fn env_var(&self, name: &str) -> Option<&EnvVar> {
        self.env.get(self.env_index(name)?)
    }

    /// A variable's value, if the manifest itself gives it.
    pub fn env_literal(&self, name: &str) -> Option<&str> {
        let variable = self.env_var(name)?;
        match variable.value_from {
            None => Some(&variable.value),
            Some(_) => None,
        }
    }

    pub fn limit_or_request(&self, resource: &str) -> Option<&Scalar> {
        self.resources
            .limits
            .get(resource)
            .or(self.resources.requests.get(resource))
    }

    /// The command, and then the args.
    pub fn words(&self) -> impl Iterator<Item = &str> + Clone {
        self.command
            .iter()
            .chain(&self.args)
            .map(CompactString::as_str)
    }

    /// The word after the first `flag`.
    pub fn word_after(&self, flag: &str) -> Option<&str> {
        self.words().skip_while(|&word| word != flag).nth(1)
    }

    /// The ports to which the kubelet sends an HTTP or gRPC request.
    pub fn probed_ports(&self) -> impl Iterator<Item = u16> {
        let probes = [
            &self.liveness_probe,
            &self.readiness_probe,
            &self.startup_probe,
        ]
        .into_iter()
        .flatten();
        probes.filter_map(|probe| {
            let number = match probe
                .http_get
                .as_ref()
                .or(probe.grpc.as_ref())?
                .port
                .as_ref()?
            {
                Scalar::Text(name) => {
                    self.ports
                        .iter()
                        .find(|port| port.name == *name)?
                        .container_port
                }
                Scalar::Number(number) => number.as_i64()?,
                Scalar::Switch(_) => return None,
            };
            number.try_into().ok()
        })
    }
}

impl Resources {
    pub fn is_empty(&self) -> bool {
        self.limits.is_empty() && self.requests.is_empty()
    }

    /// `None` unless both are set.
    pub fn cpu(&self) -> Option<ContainerCpu> {
        Some(ContainerCpu {
            request: cpu_in(&self.requests)?,
            limit: cpu_in(&self.limits)?,
        })
    }
}

impl EnvVar {
    /// The field of the Pod that the downward API fills this variable from.
    pub fn pod_field(&self) -> Option<&str> {
        Some(&self.value_from.as_ref()?.field_ref.as_ref()?.field_path)
    }
}
