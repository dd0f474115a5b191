//! The most memory that an object of each kind may keep, and what stays of one that would keep more.

use std::sync::Arc;

use get_size2::GetSize;

use crate::api::annotations::KNOWN;
use crate::cache::index::http_ports::ExportedHttpPorts;
use crate::cache::index::istio_entry::{IstioEntry, Policy};
use crate::cache::index::kind::Object;
use crate::mesh::snapshot::RayPod;
use crate::model::istio::{EXPORT_TO, ExportTo};
use crate::model::k8s::{PortSet, Service, Unread, size};
use crate::model::kuberay::RayCluster;
use crate::model::ray::WorkerPorts;

/// It leaves room for a cluster that is at every limit of admission at once.
const LARGEST_CLUSTER: usize = 8 << 20;

/// Pods have the lowest limit, because a tenant may have the most of them.
const LARGEST_POD: usize = 64 << 10;

const LARGEST_OTHER: usize = 256 << 10;

/// The bytes that the cache keeps of an object.
pub fn size(object: &Object) -> usize {
    match object {
        Object::RayCluster(stored) => stored.get_size(),
        Object::Pod(pod) => pod.get_size(),
        Object::Operator(operator) => operator.get_size(),
        Object::Namespace(meta) => meta.get_size(),
        Object::Service(service) => service.get_size(),
        Object::CutService(service, listeners) => service.get_size() + listeners.get_size(),
        Object::RayJob(job) => job.get_size(),
        Object::RayService(serve) => serve.get_size(),
        Object::RayMesh(mesh) => mesh.get_size(),
        Object::Istio(_, entry) => entry.get_size(),
    }
}

pub fn is_too_large(object: &Object) -> bool {
    let limit = match object {
        Object::RayCluster(_) => LARGEST_CLUSTER,
        Object::Pod(_) | Object::Operator(_) => LARGEST_POD,
        Object::Service(service) if has_long_annotations(service) => return true,
        Object::CutService(..) => return false,
        _ => LARGEST_OTHER,
    };
    size(object) > limit
}

/// Of a Service's annotations only `exportTo` has a reason to be long.
fn has_long_annotations(service: &Service) -> bool {
    size::of_map(&service.metadata.annotations) > 2 * ExportTo::LONGEST
}

/// Marks an object as unread, and drops what can be large. raymesh's own annotations stay, since they decide
/// what it writes.
pub fn cut(mut object: Object, why: Unread) -> Object {
    match &mut object {
        Object::RayCluster(stored) => cut_cluster(&mut stored.cluster, why),
        Object::Pod(pod) => cut_pod(pod, why),
        Object::Operator(operator) => Arc::make_mut(operator).cut(why),
        Object::Namespace(meta) => Arc::make_mut(meta).cut(why, &KNOWN),
        Object::Service(service) => return cut_service(service, why),
        Object::CutService(..) => {}
        Object::RayJob(job) => Arc::make_mut(job).cut(why, &KNOWN),
        Object::RayService(serve) => Arc::make_mut(serve).cut(why, &KNOWN),
        Object::RayMesh(mesh) => {
            mesh.object.meta.cut(why, &[]);
            if mesh.status.get_size() > LARGEST_OTHER {
                mesh.status = None;
            }
        }
        Object::Istio(_, entry) => cut_entry(entry, why),
    }
    object
}

fn cut_cluster(cluster: &mut Arc<RayCluster>, why: Unread) {
    let mut meta = cluster.meta.clone();
    meta.cut(why, &KNOWN);
    let field = cluster.unreadable_field.as_deref().unwrap_or("spec");
    let mut stand_in = RayCluster::unreadable(meta, size::cut_text(field).to_owned());
    stand_in.direct_annotations = cluster.direct_annotations.clone();
    *cluster = Arc::new(stand_in);
}

/// Keeps the node's address, name and mode, so that it is still a peer.
fn cut_pod(pod: &mut RayPod, why: Unread) {
    // The setup is shared only once the Pod is in the cache.
    let Some(setup) = Arc::get_mut(&mut pod.setup) else {
        return;
    };
    let is_large = |size: usize| size > LARGEST_POD / 8;
    setup.unread = Some(why);
    for text in [&mut setup.cluster, &mut setup.cluster_uid] {
        *text = size::cut_text(text).to_owned();
    }
    setup.kuberays_domain.take_if(|text| is_large(text.len()));
    if is_large(setup.bypasses.get_size()) {
        setup.bypasses = Vec::new();
    }
    if is_large(setup.ray_ports.get_size()) {
        setup.ray_ports.workers = WorkerPorts::Unknown;
    }
    if is_large(setup.reserved_ports.get_size()) {
        setup.reserved_ports = PortSet::default();
    }
    let istiod = &mut setup.control_plane;
    for text in [
        &mut istiod.revision,
        &mut istiod.trust_domain,
        &mut istiod.namespace,
        &mut istiod.cluster_domain,
    ] {
        text.take_if(|text| text.len() > size::LONGEST_TEXT);
    }
}

fn cut_service(whole: &Service, why: Unread) -> Object {
    let mut service = whole.clone();
    let meta = &mut service.metadata;
    let has_short_export = meta
        .annotation(EXPORT_TO)
        .is_some_and(|list| list.len() <= ExportTo::LONGEST);
    if !has_short_export && let Some(list) = meta.annotations.get_mut(EXPORT_TO) {
        *list = "*".into();
    }
    meta.cut(why, &[EXPORT_TO]);
    // A mesh Service at its budget of ports fits, so it can always be compared.
    if service.get_size() > LARGEST_OTHER {
        service.cut_spec();
    }
    let listeners = ExportedHttpPorts::of(&whole.metadata.namespace, whole);
    Object::CutService(Arc::new(service), listeners)
}

/// The fingerprints and the sets of ports stay, since they cannot grow.
fn cut_entry(entry: &mut IstioEntry, why: Unread) {
    if let Some(stored) = &mut entry.stored {
        stored.meta.cut(why, &[]);
    }
    if let Some(cluster) = &mut entry.cluster {
        *cluster = size::cut_text(cluster).to_owned();
    }
    match &mut entry.policy {
        Some(Policy::PeerAuthentication(policy)) => Arc::make_mut(policy).cut(why),
        Some(Policy::DestinationRule(rule) | Policy::VirtualService(rule)) => {
            Arc::make_mut(rule).cut(why);
        }
        Some(Policy::Sidecar(sidecar)) => Arc::make_mut(sidecar).cut(why),
        Some(Policy::Authorization(policy)) => Arc::make_mut(policy).cut(why),
        Some(Policy::OutboundFilter(filter)) => Arc::make_mut(filter).cut(why),
        None => {}
    }
}
