//! Reads the peers out of Envoy's config, or out of an EnvoyFilter's patches to it.

use ipnet::IpNet;
use serde_json::Value;

use crate::objects::text;

/// The most addresses in a range that is spelt out. A wider one is a Pod network.
const WIDEST: u8 = 8;

/// Every address that a matcher or a chain's own conditions hold, as often as they do, in order as text.
pub fn peer_addresses(config: &Value) -> Vec<String> {
    let mut addresses = Vec::new();
    collect(config, &mut addresses);
    addresses.sort();
    addresses
}

fn collect(value: &Value, addresses: &mut Vec<String>) {
    match value {
        Value::Object(fields) if fields.contains_key("address_prefix") => {
            let range = format!("{}/{}", text(&value["address_prefix"]), value["prefix_len"]);
            addresses.extend(spelt_out(range.parse().unwrap()));
        }
        Value::Object(fields) => fields.values().for_each(|field| collect(field, addresses)),
        Value::Array(items) => items.iter().for_each(|item| collect(item, addresses)),
        _ => {}
    }
}

fn spelt_out(range: IpNet) -> Vec<String> {
    if range.max_prefix_len() - range.prefix_len() > WIDEST {
        return vec![range.to_string()];
    }
    range
        .subnets(range.max_prefix_len())
        .unwrap()
        .map(|single| single.addr().to_string())
        .collect()
}
