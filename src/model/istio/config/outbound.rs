//! The sidecar's listener for outbound calls that match no Service, and users' patches to that
//! listener.

use get_size2::GetSize;
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::resource::{ResourceMeta, Selector};
use crate::model::k8s::decode::nullable;
use crate::model::k8s::{Map, PortSet, Unread};

pub const LISTENER: &str = "virtualOutbound";
pub const PORT: u16 = 15001;

/// The filter chain that drops a call to [`PORT`] itself, which would otherwise loop.
pub const BLACKHOLE_CHAIN: &str = "virtualOutbound-blackhole";

/// The filter chain that passes through or blocks any other call, by the outbound traffic policy.
pub const CATCH_ALL_CHAIN: &str = "virtualOutbound-catchall-tcp";

/// The filter chain for plaintext HTTP. It exists from Istio 1.31, and only under
/// `ALLOW_ANY_DYNAMIC_DNS`. Only then does the listener detect the [`HTTP_PROTOCOLS`].
pub const DYNAMIC_DNS_CHAIN: &str = "virtualOutbound-catchall-tcp-http";

/// What a listener detects of a plaintext call that it routes as HTTP.
pub const HTTP_PROTOCOLS: [&str; 2] = ["http/1.1", "h2c"];

/// The addresses after which Istio names a port's wildcard listener, for a Pod with an IPv4 address
/// and without.
pub const WILDCARDS: [&str; 2] = ["0.0.0.0", "::"];

/// An EnvoyFilter that affects which filter chain handles an outbound call.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, GetSize)]
#[serde(default)]
pub struct OutboundFilter {
    pub metadata: ResourceMeta,
    /// Whether it does so on the listener [`LISTENER`].
    #[serde(skip)]
    pub changes_catch_all: bool,
    /// The ports on whose wildcard listeners it does so.
    #[serde(skip)]
    pub wildcard_ports: PortSet,
    /// Whether it adds a filter chain without a name to [`LISTENER`]. Envoy rejects a listener that
    /// has both an unnamed chain and a matcher.
    #[serde(skip)]
    pub adds_unnamed_chain: bool,
    spec: Spec,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, GetSize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    workload_selector: Selector,
    #[get_size(ignore)]
    target_refs: Vec<IgnoredAny>,
    #[get_size(ignore)]
    #[serde(deserialize_with = "relevant_patches")]
    config_patches: Vec<ConfigPatch>,
}

/// Decodes each patch by itself. istiod skips one whose value does not fit Envoy's types, and applies
/// the others.
fn relevant_patches<'de, D: Deserializer<'de>>(list: D) -> Result<Vec<ConfigPatch>, D::Error> {
    let patches: Vec<&RawValue> = nullable(list)?;
    Ok(patches
        .into_iter()
        .filter_map(|patch| serde_json::from_str(patch.get()).ok())
        .filter(ConfigPatch::changes_the_choice)
        .collect())
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ConfigPatch {
    apply_to: String,
    #[serde(rename = "match")]
    match_: Match,
    patch: Patch,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Match {
    context: String,
    listener: ListenerMatch,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ListenerMatch {
    name: String,
    port_number: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Patch {
    operation: String,
    value: PatchValue,
}

/// The value of a patch. Istio accepts Envoy's field names in both snake case and camel case.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct PatchValue {
    name: String,
    #[serde(alias = "filterChains")]
    filter_chains: Vec<Chain>,
    #[serde(alias = "filterChainMatcher")]
    filter_chain_matcher: Option<IgnoredAny>,
    #[serde(alias = "listenerFilters")]
    listener_filters: Option<IgnoredAny>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Chain {
    name: String,
}

impl OutboundFilter {
    /// Parses an EnvoyFilter. Returns `None` if it does not affect the choice of a filter chain.
    pub fn read(json: &str) -> Option<Self> {
        let mut filter: Self = serde_json::from_str(json).ok()?;
        let mut patches = std::mem::take(&mut filter.spec.config_patches);
        filter.wildcard_ports = patches
            .iter()
            .filter_map(ConfigPatch::wildcard_port)
            .collect();
        patches.retain(ConfigPatch::reaches_catch_all);
        filter.changes_catch_all = !patches.is_empty();
        filter.adds_unnamed_chain = patches.iter().any(ConfigPatch::adds_unnamed_chain);
        let matters = filter.changes_catch_all || !filter.wildcard_ports.is_empty();
        if !matters || !filter.spec.target_refs.is_empty() {
            return None;
        }
        Some(filter)
    }

    pub fn cut(&mut self, why: Unread) {
        self.metadata.cut(why);
        self.spec.workload_selector.cut();
    }

    pub fn selects(&self, labels: &Map) -> bool {
        self.spec.workload_selector.selects(labels)
    }
}

impl ConfigPatch {
    /// Whether it changes how an outbound listener picks a filter chain.
    fn changes_the_choice(&self) -> bool {
        let Patch { operation, value } = &self.patch;
        if !["", "ANY", "SIDECAR_OUTBOUND"].contains(&self.match_.context.as_str()) {
            return false;
        }
        match self.apply_to.as_str() {
            "FILTER_CHAIN" => operation == "ADD",
            "LISTENER_FILTER" => operation != "REMOVE" && value.name.contains("inspector"),
            "LISTENER" if operation.starts_with("MERGE") => {
                !value.filter_chains.is_empty()
                    || value
                        .filter_chain_matcher
                        .or(value.listener_filters)
                        .is_some()
            }
            _ => false,
        }
    }

    fn reaches_catch_all(&self) -> bool {
        let ListenerMatch { name, port_number } = &self.match_.listener;
        // On this listener, Istio checks the port number only for a patch to the whole listener.
        let has_its_port = self.apply_to != "LISTENER" || [0, PORT.into()].contains(port_number);
        has_its_port && ["", LISTENER].contains(&name.as_str())
    }

    /// The port of the one wildcard listener that it names, by name or by number.
    fn wildcard_port(&self) -> Option<u16> {
        let ListenerMatch { name, port_number } = &self.match_.listener;
        match name.rsplit_once('_') {
            Some((address, port)) if WILDCARDS.contains(&address) => port.parse().ok(),
            None if name.is_empty() && *port_number != 0 => u16::try_from(*port_number).ok(),
            _ => None,
        }
    }

    fn adds_unnamed_chain(&self) -> bool {
        let value = &self.patch.value;
        (self.apply_to == "FILTER_CHAIN" && value.name.is_empty())
            || value
                .filter_chains
                .iter()
                .any(|chain| chain.name.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::scenario::yaml;

    #[test]
    fn only_a_patch_that_bears_on_the_choice_of_a_chain_counts() {
        for (apply_to, to, patch, expected) in [
            (
                "FILTER_CHAIN",
                "{context: SIDECAR_OUTBOUND}",
                "{operation: ADD}",
                true,
            ),
            (
                "FILTER_CHAIN",
                "{listener: {name: virtualOutbound}}",
                "{operation: ADD}",
                true,
            ),
            (
                "FILTER_CHAIN",
                "{listener: {portNumber: 5432}}",
                "{operation: ADD}",
                true,
            ),
            (
                "FILTER_CHAIN",
                "{listener: {name: 0.0.0.0_80}}",
                "{operation: ADD}",
                false,
            ),
            (
                "FILTER_CHAIN",
                "{context: GATEWAY}",
                "{operation: ADD}",
                false,
            ),
            ("FILTER_CHAIN", "{}", "{operation: MERGE}", false),
            (
                "LISTENER",
                "{}",
                "{operation: MERGE, value: {filterChains: [{}]}}",
                true,
            ),
            (
                "LISTENER",
                "{}",
                "{operation: MERGE, value: {filter_chain_matcher: {}}}",
                true,
            ),
            (
                "LISTENER",
                "{listener: {portNumber: 80}}",
                "{operation: MERGE, value: {filter_chains: [{}]}}",
                false,
            ),
            (
                "LISTENER",
                "{}",
                "{operation: MERGE, value: {per_connection_buffer_limit_bytes: 1}}",
                false,
            ),
            (
                "LISTENER",
                "{}",
                "{operation: ADD, value: {filter_chains: [{}]}}",
                false,
            ),
            (
                "LISTENER_FILTER",
                "{}",
                "{operation: ADD, value: {name: envoy.filters.listener.tls_inspector}}",
                true,
            ),
            ("NETWORK_FILTER", "{}", "{operation: INSERT_FIRST}", false),
        ] {
            let patches = [json!({"applyTo": apply_to, "match": yaml(to), "patch": yaml(patch)})];
            let filter = json!({"spec": {"configPatches": patches}}).to_string();
            assert_eq!(
                OutboundFilter::read(&filter).is_some_and(|filter| filter.changes_catch_all),
                expected,
                "{filter}"
            );
        }
    }

    #[test]
    fn a_chain_without_a_name_is_noticed_however_it_is_added() {
        for (apply_to, patch, expected) in [
            ("FILTER_CHAIN", "{operation: ADD, value: {}}", true),
            (
                "FILTER_CHAIN",
                "{operation: ADD, value: {name: mine}}",
                false,
            ),
            (
                "LISTENER",
                "{operation: MERGE, value: {filterChains: [{name: mine}, {}]}}",
                true,
            ),
            (
                "LISTENER",
                "{operation: MERGE, value: {filter_chains: [{name: mine}]}}",
                false,
            ),
            (
                "LISTENER",
                "{operation: MERGE, value: {listener_filters: []}}",
                false,
            ),
        ] {
            let filter =
                json!({"spec": {"configPatches": [{"applyTo": apply_to, "patch": yaml(patch)}]}});
            assert_eq!(
                OutboundFilter::read(&filter.to_string())
                    .unwrap()
                    .adds_unnamed_chain,
                expected,
                "{filter}"
            );
        }
    }
}
