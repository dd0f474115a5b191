//! The current Pods of one RayCluster.

use std::net::IpAddr;
use std::sync::Arc;

use compact_str::CompactString;
use get_size2::GetSize;

use super::dns_names::mesh_service_name;
use super::pod_overrides::PodOverrides;
use crate::api::{Choice, Level, Stamp, Transport, labels};
use crate::model::istio::{
    Bypass, ControlPlane, ImplicitMembership, OptOut, PROXY_CONTAINER, PROXY_ID, sidecar,
};
use crate::model::k8s::{Container, Millicores, Pod, PortSet, Unread, cpu_in};
use crate::model::kuberay::{GCS_WAIT, NodeOf};
use crate::model::ray::{NodeKind, RayNode, RayPorts, StartCommand};

/// The fields of an existing Ray Pod that raymesh keeps.
#[derive(Clone, Debug, PartialEq, GetSize)]
pub struct RayPod {
    pub name: Arc<str>,
    /// Its name under the mesh Service.
    pub hostname: Option<Arc<str>>,
    /// The Pod's IP addresses, with the primary address first.
    pub addresses: Box<[IpAddr]>,
    /// In RFC 3339, which sorts by time.
    pub created: Option<Box<str>>,
    pub is_ready: bool,
    pub is_terminating: bool,
    pub is_finished: bool,
    /// Whether it has yet to pass KubeRay's wait for the GCS, which runs before a classic sidecar starts.
    pub awaits_gcs_in_plaintext: bool,
    pub setup: Arc<PodSetup>,
}

/// The configuration that a Pod started with. It is equal for most of a group's Pods, so the cache
/// shares one copy among them.
#[derive(Debug, PartialEq, GetSize)]
pub struct PodSetup {
    pub cluster: String,
    pub cluster_uid: String,
    pub kind: NodeKind,
    pub group: String,
    /// The level at admission, or `None` if raymesh did not admit the Pod.
    #[get_size(ignore)]
    pub level: Option<Level>,
    /// The transport in the Pod's stamp, or `None` if that is absent or unknown to this release.
    #[get_size(ignore)]
    pub transport: Option<Transport>,
    /// Whether it was admitted to an adopted cluster.
    pub has_joined_adopted: bool,
    /// Whether it was admitted at `l7` with its worker ports left to the peer chain.
    pub has_tcp_worker_ports: bool,
    pub is_skipped: bool,
    pub ray_ports: RayPorts,
    /// The annotations and labels that let its traffic skip the sidecar, by name.
    pub bypasses: Vec<(String, Bypass)>,
    /// Whether Ray has the proxy's user or group id.
    pub runs_as_proxy: bool,
    #[get_size(ignore)]
    pub pod_overrides: PodOverrides,
    pub opt_outs: Vec<OptOut>,
    /// The ports on which the sidecar captures the kubelet's probes.
    pub probed_ports: PortSet,
    pub kuberays_domain: Option<String>,
    /// Empty for the namespace's default.
    pub service_account: CompactString,
    pub has_sidecar: bool,
    pub control_plane: ControlPlane,
    /// Whether its sidecar gets the patches for colliding ports.
    pub reclaims_ports: bool,
    /// The ports that the kernel never gives to a server that asks for any.
    pub reserved_ports: PortSet,
    /// Whether its sidecar was told to retry the connections that the Pod refuses.
    pub retries_connects: bool,
    /// Whether its sidecar connects to it from the caller's address.
    pub sees_source_address: bool,
    /// The CPUs that Ray counts or that its container has, whichever are more.
    pub machine_cpus: u32,
    /// The CPU that its sidecar requests.
    #[get_size(ignore)]
    pub sidecar_request: Millicores,
    /// Set if the cache has only a part of the Pod.
    pub unread: Option<Unread>,
}

impl RayPod {
    pub fn read(pod: &Pod) -> Option<Self> {
        let stamp = Stamp::read(&pod.metadata.annotations);
        // Only the stamp shows that a Pod without an owner was made as a node.
        let place = match NodeOf::pod(pod) {
            None if stamp.is_some() => NodeOf::orphan(pod)?,
            owned => owned?,
        };
        let (_, ray) = RayNode::ray_container(pod)?;
        let node = RayNode::read(place.kind, pod, ray, &StartCommand::of(ray).read(), "");
        let mesh_service = mesh_service_name(place.cluster);
        let stamp = stamp.unwrap_or_default();
        let settings = node.annotations.iter().chain(&node.labels);
        let bypasses = settings.filter_map(|(name, value)| {
            Bypass::of(name, value).map(|bypass| (name.to_string(), bypass))
        });
        let level = pod.metadata.label(labels::LEVEL).and_then(Level::from_word);
        let proxy = pod
            .all_containers()
            .find(|container| container.name == PROXY_CONTAINER);
        let has_sidecar = proxy.is_some();
        let membership = match level {
            Some(_) => stamp
                .membership
                .as_deref()
                .and_then(ImplicitMembership::from_word),
            // A head with a sidecar is in the mesh, whatever the current labels say.
            None if has_sidecar && place.kind == NodeKind::Head => {
                Some(ImplicitMembership::SidecarLabel)
            }
            None => None,
        };
        let setup = PodSetup {
            cluster: place.cluster.to_owned(),
            cluster_uid: place.cluster_uid.to_owned(),
            kind: place.kind,
            group: place.group.to_owned(),
            level,
            transport: stamp.transport.as_deref().and_then(Transport::from_word),
            has_joined_adopted: stamp.adopted,
            has_tcp_worker_ports: stamp.tcp_worker_ports,
            is_skipped: labels::is_skipped(&pod.metadata.labels),
            ray_ports: RayPorts::of(&node, &node.flags),
            bypasses: bypasses.collect(),
            runs_as_proxy: node.run_as.iter().any(|id| id.value == PROXY_ID),
            pod_overrides: PodOverrides::of(&node, &mesh_service, membership),
            opt_outs: OptOut::all_of(&node.labels, &node.annotations),
            probed_ports: if has_sidecar {
                node.probed_through_sidecar(None)
            } else {
                PortSet::default()
            },
            kuberays_domain: node.kuberays_domain.as_deref().map(String::from),
            service_account: node.service_account.clone(),
            has_sidecar,
            control_plane: ControlPlane::of(pod),
            reclaims_ports: proxy
                .is_some_and(|proxy| proxy.env_literal(sidecar::RECLAIM) == Some("true")),
            reserved_ports: node.reserved_ports.clone().unwrap_or_default(),
            retries_connects: proxy
                .is_some_and(|proxy| proxy.env_var(sidecar::RETRY_CONNECT).is_some()),
            sees_source_address: proxy.is_some_and(sidecar::is_tproxy),
            machine_cpus: node.cpus.or_containers(ray),
            sidecar_request: proxy
                .and_then(|proxy| cpu_in(&proxy.resources.requests))
                .unwrap_or_default(),
            unread: None,
        };
        Some(Self {
            name: pod.metadata.name.as_str().into(),
            hostname: if pod.spec.subdomain == mesh_service {
                node.hostname.as_deref().map(Arc::from)
            } else {
                None
            },
            addresses: pod.addresses().into(),
            created: pod.metadata.creation_timestamp.as_deref().map(Box::from),
            is_ready: pod.is_ready(),
            is_terminating: pod.metadata.is_terminating(),
            is_finished: pod.is_finished(),
            awaits_gcs_in_plaintext: awaits_gcs_in_plaintext(pod),
            setup: Arc::new(setup),
        })
    }

    pub fn ip(&self) -> Option<String> {
        self.addresses.first().map(IpAddr::to_string)
    }

    /// Whether the Pod is neither finished nor terminating.
    pub fn is_living(&self) -> bool {
        !self.is_terminating && !self.is_finished
    }

    /// Whether the Pod started with a sidecar but without raymesh, and does not ask to be left alone.
    pub fn is_adoptable(&self) -> bool {
        let setup = &self.setup;
        setup.level.is_none() && setup.has_sidecar && !setup.is_skipped && !self.is_finished
    }

    /// Whether the Pod belongs to this RayCluster rather than an earlier one of the same name. A
    /// manifest has no uid, and matches any Pod. So does an orphan, which any namesake takes up.
    pub fn belongs_to(&self, cluster_uid: &str) -> bool {
        let owner = &self.setup.cluster_uid;
        cluster_uid.is_empty() || owner.is_empty() || owner == cluster_uid
    }
}

fn awaits_gcs_in_plaintext(pod: &Pod) -> bool {
    let has = |containers: &[Container], name| containers.iter().any(|it| it.name == name);
    pod.status.phase == "Pending"
        && has(&pod.spec.init_containers, GCS_WAIT)
        && has(&pod.spec.containers, PROXY_CONTAINER)
}

/// What the living Pods mean for the mode. If terminating Pods counted, a cluster whose Pods are
/// all being replaced could never change its level.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct PodSummary {
    /// The level at which they were admitted.
    pub level: Option<Level>,
    pub has_unadmitted_head: bool,
    /// Whether one of them was admitted to an adopted cluster.
    pub has_joined_adopted: bool,
    /// Whether a Pod that is being admitted has been counted in.
    pub has_new_pod: bool,
    pub pod_overrides: PodOverrides,
}

impl PodSummary {
    /// Summarises the Pods. Where they disagree the earliest in `pods` wins, so heads should come
    /// first.
    pub fn of(pods: &[Arc<RayPod>]) -> Self {
        let mut summary = Self::default();
        for pod in pods.iter().filter(|pod| pod.is_living()) {
            let setup = &pod.setup;
            summary.level = summary.level.or(setup.level);
            summary.has_unadmitted_head |= setup.kind == NodeKind::Head && setup.level.is_none();
            summary.has_joined_adopted |= setup.has_joined_adopted;
            summary.pod_overrides = summary.pod_overrides.or(setup.pod_overrides);
        }
        summary
    }
}
