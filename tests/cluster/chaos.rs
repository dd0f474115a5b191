//! Random faults, while clusters come, change and go. `RAYMESH_CHAOS_SEED` chooses another run.
//!
//! A seed fixes the faults and the changes, but not how they interleave with the programs' own work.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use rig::objects::{condition, name, text};
use rig::{
    Api, Balancer, Istio, Kind, KubeRay, Raymesh, Sandbox, eventually, rights, try_pretend_running,
};
use serde_json::{Value, json};

use crate::scene::{
    ISTIO_KINDS, Scene, at_l7, cluster, peers, scale, with_sidecars, written_since,
};

/// Its rounds end with refused writes and with silent connections. A new leader at the end would reconcile every
/// cluster, and so hide work that was lost.
const SEED: u64 = 41;

const NAMESPACES: [&str; 2] = ["ml", "research"];
/// The names are few, so that new clusters often take those of deleted ones.
const NAMES: [&str; 3] = ["a", "b", "c"];
const MOST_WORKERS: u32 = 4;

/// Each round has every fault once, in a random order.
const ROUNDS: usize = 2;
const CHANGES_PER_FAULT: usize = 4;
const BETWEEN_CHANGES: Duration = Duration::from_secs(1);

const IDLE: Duration = Duration::from_mins(1);
/// How long after the clusters have converged a last write may come, such as an Event.
const SETTLING: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug)]
enum Fault {
    KillTheLeader,
    DeleteTheLease,
    CutConnections,
    SilenceConnections,
    RefuseWrites,
}

const FAULTS: [Fault; 5] = [
    Fault::KillTheLeader,
    Fault::DeleteTheLease,
    Fault::CutConnections,
    Fault::SilenceConnections,
    Fault::RefuseWrites,
];

#[test]
fn every_cluster_converges_and_nothing_is_left_or_written() {
    Sandbox::test(|sandbox| {
        let seed = std::env::var("RAYMESH_CHAOS_SEED").map_or(SEED, |seed| seed.parse().unwrap());
        println!("seed {seed}");
        let mut run = Run::start(sandbox, seed);

        for _ in 0..ROUNDS {
            let mut faults = FAULTS.to_vec();
            while !faults.is_empty() {
                let fault = faults.swap_remove(run.dice.below(faults.len()));
                run.suffer(fault);
            }
            eventually("the clusters to converge", || {
                run.start_pods();
                run.check()
            });
        }
        await_idle_minute(&run.scene);
        run.check().unwrap();
    });
}

struct Run<'a> {
    scene: Scene<'a>,
    balancer: Balancer,
    dice: Dice,
    /// The number of workers of each cluster that should exist, by its namespace and name.
    wanted: BTreeMap<(&'static str, &'static str), u32>,
    addresses_given: u16,
    restarts: u32,
}

impl<'a> Run<'a> {
    fn start(sandbox: &'a Sandbox, seed: u64) -> Self {
        let mut scene = Scene::without_raymesh(sandbox, KubeRay::V1_8);
        scene.plane.mesh_namespace(NAMESPACES[1]);
        Istio::install_crds(&scene.plane);
        let balancer = Balancer::install(&scene.plane);
        scene.install_raymesh();
        Self {
            scene,
            balancer,
            dice: Dice(seed),
            wanted: BTreeMap::new(),
            addresses_given: 0,
            restarts: 0,
        }
    }

    /// Waits for a leader, so that the fault has something to hit, and changes clusters while it lasts.
    fn suffer(&mut self, fault: Fault) {
        let leader = eventually("a leader", || {
            self.start_pods();
            self.only_leader()
        });
        println!("{fault:?}");
        match fault {
            Fault::KillTheLeader => {
                drop(self.scene.replicas.remove(leader));
                self.update_endpoints();
                self.change_clusters();
                self.restarts += 1;
                let name = format!("raymesh-{}", self.restarts);
                let replica = Raymesh::start(&self.scene.plane, &name, &[]);
                self.scene.replicas.push(replica);
                self.update_endpoints();
            }
            Fault::DeleteTheLease => {
                // An earlier deletion may not have been noticed yet.
                let delete = ["delete", "lease", "raymesh", "--ignore-not-found"];
                self.scene.plane.kubectl(&delete);
                self.change_clusters();
            }
            Fault::CutConnections => {
                self.balancer.cut();
                self.change_clusters();
            }
            Fault::SilenceConnections => {
                self.balancer.fail_over();
                self.change_clusters();
            }
            Fault::RefuseWrites => {
                let rules = self.scene.api.get(Kind::CLUSTER_ROLE, rights::NAME)["rules"].take();
                self.set_rules(&without_writes(&rules));
                self.change_clusters();
                self.set_rules(&rules);
            }
        }
    }

    fn update_endpoints(&self) {
        let relay = self.scene.relay.as_ref().unwrap();
        relay.route_to(&self.scene.replicas);
    }

    fn set_rules(&self, rules: &Value) {
        let patch = json!({"rules": rules});
        self.scene
            .api
            .patch(Kind::CLUSTER_ROLE, rights::NAME, &patch);
    }

    fn change_clusters(&mut self) {
        for _ in 0..CHANGES_PER_FAULT {
            self.change_a_cluster();
            std::thread::sleep(BETWEEN_CHANGES);
            self.start_pods();
        }
    }

    fn change_a_cluster(&mut self) {
        let key = (self.dice.pick(&NAMESPACES), self.dice.pick(&NAMES));
        let (api, name) = (self.scene.api.within(key.0), key.1);
        let workers = self.dice.pick(&Vec::from_iter(0..=MOST_WORKERS));
        let is_rare = self.dice.below(3) == 0;
        let exists = self.wanted.insert(key, workers).is_some();
        if !exists {
            println!("  create {key:?} with {workers} workers, at l7: {is_rare}");
            let manifest = with_sidecars(cluster(name, workers));
            let manifest = if is_rare { at_l7(manifest) } else { manifest };
            api.create(Kind::RAY_CLUSTER, &manifest);
        } else if is_rare {
            println!("  delete {key:?}");
            api.delete(Kind::RAY_CLUSTER, name);
            self.wanted.remove(&key);
        } else {
            println!("  scale {key:?} to {workers}");
            scale(&api, name, workers);
        }
    }

    /// Does a kubelet's work: each new Pod gets an address that no other has had.
    fn start_pods(&mut self) {
        for api in NAMESPACES.map(|namespace| self.scene.api.within(namespace)) {
            for pod in api.list(Kind::POD, "") {
                if pod["status"]["podIP"].is_null() {
                    self.addresses_given += 1;
                    let [high, low] = self.addresses_given.to_be_bytes();
                    // KubeRay may have deleted the Pod since the list. Any other failure leaves it for next time.
                    _ = try_pretend_running(&api, &pod, &[&format!("10.0.{high}.{low}")]);
                }
            }
        }
    }

    /// The position of the one replica that says it leads.
    fn only_leader(&self) -> Result<usize, String> {
        let replicas = self.scene.replicas.iter();
        match Vec::from_iter(replicas.map(|replica| replica.metric(&["raymesh_leader"])))[..] {
            [1.0, 0.0] => Ok(0),
            [0.0, 1.0] => Ok(1),
            ref leads => Err(format!("the replicas export raymesh_leader {leads:?}")),
        }
    }

    fn check(&self) -> Result<(), String> {
        assert!(!self.wanted.is_empty(), "this seed leaves nothing to check");
        for (&(namespace, name), &workers) in &self.wanted {
            check_cluster(&self.scene.api.within(namespace), name, workers)
                .map_err(|fault| format!("{namespace}/{name}: {fault}"))?;
        }
        for namespace in NAMESPACES {
            check_for_leftovers(&self.scene.api.within(namespace))?;
        }
        for replica in &self.scene.replicas {
            let ready = replica.metric(&["raymesh_clusters", "ready=\"true\""]);
            let all = replica.metric(&["raymesh_clusters"]);
            let alerts = replica.metric(&["raymesh_cluster_not_ready"]);
            let wanted = f64::from(u32::try_from(self.wanted.len()).unwrap());
            if (ready, all, alerts) != (wanted, wanted, 0.0) {
                return Err(format!(
                    "of {wanted} clusters, a replica counts {all}, {ready} as ready and {alerts} as not"
                ));
            }
        }
        self.only_leader().map(drop)
    }
}

fn check_cluster(api: &Api, cluster: &str, workers: u32) -> Result<(), String> {
    let pods = api.list(Kind::POD, &format!("ray.io/cluster={cluster}"));
    let mut addresses = Vec::from_iter(pods.iter().map(|pod| text(&pod["status"]["podIP"])));
    addresses.sort_unstable();
    if addresses.len() != workers as usize + 1 {
        return Err(format!(
            "{workers} workers are wanted, and the Pods are {addresses:?}"
        ));
    }
    let peers = peers(api, cluster);
    if peers != addresses {
        return Err(format!(
            "the nodes are {addresses:?}, and the peers {peers:?}"
        ));
    }
    if api.get(Kind::SERVICE, &format!("{cluster}-mesh")).is_null() {
        return Err("it has no mesh Service".to_owned());
    }
    for (kind, type_) in [
        (Kind::RAY_MESH, "Ready"),
        (Kind::RAY_CLUSTER, "raymesh.dev/Ready"),
    ] {
        let object = api.get(kind, cluster);
        let ready = condition(&object, type_);
        if ready["status"] != "True" {
            return Err(format!("{type_} is {ready}"));
        }
    }
    Ok(())
}

/// Checks that every object belongs to a RayCluster that exists. Only the uid shows that, since names are reused.
fn check_for_leftovers(api: &Api) -> Result<(), String> {
    let clusters = api.list(Kind::RAY_CLUSTER, "");
    let others = [
        Kind::POD,
        Kind::SERVICE,
        Kind::AUTHORIZATION_POLICY,
        Kind::RAY_MESH,
    ];
    for kind in ISTIO_KINDS.into_iter().chain(others) {
        for object in api.list(kind, "") {
            let owner = &object["metadata"]["ownerReferences"][0]["uid"];
            if !clusters
                .iter()
                .any(|cluster| cluster["metadata"]["uid"] == *owner)
            {
                return Err(format!(
                    "{}/{} is left over, of {kind:?}",
                    api.namespace,
                    name(&object)
                ));
            }
        }
    }
    Ok(())
}

fn await_idle_minute(scene: &Scene) {
    let converged = Instant::now();
    let (mut idle_since, mut requests) = (converged, scene.plane.raymesh_requests().len());
    assert!(
        !written_since(&scene.plane, 0).is_empty(),
        "the audit log lacks raymesh's writes"
    );
    while idle_since.elapsed() < IDLE {
        std::thread::sleep(Duration::from_secs(2));
        let written = written_since(&scene.plane, requests);
        if !written.is_empty() {
            assert!(
                converged.elapsed() < SETTLING,
                "raymesh goes on writing {written:?}"
            );
            (idle_since, requests) = (Instant::now(), scene.plane.raymesh_requests().len());
        }
    }
}

/// A role's rules, with only the verbs that read.
fn without_writes(rules: &Value) -> Value {
    let mut rules = rules.as_array().unwrap().clone();
    rules.retain_mut(|rule| {
        let verbs = rule["verbs"].as_array_mut().unwrap();
        verbs.retain(|verb| ["get", "list", "watch"].contains(&text(verb)));
        !verbs.is_empty()
    });
    rules.into()
}

/// A linear congruential generator, with Knuth's constants. A library's may change its numbers in an upgrade.
struct Dice(u64);

impl Dice {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self
            .0
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % bound
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }
}
