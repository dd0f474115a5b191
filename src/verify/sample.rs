//! Which of a cluster's Pods are tried.

use std::collections::BTreeMap;
use std::net::IpAddr;

use k8s_openapi::api::core::v1::Pod;

use crate::mesh::snapshot::RayPod;
use crate::model::kuberay::GCS_WAIT;
use crate::model::ray::{NodeKind, RayNode};

/// A Pod in which a probe can run.
#[derive(Debug)]
pub struct Candidate {
    pub pod: RayPod,
    pub ip: IpAddr,
    /// The container to exec into. It is Ray's, or for a worker that still waits for the GCS, the init
    /// container that has Ray's image.
    pub container: String,
}

pub struct Sample {
    pub head: Option<Candidate>,
    pub workers: Vec<Candidate>,
    /// The number of living Pods, whether or not they were chosen.
    pub total: usize,
    /// The name of each living Pod, by its addresses.
    pub names: BTreeMap<IpAddr, String>,
}

impl Sample {
    pub fn of(pods: &[Pod], most_workers: usize) -> Self {
        let living = Vec::from_iter(
            pods.iter()
                .filter_map(read)
                .filter(|(pod, _)| pod.is_living()),
        );
        let total = living.len();
        let mut names = BTreeMap::new();
        for (pod, _) in &living {
            names.extend(pod.addresses.iter().map(|&ip| (ip, pod.name.to_string())));
        }
        let candidates = living.into_iter().filter_map(|(pod, container)| {
            Some(Candidate {
                ip: *pod.addresses.first()?,
                container: container?,
                pod,
            })
        });
        let (mut heads, workers): (Vec<_>, _) =
            candidates.partition(|node| node.pod.setup.kind == NodeKind::Head);
        Self {
            head: heads.pop(),
            workers: choose(workers, most_workers),
            total,
            names,
        }
    }
}

/// The Pod, and its running container that has Ray's Python.
fn read(pod: &Pod) -> Option<(RayPod, Option<String>)> {
    let view = serde_json::to_value(pod)
        .and_then(serde_json::from_value)
        .ok()?;
    let (_, ray) = RayNode::ray_container(&view)?;
    let status = pod.status.as_ref()?;
    let mut statuses = status
        .container_statuses
        .iter()
        .chain(&status.init_container_statuses)
        .flatten();
    let running = statuses.find(|container| {
        [ray.name.as_str(), GCS_WAIT].contains(&container.name.as_str())
            && container
                .state
                .as_ref()
                .is_some_and(|state| state.running.is_some())
    });
    Some((
        RayPod::read(&view)?,
        running.map(|container| container.name.clone()),
    ))
}

/// Picks up to `most` workers, round-robin across the groups. In each group the newest and the oldest Pods
/// come first, since their sidecars differ most. A worker that is still starting proves nothing, so unready
/// workers are picked only if none is ready.
fn choose(mut workers: Vec<Candidate>, most: usize) -> Vec<Candidate> {
    if workers.iter().any(|node| node.pod.is_ready) {
        workers.retain(|node| node.pod.is_ready);
    }
    workers.sort_by(|one, other| {
        (&one.pod.created, &one.pod.name).cmp(&(&other.pod.created, &other.pod.name))
    });
    let mut groups = BTreeMap::<String, Vec<Candidate>>::new();
    for node in workers {
        groups
            .entry(node.pod.setup.group.clone())
            .or_default()
            .push(node);
    }
    let mut ranked = Vec::new();
    for group in groups.into_values() {
        let last = group.len() - 1;
        ranked.extend(
            group
                .into_iter()
                .enumerate()
                .map(|(age, node)| ((2 * (last - age)).min(2 * age + 1), node)),
        );
    }
    ranked.sort_by_key(|&(turn, _)| turn);
    ranked
        .into_iter()
        .take(most)
        .map(|(_, node)| node)
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::scenario::Scenario;

    fn worker(name: &str, is_ready: bool) -> Pod {
        let mut pod = Scenario::new("").new_pod("worker");
        let (group, day) = name.split_once('-').unwrap();
        pod["metadata"]["name"] = name.into();
        pod["metadata"]["labels"]["ray.io/group"] = group.into();
        pod["metadata"]["creationTimestamp"] = format!("2026-01-0{day}T00:00:00Z").into();
        pod["spec"]["containers"][0]["resources"].take();
        let running =
            json!([{"name": if is_ready { "ray" } else { GCS_WAIT }, "state": {"running": {}}}]);
        pod["status"] = json!({
            "podIP": "10.0.0.1",
            "conditions": [{"type": "Ready", "status": if is_ready { "True" } else { "False" }}],
            (if is_ready { "containerStatuses" } else { "initContainerStatuses" }): running,
        });
        serde_json::from_value(pod).unwrap()
    }

    fn chosen(sample: &Sample) -> Vec<&str> {
        sample.workers.iter().map(|node| &*node.pod.name).collect()
    }

    #[test]
    fn every_group_is_sampled_at_both_ends() {
        let mut pods = Vec::from(
            ["cpu-1", "cpu-2", "cpu-3", "cpu-4", "gpu-1", "gpu-2"].map(|name| worker(name, true)),
        );
        pods.push(worker("cpu-5", false));
        let sample = Sample::of(&pods, 4);
        assert_eq!(
            (chosen(&sample), sample.total),
            (vec!["cpu-4", "gpu-2", "cpu-1", "gpu-1"], 7)
        );
    }

    #[test]
    fn workers_that_all_wait_for_the_gcs_are_tried_from_there() {
        let sample = Sample::of(&[worker("cpu-1", false)], 4);
        assert_eq!(
            (chosen(&sample), sample.workers[0].container.as_str()),
            (vec!["cpu-1"], GCS_WAIT)
        );
    }
}
