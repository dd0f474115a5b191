//! Whether `ray start` will accept a node's port flags, each taken by itself.

use crate::api::rules;
use crate::mesh::report::{NodeLocation, Report, nearest};
use crate::model::kuberay::Split;
use crate::model::ray::{Flag, NodeKind, RayVersion};

/// Ray refuses a worker port below this.
const LOWEST_WORKER_PORT: u16 = 1024;

/// `must_be_declared` says whether calls to a port that no Service declares would be plaintext.
pub fn check(report: &mut Report, location: &NodeLocation, must_be_declared: bool) {
    let split = match &location.group {
        Some((group, _)) => group.split_params.as_slice(),
        None => &[],
    };
    for &(flag, split) in split {
        split_value(report, location, flag, split);
    }
    for (flag, text) in location
        .node
        .flags
        .iter()
        .filter(|(flag, _)| flag.is_about_ports())
    {
        if split.iter().all(|&(other, _)| other != flag) {
            value(report, location, flag, text, must_be_declared);
        }
        missing_from_ray(report, location, flag);
    }
    for name in &location.node.flags.misspelt {
        misspelt(report, location, name);
    }
}

fn split_value(report: &mut Report, location: &NodeLocation, flag: Flag, split: Split) {
    let outcome = match split {
        Split::StrayWord => "splits it into several words, and `ray start` will abort",
        Split::EndOfCommand => "ends `ray start` inside it, and the flags after it are lost",
    };
    let message = format!(
        "KubeRay does not quote the {} of {location}, so the shell {outcome}.",
        flag.name()
    );
    let fix = "Write the value with nothing but digits and commas.";
    report.add_if_certain_or_warn(
        split == Split::StrayWord,
        &rules::NOT_A_PORT,
        &location.flag_path(flag),
        &message,
        fix,
    );
}

fn value(
    report: &mut Report,
    location: &NodeLocation,
    flag: Flag,
    value: &str,
    must_be_declared: bool,
) {
    let (name, path) = (flag.name(), location.flag_path(flag));
    let is_list = flag == Flag::WorkerPortList;
    if value.contains(['$', '`']) || (value.trim() == "0" && !is_list) {
        if must_be_declared {
            let message = format!(
                "The {name} of {location} is not known before Ray runs, so no Service can declare it, and STRICT will refuse calls to it."
            );
            report.add(&rules::PORT_UNPINNED, &path, message);
        }
        return;
    }
    let is_for_workers = is_list || matches!(flag, Flag::MinWorkerPort | Flag::MaxWorkerPort);
    let lowest = if is_for_workers {
        LOWEST_WORKER_PORT
    } else {
        1
    };
    let entries: Vec<&str> = if is_list {
        value.split(',').collect()
    } else {
        vec![value]
    };
    if let Some(bad) = entries
        .iter()
        .find(|entry| !entry.trim().parse::<u16>().is_ok_and(|port| port >= lowest))
    {
        let expected = if is_list {
            "numbers with commas between, each"
        } else {
            "a number"
        };
        let message = format!(
            "The {name} of {location} has `{bad}`, which is not a port, so Ray will not start."
        );
        report.add_with_fix(
            &rules::NOT_A_PORT,
            &path,
            message,
            format!("Give {expected} from {lowest} to 65535."),
        );
    } else if is_list
        && location
            .ray_ports
            .workers
            .given()
            .is_some_and(|ports| ports.len() < entries.len())
    {
        let message =
            format!("The {name} of {location} names a port twice, so `ray start` will abort.");
        report.add_with_fix(
            &rules::PORT_USED_TWICE,
            &path,
            message,
            "Remove the repeat.",
        );
    }
}

fn missing_from_ray(report: &mut Report, location: &NodeLocation, flag: Flag) {
    let name = flag.name();
    let (cause, is_certain) = match location.node.version {
        _ if flag == Flag::Port && location.node.kind == NodeKind::Worker => {
            (format!("Only a head takes --{name}"), true)
        }
        RayVersion::Certain(ray) if !flag.is_in(ray) => {
            (format!("Ray {ray} has no --{name}"), true)
        }
        RayVersion::Claimed(ray) if !flag.is_in(ray) => (
            format!("rayVersion says {ray}, which has no --{name}"),
            false,
        ),
        _ => return,
    };
    let message = format!("{cause}, so `ray start` will abort in {location}.");
    let path = location.flag_path(flag);
    report.add_if_certain_or_warn(
        is_certain,
        &rules::FLAG_NOT_IN_RAY,
        &path,
        &message,
        "Remove the flag.",
    );
}

fn misspelt(report: &mut Report, location: &NodeLocation, name: &str) {
    let version = location.node.version;
    let known_releases = RayVersion::OLDEST_SUPPORTED..RayVersion::FIRST_UNKNOWN;
    let is_certain = matches!(version, RayVersion::Certain(ray) if known_releases.contains(&ray));
    let real =
        Flag::about_ports().filter(|flag| version.best_guess().is_none_or(|ray| flag.is_in(ray)));
    let fix = format!(
        "Did you mean `{}`?",
        nearest(&name.replace('_', "-"), real.map(Flag::name))
    );
    let who = if is_certain {
        "This Ray has no"
    } else {
        "No Ray that raymesh knows has"
    };
    let message = format!("{who} --{name}, so `ray start` will abort in {location}.");
    report.add_if_certain_or_warn(
        is_certain,
        &rules::FLAG_NOT_IN_RAY,
        &location.unknown_flag_path(name),
        &message,
        &fix,
    );
}
