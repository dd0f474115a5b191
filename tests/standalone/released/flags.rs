//! Each released flag, variable and annotation value has the effect that it had.

use std::process::Command;

use rig::Raymesh;
use rig::objects::{items, label, text};
use serde_json::{Value, json};

use super::{RELEASES, released};

/// One way to give a flag its value.
#[derive(Debug, Default)]
struct Spelling {
    arguments: Vec<String>,
    variable: Option<(String, String)>,
}

/// Returns every way to give a released flag this value. A switch has none.
fn spellings(flag: &Value, value: Option<&str>) -> Vec<Spelling> {
    let mut names = vec![format!("--{}", text(&flag["flag"]))];
    if let Some(letter) = flag["short"].as_str() {
        names.push(format!("-{letter}"));
    }
    let variable = (
        text(&flag["env"]).to_owned(),
        value.unwrap_or("true").to_owned(),
    );
    let mut spellings = vec![Spelling {
        arguments: Vec::new(),
        variable: Some(variable),
    }];
    for name in names {
        let mut arguments = vec![name];
        arguments.extend(value.map(str::to_owned));
        spellings.push(Spelling {
            arguments,
            variable: None,
        });
    }
    spellings
}

/// Returns the recorded input, with these annotations of raymesh's on its cluster.
fn scene(annotations: &Value) -> Value {
    let mut scene = released("v2", "scene.yaml");
    for (key, value) in annotations.as_object().into_iter().flatten() {
        scene[0]["metadata"]["annotations"][format!("raymesh.dev/{key}")] = value.clone();
    }
    scene
}

fn transcript(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let printed = [output.stdout, output.stderr].concat();
    format!("{}\n{}", output.status, String::from_utf8(printed).unwrap())
}

/// Runs a command on a folder that holds the scene, and returns its exit status and all that it printed.
fn run(command: &str, annotations: &Value, spelling: &Spelling) -> String {
    let folder = tempfile::tempdir().unwrap();
    let list = json!({"apiVersion": "v1", "kind": "List", "items": scene(annotations)});
    std::fs::write(folder.path().join("scene.json"), list.to_string()).unwrap();
    // With this file, the folder still has a manifest once the scene is excluded.
    let other = "{apiVersion: v1, kind: Namespace, metadata: {name: other}}";
    std::fs::write(folder.path().join("other.yaml"), other).unwrap();

    let mut raymesh = Raymesh::command(&[command, "."]);
    raymesh
        .current_dir(folder.path())
        .args(&spelling.arguments)
        .envs(spelling.variable.clone());
    // The effects at `l7` were recorded with its worker ports listed, as they are without an EnvoyFilter.
    if annotations["level"] == "l7" {
        raymesh.arg("--envoy-filters=false");
    }
    let transcript = transcript(&mut raymesh);
    assert!(
        !transcript.starts_with("exit status: 2"),
        "{command} {spelling:?}: {transcript}"
    );
    transcript
}

#[track_caller]
fn assert_effect(effect: &Value, without: &str, with: &str, context: &str) {
    let (words, has_them, lacks_them) = match effect["adds"].as_str() {
        Some(words) => (words, with, without),
        None => (text(&effect["removes"]), without, with),
    };
    assert!(
        has_them.contains(words) && !lacks_them.contains(words),
        "{context} {effect}:\n{with}"
    );
}

/// Returns the flags that either release gave a command, with the settings if it took them.
fn flags_of(command: &str) -> Vec<Value> {
    let mut flags = Vec::new();
    for release in RELEASES {
        let commands = released(release, "commands.yaml");
        flags.extend_from_slice(items(&commands[command]));
        if ["serve", "check", "render", "doctor"].contains(&command) {
            flags.extend_from_slice(items(&commands["settings"]));
        }
    }
    flags
}

#[test]
fn each_flag_of_check_and_render_has_its_effect_in_every_spelling() {
    let effects = released("v2", "effects.yaml");
    for command in ["check", "render"] {
        for flag in flags_of(command) {
            let name = text(&flag["flag"]);
            let (own, as_a_setting) = (
                items(&effects[command][name]),
                items(&effects["settings"][name]),
            );
            assert!(
                !own.is_empty() || !as_a_setting.is_empty(),
                "no effect of --{name} is recorded"
            );

            // Only `render` shows all that a setting changes.
            let shown = if command == "render" {
                [own, as_a_setting].concat()
            } else {
                own.to_vec()
            };
            for effect in &shown {
                let without = run(command, &effect["beside"], &Spelling::default());
                for spelling in spellings(&flag, effect["value"].as_str()) {
                    let with = run(command, &effect["beside"], &spelling);
                    assert_effect(effect, &without, &with, &format!("{command} {spelling:?}"));
                }
            }
        }
    }
}

#[test]
fn check_and_serve_take_the_settings_too() {
    let mut arguments = Vec::new();
    for (name, effects) in released("v2", "effects.yaml")["settings"]
        .as_object()
        .unwrap()
    {
        // These two would leave the scene's namespace out.
        let value = match name.as_str() {
            "excluded-namespaces" => "other",
            "namespace-selector" => "istio-injection",
            "authorization-policies" => "true",
            _ => text(&items(effects).last().unwrap()["value"]),
        };
        arguments.push(format!("--{name}={value}"));
    }

    let scene = scene(&Value::Null);
    let flags = Vec::from_iter(arguments.iter().map(String::as_str));
    let head = Raymesh::standalone_with(&items(&scene)[..1], &flags[..])
        .mutate(&scene[1])
        .object;
    assert_eq!(label(&head, "raymesh.dev/level"), "plain");

    let looser = json!({"access": "mesh"});
    assert!(!run("check", &looser, &Spelling::default()).contains("RM091"));
    assert!(
        run(
            "check",
            &looser,
            &Spelling {
                arguments,
                variable: None
            }
        )
        .contains("RM091")
    );
}

#[test]
fn each_annotation_value_has_its_effect() {
    let plainly = Spelling::default();
    for (key, effects) in released("v2", "effects.yaml")["annotations"]
        .as_object()
        .unwrap()
    {
        for effect in items(effects) {
            let mut annotations = effect["beside"].clone();
            let without = run("render", &annotations, &plainly);
            annotations[key] = effect["value"].clone();
            assert_effect(
                effect,
                &without,
                &run("render", &annotations, &plainly),
                key,
            );
        }
    }
}

/// Several defaults, such as the time that `verify` may take, have no effect that a short test can see.
#[test]
fn each_flag_keeps_its_default() {
    for command in ["serve", "check", "render", "doctor", "verify"] {
        let help = transcript(&mut Raymesh::command(&[command, "-h"]));
        for flag in flags_of(command) {
            let Some(default) = flag["default"].as_str() else {
                continue;
            };
            let (_, from_its_name) = help
                .split_once(&format!(" --{} <", text(&flag["flag"])))
                .unwrap();
            let mut lines = from_its_name.lines();
            let first = lines.next().unwrap();
            let rest: String = lines
                .take_while(|line| !line.trim_start().starts_with('-'))
                .collect();
            assert!(
                format!("{first}{rest}").contains(&format!("[default: {default}]")),
                "{command} {flag}"
            );
        }
    }
}
