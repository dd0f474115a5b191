//! The command line and the admin port.

use rig::Raymesh;
use rig::generated::assert_current;
use rig::objects::{flags, hostname, manifest};
use serde_json::Value;

use crate::golden;

#[test]
fn the_crd_is_current() {
    let output = Raymesh::command(&["crd"]).output().unwrap();
    assert_current(
        "deploy/crds/raymeshes.yaml",
        &String::from_utf8(output.stdout).unwrap(),
    );
}

#[test]
fn the_admin_port_has_health_and_metrics() {
    let raymesh = Raymesh::standalone(&[]);
    assert_eq!(raymesh.admin("/healthz").0, 200);
    raymesh.mutate(&golden::pod("generated"));
    assert_eq!(
        raymesh.metric(&[
            "raymesh_admissions_total",
            "kind=\"Pod\"",
            "outcome=\"patched\""
        ]),
        1.0
    );
    assert_eq!(
        raymesh.metric(&["raymesh_admission_duration_seconds_count"]),
        1.0
    );
}

#[test]
fn a_bad_start_says_why() {
    for (arguments, env, cause) in [
        (
            &["serve", "--standalone", "no-such-file.yaml"][..],
            None,
            "no-such-file.yaml",
        ),
        (
            &[
                "serve",
                "--standalone",
                "--tls-cert=no.crt",
                "--tls-key=no.key",
            ],
            None,
            "no.crt",
        ),
        (
            &["serve", "--standalone"],
            Some(("RAYMESH_CLUSTER_DOMAIN", "a;b")),
            "expected a DNS name",
        ),
    ] {
        let output = Raymesh::command(arguments).envs(env).output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.code() == Some(2) && message.contains(cause),
            "{arguments:?}: {message}"
        );
    }
}

#[test]
fn the_readmes_example_gets_a_patch() {
    let raymesh = Raymesh::standalone(&[manifest("examples/raycluster.yaml")]);
    let admitted = raymesh.review(
        "/mutate",
        "Pod",
        &manifest("examples/review.json")["request"]["object"],
        &Value::Null,
    );
    assert_eq!(
        [
            hostname(&admitted.object),
            &flags(&admitted.object)["node-manager-port"]
        ],
        ["cpu-0", "6380"]
    );
}

#[test]
fn a_command_that_cannot_reach_its_cluster_says_why_in_one_plain_line() {
    let kubeconfig = |user: &str| {
        format!(
            "{{current-context: a, contexts: [{{name: a, context: {{cluster: a, user: a}}}}], users: [{{name: a, user: {user}}}], \
             clusters: [{{name: a, cluster: {{server: 'https://127.0.0.1:1'}}}}]}}"
        )
    };
    let plugin = "{exec: {apiVersion: client.authentication.k8s.io/v1, interactiveMode: Never, command: sh, \
        args: [-c, 'echo secret-token; echo Please log in. >&2; exit 3']}}";
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("kubeconfig");
    for (contents, ending) in [
        (None, "kubeconfig: No such file or directory (os error 2)"),
        (
            Some(kubeconfig(plugin)),
            "credential plugin sh failed (exit status: 3). Please log in.",
        ),
        (
            Some(kubeconfig("{token: secret-token}")),
            "tcp connect error: Connection refused (os error 111)",
        ),
        (
            Some("users: [{token: secret-token}".to_owned()),
            "unclosed bracket '['",
        ),
    ] {
        if let Some(contents) = contents {
            std::fs::write(&file, contents).unwrap();
        }
        for command in [&["doctor"][..], &["verify", "demo"], &["uninstall"]] {
            let ran = Raymesh::run(
                &[command, &["--kubeconfig", file.to_str().unwrap()]].concat(),
                b"",
            );
            let said = ran.stderr.trim_end();
            assert!(
                ran.status == 2 && said.ends_with(ending) && said.matches(ending).count() == 1,
                "{ran:?}"
            );
            assert!(
                !said.contains(['\n', '{', '"']) && !said.contains("secret-token"),
                "{ran:?}"
            );
        }
    }
}

#[test]
fn render_folds_runs_of_ports_only_when_asked() {
    let example = rig::generated::repository_file("examples/raycluster.yaml");
    let render = |flags: &[&str]| {
        Raymesh::run(
            &[
                &[
                    "render",
                    "--prefer-l7",
                    "--envoy-filters=false",
                    example.to_str().unwrap(),
                ],
                flags,
            ]
            .concat(),
            b"",
        )
        .stdout
    };
    let (whole, folded) = (render(&[]), render(&["--fold-ports"]));
    assert!(whole.contains("port: 10050\n") && !folded.contains("10050"));
    // One entry stands for the workers' ports in the Service, and one in the VirtualService.
    assert_eq!(
        folded.matches(" port: 10001-10101\n").count(),
        2,
        "{folded}"
    );
    assert_eq!(
        folded.matches("\nkind: ").count(),
        whole.matches("\nkind: ").count()
    );
}
