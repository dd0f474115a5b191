//! What a plan depends on, besides the RayCluster.

use std::sync::{Arc, LazyLock};

use super::evidence::Evidence;
use super::names::mesh_service_name;
use super::ownership::ServiceOwner;
use super::pods::PodSummary;
use super::settings::Settings;
use crate::api::{ImplicitMembership, annotations};
use crate::istio::{DataPlane, OutboundFilter, PodPlacement};
use crate::k8s::{Map, Meta, Pod, PortSet, Service, Version};
use crate::ray::{self, JobSettings, Mentions, Node, NodeOf, RayCluster, ServeSettings};

/// The state of the Kubernetes cluster around one RayCluster. Any part may be absent.
#[derive(Clone, Debug, PartialEq)]
pub struct Facts {
    pub namespace: Option<Arc<Meta>>,
    pub pod_summary: PodSummary,
    /// The Services that may select the cluster's Pods, and any that has the name of one of the
    /// cluster's own Services.
    pub services: Vec<Arc<Service>>,
    pub serve: Arc<ServeSettings>,
    pub job: Arc<JobSettings>,
    /// The Kubernetes version. `None` is treated as a current release.
    pub kubernetes: Option<Version>,
    /// Whether the API server does not serve EnvoyFilters, or raymesh lacks permission to read them.
    pub lacks_envoy_filters: bool,
    /// A user's EnvoyFilter that adds something to the nodes' outbound listener which a matcher would bypass.
    pub outbound_filter: Option<Arc<OutboundFilter>>,
    /// The ports, among those that raymesh chooses from, on which an unrelated Service routes HTTP.
    pub routed_ports: PortSet,
}

impl Default for Facts {
    fn default() -> Self {
        // Facts are gathered and compared for each Pod. Sharing these defaults makes both a
        // pointer operation.
        static NO_SERVE: LazyLock<Arc<ServeSettings>> = LazyLock::new(Arc::default);
        static NO_JOB: LazyLock<Arc<JobSettings>> = LazyLock::new(Arc::default);

        Self {
            namespace: None,
            pod_summary: PodSummary::default(),
            services: Vec::new(),
            serve: Arc::clone(&NO_SERVE),
            job: Arc::clone(&NO_JOB),
            kubernetes: None,
            lacks_envoy_filters: false,
            outbound_filter: None,
            routed_ports: PortSet::default(),
        }
    }
}

/// A Ray Pod that is being admitted.
#[derive(Clone, Copy, Debug)]
pub struct NewPod<'a> {
    pub place: NodeOf<'a>,
    pub node: &'a Node,
    /// Whether Istio's injector has already added the sidecar.
    pub has_sidecar: bool,
}

impl Facts {
    /// Whether raymesh is rolled out to the cluster's Namespace. One that is not known is taken to be selected.
    pub fn is_selected(&self, settings: &Settings) -> bool {
        self.namespace.as_ref().is_none_or(|namespace| settings.selects(namespace))
    }

    /// The cluster with its owner's current raymesh annotations in place of the copies. KubeRay copies them when
    /// it creates the cluster, and passes on neither a later edit nor a removal.
    pub(super) fn with_owners_annotations(&self, cluster: Arc<RayCluster>) -> Arc<RayCluster> {
        let Some(reference) = ray::controller_of(&cluster.meta) else { return cluster };
        let owner = if cluster.ray_job().is_some() { &self.job.meta } else { &self.serve.meta };
        if owner.name != reference.name || owner.uid != reference.uid {
            return cluster;
        }
        let mut current = cluster.meta.annotations.clone();
        current.retain(|name, _| !name.starts_with(annotations::PREFIX));
        for (name, value) in cluster.direct_annotations.iter().chain(&owner.annotations) {
            if name.starts_with(annotations::PREFIX) {
                current.insert(name.clone(), value.clone());
            }
        }
        if current == cluster.meta.annotations {
            return cluster;
        }
        let mut cluster = Arc::unwrap_or_clone(cluster);
        cluster.meta.annotations = current;
        Arc::new(cluster)
    }

    pub fn placement<'a>(&'a self, cluster: &'a RayCluster, node: &'a Node) -> PodPlacement<'a> {
        PodPlacement {
            namespace: &cluster.meta.namespace,
            namespace_labels: self.namespace.as_ref().map(|meta| &meta.labels),
            labels: &node.labels,
            annotations: &node.annotations,
            host_network: node.host_network,
            implicit: self.pod_summary.evidence.membership,
        }
    }

    /// How a new Pod of this node would join the mesh, by the current labels.
    pub fn data_plane(&self, cluster: &RayCluster, node: &Node) -> DataPlane {
        self.placement(cluster, node).data_plane()
    }

    /// How a Pod in the cluster's namespace that is not a Ray node would join the mesh.
    pub fn template_data_plane(&self, cluster: &RayCluster, pod: &Pod) -> DataPlane {
        self.helper_data_plane(
            cluster,
            &pod.metadata.labels,
            &pod.metadata.annotations,
            pod.spec.host_network,
        )
    }

    /// Like [`Self::template_data_plane`], from the parts of such a Pod. Membership through an added label
    /// does not apply, because KubeRay gives its default labels only to Ray nodes.
    pub fn helper_data_plane(
        &self,
        cluster: &RayCluster,
        labels: &Map,
        annotations: &Map,
        host_network: bool,
    ) -> DataPlane {
        let head = self.placement(cluster, &cluster.head.node);
        let implicit = head.implicit.filter(|&cause| cause == ImplicitMembership::Injector);
        PodPlacement { labels, annotations, host_network, implicit, ..head }.data_plane()
    }

    /// How a Pod joins the mesh, judged only by the Pod and its Namespace.
    pub fn data_plane_of(&self, cluster: &RayCluster, pod: NewPod) -> DataPlane {
        if pod.has_sidecar { DataPlane::Sidecar } else { self.by_labels_alone(cluster, pod.node) }
    }

    fn by_labels_alone(&self, cluster: &RayCluster, node: &Node) -> DataPlane {
        PodPlacement { implicit: None, ..self.placement(cluster, node) }.data_plane()
    }

    /// What puts a Pod in the mesh, if its template would not.
    pub fn implicit_membership(&self, cluster: &RayCluster, pod: NewPod) -> Option<ImplicitMembership> {
        let template = cluster.group(pod.place.kind, pod.place.group).unwrap_or(&cluster.head);
        let by_template = self.by_labels_alone(cluster, &template.node);
        if by_template == DataPlane::Sidecar {
            return None;
        }
        match (by_template, self.by_labels_alone(cluster, pod.node)) {
            (_, DataPlane::Sidecar) => Some(ImplicitMembership::SidecarLabel),
            _ if pod.has_sidecar => Some(ImplicitMembership::Injector),
            (DataPlane::Outside, DataPlane::Ambient) => Some(ImplicitMembership::AmbientLabel),
            _ => None,
        }
    }

    pub fn evidence_of(&self, cluster: &RayCluster, pod: NewPod) -> Evidence {
        Evidence::of(pod.node, &mesh_service_name(&cluster.meta.name), self.implicit_membership(cluster, pod))
    }

    /// Adds a new Pod's evidence, unless living Pods already hold the level and the transport.
    pub fn believe(&mut self, cluster: &RayCluster, pod: NewPod) {
        if self.pod_summary.held_level.is_none() {
            self.pod_summary.evidence = self.evidence_of(cluster, pod).or(self.pod_summary.evidence);
        }
    }

    /// The software that each part of the cluster and of its owner names.
    pub(super) fn mentions<'a>(&'a self, cluster: &'a RayCluster) -> impl Iterator<Item = &'a Mentions> {
        let of_groups = cluster.groups().map(|group| &group.node.mentions);
        [&self.job.mentions, &self.serve.mentions, &cluster.mentions].into_iter().chain(of_groups)
    }

    pub fn service_named(&self, name: &str) -> Option<&Service> {
        self.services.iter().map(AsRef::as_ref).find(|service| service.metadata.name == name)
    }

    pub fn services_by(&self, owner: ServiceOwner, cluster: &RayCluster) -> impl Iterator<Item = &Service> {
        let services = self.services.iter().map(AsRef::as_ref);
        services.filter(move |service| ServiceOwner::of(service, cluster) == owner)
    }
}
