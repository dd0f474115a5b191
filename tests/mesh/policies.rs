//! Real Envoy judges raymesh's verdict on each policy of `policies.yaml`, and then the fixes that it advises.

use rig::objects::{items, manifest, name, text, yaml};
use rig::{Kind, Raymesh, until};
use serde_json::{Value, json};

use crate::scene::{
    Nodes, Scene, Setup, advertised, annotated, at_level, cluster, ip, with_containers,
};

const RANDOM_PORT: &str = "45000";

struct Trial<'a> {
    scene: &'a Scene<'a>,
    cluster: String,
    nodes: Nodes,
    operator: Value,
}

#[test]
fn verdicts_and_fixes_hold_at_each_level() {
    // Ray's open connections have to outlast every policy, so that only new ones are judged.
    let istio = &[
        "meshConfig.trustDomain=corp.example",
        "meshConfig.defaultConfig.drainDuration=3600s",
    ];
    Scene::run_on(&Setup::with_istio(istio), |scene| {
        scene.in_turn(&[
            ("mtls", &|scene| verdicts_and_fixes_hold(scene, "mtls")),
            ("l7", &|scene| verdicts_and_fixes_hold(scene, "l7")),
        ]);
    });
}

fn verdicts_and_fixes_hold(scene: &Scene, level: &str) {
    let trial = Trial::start(scene, level);
    let _server = scene.serve_banner(&trial.nodes.workers[0], &[RANDOM_PORT]);
    until("every call to pass", || trial.observed(), String::is_empty);

    let mut disagreements = Vec::new();
    for row in items(&manifest("tests/mesh/policies.yaml")) {
        let expected = row
            .get("cutsAtMtls")
            .filter(|_| level == "mtls")
            .map_or(text(&row["cuts"]), text);
        let mut policy = policy(name_of(row), &row["spec"]);
        json_patch::merge(
            &mut policy["metadata"],
            row.get("metadata").unwrap_or(&json!({})),
        );
        trial.apply(&policy);
        let verdicts = [trial.observed(), reported(&trial.findings())];
        if verdicts != [expected; 2] {
            disagreements.push(format!(
                "{}: expected {expected:?}; Envoy and raymesh say {verdicts:?}",
                name_of(row)
            ));
        }
        let fixes = trial.follow_fixes(&mut policy);
        if fixes > 0 && !trial.observed().is_empty() {
            disagreements.push(format!("{}: the fixes do not work", name_of(row)));
        }
        scene.node.plane.kubectl(&[
            "delete",
            "authorizationpolicies",
            "--all",
            "--all-namespaces",
        ]);
    }
    assert!(disagreements.is_empty(), "{disagreements:#?}");
}

fn name_of(row: &Value) -> &str {
    text(&row["name"])
}

fn policy(name: &str, spec: &Value) -> Value {
    let metadata = json!({"name": name, "namespace": "ml"});
    json!({"apiVersion": "security.istio.io/v1", "kind": "AuthorizationPolicy", "metadata": metadata, "spec": spec})
}

fn reported(findings: &[Value]) -> String {
    let word = |finding: &Value| match text(&finding["code"]) {
        "RM073" => "nodes".to_owned(),
        "RM088" => "random".to_owned(),
        "RM086" => "operator".to_owned(),
        other => other.to_owned(),
    };
    Vec::from_iter(findings.iter().map(word)).join(" ")
}

impl<'a> Trial<'a> {
    fn start(scene: &'a Scene, level: &str) -> Self {
        let patient = json!([{"name": "RAY_health_check_failure_threshold", "value": "1000"}]);
        let spec = with_containers(cluster(), |ray| ray["env"] = patient.clone())["spec"].take();
        let spec = json!({"entrypoint": "sleep infinity", "submissionMode": "HTTPMode", "rayClusterSpec": spec});
        let job = json!({"apiVersion": "ray.io/v1", "kind": "RayJob", "metadata": {"name": "batch"}, "spec": spec});
        let mut job = at_level(level, job);
        // This Envoy lacks the filter by which Istio's own build takes a sniffed port for HTTP, and the
        // head Service leaves the dashboard to sniffing. With no protocol, Envoy's verdict would not be Istio's.
        if level == "mtls" {
            job = annotated(job, "protocols", "8265=tcp");
        }
        scene.api.create(Kind::RAY_JOB, &job);
        let status = || scene.api.get(Kind::RAY_JOB, "batch")["status"].take();
        let running = until("the job to run", status, |status| {
            status["jobStatus"] == "RUNNING"
        });
        let cluster = text(&running["rayClusterName"]).to_owned();
        let operator = scene.api.within("ray-system").list(Kind::POD, "").remove(0);
        Self {
            scene,
            nodes: scene.nodes(&cluster, 1),
            cluster,
            operator,
        }
    }

    fn apply(&self, policy: &Value) {
        self.scene
            .node
            .plane
            .apply(text(&policy["metadata"]["namespace"]), &policy.to_string());
    }

    /// `doctor` reads the API server itself, so it is never behind.
    fn findings(&self) -> Vec<Value> {
        let kubeconfig = self.scene.node.plane.kubeconfig("admin");
        Raymesh::run(
            &["doctor", "--output=json", "--kubeconfig", &kubeconfig],
            b"",
        )
        .findings()
    }

    /// Whom the sidecars refuse, on new connections.
    fn observed(&self) -> String {
        self.scene.await_push(&Vec::from_iter(self.nodes.all()));
        // A pooled HTTP connection keeps the old policy until one more response has ended it.
        for _ in 0..2 {
            self.refused();
        }
        self.refused()
    }

    fn refused(&self) -> String {
        let Self {
            scene,
            cluster,
            nodes: Nodes { head, workers },
            operator,
        } = self;
        let head_service = format!("{cluster}-head-svc.ml.svc.cluster.local");
        let node_manager = |pod: &Value| format!("{}:6380", advertised(pod));
        let answers = |from, addresses: &[&str]| {
            !scene
                .check(from, &[&["net.grpc_answer"], addresses].concat())
                .contains("refused")
        };
        let nodes_work = answers(
            &workers[0],
            &[&format!("{head_service}:6379"), &node_manager(head)],
        ) && answers(head, &[&node_manager(&workers[0])]);
        let poll = [
            "wget",
            "-qO-",
            "--tries=1",
            "--timeout=10",
            &format!("http://{head_service}:8265/api/jobs/"),
        ];

        let mut cut = Vec::new();
        if !nodes_work {
            cut.push("nodes");
        } else if scene.check(head, &["net.echo", ip(&workers[0]), RANDOM_PORT]) != "echoed" {
            cut.push("random");
        }
        if scene.node.exec(operator, "operator", &poll).is_err() {
            cut.push("operator");
        }
        cut.join(" ")
    }

    /// Does what the findings say, word for word, until none is left. Returns how many there were.
    fn follow_fixes(&self, faulty: &mut Value) -> usize {
        for count in 0..4 {
            let Some(finding) = self.findings().into_iter().next() else {
                return count;
            };
            let fix = text(&finding["fix"]);
            let quoted = Vec::from_iter(fix.split('`').skip(1).step_by(2));
            if let [fields, place] = quoted[..] {
                let index: usize = fix.split(['[', ']']).nth(1).unwrap().parse().unwrap();
                add_to_each(&mut faulty["spec"]["rules"][index], place, &yaml(fields));
                self.apply(faulty);
            } else {
                let spec = json!({"selector": {"matchLabels": {"ray.io/is-ray-node": "yes"}}, "rules": [yaml(quoted[0])]});
                self.apply(&policy(&format!("fix-{count}"), &spec));
            }
        }
        panic!("the fixes for {} do not end", name(faulty));
    }
}

/// `place` is `from.source` or `to.operation`.
fn add_to_each(rule: &mut Value, place: &str, fields: &Value) {
    let (list, part) = place.split_once('.').unwrap();
    if rule[list].is_null() {
        rule[list] = json!([{}]);
    }
    for clause in rule[list].as_array_mut().unwrap() {
        for (field, values) in fields.as_object().unwrap() {
            clause[part][field] = [items(&clause[part][field]), items(values)].concat().into();
        }
    }
}
