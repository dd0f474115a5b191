//! The one input from which admission, the controller and the CLI work out everything about a
//! RayCluster.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;

use super::dns_names::mesh_service_name;
use super::ownership::ServiceOwner;
use super::pod_overrides::PodOverrides;
use super::pods::{PodSummary, RayPod};
use super::settings::Settings;
use crate::api::{Refused, annotations};
use crate::model::istio::{
    ControlPlane, DEFAULT_REVISION, DataPlane, HostRule, ImplicitMembership, IstioKind, MtlsMode,
    OutboundFilter, PodPlacement, Policies,
};
use crate::model::k8s::{Map, Meta, NetworkPolicy, Pod, PortSet, Service, ServiceAccount, Version};
use crate::model::kuberay::{self, JobSettings, NodeOf, Operator, RayCluster, ServeSettings};
use crate::model::ray::{NodeKind, RayNode};

/// One RayCluster and everything that affects it, at one moment.
#[derive(Clone, Debug)]
pub struct Snapshot {
    pub cluster: Arc<RayCluster>,
    pub source: Source,
    pub namespace: Option<Arc<Meta>>,
    /// The settings of the RayService that owns the cluster, if one does.
    pub serve: Arc<ServeSettings>,
    /// The settings of the RayJob that owns the cluster, if one does.
    pub job: Arc<JobSettings>,
    /// The cluster's Pods, heads first. [`Self::set_pods`] keeps `pod_summary` in step with them.
    pub pods: Vec<Arc<RayPod>>,
    pub pod_summary: PodSummary,
    /// The Services that may select the cluster's Pods, and any that has the name of one of its own
    /// Services.
    pub services: Vec<Arc<Service>>,
    /// The Service of the waypoint that the Namespace asks for.
    pub waypoint: Option<Arc<Service>>,
    pub http_ports: Arc<HttpPorts>,
    pub policies: Policies,
    /// The NetworkPolicies of the cluster's namespace. Only files have any, since none is watched.
    pub network_policies: Vec<Arc<NetworkPolicy>>,
    /// The colliding ports that the cluster's EnvoyFilter reclaims now.
    pub reclaimed_ports: PortSet,
    /// The Pods of KubeRay's operator, where they can be found.
    pub operators: Vec<Arc<Operator>>,
    /// The Pods that have the operator's label but are not listed in `--operators`. Empty if any is
    /// listed.
    pub unlisted_operators: Vec<Arc<Operator>>,
    /// Whether the cluster owns its AuthorizationPolicy now.
    pub has_access_policy: bool,
    pub has_envoy_filter: bool,
    /// Whether that filter selects adopted Pods.
    pub has_adopting_filter: bool,
    /// Whether the cluster owns any Istio object but that policy now.
    pub has_istio_rules: bool,
    /// The Kubernetes version. `None` is treated as a current release.
    pub kubernetes: Option<Version>,
    /// The Istio kinds of which the snapshot can hold no object, and why.
    pub absent_kinds: BTreeMap<IstioKind, Absence>,
    /// The object that the controller has reported it cannot create, while that is still missing.
    pub refused: Option<Refused>,
    /// If this is set, any of the cluster's Pods, objects or policies may be missing from the snapshot.
    pub overflow: Option<Overflow>,
}

/// A namespace whose objects do not all fit in the cache.
#[derive(Clone, Debug, thiserror::Error)]
#[error("raymesh has no room for all the objects in namespace {0}")]
pub struct Overflow(pub String);

/// Why raymesh has no objects of a kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Absence {
    /// The API server does not serve the kind, so none exists.
    NotInstalled,
    /// raymesh may not read the kind, so any may exist.
    Forbidden,
}

/// Where a snapshot comes from, which decides what a missing object means.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Source {
    /// The cluster is stored in an API server, so what the snapshot lacks does not exist.
    #[default]
    Live,
    /// The cluster is being applied to an API server, so what KubeRay will create for it is assumed
    /// to exist.
    Request,
    /// Everything is from files, which seldom hold KubeRay's objects or the mesh's own policies.
    Files,
}

/// The ports on which some Service or ServiceEntry gives a namespace's sidecars a listener for
/// every address.
#[derive(Clone, Debug, Default)]
pub struct HttpPorts {
    pub all: PortSet,
    /// The ports that come from Services other than mesh Services.
    pub unrelated: PortSet,
    /// The ports that come from a headless Service.
    pub headless: PortSet,
    /// The ports on which a ServiceEntry adds a chain for another protocol than HTTP.
    pub not_only_http: PortSet,
}

/// A Ray Pod that is being admitted.
#[derive(Clone, Copy, Debug)]
pub struct NewPod<'a> {
    pub place: NodeOf<'a>,
    pub node: &'a RayNode,
    /// Whether Istio's injector has already added the sidecar.
    pub has_sidecar: bool,
}

impl Snapshot {
    pub fn set_pods(&mut self, pods: Vec<Arc<RayPod>>) {
        self.pod_summary = PodSummary::of(&pods);
        self.pods = pods;
    }

    /// Counts in a Pod that is being admitted. What it shows matters only if no living Pod has
    /// fixed the mode.
    pub fn add_new_pod(&mut self, pod: NewPod) {
        self.pod_summary.has_new_pod = true;
        if pod.place.kind == NodeKind::Head {
            // A new head replaces the one that started without raymesh.
            self.pod_summary.has_unadmitted_head = false;
        }
        if self.pod_summary.level.is_none() {
            self.pod_summary.pod_overrides =
                self.overrides_of(pod).or(self.pod_summary.pod_overrides);
        }
    }

    /// Gives the cluster its owner's current raymesh annotations in place of the copies. KubeRay
    /// copies them when it creates the cluster, and passes on neither a later edit nor a removal.
    pub fn apply_owners_annotations(&mut self) {
        let cluster = &self.cluster;
        let Some(reference) = kuberay::controller_of(&cluster.meta) else {
            return;
        };
        let owner = if cluster.ray_job().is_some() {
            &self.job.meta
        } else {
            &self.serve.meta
        };
        if owner.name != reference.name || owner.uid != reference.uid {
            return;
        }
        let mut current = cluster.meta.annotations.clone();
        current.retain(|name, _| !name.starts_with(annotations::PREFIX));
        for (name, value) in cluster.direct_annotations.iter().chain(&owner.annotations) {
            if name.starts_with(annotations::PREFIX) {
                current.insert(name.clone(), value.clone());
            }
        }
        if current != cluster.meta.annotations {
            Arc::make_mut(&mut self.cluster).meta.annotations = current;
        }
    }

    /// Drops the policies that are labelled for another istiod than the cluster's, which is known
    /// by the tag that the labels ask for and by the revision that its Pods got.
    pub fn drop_other_revisions(&mut self) {
        let asked = self
            .placement(&self.cluster.head.node)
            .revision()
            .unwrap_or(DEFAULT_REVISION);
        let got = self
            .control_plane()
            .and_then(|istiod| istiod.revision.as_deref())
            .unwrap_or(asked);
        let (asked, got) = (asked.to_owned(), got.to_owned());
        self.policies
            .retain_read_by(&self.cluster.meta.namespace, &[&asked, &got]);
    }

    pub fn lacks(&self, kind: IstioKind) -> bool {
        self.absent_kinds.contains_key(&kind)
    }

    pub fn may_not_read(&self, kind: IstioKind) -> bool {
        self.absent_kinds.get(&kind) == Some(&Absence::Forbidden)
    }

    /// Whether the cluster or its Namespace is terminating.
    pub fn is_being_deleted(&self) -> bool {
        self.cluster.meta.is_terminating()
            || self.namespace.as_deref().is_some_and(Meta::is_terminating)
    }

    /// The Pods that are neither finished nor terminating.
    pub fn living(&self) -> impl Iterator<Item = &RayPod> {
        self.pods
            .iter()
            .map(AsRef::as_ref)
            .filter(|pod| pod.is_living())
    }

    pub fn living_head(&self) -> Option<&RayPod> {
        self.living().find(|pod| pod.setup.kind == NodeKind::Head)
    }

    /// The Pods that raymesh admitted and that have not finished. A terminating one still has its
    /// connections.
    pub fn admitted(&self) -> impl Iterator<Item = &RayPod> {
        self.pods
            .iter()
            .map(AsRef::as_ref)
            .filter(|pod| pod.setup.level.is_some() && !pod.is_finished)
    }

    /// Whether every admitted sidecar has the mark by which the EnvoyFilter's newer patches select it.
    /// Those of an earlier release lack it.
    pub fn are_admitted_sidecars_marked(&self) -> bool {
        self.admitted()
            .all(|pod| pod.setup.reclaims_ports || !pod.setup.has_sidecar)
    }

    /// Whether the mesh Service or the EnvoyFilter says that adopted Pods rely on it.
    pub fn records_adoption(&self) -> bool {
        self.has_adopting_filter
            || self
                .services_by(ServiceOwner::Raymesh)
                .any(|service| service.metadata.annotation(annotations::ADOPTED).is_some())
    }

    pub fn adoptable(&self) -> impl Iterator<Item = &RayPod> {
        let pods = self.pods.iter().map(AsRef::as_ref);
        pods.filter(|pod| pod.is_adoptable())
    }

    /// The ServiceAccounts of the templates and of the Pods. A Pod's may differ because of a webhook or
    /// an earlier template.
    pub fn node_accounts(&self) -> BTreeSet<ServiceAccount> {
        let running = self
            .pods
            .iter()
            .filter(|pod| !pod.is_finished)
            .map(|pod| &pod.setup.service_account);
        let running = BTreeSet::from_iter(running)
            .into_iter()
            .map(|name| ServiceAccount::new(&self.cluster.meta.namespace, name));
        self.cluster
            .groups()
            .map(|group| self.cluster.service_account(group))
            .chain(running)
            .collect()
    }

    /// The addresses of the living Pods.
    pub fn addresses(&self) -> Vec<IpAddr> {
        self.living()
            .flat_map(|pod| &pod.addresses)
            .copied()
            .collect()
    }

    /// The control plane of the first living Pod with a sidecar. That is the head, if the head has
    /// a sidecar.
    pub fn control_plane(&self) -> Option<&ControlPlane> {
        let pod = self.living().find(|pod| pod.setup.has_sidecar)?;
        Some(&pod.setup.control_plane)
    }

    /// Whether raymesh is rolled out to the cluster's Namespace. One that is not known is taken to
    /// be selected.
    pub fn is_selected(&self, settings: &Settings) -> bool {
        self.namespace
            .as_ref()
            .is_none_or(|namespace| settings.selects(namespace))
    }

    pub fn placement<'a>(&'a self, node: &'a RayNode) -> PodPlacement<'a> {
        PodPlacement {
            namespace: &self.cluster.meta.namespace,
            namespace_labels: self.namespace.as_ref().map(|meta| &meta.labels),
            labels: &node.labels,
            annotations: &node.annotations,
            host_network: node.host_network,
            implicit: self.pod_summary.pod_overrides.membership,
        }
    }

    /// How a Pod in the cluster's namespace that is not a Ray node would join the mesh.
    pub fn template_data_plane(&self, pod: &Pod) -> DataPlane {
        self.helper_data_plane(
            &pod.metadata.labels,
            &pod.metadata.annotations,
            pod.spec.host_network,
        )
    }

    /// Like [`Self::template_data_plane`], from the parts of such a Pod. Membership through an
    /// added label does not apply, because KubeRay gives its default labels only to Ray nodes.
    pub fn helper_data_plane(
        &self,
        labels: &Map,
        annotations: &Map,
        host_network: bool,
    ) -> DataPlane {
        let head = self.placement(&self.cluster.head.node);
        let implicit = match head.implicit {
            Some(ImplicitMembership::Injector) => head.implicit,
            _ => None,
        };
        PodPlacement {
            labels,
            annotations,
            host_network,
            implicit,
            ..head
        }
        .data_plane()
    }

    /// How a Pod joins the mesh, judged only by the Pod and its Namespace.
    pub fn data_plane_of(&self, pod: NewPod) -> DataPlane {
        if pod.has_sidecar {
            DataPlane::Sidecar
        } else {
            self.by_labels_alone(pod.node)
        }
    }

    fn by_labels_alone(&self, node: &RayNode) -> DataPlane {
        PodPlacement {
            implicit: None,
            ..self.placement(node)
        }
        .data_plane()
    }

    /// What puts a Pod in the mesh, if its template would not.
    pub fn implicit_membership(&self, pod: NewPod) -> Option<ImplicitMembership> {
        let template = self
            .cluster
            .group(pod.place.kind, pod.place.group)
            .unwrap_or(&self.cluster.head);
        match (
            self.by_labels_alone(&template.node),
            self.by_labels_alone(pod.node),
        ) {
            (DataPlane::Sidecar, _) => None,
            (_, DataPlane::Sidecar) => Some(ImplicitMembership::SidecarLabel),
            _ if pod.has_sidecar => Some(ImplicitMembership::Injector),
            (DataPlane::Outside, DataPlane::Ambient) => Some(ImplicitMembership::AmbientLabel),
            _ => None,
        }
    }

    pub fn overrides_of(&self, pod: NewPod) -> PodOverrides {
        PodOverrides::of(
            pod.node,
            &mesh_service_name(&self.cluster.meta.name),
            self.implicit_membership(pod),
        )
    }

    pub fn service_named(&self, name: &str) -> Option<&Service> {
        self.services
            .iter()
            .map(AsRef::as_ref)
            .find(|service| service.metadata.name == name)
    }

    /// Whether the mesh Service's name is, or will be, somebody else's.
    pub fn is_mesh_name_taken(&self) -> bool {
        let name = mesh_service_name(&self.cluster.meta.name);
        match self.service_named(&name) {
            Some(service) => ServiceOwner::of(service, &self.cluster) != ServiceOwner::Raymesh,
            None => self.cluster.head_service_name() == name,
        }
    }

    pub fn services_by(&self, owner: ServiceOwner) -> impl Iterator<Item = &Service> {
        let services = self.services.iter().map(AsRef::as_ref);
        services.filter(move |service| ServiceOwner::of(service, &self.cluster) == owner)
    }

    /// Whether a port of a node with these labels is STRICT.
    pub fn refuses_plaintext(&self, labels: &Map, port: u16) -> bool {
        self.refuses_plaintext_in(&self.cluster.meta.namespace, labels, port)
    }

    /// Whether a port of any Pod is STRICT. Files that set no mode are assumed to be for a STRICT
    /// mesh.
    pub fn refuses_plaintext_in(&self, namespace: &str, labels: &Map, port: u16) -> bool {
        let (mode, policy) = self.policies.mtls(namespace, labels, port);
        mode == MtlsMode::Strict || (self.source == Source::Files && policy.is_none())
    }

    /// A user's EnvoyFilter that adds something to the nodes' outbound listener which a matcher
    /// would bypass.
    pub fn outbound_filter(&self) -> Option<&OutboundFilter> {
        let labels: Vec<&Map> = self
            .cluster
            .groups()
            .map(|group| &group.node.labels)
            .collect();
        self.policies.matcher_conflict(&labels)
    }

    /// The user's DestinationRule that the first group with one would apply to a Service of the cluster.
    pub fn users_destination_rule(&self, service: &str, fqdn: &str) -> Option<&HostRule> {
        let namespace = &self.cluster.meta.namespace;
        self.cluster.groups().find_map(|group| {
            self.policies
                .destination_rule(namespace, service, fqdn, &group.node.labels)
        })
    }

    /// The operators that may reconcile the cluster.
    pub fn watching_operators(&self) -> impl Iterator<Item = &Operator> {
        self.operators
            .iter()
            .map(AsRef::as_ref)
            .filter(|operator| operator.watches(&self.cluster.meta.namespace))
    }
}
