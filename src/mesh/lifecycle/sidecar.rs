//! Makes a Pod and its sidecar start and stop in the right order.
//!
//! Istio's injector may run before or after raymesh, and raymesh is reinvoked after it. Annotations
//! that only the injector reads are therefore set in the first invocation, and the other changes
//! are made in the last.

use compact_str::CompactString;
use serde_json::json;

use crate::api::Choice;
use crate::mesh::mode::Plan;
use crate::mesh::names::Variable;
use crate::mesh::peers::retries_connects;
use crate::mesh::ports::{Ports, head_refuses_plaintext};
use crate::model::istio::{PROXY_CONTAINER, sidecar};
use crate::model::k8s::{Container, JsonPatch, Pod};
use crate::model::kuberay::GCS_WAIT;
use crate::model::ray::{NodeKind, RayPorts, Role, StartCommand};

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
            containers
                .iter()
                .enumerate()
                .find(|(_, container)| container.name == PROXY_CONTAINER)
        };
        match (find(&pod.spec.init_containers), find(&pod.spec.containers)) {
            (Some((index, proxy)), _) => Self::Native(index, proxy),
            (_, Some((index, proxy))) => Self::Classic(index, proxy),
            _ => Self::Absent,
        }
    }

    /// The field of the Pod's spec that lists the proxy, its index there, and the proxy itself.
    pub fn location(self) -> Option<(&'static str, usize, &'a Container)> {
        match self {
            Self::Absent => None,
            Self::Native(index, proxy) => Some(("initContainers", index, proxy)),
            Self::Classic(index, proxy) => Some(("containers", index, proxy)),
        }
    }
}

/// The value that one of the injector's annotations should have, given the one that raymesh wants.
/// The Pod's own value wins, and once the injector has run a new one would be untrue.
pub fn injector_annotation<'a>(
    pod: &'a Pod,
    name: &str,
    wanted: Option<&'a str>,
) -> Option<&'a str> {
    match (pod.metadata.annotation(name), Proxy::of(pod)) {
        (None, Proxy::Absent) => wanted,
        (own, _) => own,
    }
}

/// The value that the annotation [`sidecar::NATIVE`] should have.
pub fn native_annotation(pod: &Pod, cluster_has_native: bool) -> Option<&str> {
    injector_annotation(pod, sidecar::NATIVE, cluster_has_native.then_some("true"))
}

/// Sets the sidecar's environment. It disables the idle timeout, since Ray's connections can be
/// silent for a whole epoch, and keeps a classic sidecar up while Ray drains, which takes longer
/// than the default five seconds. The other variables tell the EnvoyFilter which sidecars are
/// workers', which reclaim ports, which retry connects, and which log them.
pub fn configure(
    ops: &mut JsonPatch,
    pod: &Pod,
    kind: NodeKind,
    ray_ports: &RayPorts,
    plan: &Plan,
) {
    let injected = Proxy::of(pod);
    let Some((list, index, proxy)) = injected.location() else {
        return;
    };
    let ports = spared_ports(ray_ports);
    let mut settings = vec![(sidecar::IDLE_TIMEOUT, "0s")];
    if matches!(injected, Proxy::Classic(..)) {
        settings.push((sidecar::EXIT_WHEN_UNUSED, "true"));
    }
    if kind == NodeKind::Worker {
        settings.push((sidecar::RAY_WORKER, "true"));
    }
    if plan.transport().has_envoy_filter() {
        settings.push((sidecar::RECLAIM, "true"));
    }
    if retries_connects(plan) {
        settings.extend([
            (sidecar::RETRY_CONNECT, sidecar::RETRY_EXCEPT_RAY),
            (sidecar::RAY_PORTS, &ports),
        ]);
    }
    if let Some(format) = plan.peer_access_log() {
        settings.push((sidecar::ACCESS_LOG, format.word()));
    }
    // A setting in the Pod's own annotation is the user's, and is kept. Any other existing value is
    // a mesh-wide default, and is overridden.
    let own_settings = pod
        .metadata
        .annotation(sidecar::PROXY_CONFIG)
        .unwrap_or_default();
    let wanted = settings.iter().filter(|(name, value)| {
        !own_settings.contains(name) && proxy.env_literal(name) != Some(value)
    });
    let variable = |&(name, value)| Variable { name, value };
    let env = ["spec", list, &index.to_string(), "env"];
    if proxy.env.is_empty() {
        return ops.add_all(&env, &Vec::from_iter(wanted.map(variable)));
    }
    for setting in wanted {
        match proxy.env_index(setting.0) {
            Some(position) => ops.replace(
                &[&env[..], &[&position.to_string()]].concat(),
                variable(setting),
            ),
            None => ops.add_env(list, index, variable(setting)),
        }
    }
}

/// The value of [`sidecar::RAY_PORTS`]. A worker range that is not known is written as an empty
/// one.
fn spared_ports(ray_ports: &RayPorts) -> String {
    let workers = ray_ports.workers.possible();
    let (first, last) = match (workers.runs().next(), workers.runs().last()) {
        (Some(lowest), Some(highest)) => (*lowest.start(), *highest.end()),
        _ => (1, 0),
    };
    let fixed = Vec::from_iter(ray_ports.fixed_between_nodes().iter());
    json!({sidecar::FIXED_PORTS_KEY: fixed, sidecar::WORKER_PORTS_KEY: [first, last]}).to_string()
}

/// With a classic sidecar, moves the wait for the GCS into Ray's container, since an init container
/// would send plaintext and always be refused. The head waits for its proxy instead.
pub fn start_after_proxy(
    ops: &mut JsonPatch,
    pod: &Pod,
    plan: &Plan,
    ports: &Ports,
    command: &mut StartCommand,
) {
    let has_classic = match Proxy::of(pod) {
        Proxy::Native(..) => return,
        Proxy::Absent if native_annotation(pod, plan.has_native_sidecars()) == Some("true") => {
            return;
        }
        Proxy::Absent => false,
        Proxy::Classic(..) => true,
    };
    // Another webhook may have moved raymesh's script into the args, behind a program of its own.
    if command.args.iter().any(|word| word == WRAPPER) {
        return;
    }
    let gcs_wait = pod
        .spec
        .init_containers
        .iter()
        .enumerate()
        .find(|(_, container)| container.name == GCS_WAIT);
    if let Some((index, wait)) = gcs_wait {
        let was_moved = match wait.args.as_slice() {
            // Reuse KubeRay's own shell and script, which have the path of `ray` and the head's
            // address.
            [script] => wrap(
                command.command.to_mut(),
                &wait.command,
                &format!("({script}\n) && {}", StartCommand::HAND_OVER),
            ),
            _ => false,
        };
        // Ray may exit without the wait, so one that cannot be moved goes only if it could never
        // end.
        if was_moved || head_refuses_plaintext(plan, ports, Role::Gcs) {
            ops.remove(&["spec", "initContainers", &index.to_string()]);
        }
    } else if has_classic && runs_bash(&command.command) {
        wrap(
            command.command.to_mut(),
            &bash(),
            &format!("{}\n{}", sidecar::AWAIT_READY, StartCommand::HAND_OVER),
        );
    }
}

/// With a classic sidecar, makes a Job's Pod wait for its proxy, and stop the proxy when it
/// finishes.
pub fn finish_with_proxy(ops: &mut JsonPatch, pod: &Pod) {
    let mut containers = pod.spec.containers.iter().enumerate();
    let (Proxy::Classic(..), Some((index, main))) = (
        Proxy::of(pod),
        containers.find(|(_, container)| container.name != PROXY_CONTAINER),
    ) else {
        return;
    };
    // A container that will be restarted still needs the proxy.
    let unless_retried = if pod.spec.restart_policy == "Never" {
        ""
    } else {
        "((status)) || "
    };
    let script = format!(
        "{}\n\"$@\"; status=$?\n{unless_retried}{}\nexit $status",
        sidecar::AWAIT_READY,
        sidecar::QUIT
    );
    if main.args.iter().any(|word| word == WRAPPER) {
        return;
    }
    let mut command = main.command.clone();
    // Wrap only a command that implies bash. Ray's images have it; KubeRay's light-weight submitter
    // lacks it.
    if runs_bash(&command)
        || command
            .first()
            .is_some_and(|program| ["ray", "python"].contains(&program.as_str()))
    {
        wrap(&mut command, &bash(), &script);
    }
    if command != main.command {
        ops.add(
            &["spec", "containers", &index.to_string(), "command"],
            command,
        );
    }
}

fn bash() -> [CompactString; 2] {
    ["/bin/bash", "-c"].map(CompactString::from)
}

fn runs_bash(command: &[CompactString]) -> bool {
    command
        .first()
        .is_some_and(|program| program.rsplit('/').next() == Some("bash"))
}

/// Wraps `command` in `script`, passing it as arguments so that it stays byte for byte the same.
/// Returns whether it did. An image's own entry point cannot be wrapped, since the Pod's spec does
/// not show it.
fn wrap(command: &mut Vec<CompactString>, shell: &[CompactString], script: &str) -> bool {
    if command.is_empty() || shell.is_empty() || command.iter().any(|word| word == WRAPPER) {
        return false;
    }
    command.splice(
        0..0,
        shell
            .iter()
            .cloned()
            .chain([script, WRAPPER].map(CompactString::from)),
    );
    true
}
