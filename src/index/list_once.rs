//! Reads a cluster once, for a command that then exits.

use kube::api::ListParams;
use kube::{Api, Client};

use super::live::Raw;
use super::{Index, Kind};
use crate::k8s::Version;

/// Returns the kinds that the caller may not read, too. With a `namespace`, Ray's own objects are
/// read from there alone.
pub async fn list_once(client: &Client, namespace: Option<&str>) -> kube::Result<(Index, Vec<Kind>)> {
    let mut index = Index::default();
    index.kubernetes = Version::parse(&client.apiserver_version().await?.git_version);
    let mut forbidden = Vec::new();
    for kind in Kind::ALL {
        let is_context = matches!(kind, Kind::Operator | Kind::Istio(_));
        let mut params =
            ListParams { label_selector: kind.label_selector(), limit: Some(250), ..ListParams::default() };
        let api: Api<Raw> = match namespace {
            Some(name) if kind == Kind::Namespace => {
                let raw = Api::<Raw>::all_with(client.clone(), &kind.resource()).get(name).await?;
                index.set(kind, &raw.key(), raw.decode(kind));
                continue;
            }
            Some(name) if !is_context => Api::namespaced_with(client.clone(), name, &kind.resource()),
            _ => Api::all_with(client.clone(), &kind.resource()),
        };
        loop {
            let page = match api.list(&params).await {
                Err(kube::Error::Api(status)) if status.code == 404 => break,
                Err(kube::Error::Api(status)) if status.code == 403 && is_context => {
                    break forbidden.push(kind);
                }
                page => page?,
            };
            for raw in &page.items {
                index.set(kind, &raw.key(), raw.decode(kind));
            }
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                break;
            }
        }
    }
    Ok((index, forbidden))
}
