//! What the cache stores of an object that raymesh may own, for comparison with the desired object.

use get_size2::GetSize;
use serde_json::{Value, json};

use super::object::{OwnedObject, field, fingerprint};
use super::owned_ref::OwnedKind;
use crate::model::k8s::{Meta, Service};

#[derive(Clone, Debug, PartialEq, GetSize)]
pub struct StoredObject {
    pub meta: Meta,
    /// A hash of each field that raymesh sets. A spec can be a thousand routes long, and is only
    /// compared.
    fingerprints: Vec<(&'static [&'static str], u64)>,
}

impl StoredObject {
    pub fn new(kind: OwnedKind, meta: Meta, object: &Value) -> Self {
        let paths = kind.managed_fields().iter().chain(kind.immutable_fields());
        Self {
            meta,
            fingerprints: paths
                .map(|&path| (path, fingerprint(field(object, path))))
                .collect(),
        }
    }

    /// Rebuilds the compared fields from the view that the cache already has of every Service.
    pub fn of_service(service: &Service) -> Self {
        let spec = &service.spec;
        let ports = spec.ports.iter().map(|port| {
            let mut written =
                json!({"name": port.name, "port": port.port, "targetPort": port.target(|_| None)});
            let protocols =
                json!({"protocol": port.is_tcp().then_some("TCP"), "appProtocol": port.app_protocol});
            // A merge leaves out the fields that are null, as the API server does.
            json_patch::merge(&mut written, &protocols);
            written
        });
        let object = json!({"spec": {
            "clusterIP": spec.cluster_ip,
            "ports": ports.collect::<Vec<_>>(),
            "selector": spec.selector,
            "publishNotReadyAddresses": spec.publish_not_ready_addresses,
        }});
        Self::new(OwnedKind::Service, service.metadata.clone(), &object)
    }

    pub fn has_contents_of(&self, wanted: &OwnedObject) -> bool {
        let paths = wanted.owned_ref.kind.managed_fields();
        !paths.iter().any(|path| self.differs_at(path, wanted))
    }

    pub fn differs_at(&self, path: &[&str], wanted: &OwnedObject) -> bool {
        let wanted = fingerprint(wanted.field(path));
        !self
            .fingerprints
            .iter()
            .any(|&(stored_path, stored)| stored_path == path && stored == wanted)
    }
}
