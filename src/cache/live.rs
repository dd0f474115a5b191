//! Direct reads from the API server, for when the cache lacks an object or may be behind.

use std::borrow::Cow;
use std::collections::HashSet;
use std::time::Duration;

use futures::future::try_join;
use k8s_openapi::api::core::v1::{LimitRange, ResourceQuota};
use kube::api::{ApiResource, ListParams, ObjectMeta};
use kube::core::DynamicResourceScope;
use kube::{Api, Client, Resource};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::cause::describe;
use super::index::{Key, Kind, Object};
use crate::api::labels::HOSTNAME;
use crate::mesh::snapshot::RayPod;
use crate::model::k8s::{ResourcePolicy, Unread};
use crate::model::kuberay::RayCluster;
use crate::model::kuberay::labels::{CLUSTER, NODE_TYPE};

/// How long a read may take. KubeRay creates Pods one at a time, so a slow answer holds up every cluster.
const DEADLINE: Duration = Duration::from_secs(2);

const PAGE_SIZE: u32 = 250;

/// A `resourceVersion` as a number, which grows with each write to the API server's storage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Revision(u64);

impl Revision {
    fn parse(resource_version: Option<&str>) -> Option<Self> {
        resource_version?.parse().ok().map(Self)
    }
}

/// Why an object cannot be read right now.
#[derive(Debug, thiserror::Error)]
pub enum Unavailable {
    #[error("raymesh has not yet read the cluster's state")]
    Starting,
    #[error("the API server did not answer in time")]
    Slow,
    #[error("the API server could not be read: {}", describe(.0.as_ref()))]
    Api(Box<kube::Error>),
    #[error("a {0} has an unexpected shape")]
    Undecodable(Kind),
}

/// An object of any kind, not yet decoded, so that one malformed object cannot end a list or a watch.
#[derive(Clone, Debug)]
pub(super) struct Raw {
    metadata: ObjectMeta,
    json: Box<RawValue>,
}

impl Raw {
    pub(super) fn key(&self) -> Key {
        let text = |field: &Option<String>| field.clone().unwrap_or_default();
        Key {
            namespace: text(&self.metadata.namespace),
            name: text(&self.metadata.name),
        }
    }

    pub(super) fn resource_version(&self) -> &str {
        self.metadata
            .resource_version
            .as_deref()
            .unwrap_or_default()
    }

    pub(super) fn revision(&self) -> Option<Revision> {
        Revision::parse(self.metadata.resource_version.as_deref())
    }

    /// Returns `None` for an irrelevant object, and the readable part of one that cannot be decoded.
    pub(super) fn decode(&self, kind: Kind) -> Result<Option<Object>, Unavailable> {
        kind.decode(self.json.get()).or_else(|error| {
            let Key { namespace, name } = self.key();
            // Only the column is logged. serde's message may quote a value, and values can be passwords.
            tracing::warn!(%kind, namespace, name, column = error.column(), "an object has an unexpected shape");
            kind.decode_in_part(self.json.get(), Unread::Undecodable)
                .map_err(|_| Unavailable::Undecodable(kind))
        })
    }
}

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Envelope {
            metadata: WatchedMeta,
        }

        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct WatchedMeta {
            name: Option<String>,
            namespace: Option<String>,
            resource_version: Option<String>,
        }

        let json = Box::<RawValue>::deserialize(deserializer)?;
        let Envelope {
            metadata:
                WatchedMeta {
                    name,
                    namespace,
                    resource_version,
                },
        } = serde_json::from_str(json.get()).map_err(serde::de::Error::custom)?;
        Ok(Self {
            metadata: ObjectMeta {
                name,
                namespace,
                resource_version,
                ..ObjectMeta::default()
            },
            json,
        })
    }
}

impl Resource for Raw {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        Cow::Borrowed(&resource.kind)
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        Cow::Borrowed(&resource.group)
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        Cow::Borrowed(&resource.version)
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        Cow::Borrowed(&resource.plural)
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

/// `None` if the object does not exist.
pub(super) async fn get(
    client: &Client,
    kind: Kind,
    key: &Key,
) -> Result<Option<Object>, Unavailable> {
    // Validate the key, since it comes from a request and goes into a URL.
    if !is_a_name(&key.name) || !(kind == Kind::Namespace || is_a_name(&key.namespace)) {
        return Ok(None);
    }
    let api: Api<Raw> = match kind {
        Kind::Namespace => Api::all_with(client.clone(), &kind.resource()),
        _ => Api::namespaced_with(client.clone(), &key.namespace, &kind.resource()),
    };
    match in_time(api.get_opt(&key.name)).await? {
        Some(raw) => raw.decode(kind),
        None => Ok(None),
    }
}

/// Visits each object of a kind, a page at a time.
pub(super) async fn list(
    api: &Api<Raw>,
    kind: Kind,
    mut visit: impl FnMut(&Raw),
) -> kube::Result<()> {
    let mut params = ListParams {
        label_selector: kind.label_selector(),
        limit: Some(PAGE_SIZE),
        ..ListParams::default()
    };
    loop {
        let page = api.list(&params).await?;
        page.items.iter().for_each(&mut visit);
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(());
        }
    }
}

/// The cluster's living head, by a consistent read.
pub(super) async fn head(
    client: &Client,
    cluster: &RayCluster,
) -> Result<Option<RayPod>, Unavailable> {
    let meta = &cluster.meta;
    let params = ListParams::default().labels(&format!("{CLUSTER}={},{NODE_TYPE}=head", meta.name));
    let api: Api<Raw> =
        Api::namespaced_with(client.clone(), &meta.namespace, &Kind::Pod.resource());
    Ok(in_time(api.list(&params))
        .await?
        .iter()
        .find_map(|raw| match raw.decode(Kind::Pod) {
            Ok(Some(Object::Pod(head))) if head.belongs_to(&meta.uid) && head.is_living() => {
                Some(head)
            }
            _ => None,
        }))
}

/// The host names that a cluster's Pods have now. `among` restricts the query to the given names.
pub(super) async fn hostnames(
    client: &Client,
    cluster: &Key,
    among: Option<&[String]>,
) -> Result<HashSet<String>, Unavailable> {
    let which = match among {
        Some(names) => format!(" in ({})", names.join(",")),
        None => String::new(),
    };
    // Without a resourceVersion a list is consistent: it shows every Pod whose creation has returned.
    let params =
        ListParams::default().labels(&format!("{CLUSTER}={},{HOSTNAME}{which}", cluster.name));
    let api: Api<Raw> =
        Api::namespaced_with(client.clone(), &cluster.namespace, &Kind::Pod.resource());
    let pods = in_time(api.list_metadata(&params)).await?;
    Ok(pods
        .into_iter()
        .filter_map(|pod| pod.metadata.labels?.remove(HOSTNAME))
        .collect())
}

/// A revision that is no older than any Pod whose creation has returned. The list asks for one name,
/// which no Pod can have, since any other consistent list reads every Pod of the namespace.
pub(super) async fn revision(
    client: &Client,
    namespace: &str,
) -> Result<Option<Revision>, Unavailable> {
    let params = ListParams::default().fields("metadata.name=-");
    let api: Api<Raw> = Api::namespaced_with(client.clone(), namespace, &Kind::Pod.resource());
    let list = in_time(api.list_metadata(&params)).await?;
    Ok(Revision::parse(list.metadata.resource_version.as_deref()))
}

/// A namespace's ResourceQuotas and LimitRanges, from the API server's own cache, as its admission has them.
pub(super) async fn resource_policies(
    client: &Client,
    namespace: &str,
) -> Result<Vec<ResourcePolicy>, Unavailable> {
    let list = async |resource: ApiResource| {
        let api: Api<Raw> = Api::namespaced_with(client.clone(), namespace, &resource);
        let mut policies = Vec::new();
        for raw in api.list(&ListParams::default().match_any()).await? {
            policies.push(serde_json::from_str(raw.json.get()).map_err(kube::Error::SerdeError)?);
        }
        Ok(policies)
    };
    let both = try_join(
        list(ApiResource::erase::<ResourceQuota>(&())),
        list(ApiResource::erase::<LimitRange>(&())),
    );
    let (mut quotas, ranges) = in_time(both).await?;
    quotas.extend(ranges);
    Ok(quotas)
}

/// Applies [`DEADLINE`] to a read. The read is boxed, since its large state would otherwise be part of every
/// request's future.
fn in_time<T>(
    read: impl Future<Output = kube::Result<T>>,
) -> impl Future<Output = Result<T, Unavailable>> {
    let read = Box::pin(tokio::time::timeout(DEADLINE, read));
    async {
        read.await
            .map_err(|_| Unavailable::Slow)?
            .map_err(|error| Unavailable::Api(Box::new(error)))
    }
}

fn is_a_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || ".-".contains(c))
}
