//! Checks the names and values of raymesh's own annotations.

use crate::api::annotations::{
    ACCESS, ALLOW, IGNORE, KEEP_SOURCE_ADDRESS, KNOWN, LEVEL, NAMES, PROTOCOLS, RETRY_CONNECT,
    SIDECAR_CPU, WORKER_PORTS,
};
use crate::api::{
    Access, Choice, KeepSourceAddress, Level, NameStyle, Principal, Protocol, SidecarCpu,
    annotations, rules,
};
use crate::mesh::mode::plan::Plan;
use crate::mesh::report::{NodeLocation, Report, key, nearest};
use crate::model::k8s::Map;
use crate::model::kuberay::{Paths, Workload, WorkloadKind};

pub fn check(report: &mut Report, workload: &Workload, plan: &Plan, locations: &[NodeLocation]) {
    let mut own = &workload.meta.annotations;
    check_values(report, own, Paths::RAY_CLUSTER.annotations);
    if workload.kind == WorkloadKind::RayCronJob {
        not_passed_on(report, workload);
        if let Some(cluster) = &workload.cluster {
            own = &cluster.meta.annotations;
            check_values(report, own, workload.paths.annotations);
        }
    }
    on_templates(report, workload, locations);

    // A bad value on the Namespace is only a warning, since whoever applies this resource may not
    // be able to edit the Namespace.
    let inherited = plan
        .snapshot
        .namespace
        .iter()
        .flat_map(|meta| &meta.annotations)
        .filter(|(name, _)| *name == ACCESS || !own.contains_key(*name));
    for (name, (fault, fix)) in
        inherited.filter_map(|(name, value)| Some((name, fault(name, value.trim())?)))
    {
        report.add_with_fix(
            &rules::ANNOTATION_UNUSED,
            "metadata.namespace",
            format!("In the Namespace's {name}, {fault}."),
            fix,
        );
    }
}

fn check_values(report: &mut Report, annotations: &Map, parent: &str) {
    for (name, value) in annotations
        .iter()
        .filter(|(name, _)| name.starts_with(annotations::PREFIX))
    {
        let path = key(parent, name);
        if !KNOWN.contains(&name.as_str()) {
            let fix = format!("Did you mean {}?", nearest(name, KNOWN));
            report.add_with_fix(
                &rules::ANNOTATION_UNUSED,
                &path,
                format!("raymesh has no annotation {name}."),
                fix,
            );
        } else if let Some((fault, fix)) = fault(name, value.trim()) {
            report.add_with_fix(
                &rules::BAD_ANNOTATION,
                &path,
                format!("In {name}, {fault}."),
                fix,
            );
        }
    }
}

/// Reports raymesh's annotations on a Pod template, where Istio's go. Each is about a whole
/// cluster.
fn on_templates(report: &mut Report, workload: &Workload, locations: &[NodeLocation]) {
    let fix = if workload.paths == Paths::OLDER_RAY_CRON_JOB {
        "Put it on the Namespace.".to_owned()
    } else {
        format!("Move it to the resource's {}.", workload.paths.annotations)
    };
    for location in locations {
        for name in KNOWN
            .into_iter()
            .filter(|&name| location.node.annotations.contains_key(name))
        {
            let path = key(&location.pod_path("metadata.annotations"), name);
            let message = format!("{name} has no effect on the Pod template of {location}.");
            report.add_with_fix(&rules::ANNOTATION_UNUSED, &path, message, &fix);
        }
    }
}

fn not_passed_on(report: &mut Report, cron_job: &Workload) {
    let fix = if cron_job.paths == Paths::OLDER_RAY_CRON_JOB {
        "Put it on the Namespace.".to_owned()
    } else {
        format!("Move it to {}.", cron_job.paths.annotations)
    };
    for name in KNOWN
        .into_iter()
        .filter(|&name| name != IGNORE && cron_job.meta.annotation(name).is_some())
    {
        let message = format!("KubeRay does not pass {name} on to a RayCronJob's clusters.");
        report.add_with_fix(
            &rules::ANNOTATION_UNUSED,
            &key(Paths::RAY_CLUSTER.annotations, name),
            message,
            &fix,
        );
    }
}

/// What is wrong with a value, and the fix.
fn fault(name: &str, value: &str) -> Option<(String, String)> {
    match name {
        LEVEL => not_among(value, "a level", words::<Level>().chain(["auto"])),
        NAMES => not_among(value, "a kind of name", words::<NameStyle>()),
        WORKER_PORTS if annotations::worker_count(value).is_none() => Some((
            format!("`{value}` is not a count of ports"),
            "Give a number from 2 up, such as 200.".to_owned(),
        )),
        PROTOCOLS => {
            let entry = annotations::entries(value)
                .find(|entry| annotations::port_protocol(entry).is_none())?;
            let misspelt = entry
                .split_once('=')
                .and_then(|(_, word)| not_among(word.trim(), "a protocol", words::<Protocol>()));
            misspelt.or(Some((
                format!("`{entry}` is not a port and a protocol"),
                "Write it as 9100=http,7000=tcp.".to_owned(),
            )))
        }
        RETRY_CONNECT => not_among(value, "true or false", ["true", "false"].into_iter()),
        KEEP_SOURCE_ADDRESS => not_among(value, "head, all or none", words::<KeepSourceAddress>()),
        SIDECAR_CPU if SidecarCpu::parse(value).is_none() => Some((
            format!("`{value}` is not a sidecar's CPU request"),
            format!(
                "Give a quantity from 1m to {}, such as 500m or \"2\". Or give auto, or \"off\".",
                SidecarCpu::LARGEST
            ),
        )),
        ACCESS => not_among(value, "a kind of access", words::<Access>()),
        ALLOW => {
            let entry =
                annotations::entries(value).find(|entry| entry.parse::<Principal>().is_err())?;
            Some((
                format!("`{entry}` is neither a namespace nor a ServiceAccount"),
                "Write it as notebooks,gateways/ingress.".to_owned(),
            ))
        }
        IGNORE => {
            // Accept any well-formed code, since a later release may have codes that this one
            // lacks.
            let is_a_code = |entry: &str| {
                rules::rule_coded(entry).is_some()
                    || (entry.len() == 5
                        && entry
                            .strip_prefix("RM")
                            .is_some_and(|number| number.parse::<u16>().is_ok()))
            };
            let entry = annotations::entries(value).find(|entry| !is_a_code(entry))?;
            not_among(
                entry,
                "a finding's code",
                rules::RULES.iter().map(|rule| rule.code),
            )
        }
        _ => None,
    }
}

fn words<C: Choice>() -> impl Iterator<Item = &'static str> + Clone {
    C::ALL.iter().map(|choice| choice.word())
}

fn not_among(
    value: &str,
    what: &str,
    right: impl Iterator<Item = &'static str> + Clone,
) -> Option<(String, String)> {
    if right.clone().any(|word| word == value) {
        return None;
    }
    Some((
        format!("`{value}` is not {what}"),
        format!("Did you mean `{}`?", nearest(value, right)),
    ))
}
