//! `render` prints what admission and the controller would do, and no text that means something else.

use rig::objects::{protocols, yaml};
use rig::{Ran, Raymesh};
use serde_json::{Value, json};

use crate::golden;
use crate::manifests::{find, rendered};

#[test]
fn render_prints_the_mesh_service_that_running_pods_need() {
    const WITHOUT: [&str; 1] = ["--envoy-filters=false"];
    let ports = |manifests: &[Value]| {
        let objects = rendered(manifests, &WITHOUT);
        Vec::from_iter(protocols(find(&objects, "Service", "forms-mesh")).into_keys())
    };
    let mut new = golden::pod("headgroup");
    new["spec"]["containers"]
        .as_array_mut()
        .unwrap()
        .push(json!({"name": "istio-proxy"}));
    let stamped = Raymesh::standalone(&[golden::cluster()])
        .mutate(&new)
        .object;
    assert!(stamped.to_string().contains("peer-matcher-only"));
    let mut unnamed = stamped.clone();
    unnamed["spec"]["hostname"].take();

    for pod in [stamped, unnamed] {
        assert_eq!(
            ports(&[golden::cluster(), pod]),
            [9, 8000, 8080, 8265, 10001]
        );
    }
    assert!(ports(&[golden::cluster(), new]).contains(&6380));
}

fn render(manifest: &Value) -> Ran {
    // YAML keeps these characters only if they are escaped.
    let text = manifest
        .to_string()
        .replace('\u{7f}', "\\u007f")
        .replace('\u{9b}', "\\u009b");
    Raymesh::run(
        &["render", "-"],
        text.replace('\u{85}', "\\u0085").as_bytes(),
    )
}

#[test]
fn render_escapes_control_characters_and_keeps_their_meaning() {
    for text in [
        "a\u{202e}b",
        "one\n\u{2066}two\n",
        "\u{1b}[0m\u{7f}\u{85}\u{9b}",
        "a\r\nb",
    ] {
        let metadata = json!({"name": "web", "annotations": {"note": text, text: "key"}});
        let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata});
        let ran = render(&service);
        let is_plain = |c: char| c == '\n' || c == ' ' || c.is_ascii_graphic();
        assert!(
            ran.status == 0 && ran.stdout.chars().all(is_plain),
            "{ran:?}"
        );
        assert_eq!(yaml(&ran.stdout), service);
    }
}

#[test]
fn render_names_the_field_that_it_cannot_decode() {
    let job =
        json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "job", "labels": {}}});
    for (mut object, pointer, field) in [
        (
            golden::head_service(),
            "/spec/ports/0/port",
            "spec.ports[0].port",
        ),
        (
            golden::pod("generated"),
            "/spec/containers/0/args",
            "spec.containers[0].args",
        ),
        (job, "/metadata/labels", "metadata.labels"),
    ] {
        *object.pointer_mut(pointer).unwrap() = "x".into();
        let ran = render(&object);
        assert!(
            ran.status == 2 && ran.stdout.is_empty() && ran.stderr.contains(field),
            "{ran:?}"
        );
    }
}
