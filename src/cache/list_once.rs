//! Reads a cluster once, for a command that then exits.

use kube::{Api, Client};

use super::connect::with_bounded_pages;
use super::index::{Index, Kind};
use super::live::{Raw, list};
use crate::mesh::snapshot::Absence;
use crate::model::k8s::Version;

pub struct Listed {
    pub index: Index,
    /// The kinds that the caller may not read, and that the index therefore lacks.
    pub forbidden: Vec<Kind>,
}

/// Lists every kind that raymesh follows. It fails for lack of permission only if that is to list RayClusters.
///
/// With a `namespace`, Ray's own objects are read from there alone. Istio's objects and KubeRay's operator
/// can affect a cluster from any namespace, so they are always read from all.
pub async fn list_once(client: &Client, namespace: Option<&str>) -> kube::Result<Listed> {
    let mut index = Index::default();
    index.kubernetes = Version::parse(&client.apiserver_version().await?.git_version);
    let mut forbidden = Vec::new();
    for kind in Kind::ALL {
        let is_context = matches!(kind, Kind::Operator(_) | Kind::Istio(_));
        let client = with_bounded_pages(client.clone());
        let everywhere = Api::<Raw>::all_with(client.clone(), &kind.resource());
        let outcome = match namespace {
            Some(name) if kind == Kind::Namespace => everywhere
                .get(name)
                .await
                .map(|raw| store(&mut index, kind, &raw)),
            Some(name) if !is_context => {
                let api = Api::namespaced_with(client, name, &kind.resource());
                list(&api, kind, |raw| store(&mut index, kind, raw)).await
            }
            _ => list(&everywhere, kind, |raw| store(&mut index, kind, raw)).await,
        };
        match outcome {
            Err(kube::Error::Api(status)) if status.code == 404 && kind != Kind::Namespace => {
                index.set_absence(kind, Some(Absence::NotInstalled));
            }
            Err(kube::Error::Api(status)) if status.code == 403 && kind != Kind::RayCluster => {
                forbidden.push(kind);
            }
            outcome => outcome?,
        }
    }
    Ok(Listed { index, forbidden })
}

fn store(index: &mut Index, kind: Kind, raw: &Raw) {
    if let Ok(object) = raw.decode(kind) {
        index.set(kind, &raw.key(), object);
    }
}
