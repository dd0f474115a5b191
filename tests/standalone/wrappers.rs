//! Pods whose command another webhook wraps, before or after raymesh.

use rig::Raymesh;
use rig::objects::{items, text};
use serde_json::{Value, json};

use crate::golden;

/// One group for each way in which a container can start Ray.
const GROUPS: [&str; 7] = [
    "headgroup",
    "generated",
    "after-a-command",
    "variable",
    "evaluated",
    "written",
    "exec-form",
];

/// What may stand before the container's own words.
const WRAPPERS: [&[&str]; 5] = [
    &["/vault/vault-env"],
    &["/opt/secrets", "run", "--shell", "bash", "--"],
    &["/bin/sh", "/opt/with-secrets.sh"],
    &["/bin/bash", "-c", ". /secrets; exec \"$@\"", "--"],
    &["/bin/sh", "-c", ". /secrets; exec \"$0\" \"$@\""],
];

fn words(pod: &Value) -> Vec<&str> {
    let ray = &pod["spec"]["containers"][0];
    let lists = [&ray["command"], &ray["args"]].into_iter();
    lists
        .filter(|list| list.is_array())
        .flat_map(items)
        .map(text)
        .collect()
}

fn with_words(pod: &Value, command: &[&str], args: &[&str]) -> Value {
    let mut pod = pod.clone();
    let ray = &mut pod["spec"]["containers"][0];
    (ray["command"], ray["args"]) = (json!(command), json!(args));
    pod
}

fn wrapped(pod: &Value, wrapper: &[&str]) -> Value {
    with_words(pod, wrapper, &words(pod))
}

fn with_classic_sidecar(mut pod: Value) -> Value {
    let containers = pod["spec"]["containers"].as_array_mut().unwrap();
    containers.push(json!({"name": "istio-proxy", "image": "proxy"}));
    pod
}

fn warnings(raymesh: &Raymesh, pod: &Value) -> Value {
    raymesh
        .review("/validate", "Pod", pod, &Value::Null)
        .response["warnings"]
        .take()
}

/// Asserts that the wrapper changes no finding, and that a second pass changes nothing, and so keeps the stamp.
#[track_caller]
fn assert_harmless(raymesh: &Raymesh, admitted: &Value, wrapped: &Value) {
    let words = words(wrapped);
    assert_eq!(
        warnings(raymesh, wrapped),
        warnings(raymesh, admitted),
        "{words:?}"
    );
    assert_eq!(
        raymesh.mutate(wrapped).response.get("patch"),
        None,
        "{words:?}"
    );
}

#[test]
fn a_later_wrapper_causes_no_finding_and_no_second_patch() {
    for cluster in [golden::cluster(), golden::at_l7()] {
        let raymesh = Raymesh::standalone(&[cluster]);
        for pod in GROUPS.map(golden::pod) {
            for pod in [pod.clone(), with_classic_sidecar(pod)] {
                let admitted = raymesh.mutate(&pod).object;
                for wrapper in WRAPPERS {
                    assert_harmless(&raymesh, &admitted, &wrapped(&admitted, wrapper));
                }
                let all_in_command = [WRAPPERS[0], &words(&admitted)].concat();
                assert_harmless(
                    &raymesh,
                    &admitted,
                    &with_words(&admitted, &all_in_command, &[]),
                );
            }
        }
    }
}

#[test]
fn a_pod_gets_the_same_flags_whichever_webhook_comes_first() {
    let raymesh = Raymesh::standalone(&[golden::at_l7()]);
    for pod in GROUPS.map(golden::pod) {
        let admitted = raymesh.mutate(&pod).object;
        for wrapper in WRAPPERS {
            let wrapped_first = raymesh.mutate(&wrapped(&pod, wrapper)).object;
            assert_eq!(words(&wrapped_first), words(&wrapped(&admitted, wrapper)));
        }
    }
}

#[test]
fn flags_that_a_later_wrapper_puts_out_of_reach_still_count() {
    let raymesh = Raymesh::standalone(&[golden::at_l7()]);
    let as_one_option = |pod: &Value| {
        let option = format!("--command={}", words(pod).join(" "));
        with_words(pod, &["/opt/secrets", "run"], &[&option, "--quiet"])
    };
    for pod in ["headgroup", "generated", "variable", "written", "exec-form"].map(golden::pod) {
        let admitted = raymesh.mutate(&pod).object;
        assert_harmless(&raymesh, &admitted, &as_one_option(&admitted));
    }
    // A wrapper that comes first keeps the flags out.
    let admitted = raymesh
        .mutate(&as_one_option(&golden::pod("generated")))
        .object;
    assert!(warnings(&raymesh, &admitted).to_string().contains("RM030"));
}

#[test]
fn a_webhook_that_takes_the_flags_away_is_still_reported() {
    let raymesh = Raymesh::standalone(&[golden::cluster()]);
    let admitted = raymesh.mutate(&golden::pod("generated")).object;
    for args in [
        &["/start.sh"][..],
        &["echo", "ray", "start"],
        &["sh", "-c", "sleep infinity", "ray", "start"],
    ] {
        let warnings = warnings(&raymesh, &with_words(&admitted, WRAPPERS[0], args));
        assert!(
            warnings.to_string().contains("RM030"),
            "{args:?}: {warnings}"
        );
    }
}
