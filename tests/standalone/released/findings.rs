//! Each released finding code is still raised, explained and ignorable, and denies only if it did.

use rig::Raymesh;
use rig::objects::{items, text};
use rig::verdicts::codes;
use serde_json::{Value, json};

use super::released;

/// raymesh now prevents the faults in these codes' released examples. Their present examples are tested with the others.
const PREVENTED: [&str; 3] = ["RM007", "RM025", "RM057"];

#[test]
fn a_code_keeps_its_severity_unless_it_makes_ready_false() {
    let first = released("v1", "findings.yaml");
    for (code, finding) in released("v2", "findings.yaml").as_object().unwrap() {
        let explained = Raymesh::run(&["explain", code], b"");
        let summary = explained
            .stdout
            .lines()
            .nth(2)
            .unwrap_or_default()
            .to_lowercase();
        let makes_ready_false =
            summary.contains("`ready` is false") || summary.contains("`ready` and ");
        assert!(
            makes_ready_false || finding["unready"] != true,
            "{explained:?}"
        );

        let as_released = first[code].as_str().unwrap_or(text(&finding["severity"]));
        assert!(
            summary.starts_with(if makes_ready_false {
                "error"
            } else {
                as_released
            }),
            "{explained:?}"
        );
    }
}

/// The examples were written when `l7` was the default, which `--prefer-l7` restores.
#[test]
fn each_example_still_gets_its_code_and_its_verdict() {
    for (code, finding) in released("v2", "findings.yaml").as_object().unwrap() {
        let mut example = items(&finding["example"]).to_vec();
        if example.is_empty() {
            continue;
        }
        let mut flags = vec!["--prefer-l7"];
        flags.extend(items(&finding["flags"]).iter().map(text));
        let is_found = |example: &[Value]| {
            let arguments = [&["check", "--output=json", "-"], &flags[..]].concat();
            let findings =
                Raymesh::run(&arguments, json!(example).to_string().as_bytes()).findings();
            codes(&findings).contains(&code.as_str())
        };
        let is_prevented = PREVENTED.contains(&code.as_str());
        assert_eq!(is_found(&example), !is_prevented, "{code}");

        let raymesh = Raymesh::standalone_with(&example, &flags);
        let is_denied = example.iter().any(|object| {
            let response = raymesh
                .review("/validate", text(&object["kind"]), object, &Value::Null)
                .response;
            text(&response["status"]["message"]).contains(code)
        });
        assert_eq!(
            is_denied,
            finding["denied"] == true && !is_prevented,
            "{code}"
        );

        for object in &mut example {
            object["metadata"]["annotations"]["raymesh.dev/ignore"] = code.as_str().into();
        }
        assert!(!is_found(&example), "{code} cannot be ignored");
    }
}
