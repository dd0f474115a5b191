//! Makes a Pod and its sidecar start and stop in the right order.
//!
//! Istio's injector may run before or after raymesh. raymesh is invoked again once it has, so what
//! only the injector reads is asked for in the first pass, and the rest waits for the last.

use compact_str::CompactString;

use super::env::Variable;
use crate::api::Choice;
use crate::istio::{PROXY_CONTAINER, sidecar};
use crate::k8s::{Container, JsonPatch, Pod};
use crate::plan::Plan;
use crate::ray::{GCS_WAIT, NodeKind, StartCommand};

/// The `$0` of a script that raymesh put around a command.
const WRAPPER: &str = "raymesh";

/// A Pod's proxy, as injected so far.
#[derive(Clone, Copy, Debug)]
pub enum Proxy<'a> {
    Absent,
    /// An init container that starts before the others, and stops after them.
    Native(usize, &'a Container),
    /// An ordinary container, which starts after every init container and never exits by itself.
    Classic(usize, &'a Container),
}

impl<'a> Proxy<'a> {
    pub fn of(pod: &'a Pod) -> Self {
        let find = |containers: &'a [Container]| {
            containers.iter().enumerate().find(|(_, container)| container.name == PROXY_CONTAINER)
        };
        match (find(&pod.spec.init_containers), find(&pod.spec.containers)) {
            (Some((index, proxy)), _) => Self::Native(index, proxy),
            (_, Some((index, proxy))) => Self::Classic(index, proxy),
            _ => Self::Absent,
        }
    }
}

/// The value that the annotation [`sidecar::NATIVE`] should have.
pub fn native_annotation(pod: &Pod, cluster_has_native: bool) -> Option<&str> {
    let may_ask = cluster_has_native && matches!(Proxy::of(pod), Proxy::Absent);
    pod.metadata.annotation(sidecar::NATIVE).or(may_ask.then_some("true"))
}

/// Ray holds connections that are silent for a whole epoch, and drains for longer than the five
/// seconds that a classic sidecar lasts. The EnvoyFilter has to tell a worker from the head, and which
/// sidecars retry connects and log them.
pub fn configure(ops: &mut JsonPatch, pod: &Pod, kind: NodeKind, plan: &Plan) {
    let (list, index, proxy, outlasts_ray) = match Proxy::of(pod) {
        Proxy::Absent => return,
        Proxy::Native(index, proxy) => ("initContainers", index, proxy, true),
        Proxy::Classic(index, proxy) => ("containers", index, proxy, false),
    };
    let settings = [
        Some((sidecar::IDLE_TIMEOUT, "0s")),
        (!outlasts_ray).then_some((sidecar::EXIT_WHEN_UNUSED, "true")),
        (kind == NodeKind::Worker).then_some((sidecar::RAY_WORKER, "true")),
        plan.retries_connects.then_some((sidecar::RETRY_CONNECT, "true")),
        plan.peer_access_log().map(|form| (sidecar::ACCESS_LOG, form.word())),
    ];
    // What the Pod itself says is the user's. Any other value is a default for the whole mesh.
    let own_settings = pod.metadata.annotation(sidecar::PROXY_CONFIG).unwrap_or_default();
    let wanted = settings
        .iter()
        .flatten()
        .filter(|(name, value)| !own_settings.contains(name) && proxy.env_literal(name) != Some(value));
    let variable = |&(name, value)| Variable { name, value };
    let env = ["spec", list, &index.to_string(), "env"];
    if proxy.env.is_empty() {
        return ops.add_all(&env, &Vec::from_iter(wanted.map(variable)));
    }
    for setting in wanted {
        match proxy.env_index(setting.0) {
            Some(position) => ops.replace(&[&env[..], &[&position.to_string()]].concat(), variable(setting)),
            None => ops.add(&[&env[..], &["-"]].concat(), variable(setting)),
        }
    }
}

/// With a classic sidecar, moves the wait for the GCS into Ray's container, since an init container
/// would speak plaintext and never be let in. The head waits for its proxy instead.
pub fn start_after_proxy(
    ops: &mut JsonPatch,
    pod: &Pod,
    cluster_has_native: bool,
    command: &mut StartCommand,
) {
    let has_classic = match Proxy::of(pod) {
        Proxy::Native(..) => return,
        Proxy::Absent if native_annotation(pod, cluster_has_native) == Some("true") => return,
        Proxy::Absent => false,
        Proxy::Classic(..) => true,
    };
    let gcs_wait =
        pod.spec.init_containers.iter().enumerate().find(|(_, container)| container.name == GCS_WAIT);
    if let Some((index, wait)) = gcs_wait {
        ops.remove(&["spec", "initContainers", &index.to_string()]);
        // KubeRay's own shell and script, which know where `ray` and the head are.
        if let Some([script]) = wait.parse_args().as_deref() {
            wrap(
                command.command.to_mut(),
                &wait.command,
                &format!("({script}\n) && {}", StartCommand::HAND_OVER),
            );
        }
    } else if has_classic && runs_bash(&command.command) {
        wrap(
            command.command.to_mut(),
            &bash(),
            &format!("{}\n{}", sidecar::AWAIT_READY, StartCommand::HAND_OVER),
        );
    }
}

/// With a classic sidecar, makes a Job's Pod wait for its proxy, and end it when its work is done.
pub fn finish_with_proxy(ops: &mut JsonPatch, pod: &Pod) {
    let mut containers = pod.spec.containers.iter().enumerate();
    let (Proxy::Classic(..), Some((index, main))) =
        (Proxy::of(pod), containers.find(|(_, container)| container.name != PROXY_CONTAINER))
    else {
        return;
    };
    // A container that will be restarted still needs the proxy.
    let unless_retried = if pod.spec.restart_policy == "Never" { "" } else { "((status)) || " };
    let script = format!(
        "{}\n\"$@\"; status=$?\n{unless_retried}{}\nexit $status",
        sidecar::AWAIT_READY,
        sidecar::QUIT
    );
    let mut command = main.command.clone();
    // Ray's images have bash. The image of KubeRay's light-weight submitter has not.
    if runs_bash(&command)
        || command.first().is_some_and(|program| ["ray", "python"].contains(&program.as_str()))
    {
        wrap(&mut command, &bash(), &script);
    }
    if command != main.command {
        ops.add(&["spec", "containers", &index.to_string(), "command"], command);
    }
}

fn bash() -> [CompactString; 2] {
    ["/bin/bash", "-c"].map(CompactString::from)
}

fn runs_bash(command: &[CompactString]) -> bool {
    command.first().is_some_and(|program| program.rsplit('/').next() == Some("bash"))
}

/// Hands `command` to `script` as its arguments, so that not a byte of it changes. An image's own
/// entry point cannot be wrapped, as we cannot see it.
fn wrap(command: &mut Vec<CompactString>, shell: &[CompactString], script: &str) {
    if !command.is_empty() && !shell.is_empty() && !command.iter().any(|word| word == WRAPPER) {
        command.splice(0..0, shell.iter().cloned().chain([script, WRAPPER].map(CompactString::from)));
    }
}
