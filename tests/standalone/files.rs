//! How `check` and `render` read files and print.

use rig::Raymesh;
use rig::objects::{manifest, text, yaml};
use rig::verdicts::codes;
use serde_json::{Value, json};

use crate::golden;

const BROKEN: &str = r#"# Café's cluster
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: example
spec:
  headGroupSpec:
    rayStartParams:
      node-manager-port: "15001"
"#;

fn check(bytes: &[u8]) -> rig::Ran {
    Raymesh::run(&["check", "--output=json", "-"], bytes)
}

pub fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

pub fn latin1(text: &str) -> Vec<u8> {
    text.chars().map(|c| u8::try_from(c).unwrap()).collect()
}

/// A Service, which `render` prints back, with `note` as an annotation on line 6.
fn service_with_note(note: &str) -> String {
    format!(
        "apiVersion: v1\nkind: Service\nmetadata:\n  name: web\n  annotations:\n    note: {note}\n"
    )
}

#[test]
fn text_that_is_not_valid_is_refused_with_its_line_and_the_fix() {
    let service = service_with_note("café");
    let marked = utf16(&format!("\u{feff}{service}"), u16::to_le_bytes);
    let lone_surrogate = [&marked[..marked.len() - 2], &[0x00, 0xd8, b'\n', 0]].concat();
    for (bytes, line, cause) in [
        (latin1(&service), 6, "not valid UTF-8"),
        (
            [b"\xef\xbb\xbf".to_vec(), latin1(&service)].concat(),
            6,
            "not valid UTF-8",
        ),
        (lone_surrogate, 6, "or UTF-16"),
        (marked[..marked.len() - 1].to_vec(), 6, "or UTF-16"),
        (
            utf16(&service, u16::to_le_bytes),
            1,
            "without a byte order mark",
        ),
    ] {
        for command in ["check", "render"] {
            let ran = Raymesh::run(&[command, "-"], &bytes);
            assert!(ran.status == 2 && ran.stdout.is_empty(), "{ran:?}");
            for part in [&format!("<stdin>, line {line}:"), cause, "save it as UTF-8"] {
                assert!(ran.stderr.contains(part), "{part}: {ran:?}");
            }
        }
    }
}

#[test]
fn render_keeps_every_character_of_valid_text() {
    let note = "café \u{1f600} \u{fffd} a\u{feff}b";
    let service = service_with_note(&format!("\"{note}\""));
    for bytes in [
        utf16(&format!("\u{feff}{service}"), u16::to_be_bytes),
        service.into_bytes(),
    ] {
        let rendered = Raymesh::run(&["render", "-"], &bytes);
        assert_eq!(
            yaml(&rendered.stdout)["metadata"]["annotations"]["note"],
            note,
            "{rendered:?}"
        );
    }
}

#[test]
fn a_file_gives_the_same_findings_however_it_was_saved() {
    let expected = check(BROKEN.as_bytes()).findings();
    assert_eq!(
        (codes(&expected), &expected[0]["line"], &expected[0]["file"]),
        (vec!["RM001"], &json!(9), &json!("<stdin>"))
    );
    let crlf = BROKEN.replace('\n', "\r\n");
    for bytes in [
        crlf.clone().into_bytes(),
        format!("\u{feff}{crlf}").into_bytes(),
        BROKEN.replace('\n', "\r").into_bytes(),
        BROKEN.trim_end().into(),
        utf16(&format!("\u{feff}{crlf}"), u16::to_le_bytes),
        utf16(&format!("\u{feff}{crlf}"), u16::to_be_bytes),
        format!("{crlf}\u{1a}").into_bytes(),
        format!("\u{feff}{crlf}\u{feff}---\r\nkind: Other\r\n").into_bytes(),
    ] {
        assert_eq!(check(&bytes).findings(), expected);
    }
}

#[test]
fn the_forms_that_tools_write() {
    let cluster = yaml(BROKEN);
    let list = json!({"apiVersion": "v1", "kind": "List", "items": [{"apiVersion": "v1", "kind": "ConfigMap"}, cluster]});
    let merged = "x: &ports {node-manager-port: '15001', object-manager-port: '15006'}\napiVersion: ray.io/v1\nkind: RayCluster\nmetadata: {name: a, labels: ~}\n\
        spec: {headGroupSpec: {rayStartParams: {<<: *ports, object-manager-port: '7001'}}}";
    for (file, line) in [
        (
            format!(
                "---\n# Source: empty.yaml\n---\nkind: Chart\nvalue: !Ref .inf\n...\n---\n{BROKEN}---\n"
            ),
            16,
        ),
        (serde_json::to_string(&list).unwrap(), 1),
        (
            format!("{{\"kind\": \"Other\", \"note\": \"\\ud83d\\ude00 \\/\"}}\n{cluster}"),
            2,
        ),
        (format!("{cluster:#}").replace("  ", "\t"), 10),
        (merged.to_owned(), 1),
        (list.to_string().replace("List", "list"), 1),
    ] {
        let checked = check(file.as_bytes());
        assert_eq!(
            (codes(&checked.findings()), &checked.findings()[0]["line"]),
            (vec!["RM001"], &json!(line)),
            "{file}\n{checked:?}"
        );
    }
}

#[test]
fn what_cannot_be_read_is_named_with_its_line_and_cause() {
    let bomb = (1..12).fold("a0: &a0 [x, x]\n".to_owned(), |text, n| {
        text + &format!("a{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9))
    });
    for (file, line, cause) in [
        (BROKEN.replace("  name", "\tname"), "line 5", "tab"),
        (
            BROKEN.replace(
                "name: example",
                "name: example\n  annotations:\n    raymesh.dev/level: off",
            ),
            "line 7",
            "put it in quotes",
        ),
        (
            BROKEN.replace("example", "{{ .Release.Name }}"),
            "line 5",
            "Helm",
        ),
        (
            BROKEN.replace("apiVersion: ray.io/v1\n", ""),
            "line 2",
            "no apiVersion",
        ),
        (
            BROKEN.replace("kind: RayCluster\n", ""),
            "line 2",
            "no kind",
        ),
        (
            BROKEN.replace("RayCluster", "raycluster"),
            "line 3",
            "did you mean RayCluster",
        ),
        (
            BROKEN.replace("RayCluster", "RayClsuter"),
            "line 3",
            "did you mean RayCluster",
        ),
        (
            BROKEN.replace("RayCluster", "RayJobs"),
            "line 3",
            "did you mean RayJob",
        ),
        (
            BROKEN.replace("apiVersion: ", "apiVersion:\u{a0}"),
            "line 3",
            "no-break space",
        ),
        (
            format!(
                "{BROKEN}    template: {{spec: {{containers: [{{ports: [{{containerPort: '80'}}]}}]}}}}"
            ),
            "line 10",
            "a whole number without quotes",
        ),
        (
            BROKEN.replace("ray.io/v1", "Ray.io/v1."),
            "line 2",
            "did you mean ray.io/v1",
        ),
        ("{\n\"a\": \"\\ud83d\"}".to_owned(), "line 2", "surrogate"),
        (
            format!("{}{}", "[".repeat(101), "]".repeat(101)),
            "line 1",
            "limit",
        ),
        ("- 'a'# note\n".repeat(101), "line 101", "separated"),
        ("a: !!binary '*'".to_owned(), "line 1", "base64"),
        (
            "// note\n{\n\"a\": 1}".to_owned(),
            "line 3",
            "comments that start with //",
        ),
        ("just some words".to_owned(), "line 1", "plain text"),
        ("a: 1\nb: \0\0".to_owned(), "line 2", "not text"),
        ("[".repeat(100_000), "line 1", "limit"),
        (bomb, "line 7", "aliases expand"),
    ] {
        let checked = check(file.as_bytes());
        assert!(
            checked.status == 2 && checked.stderr.contains(line) && checked.stderr.contains(cause),
            "{cause}: {checked:?}"
        );
    }
    assert!(check(&vec![b'#'; (64 << 20) + 1]).stderr.contains("64 MiB"));
    assert_eq!(Raymesh::run(&["check", "no-such-file"], b"").status, 2);
}

#[test]
fn text_reads_like_a_compilers_and_sarif_has_lines() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("sub")).unwrap();
    std::fs::write(folder.path().join("sub/my ray.yml"), BROKEN).unwrap();
    std::fs::write(folder.path().join("README.md"), "not: [yaml").unwrap();
    let check = |format| {
        let output = Raymesh::command(&["check", "--output", format, "."])
            .current_dir(folder.path())
            .output()
            .unwrap();
        assert_eq!(output.status.code(), Some(1));
        String::from_utf8(output.stdout).unwrap()
    };
    let printed = check("text");
    for part in [
        "error[RM001]: ",
        "./sub/my ray.yml:9:7",
        "9 |       node-manager-port: \"15001\"",
        "^^^^^^^^",
        "= fix: ",
        "1 error, 0 warnings",
    ] {
        assert!(printed.contains(part), "{part} is not in\n{printed}");
    }
    assert!(!printed.contains('\u{1b}'));
    let sarif: Value = serde_json::from_str(&check("sarif")).unwrap();
    let location =
        json!({"artifactLocation": {"uri": "sub/my%20ray.yml"}, "region": {"startLine": 9}});
    assert_eq!(
        sarif["runs"][0]["results"][0]["locations"][0]["physicalLocation"],
        location
    );
}

#[test]
fn a_warning_fails_only_when_asked_to() {
    let file = BROKEN
        .replace("node-manager-port", "max-worker-port")
        .replace("15001", "10005");
    let status =
        |flags: &[&str]| Raymesh::run(&[&["check", "-"], flags].concat(), file.as_bytes()).status;
    assert_eq!([status(&[]), status(&["--fail-on=warning"])], [0, 1]);
}

#[test]
fn render_shows_the_level_the_objects_and_the_admitted_pod() {
    let input = json!([golden::cluster(), golden::pod("headgroup")]).to_string();
    let rendered = Raymesh::run(&["render", "-"], input.as_bytes()).stdout;
    let (comment, objects) = rendered.split_once("---\n").unwrap();
    assert_eq!(
        comment,
        "# RayCluster forms: level mtls, because the Pods get Istio sidecars.\n"
    );
    let objects: Vec<Value> = objects.split("\n---\n").map(yaml).collect();
    let kinds: Vec<&str> = objects.iter().map(|object| text(&object["kind"])).collect();
    assert_eq!(
        kinds,
        [
            "RayMesh",
            "Service",
            "DestinationRule",
            "VirtualService",
            "DestinationRule",
            "VirtualService",
            "EnvoyFilter",
            "Pod"
        ]
    );
    assert_eq!(objects[7]["spec"]["hostname"], "head");
    assert!(
        Raymesh::run(&["render", "--diff", "-"], input.as_bytes())
            .stdout
            .contains("\n+  hostname: head\n")
    );

    let mut old = manifest("examples/raycluster.yaml");
    old["spec"]["enableInTreeAutoscaling"] = true.into();
    let old = old.to_string().replace("2.52.0", "2.46.0");
    assert!(
        Raymesh::run(&["render", "--prefer-l7", "-"], old.as_bytes())
            .stdout
            .contains("level mtls, because autoscaler v1")
    );
}

#[test]
fn completions_load_in_bash() {
    let script = Raymesh::run(&["completions", "bash"], b"").stdout;
    let output = std::process::Command::new("bash")
        .args(["-c", &format!("{script}\ncomplete -p raymesh")])
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
}
