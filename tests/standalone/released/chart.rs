//! The flags, finding codes and chart values of the first release all still work.

use std::path::Path;

use rig::generated::repository_file;
use rig::objects::{items, manifest, text, yaml};
use rig::{Raymesh, tools};
use serde_json::Value;

fn released(file: &str) -> Value {
    manifest(&format!("tests/released/v1/{file}"))
}

/// Whether the binary parses these arguments. A last `--help` keeps the command from running.
fn accepts(arguments: &[&str]) -> bool {
    Raymesh::run(&[arguments, &["--help"]].concat(), b"").status == 0
}

/// What a command's help says of one flag, while this variable is set.
fn help_for(command: &str, flag: &str, variable: (&str, &str)) -> String {
    let output = Raymesh::command(&[command, "-h"]).env(variable.0, variable.1).output().unwrap();
    let help = String::from_utf8(output.stdout).unwrap();
    let starts_an_entry = |line: &str| line.trim_start().starts_with('-');
    let is_its_entry =
        |line: &str| starts_an_entry(line) && line.split_whitespace().take(2).any(|word| word == flag);
    let mut lines = help.lines().skip_while(|line| !is_its_entry(line));
    let first = lines.next().unwrap_or_else(|| panic!("{command} has no {flag}"));
    let rest: String = lines.take_while(|line| !starts_an_entry(line)).collect();
    format!("{first}{rest}")
}

#[test]
fn each_command_takes_its_released_flags_and_variables() {
    assert!(!accepts(&["serve", "--no-such-flag"]) && !accepts(&["serve", "--enforcement=no-such-mode"]));
    for (command, flags) in released("commands.yaml").as_object().unwrap() {
        assert!(accepts(&[command]), "{command}");
        for released in items(flags) {
            let flag = format!("--{}", text(&released["flag"]));
            let short = released["short"].as_str().map(|letter| format!("-{letter}"));
            let values: Vec<&str> = items(&released["values"]).iter().map(text).collect();
            for spelling in [&flag].into_iter().chain(&short) {
                assert!(!values.is_empty() || accepts(&[command, spelling]), "{command} {spelling}");
                for value in &values {
                    assert!(accepts(&[command, spelling, value]), "{command} {spelling} {value}");
                }
            }

            // The help shows the value that the flag has read from the environment.
            let (variable, value) = (text(&released["env"]), values.first().copied().unwrap_or("true"));
            let help = help_for(command, &flag, (variable, value));
            assert!(help.contains(&format!("[env: {variable}={value}]")), "{command}: {help}");
            if let Some(default) = released["default"].as_str() {
                assert!(help.contains(&format!("[default: {default}]")), "{command}: {help}");
            }
        }
    }
}

#[test]
fn each_released_code_keeps_its_severity() {
    for (code, severity) in released("findings.yaml").as_object().unwrap() {
        let explained = Raymesh::run(&["explain", code], b"");
        let stated = explained.stdout.lines().nth(2).and_then(|line| line.split_once(':'));
        assert_eq!(
            stated.map(|(word, _)| word.to_lowercase()).as_deref(),
            severity.as_str(),
            "{explained:?}"
        );
    }
}

fn render(chart: &Path, values: &Value) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(file.path(), values.to_string()).unwrap();
    let (chart, file) = (chart.to_str().unwrap(), file.path().to_str().unwrap());
    tools::helm(&["template", "raymesh", chart, "--namespace=raymesh-system", "--values", file]).unwrap()
}

/// The JSON pointer of every value that is not a map.
fn leaves(value: &Value, pointer: &str) -> Vec<String> {
    let Some(map) = value.as_object() else { return vec![pointer.to_owned()] };
    map.iter()
        .flat_map(|(key, inner)| leaves(inner, &format!("{pointer}/{}", key.replace('/', "~1"))))
        .collect()
}

#[track_caller]
fn assert_the_binary_accepts(rendered: &str) {
    let objects: Vec<Value> = rendered.split("\n---\n").map(yaml).collect();
    for kind in ["Deployment", "Job"] {
        let workload = objects.iter().find(|object| object["kind"] == kind).unwrap();
        let container = &workload["spec"]["template"]["spec"]["containers"][0];
        let arguments: Vec<&str> = items(&container["args"]).iter().map(text).collect();
        assert!(!arguments.is_empty() && accepts(&arguments), "{arguments:?}");
    }
}

#[test]
fn each_released_chart_value_has_an_effect() {
    let (chart, all) = (repository_file("deploy"), released("values-changed.yaml"));
    let with_all = render(&chart, &all);
    assert_the_binary_accepts(&with_all);
    for pointer in leaves(&all, "") {
        let mut others = all.clone();
        let removal = serde_json::json!([{"op": "remove", "path": pointer}]);
        json_patch::patch(&mut others, &serde_json::from_value::<json_patch::Patch>(removal).unwrap())
            .unwrap();
        assert!(render(&chart, &others) != with_all, "{pointer} changes nothing");
    }
}

/// `helm upgrade --reuse-values` renders the new templates with the old chart's defaults, so a new
/// value is absent.
#[test]
fn the_chart_renders_with_only_the_released_defaults() {
    let copy = tempfile::tempdir().unwrap();
    let chart = repository_file("deploy");
    for entry in walkdir::WalkDir::new(&chart) {
        let entry = entry.unwrap();
        let target = copy.path().join(entry.path().strip_prefix(&chart).unwrap());
        if entry.file_type().is_dir() {
            std::fs::create_dir_all(target).unwrap();
        } else if entry.path() != chart.join("values.yaml") {
            std::fs::copy(entry.path(), target).unwrap();
        }
    }
    assert_the_binary_accepts(&render(copy.path(), &released("values.yaml")));
}
