//! Several checks in one scene, since starting a node and Istio takes longer than most checks do.
//!
//! A failure does not stop the checks after it. The scenario fails at its end, and names them all.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Instant;

use rig::objects::name;
use rig::{Kind, until};

use crate::scene::Scene;

/// If this variable is set, a scenario runs only the parts whose names contain its value.
const ONLY_PART: &str = "RAYMESH_PART";

/// What a part may make in the namespace, besides Ray's resources.
const LEFTOVERS: &str = "pods,services,envoyfilters,sidecars,virtualservices,telemetries,\
                         authorizationpolicies,requestauthentications,\
                         peerauthentications,destinationrules";

pub struct Checks {
    failures: Vec<String>,
}

impl Checks {
    pub fn together(scenario: impl FnOnce(&mut Self)) {
        let mut checks = Self {
            failures: Vec::new(),
        };
        scenario(&mut checks);
        let Self { failures } = checks;
        assert!(
            failures.is_empty(),
            "{} checks failed:\n\n{}",
            failures.len(),
            failures.join("\n\n")
        );
    }

    /// Runs one check, and prints how long it took.
    pub fn run(&mut self, name: &str, check: impl FnOnce()) {
        let started = Instant::now();
        let outcome = catch_unwind(AssertUnwindSafe(check));
        let verdict = if outcome.is_ok() { "ok" } else { "FAILED" };
        println!(
            "{name}: {verdict} in {:.1} s",
            started.elapsed().as_secs_f64()
        );
        if let Err(panic) = outcome {
            let message = match panic.downcast_ref::<String>() {
                Some(message) => message,
                None => panic.downcast_ref::<&str>().copied().unwrap_or_default(),
            };
            self.failures.push(format!("{name}: {message}"));
        }
    }
}

/// A named check that makes its own clusters.
pub type Part<'a> = (&'a str, &'a dyn Fn(&Scene));

impl Scene<'_> {
    /// Runs each part in the emptied namespace. A part that needs other chart values installs them itself.
    pub fn in_turn(&self, parts: &[Part]) {
        let wanted = std::env::var(ONLY_PART).unwrap_or_default();
        let parts = Vec::from_iter(parts.iter().filter(|(name, _)| name.contains(&wanted)));
        assert!(
            !parts.is_empty(),
            "{ONLY_PART} names no part of this scenario"
        );
        Checks::together(|checks| {
            for (index, (name, part)) in parts.into_iter().enumerate() {
                checks.run(name, || {
                    if index > 0 {
                        self.empty_namespace();
                    }
                    part(self);
                });
            }
        });
    }

    /// Deletes Ray's resources, and waits until their Pods and all that was made for them are gone.
    pub fn remove_clusters(&self) {
        let kinds = "rayjobs,rayservices,rayclusters";
        self.node
            .plane
            .kubectl(&["delete", kinds, "--all", "--namespace=ml", "--wait=false"]);
        self.await_none(&[Kind::RAY_JOB, Kind::RAY_SERVICE, Kind::RAY_CLUSTER], "");
        self.await_none(&[Kind::POD], "ray.io/is-ray-node");
        self.await_none(&[Kind::SERVICE], "ray.io/node-type");
        let ours = [
            Kind::RAY_MESH,
            Kind::SERVICE,
            Kind::ENVOY_FILTER,
            Kind::DESTINATION_RULE,
        ];
        self.await_none(&ours, "app.kubernetes.io/managed-by=raymesh");
    }

    fn empty_namespace(&self) {
        self.remove_clusters();
        self.node
            .plane
            .kubectl(&["delete", LEFTOVERS, "--all", "--namespace=ml", "--now"]);
    }

    #[track_caller]
    fn await_none(&self, kinds: &[Kind], selector: &str) {
        let left = || {
            let objects = kinds.iter().flat_map(|&kind| self.api.list(kind, selector));
            Vec::from_iter(objects.map(|object| name(&object).to_owned()))
        };
        until("the objects to go", left, Vec::is_empty);
    }
}
