//! A RayCluster.

use get_size2::GetSize;

use super::group::Group;
use super::manifest::ClusterSpec;
use super::relations::{NodeOf, controller_of, selected_cluster};
use super::{labels, manifest};
use crate::model::k8s::{Map, Meta, Pod, PortSet, Service, ServiceAccount, size};
use crate::model::ray::{Mentions, NodeKind, RayNode, RayVersion, Resizing, Software};

/// The value of `managedBy` that leaves a resource to KubeRay.
const KUBERAY: &str = "ray.io/kuberay-operator";

#[derive(Clone, Debug, PartialEq, GetSize)]
pub struct RayCluster {
    pub meta: Meta,
    /// The annotations that somebody other than its creator set, which are therefore not copies of
    /// its owner's.
    #[get_size(size_fn = size::of_map)]
    pub direct_annotations: Map,
    pub head: Group,
    pub workers: Vec<Group>,
    pub autoscaler: Option<Autoscaler>,
    pub is_suspended: bool,
    /// Whether `managedBy` names a controller other than KubeRay, such as Kueue's, which runs it in
    /// another Kubernetes cluster.
    pub is_managed_elsewhere: bool,
    pub token_auth: TokenAuth,
    /// The software that it names outside its Pod templates. Field paths are relative to its spec.
    pub mentions: Mentions,
    /// Whether this is a placeholder for a RayCluster that raymesh has not seen.
    pub is_guessed: bool,
    /// The path of the field that could not be decoded, if any. In that case only `meta` holds real
    /// data.
    pub unreadable_field: Option<String>,
    /// The user's `headService`.
    pub head_service: Option<Service>,
    /// Whether KubeRay, with its default settings, makes the head Service headless.
    asks_for_headless: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, GetSize)]
pub enum Autoscaler {
    /// Identifies nodes by their Pod's IP address.
    V1,
    /// Identifies nodes by their Pod's name.
    V2,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, GetSize)]
pub enum TokenAuth {
    On,
    Off,
    /// This Ray version enables token auth by default, and KubeRay 1.8 and later disable it.
    OnBeforeKubeRay18,
}

impl RayCluster {
    pub fn read(manifest: manifest::RayCluster) -> Self {
        let manifest::RayCluster { metadata, spec } = manifest;
        let resizing = Resizing::of(&metadata);
        let group = |kind, group| {
            let mut group = Group::read(kind, group, &metadata, &spec);
            group.node.cpus = resizing.most_cpus(&group.name, group.node.cpus);
            group
        };
        let head = group(NodeKind::Head, &spec.head_group_spec);
        let mut workers: Vec<Group> = Vec::with_capacity(spec.worker_group_specs.len());
        for spec in &spec.worker_group_specs {
            let mut worker = group(NodeKind::Worker, spec);
            if let Some(previous) = workers.last()
                && previous.node.settings == worker.node.settings
            {
                worker.node.settings.clone_from(&previous.node.settings);
            }
            workers.push(worker);
        }
        let autoscaler = if spec.enable_in_tree_autoscaling {
            Some(Autoscaler::chosen(
                &spec.autoscaler_options.version,
                &head.node,
            ))
        } else {
            None
        };
        Self {
            autoscaler,
            token_auth: TokenAuth::chosen(&spec.auth_options.mode, &head.node),
            is_managed_elsewhere: spec
                .managed_by
                .as_ref()
                .is_some_and(|manager| manager != KUBERAY),
            mentions: mentions(&spec),
            direct_annotations: Map::new(),
            is_guessed: false,
            unreadable_field: None,
            head,
            workers,
            is_suspended: spec.suspend || spec.idle_suspend,
            asks_for_headless: match &spec.head_group_spec.head_service {
                Some(service) => service.is_headless(),
                None => matches!(spec.head_group_spec.service_type.as_str(), "" | "ClusterIP"),
            },
            head_service: spec.head_group_spec.head_service,
            meta: metadata.trimmed(),
        }
    }

    /// The best guess at a cluster of which only one Pod is known.
    pub fn around(namespace: &str, place: NodeOf, pod: &Pod, node: &RayNode) -> Self {
        let mut cluster = Self::stock(namespace, place.cluster);
        let group = Group {
            name: place.group.to_owned(),
            node: node.clone(),
            ..cluster.head.clone()
        };
        cluster.head.node = RayNode {
            kind: NodeKind::Head,
            ..node.clone()
        };
        if place.kind == NodeKind::Worker {
            cluster.workers.push(group);
        } else if pod
            .spec
            .containers
            .iter()
            .any(|container| container.name == "autoscaler")
        {
            cluster.autoscaler = Some(Autoscaler::chosen("", node));
        }
        cluster
    }

    /// The best guess at a cluster of which only a Service is known.
    pub fn behind(namespace: &str, name: &str, service: &Service) -> Self {
        let mut cluster = Self::stock(namespace, name);
        // A RayService owns both its Services and its clusters, so the Service's owner is the
        // cluster's.
        cluster
            .meta
            .owner_references
            .clone_from(&service.metadata.owner_references);
        let node = RayNode {
            kind: NodeKind::Worker,
            ..cluster.head.node.clone()
        };
        cluster.workers.push(Group {
            name: "workers".to_owned(),
            node,
            ..cluster.head.clone()
        });
        cluster
    }

    /// A cluster of which only the name is known. Its Ray is assumed to support all of raymesh's
    /// flags.
    pub fn stock(namespace: &str, name: &str) -> Self {
        let metadata = Meta {
            name: name.to_owned(),
            namespace: namespace.to_owned(),
            ..Meta::default()
        };
        let spec = ClusterSpec {
            ray_version: RayVersion::OLDEST_SUPPORTED.to_string(),
            ..ClusterSpec::default()
        };
        Self {
            is_guessed: true,
            ..Self::read(manifest::RayCluster { metadata, spec })
        }
    }

    /// A stand-in for a cluster whose spec cannot be decoded.
    pub fn unreadable(meta: Meta, field: String) -> Self {
        Self {
            unreadable_field: Some(field),
            ..Self::stock(&meta.namespace, &meta.name)
        }
        .with_meta(meta)
    }

    pub fn with_meta(self, meta: Meta) -> Self {
        Self {
            meta: meta.trimmed(),
            ..self
        }
    }

    /// The head's group, then the workers'.
    pub fn groups(&self) -> impl Iterator<Item = &Group> {
        std::iter::once(&self.head).chain(&self.workers)
    }

    /// The ServiceAccount of a group's next Pod. For an autoscaling head that names none, KubeRay
    /// uses a ServiceAccount with the cluster's name.
    pub fn service_account(&self, group: &Group) -> ServiceAccount {
        let node = &group.node;
        let is_generated = node.service_account.is_empty()
            && node.kind == NodeKind::Head
            && self.autoscaler.is_some();
        ServiceAccount::new(
            &self.meta.namespace,
            if is_generated {
                &self.meta.name
            } else {
                &node.service_account
            },
        )
    }

    /// The most Pods that it may have without an edit by the user.
    pub fn max_pods(&self) -> usize {
        let counts = self
            .groups()
            .map(|group| usize::try_from(group.max_pods()).unwrap_or(usize::MAX));
        counts.fold(0, usize::saturating_add)
    }

    pub fn group(&self, kind: NodeKind, name: &str) -> Option<&Group> {
        match kind {
            NodeKind::Head => Some(&self.head),
            NodeKind::Worker => self.workers.iter().find(|group| group.name == name),
        }
    }

    /// Whether a Service selects a group's Pods. A guessed cluster's labels are unknown, so only
    /// the node type in the selector can rule out one of its groups.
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

    /// The name that the user chose. That is the owner's name if there is an owner, because KubeRay
    /// ends a generated name with random letters.
    pub fn chosen_name(&self) -> &str {
        match controller_of(&self.meta) {
            Some(owner) => &owner.name,
            None => &self.meta.name,
        }
    }

    /// The name of the RayService that made this cluster.
    pub fn ray_service(&self) -> Option<&str> {
        self.owner_of_kind("RayService")
    }

    /// The name of the RayJob that made this cluster.
    pub fn ray_job(&self) -> Option<&str> {
        self.owner_of_kind("RayJob")
    }

    fn owner_of_kind(&self, kind: &str) -> Option<&str> {
        controller_of(&self.meta)
            .filter(|owner| owner.kind == kind)
            .map(|owner| owner.name.as_str())
    }

    pub fn head_service_name(&self) -> String {
        match &self.head_service {
            Some(service) if !service.metadata.name.is_empty() => service.metadata.name.clone(),
            _ => format!("{}-head-svc", self.meta.name),
        }
    }

    /// Whether KubeRay uses a Service that has no owner in place of making its own, as it does after a
    /// restore. It finds its Services by their labels, and never gives them an owner again.
    pub fn reuses(&self, service: &Service) -> bool {
        let (meta, name) = (&service.metadata, self.meta.name.as_str());
        if meta.controller().is_some() || selected_cluster(service) != Some(name) {
            return false;
        }
        if meta.label(labels::MULTI_HOST_SERVICE) == Some(name) {
            return meta.name == format!("{name}-headless");
        }
        meta.name == self.head_service_name()
            && meta.label(labels::CLUSTER) == Some(name)
            && meta.label(labels::NODE_TYPE) == Some(NodeKind::Head.label())
            && meta.label(labels::IDENTIFIER).is_some()
    }

    /// The ports that KubeRay itself puts in the head Service. KubeRay ignores the head's flags for
    /// this.
    pub fn kuberays_head_ports(&self) -> PortSet {
        const WHEN_NONE_IS_DECLARED: [u16; 5] = [6379, 8000, 8080, 8265, 10001];
        let declared = self
            .head
            .node
            .declared_ports
            .iter()
            .filter(|port| port.is_rays);
        let declared: PortSet = declared.map(|port| port.number).collect();
        if declared.is_empty() {
            WHEN_NONE_IS_DECLARED.into_iter().collect()
        } else {
            declared
        }
    }

    /// The ports of [`Self::kuberays_head_ports`], or `None` if the head Service will not be
    /// headless.
    pub fn expected_headless_ports(&self) -> Option<PortSet> {
        self.asks_for_headless.then(|| self.kuberays_head_ports())
    }
}

fn mentions(spec: &ClusterSpec) -> Mentions {
    let mut mentions = Mentions::default();
    if spec.history_server_options.collector_options.is_some() {
        mentions.software = Some((
            Software::HistoryCollector,
            "historyServerOptions".to_owned(),
        ));
    }
    for (index, group) in spec.worker_group_specs.iter().enumerate() {
        mentions.scan(&group.group_name, || {
            format!("workerGroupSpecs[{index}].groupName")
        });
    }
    mentions
}

impl Autoscaler {
    fn chosen(by_field: &str, head: &RayNode) -> Self {
        let asks_for_v2 = if by_field.is_empty() {
            head.autoscaler_v2
        } else {
            Some(by_field == "v2")
        };
        match asks_for_v2 {
            Some(true) => Self::V2,
            None if head.version.defaults_to_autoscaler_v2() => Self::V2,
            Some(false) | None => Self::V1,
        }
    }
}

impl TokenAuth {
    /// The mode that takes effect. The user's `RAY_AUTH_MODE` comes first, as KubeRay never
    /// overrides it.
    fn chosen(by_field: &str, head: &RayNode) -> Self {
        let asks_for_token = match head.token_auth {
            None if !by_field.is_empty() => Some(by_field == "token"),
            by_variable => by_variable,
        };
        match asks_for_token {
            Some(true) => Self::On,
            None if head.version.defaults_to_token_auth() => Self::OnBeforeKubeRay18,
            Some(false) | None => Self::Off,
        }
    }
}
