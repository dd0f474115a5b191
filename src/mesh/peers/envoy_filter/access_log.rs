//! The access log of the peers' filter chain. A patch cannot refer to the mesh's own access log, so
//! this one repeats the fields of Istio's default format in the same order, for tools that parse
//! that format.

use serde_json::{Map, Value, json};

use crate::api::AccessLog;

/// Each field's JSON key, its Envoy command operator, and its prefix and suffix in the text format.
const FIELDS: [(&str, &str, [&str; 2]); 24] = [
    ("start_time", "START_TIME", ["[", "]"]),
    ("method", "REQ(:METHOD)", ["\"", ""]),
    ("path", "REQ(X-ENVOY-ORIGINAL-PATH?:PATH)", BARE),
    ("protocol", "PROTOCOL", ["", "\""]),
    ("response_code", "RESPONSE_CODE", BARE),
    ("response_flags", "RESPONSE_FLAGS", BARE),
    ("response_code_details", "RESPONSE_CODE_DETAILS", BARE),
    (
        "connection_termination_details",
        "CONNECTION_TERMINATION_DETAILS",
        BARE,
    ),
    (
        "upstream_transport_failure_reason",
        "UPSTREAM_TRANSPORT_FAILURE_REASON",
        QUOTED,
    ),
    ("bytes_received", "BYTES_RECEIVED", BARE),
    ("bytes_sent", "BYTES_SENT", BARE),
    ("duration", "DURATION", BARE),
    (
        "upstream_service_time",
        "RESP(X-ENVOY-UPSTREAM-SERVICE-TIME)",
        BARE,
    ),
    ("x_forwarded_for", "REQ(X-FORWARDED-FOR)", QUOTED),
    ("user_agent", "REQ(USER-AGENT)", QUOTED),
    ("request_id", "REQ(X-REQUEST-ID)", QUOTED),
    ("authority", "REQ(:AUTHORITY)", QUOTED),
    ("upstream_host", "UPSTREAM_HOST", QUOTED),
    // Istio uses UPSTREAM_CLUSTER_RAW here, but that would make an older Envoy reject the listener.
    ("upstream_cluster", "UPSTREAM_CLUSTER", BARE),
    ("upstream_local_address", "UPSTREAM_LOCAL_ADDRESS", BARE),
    ("downstream_local_address", "DOWNSTREAM_LOCAL_ADDRESS", BARE),
    (
        "downstream_remote_address",
        "DOWNSTREAM_REMOTE_ADDRESS",
        BARE,
    ),
    ("requested_server_name", "REQUESTED_SERVER_NAME", BARE),
    ("route_name", "ROUTE_NAME", BARE),
];
const BARE: [&str; 2] = ["", ""];
const QUOTED: [&str; 2] = ["\"", "\""];

/// Envoy's logger for this format. It writes to standard output, as Istio's usually does.
pub(super) fn logger(format: AccessLog) -> Option<Value> {
    let log_format = match format {
        AccessLog::Off => return None,
        AccessLog::Text => {
            let fields =
                FIELDS.map(|(_, operator, [before, after])| format!("{before}%{operator}%{after}"));
            json!({"text_format_source": {"inline_string": fields.join(" ") + "\n"}})
        }
        AccessLog::Json => {
            let fields =
                FIELDS.map(|(key, operator, _)| (key.to_owned(), format!("%{operator}%").into()));
            json!({"json_format": Map::from_iter(fields)})
        }
    };
    Some(json!({
        "name": "envoy.access_loggers.file",
        "typed_config": {
            "@type": "type.googleapis.com/envoy.extensions.access_loggers.file.v3.FileAccessLog",
            "path": "/dev/stdout",
            "log_format": log_format,
        },
    }))
}
