//! `check` and `render` make the same of a file as of what the real kubectl reads from it.

use rig::tools::{self, KUBERNETES};
use rig::verdicts::codes;
use rig::{Ran, Raymesh};

/// The file as kubectl reads it, in JSON. Removing a label that no object has needs no cluster.
fn read_by_kubectl(file: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("file.yaml");
    std::fs::write(&path, file).unwrap();
    let ran: Ran = rig::clean(tools::program(KUBERNETES, "kubectl"))
        .env("HOME", folder.path())
        .args(["label", "--local", "--output=json", "absent-", "--filename"])
        .arg(path)
        .output()
        .unwrap()
        .into();
    assert_eq!(ran.status, 0, "{file}\n{ran:?}");
    ran.stdout
}

/// Renders the file as it is and as kubectl reads it, and returns both results if they differ.
fn difference(file: &str) -> Option<String> {
    let [ours, kubectls] =
        [file, &read_by_kubectl(file)].map(|text| Raymesh::run(&["render", "-"], text.as_bytes()));
    assert!(kubectls.stdout.contains("kind: "), "{file}\n{kubectls:?}");
    let is_same = ours.status == 0 && ours.stdout == kubectls.stdout;
    (!is_same).then(|| format!("{file}\n{ours:?}\n{kubectls:?}\n"))
}

#[track_caller]
fn assert_read_alike(files: impl IntoIterator<Item = String>) {
    let differences = Vec::from_iter(files.into_iter().filter_map(|file| difference(&file)));
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

/// `render` prints a Service back. It has a label, since kubectl would otherwise add an empty map of them.
fn yaml_service(value: &str) -> String {
    format!(
        "apiVersion: v1\nkind: Service\nmetadata: {{name: a, labels: {{a: b}}}}\nvalue: {value}\n"
    )
}

fn json_service(value: &str) -> String {
    let metadata = r#"{"name": "a", "labels": {"a": "b"}}"#;
    format!(
        r#"{{"apiVersion": "v1", "kind": "Service", "metadata": {metadata}, "value": {value}}}"#
    )
}

#[test]
fn scalars() {
    let values = [
        "[off, y, oFF, nO, 12e4567, -inf, 1:30, 0-1, 0+5, 0x-1, 2020-01-02]",
        "[0644, -0644, 089, 0o17, 0X1F, -0x1F, 0b101, 1_000, 2.0, 1e3, .5]",
        "[!!str 7, ! 7, !Ref 7, !!int '7', !!float 1]",
        "!!binary |\n  aGVs\n  bG8=",
        "{on: a, 010: b, 1.0: c}",
    ];
    assert_read_alike(values.map(yaml_service));
}

#[test]
fn merge_keys() {
    let values = [
        "[&a {a: 2}, {a: 1, <<: *a}, {<<: *a, a: 1}, {b: 1, <<: *a, c: 1}]",
        "{<<: {a: 1, b: 1}, <<: {a: 2}}",
        "{<<: [{a: 1}, {a: 2, b: 2}]}",
        "{a: 1, <<: {<<: {a: 2}}}",
        "[{!!merge <<: {a: 1}}, {! <<: {a: 1}}]",
        r#"[{"<<": {a: 1}}, {'<<': 1}, {!!str <<: 1}, <<]"#,
    ];
    assert_read_alike(values.map(yaml_service));
}

#[test]
fn comments() {
    let many = "  # note\n".repeat(200);
    let values = [
        "\"8265\"# note",
        "\n  é: 'a'# é\n  b: \"'b'# kept\"#\n  c: c\"# kept",
        "[# note\n  a,# note\n  {b: c}# note\n  ]# note",
        "|# note\n  \"a\"# kept",
        &format!("\n{many}  - a"),
        &format!("\n-\n{many}  a: b"),
    ];
    assert_read_alike(values.map(yaml_service));
}

#[test]
fn json() {
    let values = [
        "[2.0, 2e0, 1E3, -0, 0.1, true, null, \"2.0\", \"off\", [], {}]",
        &format!("{{\"{}\": 1}}", "k".repeat(2000)),
        "\"\u{7f} \u{85} \u{90} \u{2028} \u{ffff}\"",
        r#""\ud83d\ude00 \/ \b \" \\""#,
        r#"{"<<": {"a": 1}, "b": 1, "b": 2}"#,
        "{\"a\"\n:\n\t1}",
    ];
    assert_read_alike(values.map(json_service));
}

#[test]
fn a_typed_list_gives_its_type_to_items_that_have_none() {
    let cluster = |name: &str, fields: &str| {
        format!(
            "- {{{fields}metadata: {{name: {name}}}, spec: {{headGroupSpec: {{rayStartParams: {{node-manager-port: '15001'}}}}, \
             workerGroupSpecs: [{{groupName: cpu, replicas: 2.0}}]}}}}\n"
        )
    };
    let list = [
        "apiVersion: ray.io/v1\nkind: RayClusterList\nitems:\n",
        &cluster("a", ""),
        &cluster("b", "kind: '', apiVersion: ~, "),
        &cluster("c", "kind: RayCluster, apiVersion: ray.io/v1, "),
    ]
    .concat();
    let findings = Raymesh::run(&["check", "--output=json", "-"], list.as_bytes()).findings();
    assert_eq!(codes(&findings), ["RM001"; 3]);
    assert_eq!(findings[1]["line"], 5);
    assert_read_alike([list]);
}

#[test]
fn a_typed_list_is_found_in_a_folder() {
    let list = "apiVersion: v1\nkind: ServiceList\nitems:\n- metadata: {name: a, labels: {a: b}}\n";
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("services.yaml"), list).unwrap();
    let ours = Raymesh::run(&["render", folder.path().to_str().unwrap()], b"");
    let kubectls = Raymesh::run(&["render", "-"], read_by_kubectl(list).as_bytes());
    assert!(ours.stdout.contains("kind: Service"), "{ours:?}");
    assert_eq!(ours.stdout, kubectls.stdout);
}
