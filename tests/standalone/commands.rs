//! Admitted commands, run under real bash.

use rig::Raymesh;
use rig::objects::{GENERATED_COMMAND, hostname, label, named, ray_container, text};
use serde_json::{Value, json};

use crate::container::{run, value_of};
use crate::golden;

const PINNED: [(&str, &str); 6] = [
    ("node-manager-port", "6380"),
    ("runtime-env-agent-port", "6382"),
    ("dashboard-agent-grpc-port", "6383"),
    ("metrics-export-port", "8080"),
    ("min-worker-port", "15091"),
    ("max-worker-port", "19999"),
];

/// Every `ray start` gets our flags and keeps its own, and nothing else that the command does changes.
fn assert_gets_flags(raymesh: &Raymesh, pod: &Value) -> Value {
    let admitted = raymesh.mutate(pod).object;
    let (before, after) = (run(pod), run(&admitted));
    let context = format!("{:?}", after.calls);
    assert_eq!(after.stdout, before.stdout);
    assert_eq!(after.calls.len(), before.calls.len(), "{context}");
    assert!(
        before
            .calls
            .iter()
            .any(|call| call.contains(&"start".to_owned())),
        "Ray never started: {pod}"
    );

    for (before, after) in before.calls.iter().zip(&after.calls) {
        let Some(start) = before.iter().position(|word| word == "start") else {
            assert_eq!(after, before);
            continue;
        };
        assert!(
            after.starts_with(&before[..=start]) && after.ends_with(&before[start + 1..]),
            "{before:?} became {after:?}"
        );
        let fqdn = format!("{}.forms-mesh.ml.svc.cluster.local", hostname(&admitted));
        assert_eq!(
            value_of(after, "node-ip-address"),
            Some(fqdn.as_str()),
            "{context}"
        );
        assert_eq!(
            value_of(after, "object-manager-port"),
            value_of(before, "object-manager-port").or(Some("6381")),
            "{context}"
        );
        for (flag, port) in PINNED {
            assert_eq!(value_of(after, flag), Some(port), "{flag} in {context}");
        }
    }
    assert_eq!(
        raymesh.mutate(&admitted).response.get("patch"),
        None,
        "a second pass changed {admitted}"
    );
    admitted
}

fn with_command(words: &[&str]) -> Value {
    let mut pod = golden::pod("written");
    pod["spec"]["containers"][0]["command"] = json!(words);
    pod["spec"]["containers"][0]["args"] = json!([]);
    pod
}

#[test]
fn every_form_from_the_real_operator() {
    let raymesh = Raymesh::standalone(&[golden::at_l7()]);
    for version in ["1.5.0", "1.8.0"] {
        let pods: Vec<Value> = golden::captured(version)
            .into_iter()
            .filter(|object| object["kind"] == "Pod")
            .collect();
        assert_eq!(pods.len(), 8);
        for mut pod in pods {
            let expected = label(&pod, "ray.io/group").replace("headgroup", "head");
            assert!(hostname(&assert_gets_flags(&raymesh, &pod)).starts_with(&expected));

            // Another webhook may put its container first.
            let proxy = json!({"name": "proxy", "args": ["proxy", "ray start"]});
            pod["spec"]["containers"]
                .as_array_mut()
                .unwrap()
                .insert(0, proxy.clone());
            assert_eq!(
                assert_gets_flags(&raymesh, &pod)["spec"]["containers"][0],
                proxy
            );
        }
    }
}

#[test]
fn scripts_that_users_write() {
    let raymesh = Raymesh::standalone(&[golden::at_l7()]);
    for script in [
        "ray start --block && echo after",
        "ray stop; ray start --block > /dev/null 2>&1 & wait",
        "A=1 B='x y' nohup env C=2 ray start",
        "if true; then\n  ray start --head\nelse\n  ray start --address=x\nfi",
        "if false; then ray start --object-manager-port=6381; else ray start; fi",
        "begin() { ray \\\n  start --block; }; begin",
        "cat <<EOF\nray start\nEOF\nray start # not ray start",
        "echo \"it's $(echo 'ray start')\"; \"ray\" 'start' --resources='{\"a b\": 1}'",
        "echo é; ray --logging-level info start",
        "bash -c \"sh -c 'ray start --block'\"",
        "bash -euo pipefail -c 'echo ray start; exec ray start'",
        "eval ray start --block",
        "eval \"ray start\"",
        "${KUBERAY_GEN_RAY_START_CMD} --object-manager-port=7001",
        "bash -c \"$KUBERAY_GEN_RAY_START_CMD\"",
        "$(KUBERAY_GEN_RAY_START_CMD)",
        "${KUBERAY_GEN_RAY_START_CMD/--block/} --object-manager-port=7001 && echo after",
        "again() { \"$@\" || \"$@\"; }\nagain ray start --head --block",
        "function retry {\n  shift\n  until \"$@\"; do sleep 1; done\n}\nretry 3 ray start",
        "run=\"$KUBERAY_GEN_RAY_START_CMD\"; $run",
    ] {
        assert_gets_flags(&raymesh, &with_command(&["bash", "-c", script]));
    }
    assert_gets_flags(&raymesh, &with_command(&["sh", "-ec", "ray start"]));
    assert_gets_flags(
        &raymesh,
        &with_command(&["env", "A=1", "ray", "start", "--block"]),
    );
}

#[test]
fn words_that_only_mention_ray_start_keep_their_bytes() {
    let raymesh = Raymesh::standalone(&[golden::at_l7()]);
    for script in [
        "echo ray start",
        "# ray start",
        "grep -q 'ray start' log",
        "sudo echo ray start",
        "log() { echo \"$@\"; }; log ray start failed",
        "bash -c ray\\ start",
    ] {
        let pod = with_command(&["bash", "-c", script]);
        assert_eq!(
            raymesh.mutate(&pod).object["spec"]["containers"][0]["command"][2],
            script
        );
    }
}

#[test]
fn kuberays_command_at_the_end_of_another_is_not_it() {
    let raymesh = Raymesh::standalone(&[golden::at_l7()]);
    for before in ["ba", "echo "] {
        let mut pod = golden::pod("variable");
        let script = format!(
            "{before}{}",
            text(&named(&ray_container(&pod)["env"], GENERATED_COMMAND)["value"])
        );
        pod["spec"]["containers"][0]["args"][0] = script.as_str().into();
        assert_eq!(
            raymesh.mutate(&pod).object["spec"]["containers"][0]["args"][0],
            script
        );
    }
}

#[test]
fn a_dashed_ip_needs_bash_and_else_a_unique_name_stands_in() {
    let raymesh = Raymesh::standalone(&[golden::annotated(&[
        ("level", "l7"),
        ("names", "dashed-ip"),
    ])]);
    for group in ["headgroup", "generated", "after-a-command", "written"] {
        let admitted = raymesh.mutate(&golden::pod(group)).object;
        assert_eq!(hostname(&admitted), "");
        assert_eq!(
            value_of(&run(&admitted).calls[0], "node-ip-address"),
            Some("10-1-2-3.forms-mesh.ml.svc.cluster.local")
        );
        assert_eq!(raymesh.mutate(&admitted).response.get("patch"), None);
    }
    for pod in [
        golden::pod("variable"),
        golden::pod("exec-form"),
        with_command(&["sh", "-c", "ray start"]),
    ] {
        let admitted = assert_gets_flags(&raymesh, &pod);
        let suffix = hostname(&admitted)
            .strip_prefix(label(&pod, "ray.io/group"))
            .unwrap();
        assert!(
            suffix.len() == 6 && suffix[1..].chars().all(|c| c.is_ascii_lowercase()),
            "{suffix}"
        );
    }
}
