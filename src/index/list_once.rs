//! Reads a cluster once, for a command that then exits.

use kube::api::ListParams;
use kube::{Api, Client};

use super::kind::Kind;
use super::live::Raw;
use super::store::Index;
use crate::k8s::Version;

const PAGE_SIZE: u32 = 250;

/// Returns the kinds that the caller may not read, too. With a `namespace`, Ray's own objects are
/// read from there alone.
pub async fn list_once(client: &Client, namespace: Option<&str>) -> kube::Result<(Index, Vec<Kind>)> {
    let mut index = Index::default();
    index.kubernetes = Version::parse(&client.apiserver_version().await?.git_version);
    let mut forbidden = Vec::new();
    for kind in Kind::ALL {
        let is_context = matches!(kind, Kind::Operator(_) | Kind::Istio(_));
        let everywhere = Api::<Raw>::all_with(client.clone(), &kind.resource());
        let api = match namespace {
            Some(name) if kind == Kind::Namespace => {
                store(&mut index, kind, &everywhere.get(name).await?);
                continue;
            }
            Some(name) if !is_context => Api::namespaced_with(client.clone(), name, &kind.resource()),
            _ => everywhere,
        };
        match list(&mut index, kind, &api).await {
            Err(kube::Error::Api(status)) if status.code == 404 => {
                index.set_served(kind, false);
            }
            Err(kube::Error::Api(status)) if status.code == 403 && (is_context || kind.is_optional()) => {
                forbidden.push(kind);
            }
            result => result?,
        }
    }
    Ok((index, forbidden))
}

async fn list(index: &mut Index, kind: Kind, api: &Api<Raw>) -> kube::Result<()> {
    let mut params =
        ListParams { label_selector: kind.label_selector(), limit: Some(PAGE_SIZE), ..ListParams::default() };
    loop {
        let page = api.list(&params).await?;
        for raw in &page.items {
            store(index, kind, raw);
        }
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(());
        }
    }
}

fn store(index: &mut Index, kind: Kind, raw: &Raw) {
    if let Ok(object) = raw.decode(kind) {
        index.set(kind, &raw.key(), object);
    }
}
