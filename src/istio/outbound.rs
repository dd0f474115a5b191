//! The sidecar's listener for outbound calls that match no Service, and users' patches to that listener.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::resource::{Identity, Selector};
use crate::k8s::Map;

pub const LISTENER: &str = "virtualOutbound";
pub const PORT: u16 = 15001;

/// The filter chain that drops a call to [`PORT`] itself, which would otherwise loop.
pub const BLACKHOLE_CHAIN: &str = "virtualOutbound-blackhole";

/// The filter chain that passes through or blocks any other call, by the outbound traffic policy.
pub const CATCH_ALL_CHAIN: &str = "virtualOutbound-catchall-tcp";

/// The filter chain for plaintext HTTP. It exists from Istio 1.31, and only under `ALLOW_ANY_DYNAMIC_DNS`.
/// Only then does the listener detect the [`DYNAMIC_DNS_PROTOCOLS`].
pub const DYNAMIC_DNS_CHAIN: &str = "virtualOutbound-catchall-tcp-http";
pub const DYNAMIC_DNS_PROTOCOLS: [&str; 2] = ["http/1.1", "h2c"];

/// An EnvoyFilter that affects which of the listener's filter chains handles a call.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct OutboundFilter {
    pub metadata: Identity,
    /// Whether it adds a filter chain without a name. Envoy rejects a listener that has both an
    /// unnamed chain and a matcher.
    #[serde(skip)]
    pub adds_unnamed_chain: bool,
    spec: Spec,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    workload_selector: Selector,
    target_refs: Vec<IgnoredAny>,
    config_patches: Vec<ConfigPatch>,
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
    /// Parses an EnvoyFilter. Returns `None` if it does not affect the choice of a filter chain, or if its
    /// values do not fit Envoy's types.
    pub fn read(json: &str) -> Option<Self> {
        let mut filter: Self = serde_json::from_str(json).ok()?;
        let mut patches = std::mem::take(&mut filter.spec.config_patches);
        patches.retain(ConfigPatch::bears_on_the_choice);
        filter.adds_unnamed_chain = patches.iter().any(ConfigPatch::adds_unnamed_chain);
        (filter.spec.target_refs.is_empty() && !patches.is_empty()).then_some(filter)
    }

    pub fn selects(&self, labels: &Map) -> bool {
        self.spec.workload_selector.selects(labels)
    }
}

impl ConfigPatch {
    fn bears_on_the_choice(&self) -> bool {
        let (Match { context, listener }, Patch { operation, value }) = (&self.match_, &self.patch);
        let reaches_the_listener = ["", "ANY", "SIDECAR_OUTBOUND"].contains(&context.as_str())
            && ["", LISTENER].contains(&listener.name.as_str());
        // Istio checks the port number only for a patch to a whole listener.
        let changes_it = match self.apply_to.as_str() {
            "FILTER_CHAIN" => operation == "ADD",
            "LISTENER_FILTER" => operation != "REMOVE" && value.name.contains("inspector"),
            "LISTENER" => {
                operation.starts_with("MERGE")
                    && [0, PORT.into()].contains(&listener.port_number)
                    && (!value.filter_chains.is_empty()
                        || value.filter_chain_matcher.or(value.listener_filters).is_some())
            }
            _ => false,
        };
        reaches_the_listener && changes_it
    }

    fn adds_unnamed_chain(&self) -> bool {
        let value = &self.patch.value;
        (self.apply_to == "FILTER_CHAIN" && value.name.is_empty())
            || value.filter_chains.iter().any(|chain| chain.name.is_empty())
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
            ("FILTER_CHAIN", "{context: SIDECAR_OUTBOUND}", "{operation: ADD}", true),
            ("FILTER_CHAIN", "{listener: {name: virtualOutbound}}", "{operation: ADD}", true),
            ("FILTER_CHAIN", "{listener: {portNumber: 5432}}", "{operation: ADD}", true),
            ("FILTER_CHAIN", "{listener: {name: 0.0.0.0_80}}", "{operation: ADD}", false),
            ("FILTER_CHAIN", "{context: GATEWAY}", "{operation: ADD}", false),
            ("FILTER_CHAIN", "{}", "{operation: MERGE}", false),
            ("LISTENER", "{}", "{operation: MERGE, value: {filterChains: [{}]}}", true),
            ("LISTENER", "{}", "{operation: MERGE, value: {filter_chain_matcher: {}}}", true),
            (
                "LISTENER",
                "{listener: {portNumber: 80}}",
                "{operation: MERGE, value: {filter_chains: [{}]}}",
                false,
            ),
            ("LISTENER", "{}", "{operation: MERGE, value: {per_connection_buffer_limit_bytes: 1}}", false),
            ("LISTENER", "{}", "{operation: ADD, value: {filter_chains: [{}]}}", false),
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
            assert_eq!(OutboundFilter::read(&filter).is_some(), expected, "{filter}");
        }
    }

    #[test]
    fn a_chain_without_a_name_is_noticed_however_it_is_added() {
        for (apply_to, patch, expected) in [
            ("FILTER_CHAIN", "{operation: ADD, value: {}}", true),
            ("FILTER_CHAIN", "{operation: ADD, value: {name: mine}}", false),
            ("LISTENER", "{operation: MERGE, value: {filterChains: [{name: mine}, {}]}}", true),
            ("LISTENER", "{operation: MERGE, value: {filter_chains: [{name: mine}]}}", false),
            ("LISTENER", "{operation: MERGE, value: {listener_filters: []}}", false),
        ] {
            let filter = json!({"spec": {"configPatches": [{"applyTo": apply_to, "patch": yaml(patch)}]}});
            assert_eq!(
                OutboundFilter::read(&filter.to_string()).unwrap().adds_unnamed_chain,
                expected,
                "{filter}"
            );
        }
    }
}
