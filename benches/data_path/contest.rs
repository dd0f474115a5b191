//! Clusters that run side by side, so that they can be timed in quick turns.

use rig::{EnvoyProcess, Sandbox};
use serde_json::{Value, json};

use crate::figures::{Sample, heading, in_turn, row};
use crate::scene::{Nodes, Scene, Setup, annotated};

pub const ROUNDS: usize = 7;

/// The name of the contender without sidecars, and of the one whose sidecars raymesh does not tune.
pub const NO_MESH: &str = "no mesh";
pub const UNTUNED: &str = "untuned";

/// What [`objects`] measures.
pub const OBJECTS: [&str; 2] = ["Objects, MB/s", "Envoy's CPU, s/GB"];

/// Istio's own defaults, where the scenarios have others.
const ISTIO: &[&str] = &["meshConfig.accessLogFile="];

pub fn scene(sandbox: &Sandbox) -> Scene<'_> {
    let scene = Scene::start(sandbox, &Setup::with_stock_sidecars(ISTIO));
    scene.install_raymesh(&["logLevel=info"]);
    scene
}

pub fn untuned(cluster: Value) -> Value {
    annotated(cluster, "sidecar-cpu", "off")
}

/// Makes a namespace, and has the scene work in it.
pub fn enter(scene: &mut Scene, namespace: &str, has_sidecars: bool) {
    let injection = if has_sidecars { "enabled" } else { "disabled" };
    let metadata = json!({"labels": {"istio-injection": injection}});
    scene.api = scene.node.plane.namespace(namespace, metadata);
}

pub struct Contender {
    pub name: String,
    pub nodes: Nodes,
}

impl Contender {
    pub fn launch(scene: &mut Scene, name: &str, namespace: &str, cluster: &Value) -> Self {
        enter(scene, namespace, name != NO_MESH);
        Self {
            name: name.to_owned(),
            nodes: scene.launch(cluster),
        }
    }

    /// The numbers that a function of `ray/speed.py` returns on the head.
    pub fn speeds(&self, scene: &Scene, function: &str) -> Vec<f64> {
        let printed = scene.check(&self.nodes.head, &[&format!("speed.{function}")]);
        Vec::from_iter(printed.split(' ').map(|number| number.parse().unwrap()))
    }

    pub fn envoys(&self) -> Vec<EnvoyProcess> {
        if self.name == NO_MESH {
            return Vec::new();
        }
        Vec::from_iter(self.nodes.all().map(EnvoyProcess::of))
    }
}

pub fn objects(scene: &Scene, contender: &Contender) -> Vec<f64> {
    let envoys = contender.envoys();
    let seconds = || -> f64 { envoys.iter().flat_map(EnvoyProcess::workers_seconds).sum() };
    let before = seconds();
    let [speed, gigabytes] = contender.speeds(scene, "objects")[..] else {
        panic!("two numbers were expected");
    };
    vec![speed, (seconds() - before) / gigabytes]
}

/// Each contender's sample of each quantity.
pub struct Results {
    quantities: Vec<String>,
    rows: Vec<(String, Vec<Sample>)>,
}

impl Results {
    /// Runs the rounds. `measure` gets the index of a name, and returns a value for each quantity.
    pub fn of(
        names: &[&str],
        quantities: &[&str],
        mut measure: impl FnMut(usize) -> Vec<f64>,
    ) -> Self {
        let empty = |name: &&str| {
            (
                (*name).to_owned(),
                vec![Sample::default(); quantities.len()],
            )
        };
        let mut rows = Vec::from_iter(names.iter().map(empty));
        for index in (0..ROUNDS).flat_map(|round| in_turn(names.len(), round)) {
            let values = measure(index);
            assert_eq!(values.len(), quantities.len());
            for (sample, value) in rows[index].1.iter_mut().zip(values) {
                sample.add(value);
            }
        }
        let results = Self {
            quantities: Vec::from_iter(quantities.iter().map(|&it| it.to_owned())),
            rows,
        };
        results.print("", &results.rows);
        results
    }

    pub fn between(
        contenders: &[Contender],
        quantities: &[&str],
        measure: impl Fn(&Contender) -> Vec<f64>,
    ) -> Self {
        let names = Vec::from_iter(contenders.iter().map(|it| it.name.as_str()));
        Self::of(&names, quantities, |index| measure(&contenders[index]))
    }

    /// The ratio of each quantity.
    pub fn ratios(&self, name: &str, base: &str) -> Vec<Sample> {
        let samples = |name| &self.rows.iter().find(|row| row.0 == name).unwrap().1;
        let pairs = samples(name).iter().zip(samples(base));
        Vec::from_iter(pairs.map(|(ours, theirs)| ours.over(theirs)))
    }

    /// Prints the ratios of the contenders that come after `base`.
    pub fn print_over(&self, base: &str) {
        let later = self.rows.iter().skip_while(|row| row.0 != base).skip(1);
        let rows = Vec::from_iter(later.map(|(name, _)| (name.clone(), self.ratios(name, base))));
        self.print(&format!("Over {base}"), &rows);
    }

    fn print(&self, title: &str, rows: &[(String, Vec<Sample>)]) {
        let quantities = self.quantities.iter().map(String::as_str);
        heading(&Vec::from_iter([title].into_iter().chain(quantities)));
        for (name, samples) in rows {
            row(name, &Vec::from_iter(samples));
        }
    }
}

/// Prints each cluster's largest Envoy, once it is certain that none was spared the work of mTLS.
pub fn print_peaks(scene: &Scene, contenders: &[Contender]) {
    let peak = |contender: &Contender| {
        for pod in contender.nodes.all() {
            assert_eq!(scene.sidecar(pod).passthrough_connections(), 0);
        }
        let envoys = contender.envoys();
        Sample::from_iter([envoys
            .iter()
            .map(EnvoyProcess::peak_mib)
            .fold(0.0, f64::max)])
    };
    let base = peak(contenders.iter().find(|it| it.name == UNTUNED).unwrap());
    heading(&[
        "",
        "Envoy's peak, MiB",
        "Over untuned; the goal is at most 1.3",
    ]);
    for contender in contenders.iter().filter(|it| it.name != NO_MESH) {
        let peak = peak(contender);
        row(&contender.name, &[&peak, &peak.over(&base)]);
    }
}
