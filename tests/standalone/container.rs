//! Runs a Pod's Ray container on this machine, with a stand-in for `ray`.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use rig::objects::{items, ray_container, text};
use serde_json::Value;

const POD_IP: &str = "10.1.2.3";

/// Writes its arguments, each ended by a NUL, on one line.
const STAND_IN: &str = "#!/bin/bash\n{ printf '%s\\0' \"$@\"; echo; } >> \"$CALLS\"\n";

pub struct Run {
    /// The arguments of each call of `ray`.
    pub calls: Vec<Vec<String>>,
    pub stdout: String,
}

pub fn run(pod: &Value) -> Run {
    let folder = tempfile::tempdir().unwrap();
    let (ray, calls) = (folder.path().join("ray"), folder.path().join("calls"));
    // Written by another process: a file that this one holds open cannot be run while another test forks.
    assert!(
        Command::new("bash")
            .args(["-c", "printf %s \"$1\" > \"$0\""])
            .arg(&ray)
            .arg(STAND_IN)
            .status()
            .unwrap()
            .success()
    );
    fs::set_permissions(&ray, fs::Permissions::from_mode(0o755)).unwrap();

    let container = ray_container(pod);
    let mut env = BTreeMap::new();
    for variable in items(&container["env"]) {
        let is_pod_ip = variable["valueFrom"]["fieldRef"]["fieldPath"] == "status.podIP";
        env.insert(
            text(&variable["name"]),
            if is_pod_ip {
                POD_IP.to_owned()
            } else {
                expand(text(&variable["value"]), &env)
            },
        );
    }
    let mut words = items(&container["command"])
        .iter()
        .chain(items(&container["args"]))
        .map(|word| expand(text(word), &env));
    let mut command = Command::new(words.next().unwrap());
    command
        .args(words)
        .env_clear()
        .envs(&env)
        .env("CALLS", &calls);
    let output = command
        .env("PATH", format!("{}:/usr/bin:/bin", folder.path().display()))
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{command:?}: {}",
        String::from_utf8_lossy(&output.stderr)
    );

    let calls = fs::read_to_string(calls).unwrap_or_default();
    let calls = calls
        .lines()
        .map(|line| line.split_terminator('\0').map(str::to_owned).collect())
        .collect();
    Run {
        calls,
        stdout: String::from_utf8(output.stdout).unwrap(),
    }
}

/// Kubernetes replaces `$(NAME)` before any shell sees it.
fn expand(text: &str, env: &BTreeMap<&str, String>) -> String {
    env.iter().fold(text.to_owned(), |text, (name, value)| {
        text.replace(&format!("$({name})"), value)
    })
}

/// The value that Ray takes for a flag: the last.
pub fn value_of<'a>(arguments: &'a [String], flag: &str) -> Option<&'a str> {
    let value_at =
        |(index, word): (usize, &'a String)| match word.strip_prefix("--")?.strip_prefix(flag)? {
            "" => arguments.get(index + 1).map(String::as_str),
            rest => rest.strip_prefix('='),
        };
    arguments.iter().enumerate().rev().find_map(value_at)
}
