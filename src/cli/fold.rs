//! Shortens a manifest for a reader, since a Service and a VirtualService have one entry for each port.

use serde_json::Value;

/// Replaces each run of list entries that differ only in a consecutive port by one entry, with the range.
pub fn ports(manifest: &mut Value) {
    match manifest {
        Value::Object(fields) => fields.values_mut().for_each(ports),
        Value::Array(entries) => {
            *entries = entries
                .chunk_by(is_followed_by)
                .filter_map(fold_run)
                .collect();
            entries.iter_mut().for_each(ports);
        }
        _ => {}
    }
}

fn is_followed_by(entry: &Value, next: &Value) -> bool {
    port_of(entry)
        .zip(port_of(next))
        .is_some_and(|(port, next_port)| {
            port.checked_add(1) == Some(next_port)
                && replace_port(entry, port, "") == replace_port(next, next_port, "")
        })
}

fn fold_run(run: &[Value]) -> Option<Value> {
    let first = run.first()?;
    Some(match (port_of(first), run.last().and_then(port_of)) {
        (Some(from), Some(to)) if from < to => replace_port(first, from, &format!("{from}-{to}")),
        _ => first.clone(),
    })
}

/// Returns the port of a Service's entry, or the one that a VirtualService's route matches.
fn port_of(entry: &Value) -> Option<u64> {
    entry
        .get("port")
        .or(entry.pointer("/match/0/port"))?
        .as_u64()
}

/// Returns a copy that has `text` wherever the port is a number, or ends a name such as `grpc-10002`.
fn replace_port(value: &Value, port: u64, text: &str) -> Value {
    match value {
        Value::Number(number) if number.as_u64() == Some(port) => text.into(),
        Value::String(name) => name
            .strip_suffix(&format!("-{port}"))
            .map_or_else(|| value.clone(), |stem| format!("{stem}-{text}").into()),
        Value::Array(entries) => entries
            .iter()
            .map(|entry| replace_port(entry, port, text))
            .collect(),
        Value::Object(fields) => fields
            .iter()
            .map(|(key, field)| (key.clone(), replace_port(field, port, text)))
            .collect(),
        _ => value.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scenario::yaml;

    #[test]
    fn a_run_ends_at_a_gap_or_at_any_other_difference() {
        let mut service = yaml(
            "ports: [{name: grpc-1, port: 1}, {name: grpc-2, port: 2}, {name: grpc-3, port: 3}, {name: grpc-5, port: 5}, {name: http-6, port: 6}, a, a]",
        );
        ports(&mut service);
        let expected = "ports: [{name: grpc-1-3, port: 1-3}, {name: grpc-5, port: 5}, {name: http-6, port: 6}, a, a]";
        assert_eq!(service, yaml(expected));
    }
}
