//! The annotations that users put on a Ray resource or its Namespace.

use std::collections::BTreeMap;
use std::num::NonZeroU16;

use super::choices::{Access, Choice, KeepSourceAddress, Level, NameStyle, Protocol};
use super::principal::Principal;
use crate::model::k8s::{Map, Millicores};

/// What the name of each of raymesh's annotations starts with.
pub const PREFIX: &str = "raymesh.dev/";

pub const LEVEL: &str = "raymesh.dev/level";
pub const NAMES: &str = "raymesh.dev/names";
pub const WORKER_PORTS: &str = "raymesh.dev/worker-ports";
pub const PROTOCOLS: &str = "raymesh.dev/protocols";
pub const RETRY_CONNECT: &str = "raymesh.dev/retry-connect";
pub const KEEP_SOURCE_ADDRESS: &str = "raymesh.dev/keep-source-address";
pub const SIDECAR_CPU: &str = "raymesh.dev/sidecar-cpu";
pub const ACCESS: &str = "raymesh.dev/access";
pub const ALLOW: &str = "raymesh.dev/allow";
pub const IGNORE: &str = "raymesh.dev/ignore";

/// On each object that raymesh owns, the name and the uid of its RayCluster, as in `demo/1f0c…`. It
/// outlives the owner reference, which a restore from a backup and an orphaning deletion both remove.
pub const MADE_FOR: &str = "raymesh.dev/made-for";

/// On the mesh Service and the EnvoyFilter, while the cluster has adopted Pods. It records that
/// they rely on its objects.
pub const ADOPTED: &str = "raymesh.dev/adopted";

/// On a Service, asks the webhook to prove that it is called, by setting the value to
/// [`PROBE_ANSWER`]. `raymesh doctor` sends such a Service as a dry run.
pub const PROBE: &str = "raymesh.dev/probe";
pub const PROBE_ANSWER: &str = "answered";

/// Every annotation that a user can set.
pub const KNOWN: [&str; 10] = [
    LEVEL,
    NAMES,
    WORKER_PORTS,
    PROTOCOLS,
    RETRY_CONNECT,
    KEEP_SOURCE_ADDRESS,
    SIDECAR_CPU,
    ACCESS,
    ALLOW,
    IGNORE,
];

/// What the user asked for. A value that cannot be read counts as not given.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Overrides {
    /// `None` is `auto`.
    pub level: Option<Level>,
    /// Whether the resource itself sets the level, as opposed to its Namespace.
    pub has_own_level: bool,
    pub names: NameStyle,
    pub worker_ports: Option<NonZeroU16>,
    pub protocols: BTreeMap<u16, Protocol>,
    pub retry_connect: Option<bool>,
    pub keep_source_address: KeepSourceAddress,
    pub sidecar_cpu: SidecarCpu,
    /// The access that the resource itself asks for, as opposed to its Namespace.
    pub access: Option<Access>,
    pub namespace_access: Access,
    pub allowed: Vec<Principal>,
}

impl Overrides {
    /// Reads the annotations. The resource's value replaces the Namespace's, except for [`ACCESS`],
    /// where the Namespace's value is a minimum that the resource can only tighten.
    pub fn read(resource: &Map, namespace: Option<&Map>) -> Self {
        let value = |key: &str| {
            let text = resource.get(key).or_else(|| namespace?.get(key))?;
            Some(text.trim())
        };
        let access = |annotations: &Map| Access::from_word(annotations.get(ACCESS)?.trim());
        Self {
            access: access(resource),
            namespace_access: namespace.and_then(access).unwrap_or_default(),
            allowed: entries(value(ALLOW).unwrap_or_default())
                .filter_map(|entry| entry.parse().ok())
                .collect(),
            level: value(LEVEL).and_then(Level::from_word),
            has_own_level: resource.contains_key(LEVEL),
            names: value(NAMES)
                .and_then(NameStyle::from_word)
                .unwrap_or_default(),
            worker_ports: value(WORKER_PORTS).and_then(worker_count),
            protocols: entries(value(PROTOCOLS).unwrap_or_default())
                .filter_map(port_protocol)
                .collect(),
            retry_connect: value(RETRY_CONNECT).and_then(|word| word.parse().ok()),
            keep_source_address: value(KEEP_SOURCE_ADDRESS)
                .and_then(KeepSourceAddress::from_word)
                .unwrap_or_default(),
            sidecar_cpu: value(SIDECAR_CPU)
                .and_then(SidecarCpu::parse)
                .unwrap_or_default(),
        }
    }
}

/// The value of [`SIDECAR_CPU`].
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum SidecarCpu {
    /// The sidecar is tuned, and keeps its request.
    #[default]
    Unset,
    /// Nothing is tuned.
    Off,
    /// The request is a share of Ray's CPUs.
    Auto,
    Request(Millicores),
}

impl SidecarCpu {
    /// More than any network card needs. A larger number most likely lacks its `m`.
    pub const LARGEST: Millicores = Millicores::of_cpus(64);

    pub fn parse(text: &str) -> Option<Self> {
        match text {
            "off" => Some(Self::Off),
            "auto" => Some(Self::Auto),
            _ => Millicores::parse(text)
                .filter(|request| (Millicores(1)..=Self::LARGEST).contains(request))
                .map(Self::Request),
        }
    }
}

/// The entries of a comma-separated value.
pub fn entries(list: &str) -> impl Iterator<Item = &str> {
    list.split(',')
        .map(str::trim)
        .filter(|entry| !entry.is_empty())
}

/// Parses a number of worker ports. The minimum is 2, because Ray requires a range's maximum to
/// be above its minimum.
pub fn worker_count(text: &str) -> Option<NonZeroU16> {
    text.parse()
        .ok()
        .filter(|count: &NonZeroU16| count.get() >= 2)
}

pub fn port_protocol(entry: &str) -> Option<(u16, Protocol)> {
    let (port, protocol) = entry.split_once('=')?;
    let port: NonZeroU16 = port.trim().parse().ok()?;
    Some((port.get(), Protocol::from_word(protocol.trim())?))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn annotations(pairs: &[(&str, &str)]) -> Map {
        pairs
            .iter()
            .map(|&(key, value)| (key.into(), value.into()))
            .collect()
    }

    #[test]
    fn the_resource_outranks_its_namespace_key_by_key() {
        let namespace = annotations(&[(LEVEL, "mtls"), (NAMES, "unique")]);
        let overrides = Overrides::read(&annotations(&[(LEVEL, "auto")]), Some(&namespace));
        assert_eq!(
            (overrides.level, overrides.names),
            (None, NameStyle::Unique)
        );
    }

    #[test]
    fn a_bad_entry_leaves_the_good_ones() {
        let resource = annotations(&[(PROTOCOLS, "9100=http, 0=tcp,x,7000 = tcp,1=smtp")]);
        let expected = BTreeMap::from([(7000, Protocol::Tcp), (9100, Protocol::Http)]);
        assert_eq!(Overrides::read(&resource, None).protocols, expected);
    }
}
