//! One cluster, its surroundings and an API server in memory, to which random events happen.
//!
//! Admission, the cache and the planning of writes are the real ones. KubeRay and storage are imitated.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use crate::api::{Access, Level};
use crate::cache::{Key, Kind, StaleKinds};
use crate::controller::pass::{Faults, Observed, Pass};
use crate::controller::writes::Write;
use crate::mesh::snapshot::{Absence, Settings};
use crate::model::istio::IstioKind::{self, *};
use crate::scenario::{
    AMBIENT, INJECTED, OWNED, STRICT, Scenario, UNLABELLED, USERS_CHAIN, neighbour, yaml,
};

/// The most reconciles that a cluster may need to come to rest.
pub const MOST_PASSES: usize = 6;

const WRITTEN: [Kind; 5] = [
    Kind::Service,
    Kind::Istio(DestinationRule),
    Kind::Istio(VirtualService),
    Kind::Istio(EnvoyFilter),
    Kind::Istio(AuthorizationPolicy),
];
const READ: [IstioKind; 7] = [
    PeerAuthentication,
    DestinationRule,
    VirtualService,
    EnvoyFilter,
    Sidecar,
    ServiceEntry,
    AuthorizationPolicy,
];

#[derive(Clone, Debug)]
pub enum Event {
    /// KubeRay creates the head if there is none, and else a worker.
    PodComes,
    /// The same with a sidecar, but past the webhook.
    OlderPodComes,
    PodTerminates(usize),
    PodGoes(usize),
    AllPodsGo,
    NamespaceLabels(&'static str),
    Annotation(&'static str),
    Flag(&'static str),
    Mtls(&'static str),
    /// A stranger's Service takes a port, or gives it up.
    Neighbour(u16, bool),
    UsersChain(bool),
    /// raymesh restarts without the right to read this kind, or gets every right back.
    ReadsFail(Option<IstioKind>),
    /// Writes to this kind fail from now on, by a refusal or otherwise, or all succeed again.
    WritesFail(Option<(Kind, bool)>),
    /// Somebody deletes the cluster's object of this kind.
    ObjectGoes(Kind),
    /// Every object and Pod loses its owner, as in a restore.
    OwnersGo,
}

pub fn event() -> impl Strategy<Value = Event> {
    let flags = vec![
        "none",
        "prefer-l7",
        "envoy-filters",
        "default-level",
        "default-access",
    ];
    let annotations = vec![
        "raymesh.dev/level: null",
        "raymesh.dev/level: l7",
        "raymesh.dev/level: mtls",
        "raymesh.dev/level: plain",
        "raymesh.dev/level: 'off'",
        "raymesh.dev/access: cluster",
        "raymesh.dev/access: null",
        "raymesh.dev/worker-ports: '20'",
        "raymesh.dev/retry-connect: 'false'",
        "raymesh.dev/names: dashed-ip",
    ];
    let failing = (select(&WRITTEN[..]), any::<bool>());
    prop_oneof![
        8 => Just(Event::PodComes),
        3 => Just(Event::OlderPodComes),
        1 => any::<usize>().prop_map(Event::PodTerminates),
        1 => any::<usize>().prop_map(Event::PodGoes),
        1 => Just(Event::AllPodsGo),
        2 => select(vec![INJECTED, INJECTED, AMBIENT, UNLABELLED]).prop_map(Event::NamespaceLabels),
        4 => select(annotations).prop_map(Event::Annotation),
        2 => select(flags).prop_map(Event::Flag),
        2 => select(vec!["STRICT", "PERMISSIVE", "DISABLE"]).prop_map(Event::Mtls),
        1 => (select(vec![6380, 16000, 50051]), any::<bool>()).prop_map(|(port, exists)| Event::Neighbour(port, exists)),
        1 => any::<bool>().prop_map(Event::UsersChain),
        2 => proptest::option::of(select(&READ[..])).prop_map(Event::ReadsFail),
        3 => proptest::option::of(failing).prop_map(Event::WritesFail),
        1 => select(&WRITTEN[..]).prop_map(Event::ObjectGoes),
        1 => Just(Event::OwnersGo),
    ]
}

pub struct World {
    pub scenario: Scenario,
    /// What the API server stores, other than the RayCluster and its Namespace.
    pub objects: BTreeMap<(Kind, String), Value>,
    pub forbidden: Option<IstioKind>,
    pub failing: Option<(Kind, bool)>,
    /// The kinds of which the controller has created an object since the last event.
    pub created: BTreeSet<Kind>,
    /// The kinds of which it has since deleted the object `ray-mesh`.
    pub deleted: BTreeSet<Kind>,
    is_retry: bool,
}

impl World {
    pub fn new() -> Self {
        let mut world = Self {
            scenario: Scenario::new(""),
            objects: BTreeMap::new(),
            forbidden: None,
            failing: None,
            created: BTreeSet::new(),
            deleted: BTreeSet::new(),
            is_retry: false,
        };
        let labels = "{ray.io/cluster: ray, ray.io/node-type: head, ray.io/identifier: ray-head}";
        let service = format!(
            "{{apiVersion: v1, kind: Service, metadata: {{name: ray-head-svc, labels: {labels}, ownerReferences: {OWNED}}},
              spec: {{clusterIP: None, selector: {{ray.io/cluster: ray, ray.io/node-type: head}},
                      ports: [{{port: 6379, appProtocol: tcp}}, {{port: 8265, appProtocol: tcp}}]}}}}"
        );
        world.put(Kind::Service, yaml(&service));
        world.put(Kind::Istio(PeerAuthentication), yaml(STRICT));
        world
    }

    pub fn get(&self, kind: Kind, name: &str) -> &Value {
        self.objects
            .get(&(kind, name.to_owned()))
            .unwrap_or(&Value::Null)
    }

    /// The Pods, terminating ones included.
    pub fn pods(&self) -> impl Iterator<Item = &Value> {
        let pods = self
            .objects
            .iter()
            .filter(|((kind, _), _)| *kind == Kind::Pod);
        pods.map(|(_, pod)| pod)
    }

    pub fn living_pods(&self) -> impl Iterator<Item = &Value> {
        self.pods()
            .filter(|pod| pod["metadata"]["deletionTimestamp"].is_null())
    }

    pub fn has_living_head(&self) -> bool {
        self.living_pods()
            .any(|pod| pod["metadata"]["labels"]["ray.io/node-type"] == "head")
    }

    /// Returns the Pod that the event added, if any.
    pub fn undergo(&mut self, event: &Event) -> Option<Value> {
        self.created.clear();
        self.deleted.clear();
        match *event {
            Event::PodComes => return Some(self.add_pod()),
            Event::OlderPodComes => {
                let (node_type, mut added) = (self.next_node_type(), Value::Null);
                self.scenario
                    .run_older_pod(node_type, |pod| added = pod.clone());
                self.put(Kind::Pod, added);
            }
            Event::PodTerminates(choice) => {
                let mut pod = self.choose_pod(choice)?;
                pod["metadata"]["deletionTimestamp"] = "now".into();
                self.put(Kind::Pod, pod);
            }
            Event::PodGoes(choice) => self.set(Kind::Pod, self.choose_pod(choice)?, false),
            Event::AllPodsGo => {
                while let Some(pod) = self.choose_pod(0) {
                    self.set(Kind::Pod, pod, false);
                }
            }
            Event::NamespaceLabels(labels) => _ = self.scenario.label_namespace(labels),
            Event::Annotation(entry) => {
                _ = self
                    .scenario
                    .edit(&format!("metadata: {{annotations: {{{entry}}}}}"));
            }
            Event::Flag(name) => self.restart_with(name),
            Event::Mtls(mode) => self.put(
                Kind::Istio(PeerAuthentication),
                yaml(&STRICT.replace("STRICT", mode)),
            ),
            Event::Neighbour(port, exists) => {
                self.set(
                    Kind::Service,
                    neighbour(&format!("s{port}"), port..=port),
                    exists,
                );
            }
            Event::UsersChain(exists) => {
                self.set(Kind::Istio(EnvoyFilter), yaml(USERS_CHAIN), exists);
            }
            Event::ReadsFail(kind) => {
                self.forbidden = kind;
                self.restart();
            }
            Event::WritesFail(failing) => self.failing = failing,
            Event::ObjectGoes(kind) => {
                let object = self.objects.get(&(kind, "ray-mesh".to_owned()))?.clone();
                self.set(kind, object, false);
            }
            Event::OwnersGo => {
                for ((kind, _), mut object) in self.objects.clone() {
                    // Nothing shows that a Pod without a stamp or an owner is a node.
                    if kind != Kind::Pod || object["metadata"]["annotations"].is_object() {
                        object["metadata"]
                            .as_object_mut()?
                            .remove("ownerReferences");
                        self.put(kind, object);
                    }
                }
            }
        }
        None
    }

    /// Reconciles until no write succeeds. Returns false if that does not happen.
    pub fn settle(&mut self) -> bool {
        (0..MOST_PASSES).any(|_| {
            let was_retry = self.is_retry;
            self.reconcile() == 0 && was_retry == self.is_retry
        })
    }

    /// Returns how many writes succeeded.
    fn reconcile(&mut self) -> usize {
        let settings = Arc::new(self.scenario.settings.clone());
        let observed =
            Observed::take(&self.scenario.index, &Key::new("ml", "ray"), &settings).unwrap();
        let Pass { changes, status } = Pass::plan(observed, &settings, &StaleKinds::default());
        let mut faults = Faults {
            are_lasting: self.is_retry,
            ..Faults::default()
        };
        let mut succeeded = 0;
        for change in changes {
            match self.failing {
                Some((kind, is_refusal)) if kind == change.target.kind => {
                    let failure = change.write.failure("no".to_owned(), is_refusal);
                    faults.failures.push((failure, change.creates()));
                }
                _ => succeeded += self.write(change.write),
            }
        }
        self.is_retry = !faults.failures.is_empty();
        for write in status.writes(&faults, "2030-01-01T00:00:00Z") {
            succeeded += self.write(write);
        }
        succeeded
    }

    fn write(&mut self, write: Write) -> usize {
        match write {
            Write::Create {
                kind,
                name,
                manifest,
            } => {
                assert!(self.get(kind, &name).is_null(), "{kind} {name} exists");
                self.created.insert(kind);
                self.put(kind, manifest);
            }
            Write::Patch { kind, name, ops } => {
                let mut object = self.get(kind, &name).clone();
                json_patch::patch(&mut object, &ops.into_patch()).unwrap();
                self.put(kind, object);
            }
            Write::Delete { kind, name, .. } => {
                if name == "ray-mesh" {
                    self.deleted.insert(kind);
                }
                self.set(kind, self.get(kind, &name).clone(), false);
            }
            Write::Condition(condition) => {
                let status = json!({"status": {"conditions": condition.as_slice()}});
                self.scenario.edit(&status.to_string());
            }
            Write::WithEvent(write, _) => return self.write(*write),
            Write::Merge { .. } | Write::Event(_) => panic!("a pass makes no {write:?}"),
        }
        1
    }

    fn next_node_type(&self) -> &'static str {
        if self.has_living_head() {
            "worker"
        } else {
            "head"
        }
    }

    fn add_pod(&mut self) -> Value {
        let (node_type, mut added) = (self.next_node_type(), Value::Null);
        self.scenario.run_pod(node_type, |pod| added = pod.clone());
        self.put(Kind::Pod, added.clone());
        added
    }

    fn choose_pod(&self, choice: usize) -> Option<Value> {
        let position = choice.checked_rem(self.pods().count())?;
        self.pods().nth(position).cloned()
    }

    fn put(&mut self, kind: Kind, object: Value) {
        self.set(kind, object, true);
    }

    fn set(&mut self, kind: Kind, mut object: Value, exists: bool) {
        let name = object["metadata"]["name"].as_str().unwrap().to_owned();
        object["metadata"]["uid"] = format!("uid-{name}").into();
        if exists && self.is_watched(kind) {
            self.scenario.store(&object);
        } else {
            let namespace = object["metadata"]["namespace"].as_str().unwrap_or("ml");
            self.scenario
                .index
                .set(kind, &Key::new(namespace, &name), None);
        }
        if exists {
            self.objects.insert((kind, name), object);
        } else {
            self.objects.remove(&(kind, name));
        }
    }

    fn is_watched(&self, kind: Kind) -> bool {
        let is_off = kind == Kind::Istio(EnvoyFilter) && !self.scenario.settings.envoy_filters;
        !is_off && self.forbidden.map(Kind::Istio) != Some(kind)
    }

    fn restart_with(&mut self, flag: &str) {
        let settings = &mut self.scenario.settings;
        match flag {
            "prefer-l7" => settings.prefer_l7 = true,
            "envoy-filters" => settings.envoy_filters = false,
            "default-level" => settings.default_level = Level::Plain,
            "default-access" => settings.default_access = Access::Namespace,
            _ => *settings = Settings::default(),
        }
        self.restart();
    }

    /// Fills the cache again with what raymesh now watches.
    fn restart(&mut self) {
        for kind in READ {
            let is_listed = kind != EnvoyFilter || self.scenario.settings.envoy_filters;
            let absence = (is_listed && self.forbidden == Some(kind)).then_some(Absence::Forbidden);
            self.scenario.index.set_absence(Kind::Istio(kind), absence);
        }
        for ((kind, _), object) in self.objects.clone() {
            self.put(kind, object);
        }
    }
}
