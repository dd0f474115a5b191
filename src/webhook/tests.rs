//! Properties of admission, on generated clusters. The seed is fixed, so a failure repeats.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::FutureExt;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::mutate::mutate;
use super::state::Webhook;
use super::wire::{Request, Verdict};
use crate::cache::{Index, Key, Kind};
use crate::mesh::cluster::ClusterPlan;
use crate::mesh::snapshot::Settings;
use crate::model::istio::RESERVED_PORTS;

const UNKNOWN: &str = "fromTheFuture";

#[derive(Clone, Debug)]
struct Group {
    name: String,
    hosts: u32,
    cpus: u32,
    /// The ports of Ray's container and of one beside it.
    ports: (Vec<u16>, Vec<u16>),
    object_manager: Option<u16>,
    /// What comes before `ray start`.
    prefix: String,
    is_ray_second: bool,
}

#[derive(Clone, Debug)]
struct Cluster {
    name: String,
    level: &'static str,
    names: &'static str,
    /// The first is the head's.
    groups: Vec<Group>,
}

/// Generates ports, mostly in the ranges from which the plan prefers to choose its own.
fn port() -> impl Strategy<Value = u16> {
    prop_oneof![6380..6390_u16, 10002..10400_u16, 1024..=u16::MAX]
}

fn group() -> impl Strategy<Value = Group> {
    let name = prop_oneof![
        "[ab](-[01])?",
        "[a-zA-Z0-9][a-zA-Z0-9._-]{0,62}",
        "x{60}[a-c]"
    ];
    let ports = || prop::collection::vec(port(), 0..3);
    let prefix =
        select(&["", "echo 'ray start'; ", "echo it's && ", "# é\n"][..]).prop_map(str::to_owned);
    (
        name,
        1..3_u32,
        0..400_u32,
        (ports(), ports()),
        prop::option::of(7000..7004_u16),
        prefix,
        any::<bool>(),
    )
        .prop_map(
            |(name, hosts, cpus, ports, object_manager, prefix, is_ray_second)| Group {
                name,
                hosts,
                cpus,
                ports,
                object_manager,
                prefix,
                is_ray_second,
            },
        )
}

fn cluster() -> impl Strategy<Value = Cluster> {
    let (levels, names) = (
        select(&["plain", "mtls", "l7"][..]),
        select(&["stable", "unique", "dashed-ip"][..]),
    );
    (
        "[a-z0-9][a-z0-9.-]{0,62}",
        levels,
        names,
        prop::collection::vec(group(), 1..5),
    )
        .prop_map(|(name, level, names, mut groups)| {
            let mut seen = BTreeSet::new();
            groups.retain(|group| seen.insert(group.name.clone()));
            Cluster {
                name,
                level,
                names,
                groups,
            }
        })
}

impl Group {
    fn containers(&self) -> [Value; 2] {
        let container = |name, ports: &[u16]| json!({"name": name, UNKNOWN: 1, "ports": ports.iter().map(|port| json!({"containerPort": port})).collect::<Vec<_>>()});
        [
            container("ray", &self.ports.0),
            container("other", &self.ports.1),
        ]
    }

    fn params(&self) -> Vec<(&'static str, String)> {
        let object_manager = self
            .object_manager
            .map(|port| ("object-manager-port", port.to_string()));
        [("num-cpus", self.cpus.to_string())]
            .into_iter()
            .chain(object_manager)
            .collect()
    }

    fn spec(&self) -> Value {
        let params: serde_json::Map<_, _> = self
            .params()
            .into_iter()
            .map(|(name, value)| (name.to_owned(), value.into()))
            .collect();
        json!({"groupName": self.name, "replicas": 2, "numOfHosts": self.hosts, "rayStartParams": params, "template": {"spec": {"containers": self.containers()}}})
    }

    fn pod(&self, cluster: &str, node_type: &str) -> Value {
        let flags: Vec<String> = self
            .params()
            .iter()
            .map(|(name, value)| format!("--{name}={value}"))
            .collect();
        let generated = format!("ray start --metrics-export-port=8080 {}", flags.join(" "));
        let mut containers = self.containers();
        containers[0]["command"] = json!(["/bin/bash", "-c", "--"]);
        containers[0]["args"] = json!([format!("{}{generated}", self.prefix)]);
        containers[0]["env"] =
            json!([{"name": "KUBERAY_GEN_RAY_START_CMD", "value": generated, UNKNOWN: 1}]);
        containers.rotate_left(self.is_ray_second.into());
        let owner = json!({"apiVersion": "ray.io/v1", "kind": "RayCluster", "name": cluster, "controller": true});
        let labels = json!({"ray.io/cluster": cluster, "ray.io/node-type": node_type, "ray.io/group": self.name});
        json!({UNKNOWN: 1, "metadata": {UNKNOWN: 1, "labels": labels, "ownerReferences": [owner]}, "spec": {UNKNOWN: 1, "containers": containers}})
    }
}

impl Cluster {
    fn index(&self, pods: &[Value]) -> Index {
        let groups: Vec<Value> = self.groups.iter().map(Group::spec).collect();
        let annotations = json!({"raymesh.dev/level": self.level, "raymesh.dev/names": self.names});
        let manifest = json!({
            "metadata": {"name": self.name, "namespace": "ml", "annotations": annotations},
            "spec": {"headGroupSpec": groups[0], "workerGroupSpecs": groups[1..]},
        });
        let mut index = Index::default();
        let mut add = |kind: Kind, name: &str, json: &Value| {
            index.set(
                kind,
                &Key::new("ml", name),
                kind.decode(&json.to_string()).unwrap(),
            )
        };
        add(Kind::RayCluster, &self.name, &manifest);
        for pod in pods {
            add(Kind::Pod, pod["metadata"]["name"].as_str().unwrap(), pod);
        }
        index
    }

    /// Admits the head and two replicas of each group, one Pod after another.
    fn admit_all(&self) -> Vec<(&Group, Value, Value)> {
        let mut admitted: Vec<(&Group, Value, Value)> = Vec::new();
        for (index, group) in self.groups.iter().enumerate() {
            for _ in 0..if index == 0 { 1 } else { 2 * group.hosts } {
                let mut pod = group.pod(&self.name, if index == 0 { "head" } else { "worker" });
                pod["metadata"]["name"] = admitted.len().to_string().into();
                let earlier: Vec<Value> = admitted.iter().map(|(_, _, pod)| pod.clone()).collect();
                let after = admit(self.index(&earlier), "Pod", &pod);
                admitted.push((group, pod, after));
            }
        }
        admitted
    }
}

/// Returns the object after mutation. Panics if the patch does not apply.
fn admit(index: Index, kind: &str, object: &Value) -> Value {
    let request = json!({"uid": "u", "kind": {"kind": kind}, "namespace": "ml", "operation": "CREATE", "object": object});
    let body =
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})
            .to_string();
    let webhook = Webhook::offline(index, Arc::default()).unwrap();
    let mut object = object.clone();
    if let Verdict::Patched(ops) = mutate(&webhook, &Request::parse(body.as_bytes()).unwrap())
        .now_or_never()
        .unwrap()
    {
        let before = object.clone();
        json_patch::patch(&mut object, &ops.into_patch()).unwrap();
        assert_ne!(object, before, "the patch changes nothing");
    }
    object
}

fn flag_ports(pod: &Value) -> Vec<u16> {
    let ray = pod["spec"]["containers"]
        .as_array()
        .unwrap()
        .iter()
        .find(|container| container["name"] == "ray")
        .unwrap();
    let flags: Vec<(&str, &str)> = ray["args"][0]
        .as_str()
        .unwrap()
        .split(' ')
        .filter_map(|word| word.split_once('='))
        .collect();
    let number = |wanted| {
        flags
            .iter()
            .find(|(name, _)| *name == wanted)
            .unwrap()
            .1
            .parse::<u16>()
            .unwrap()
    };
    let fixed = flags
        .iter()
        .filter(|(name, _)| name.ends_with("-port") && !name.contains("worker"));
    fixed
        .map(|(_, port)| port.parse().unwrap())
        .chain(number("--min-worker-port")..=number("--max-worker-port"))
        .collect()
}

fn is_dns_label(text: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    (1..=63).contains(&text.len()) && text.chars().all(is_allowed) && text.trim_matches('-') == text
}

/// Every value of a document, by its JSON pointer.
fn pointers(value: &Value, here: &str) -> Vec<String> {
    let children: Vec<(String, &Value)> = match value {
        Value::Object(map) => map
            .iter()
            .map(|(key, child)| (key.replace('/', "~1"), child))
            .collect(),
        Value::Array(list) => list
            .iter()
            .enumerate()
            .map(|(index, child)| (index.to_string(), child))
            .collect(),
        _ => Vec::new(),
    };
    let below = children
        .into_iter()
        .flat_map(|(key, child)| pointers(child, &format!("{here}/{key}")));
    below.chain([here.to_owned()]).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_patch_applies_once_and_keeps_unknown_fields(cluster in cluster()) {
        for (_, before, after) in cluster.admit_all() {
            prop_assert_ne!(&before, &after);
            prop_assert_eq!(&admit(cluster.index(&[]), "Pod", &after), &after);
            for pointer in pointers(&before, "").iter().filter(|pointer| pointer.ends_with(UNKNOWN)) {
                prop_assert_eq!(after.pointer(pointer), before.pointer(pointer));
            }
        }
    }

    #[test]
    fn names_are_valid_and_distinct(cluster in cluster()) {
        let mut seen = BTreeSet::new();
        for (_, _, pod) in cluster.admit_all() {
            let Some(hostname) = pod["spec"]["hostname"].as_str() else {
                prop_assert_eq!(cluster.names, "dashed-ip");
                continue;
            };
            let subdomain = pod["spec"]["subdomain"].as_str().unwrap();
            prop_assert!(is_dns_label(hostname) && seen.insert(hostname.to_owned()), "{hostname}");
            prop_assert!(is_dns_label(subdomain) && subdomain.starts_with(char::is_alphabetic), "{subdomain}");
        }
    }

    #[test]
    fn ports_never_overlap_and_the_service_has_them(cluster in cluster()) {
        let index = cluster.index(&[]);
        let view = Arc::clone(&index.cluster("ml", &cluster.name).unwrap().cluster);
        let settings: Arc<Settings> = Arc::default();
        let declared = ClusterPlan::new(index.snapshot(&view, &settings), &settings).service_ports.ports;
        prop_assert!(declared.len() <= 1024);
        for (group, _, pod) in cluster.admit_all() {
            let ports = flag_ports(&pod);
            prop_assert_eq!(ports.iter().collect::<BTreeSet<_>>().len(), ports.len());
            for port in ports.into_iter().filter(|&port| Some(port) != group.object_manager && port != 8080) {
                prop_assert!(!RESERVED_PORTS.contains(&port) && ![6379, 8265, 10001, 52365].contains(&port), "{port}");
                prop_assert!(!group.ports.0.contains(&port) && !group.ports.1.contains(&port), "{port}");
                prop_assert_eq!(declared.contains_key(&port), cluster.level == "l7" && port < 10002, "{}", port);
            }
        }
    }

    #[test]
    fn any_script_takes_a_patch_once(cluster in cluster(), script in r#"(ray start|ray|start|bash -c |eval |<<|é|[ '"\\$(){}`;&#\n]){0,24}"#) {
        let mut pod = Group { is_ray_second: false, ..cluster.groups[0].clone() }.pod(&cluster.name, "head");
        pod["spec"]["containers"][0]["args"][0] = script.into();
        let once = admit(cluster.index(&[]), "Pod", &pod);
        prop_assert_eq!(&admit(cluster.index(&[]), "Pod", &once), &once);
    }

    #[test]
    fn a_pod_of_any_shape_gets_a_patch_that_applies_or_none(
        cluster in cluster(),
        place in any::<prop::sample::Index>(),
        junk in select(vec![Value::Null, json!([]), json!({}), json!(""), json!(-1), json!([[]]), json!([{}])]),
    ) {
        let mut pod = cluster.groups[0].pod(&cluster.name, "head");
        let pointer = place.get(&pointers(&pod, "")).clone();
        *pod.pointer_mut(&pointer).unwrap() = junk;
        let once = admit(cluster.index(&[]), "Pod", &pod);
        prop_assert_eq!(&admit(cluster.index(&[]), "Pod", &once), &once);
    }
}
