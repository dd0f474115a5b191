//! `raymesh check` on a whole repository, as CI runs it.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Stdio;

use rig::objects::{text, yaml};
use rig::verdicts::codes;
use rig::{Ran, Raymesh};
use serde_json::json;
use tempfile::TempDir;

use crate::files::{latin1, utf16};
use crate::manifests::{cluster, head, namespace};

const TEMPLATE: &str = "{{- if .Values.enabled }}\napiVersion: v1\nkind: KIND\n{{- end }}\n";

/// A RayCluster with the error RM001.
fn broken() -> String {
    head("{rayStartParams: {node-manager-port: '15001'}}", "{}").to_string()
}

fn folder(files: &[(&str, &str)]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, contents) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, contents).unwrap();
    }
    folder
}

fn run_in(folder: &Path, arguments: &[&str]) -> Ran {
    Raymesh::command(arguments)
        .current_dir(folder)
        .output()
        .unwrap()
        .into()
}

/// The files in which `check` finds something.
fn files_with_findings(folder: &Path, arguments: &[&str]) -> Vec<String> {
    let checked = run_in(folder, &[&["check", "--output=json"], arguments].concat());
    assert!(checked.status < 2, "{checked:?}");
    checked
        .findings()
        .iter()
        .map(|finding| text(&finding["file"]).to_owned())
        .collect()
}

#[test]
fn what_is_plainly_not_ours_is_skipped_with_one_line() {
    let repository = folder(&[
        ("ray.json", &broken()),
        ("chart/Chart.yaml", "name: chart"),
        ("chart/values.yaml", "kind: RayCluster"),
        (
            "chart/templates/ray/cluster.yaml",
            &TEMPLATE.replace("KIND", "RayCluster"),
        ),
        ("notes.yaml", &TEMPLATE.replace("KIND", "ConfigMap")),
        ("service.yaml", &TEMPLATE.replace("KIND", "Service")),
        (
            "web.yaml",
            "{apiVersion: v1, kind: Service, spec: {ports: [{port: $PORT}]}}",
        ),
        ("tsconfig.json", "{ /* a comment */ \"a\": 1, }"),
        ("binary.json", "\0\0\0\0"),
        ("huge.json", &" ".repeat((64 << 20) + 1)),
        ("words.yml", "just some words"),
    ]);
    let checked = run_in(repository.path(), &["check", "--output=json", "."]);
    assert_eq!(
        (checked.status, codes(&checked.findings())),
        (1, vec!["RM001"]),
        "{checked:?}"
    );
    assert_eq!(
        checked.stderr,
        "Skipped 10 files: 6 with nothing that raymesh checks; 2 unreadable and not about Ray or Istio, such as \
         ./service.yaml; 2 of Helm charts, 2 of them about Ray or Istio, for which run `helm template … | raymesh check -`.\n"
    );
}

#[test]
fn a_broken_file_fails_the_run_if_it_names_our_kinds_or_was_named() {
    for (kind, path, status) in [
        ("RayJob", ".", 2),
        ("Sidecar", ".", 2),
        ("Secret", ".", 0),
        ("Secret", "a.yaml", 2),
    ] {
        let repository = folder(&[
            ("a.yaml", &TEMPLATE.replace("KIND", kind)),
            ("b.json", &cluster("{}").to_string()),
        ]);
        let checked = run_in(repository.path(), &["check", path]);
        assert_eq!(
            (checked.status, checked.stderr.contains("a.yaml, line 1")),
            (status, status == 2),
            "{checked:?}"
        );
    }
}

#[test]
fn invalid_text_in_a_folder_fails_the_run_only_if_it_names_our_kinds() {
    for (kind, status, message) in [
        ("RayJob", 2, "cannot read ./a.yaml, line 1"),
        (
            "Service",
            0,
            "1 unreadable and not about Ray or Istio, such as ./a.yaml",
        ),
        ("ConfigMap", 0, "1 with nothing that raymesh checks"),
    ] {
        let file = format!("# Café\nkind: {kind}\n");
        for bytes in [latin1(&file), utf16(&file, u16::to_le_bytes)] {
            let repository = folder(&[("b.json", &cluster("{}").to_string())]);
            std::fs::write(repository.path().join("a.yaml"), bytes).unwrap();
            let checked = run_in(repository.path(), &["check", "."]);
            assert!(
                checked.status == status && checked.stderr.contains(message),
                "{kind}: {checked:?}"
            );
        }
    }
}

#[test]
fn links_are_followed_and_each_file_is_checked_once() {
    let (repository, elsewhere) = (
        folder(&[("a/ray.json", &broken())]),
        folder(&[("ray.json", &broken())]),
    );
    let root = repository.path();
    for (link, target) in [
        ("b", root.join("a")),
        ("c", elsewhere.path().into()),
        ("a/up", root.into()),
        ("gone.yaml", "nowhere".into()),
    ] {
        symlink(target, root.join(link)).unwrap();
    }
    assert_eq!(
        files_with_findings(root, &["."]),
        ["./a/ray.json", "./c/ray.json"]
    );
}

#[test]
fn gitignore_and_exclude_leave_files_out_of_folders_only() {
    let broken = broken();
    let repository = folder(&[
        (".git/HEAD", ""),
        (".gitignore", "build/\n*.local.json\n"),
        ("deploy/build/ray.json", &broken),
        ("deploy/my.local.json", &broken),
        ("deploy/old/ray.json", &broken),
        ("deploy/ray.json", &broken),
    ]);
    let (both, only_new) = (
        ["deploy/old/ray.json", "deploy/ray.json"],
        ["deploy/ray.json"],
    );
    for (arguments, expected) in [
        (&["deploy"][..], &both[..]),
        (&["deploy", "--exclude", "old/"], &only_new),
        (&["deploy", "--exclude", "old/*.json"], &only_new),
        (&["deploy", "--exclude", "./deploy/old"], &only_new),
        (
            &["deploy", "--exclude", "old", "--exclude", "ray.json"],
            &[],
        ),
        (
            &["deploy/my.local.json", "--exclude", "*.json"],
            &["deploy/my.local.json"],
        ),
    ] {
        assert_eq!(
            files_with_findings(repository.path(), arguments),
            expected,
            "{arguments:?}"
        );
    }
    // An exported tree has no `.git`.
    std::fs::remove_dir_all(repository.path().join(".git")).unwrap();
    assert_eq!(files_with_findings(repository.path(), &["."]).len(), 2);
}

#[test]
fn objects_without_a_namespace_go_where_the_flag_says() {
    let policy = "{apiVersion: security.istio.io/v1, kind: AuthorizationPolicy, metadata: {name: own}, spec: {rules: [{from: [{source: {namespaces: [research]}}]}]}}";
    let input = json!([cluster("{}"), yaml(policy)]).to_string();
    let run = |arguments: &[&str]| Raymesh::run(arguments, input.as_bytes());
    let unplaced = run(&["check", "--output=json", "-"]);
    assert!(
        codes(&unplaced.findings()) == ["RM073"] && unplaced.stderr.contains("--namespace"),
        "{unplaced:?}"
    );
    let placed = run(&["check", "--output=json", "--namespace=research", "-"]);
    assert!(
        placed.findings().is_empty() && placed.stderr.is_empty(),
        "{placed:?}"
    );
    assert!(
        run(&["render", "-n", "research", "-"])
            .stdout
            .contains("example-mesh.research.svc")
    );
}

#[test]
fn a_placeholder_in_a_count_does_not_hide_the_rest() {
    let with_count = |count: &str| {
        let file = broken().replace("\"replicas\":2", &format!("\"replicas\": {count}"));
        Raymesh::run(&["check", "--output=json", "-"], file.as_bytes())
    };
    for count in [
        "$WORKERS",
        "'${WORKERS:-2}'",
        "{{ workers }}",
        "'{{ .Values.n }}'",
        "<count>",
        "NUM_WORKERS",
    ] {
        let checked = with_count(count);
        assert_eq!(
            (checked.status, codes(&checked.findings())),
            (1, vec!["RM001"]),
            "{count}: {checked:?}"
        );
    }
    assert!(with_count("'2'").stderr.contains("without quotes"));
    let elsewhere = head("{}", "{ports: [{containerPort: $PORT}]}");
    assert!(Raymesh::check(&[elsewhere]).stderr.contains("envsubst"));
}

#[test]
fn a_cluster_that_is_skipped_is_named_with_the_reason() {
    let opted_out = cluster(
        "{workerGroupSpecs: [], headGroupSpec: {labels: {sidecar.istio.io/inject: 'false'}}}",
    );
    for (manifests, reason) in [
        (
            vec![namespace("{}"), cluster("{}")],
            "its Namespace, default, has no label",
        ),
        (vec![opted_out], "the head is not in the mesh"),
        (
            vec![cluster("{managedBy: kueue.x-k8s.io/multikueue}")],
            "its managedBy",
        ),
    ] {
        let checked = Raymesh::check(&manifests);
        let note = format!("RayCluster default/example was skipped, because {reason}");
        assert!(
            checked.status == 0 && checked.stderr.starts_with(&note),
            "{checked:?}"
        );
    }
}

#[test]
fn no_control_sequence_from_a_file_or_its_name_is_printed() {
    let controls = ['\u{1b}', '\u{7}', '\u{9b}', '\u{7f}', '\u{202e}'];
    let sequence = format!("{}\n::error::", String::from_iter(controls));
    let mut named = yaml(&broken());
    named["metadata"]["name"] = sequence.as_str().into();
    named["spec"]["workerGroupSpecs"][0]["groupName"] = sequence.as_str().into();
    let mut skipped = cluster("{managedBy: elsewhere}");
    skipped["metadata"] = json!({"name": sequence, "namespace": sequence});
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": sequence}});
    let repository = folder(&[
        (
            &format!("a{sequence}.json"),
            &json!([named, skipped, pod]).to_string(),
        ),
        (
            &format!("b{sequence}.yaml"),
            &format!("kind: RayJob\nspec: [{sequence}"),
        ),
        (&format!("c{sequence}.yaml"), "kind: Service\nspec: ["),
    ]);
    for arguments in [
        &["check", "."][..],
        &["check", "--output=json", "."],
        &["check", "--output=sarif", "."],
        &["render", "."],
        &["render", "--diff", "."],
        &["serve", "--standalone", "."],
    ] {
        let Ran {
            status,
            stdout,
            stderr,
        } = run_in(repository.path(), arguments);
        let printed = stdout + &stderr;
        assert!(
            status == 2 && !printed.contains(controls) && !printed.contains("\n::"),
            "{arguments:?}: {printed:?}"
        );
    }
}

#[test]
fn a_closed_standard_error_leaves_the_exit_status_as_it_was() {
    let repository = folder(&[
        ("good/other.yaml", "a: 1"),
        ("bad/ray.yaml", "kind: RayJob\nspec: ["),
    ]);
    for (arguments, status) in [
        (["check", "good"], 0),
        (["check", "bad"], 2),
        (["explain", "RM999"], 2),
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = Raymesh::command(&arguments);
        let ended = command
            .current_dir(repository.path())
            .stdout(Stdio::null())
            .stderr(writer)
            .status()
            .unwrap();
        assert_eq!(ended.code(), Some(status), "{arguments:?}");
    }
}
