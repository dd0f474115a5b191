//! One RayCluster and its surroundings, in memory, for the table tests of the core.
//!
//! Objects go through the real decoding and index, and Pods through the real webhook. Only KubeRay and
//! Istio's injector are imitated.

use std::fmt::Write;
use std::sync::Arc;

use futures::FutureExt;
use serde_json::{Value, json};

use crate::api::Status;
use crate::cache::{Index, Key, Kind};
use crate::mesh::cluster::{self, ClusterPlan, Desired, History};
use crate::mesh::mode::Plan;
use crate::mesh::objects;
use crate::mesh::snapshot::{Settings, Snapshot};
use crate::model::istio::DataPlane;
use crate::model::istio::sidecar::{INTERCEPTION, INTERCEPTION_MODE};
use crate::model::k8s::Pod;
use crate::model::kuberay::OperatorLabel;
use crate::webhook::{Manifest, Webhook};

pub const INJECTED: &str = "{istio-injection: enabled}";
pub const AMBIENT: &str = "{istio.io/dataplane-mode: ambient}";
pub const UNLABELLED: &str = "{}";

pub const AT_MTLS: &str = "metadata: {annotations: {raymesh.dev/level: mtls}}";
pub const AT_L7: &str = "metadata: {annotations: {raymesh.dev/level: l7}}";
pub const STRICT: &str = "{apiVersion: security.istio.io/v1, kind: PeerAuthentication, metadata: {name: strict}, spec: {mtls: {mode: STRICT}}}";

/// An edit that makes the cluster that of the RayJob `batch`.
pub const OF_A_JOB: &str = "metadata: {ownerReferences: [{apiVersion: ray.io/v1, kind: RayJob, name: batch, uid: uid-batch, controller: true}]}";

/// An EnvoyFilter of the user's that a matcher would hide.
pub const USERS_CHAIN: &str = "{apiVersion: networking.istio.io/v1alpha3, kind: EnvoyFilter, metadata: {name: egress}, spec: {configPatches: [{applyTo: FILTER_CHAIN, patch: {operation: ADD, value: {name: mine}}}]}}";

/// The `ownerReferences` of an object that the scenario's cluster controls.
pub const OWNED: &str =
    "[{apiVersion: ray.io/v1, kind: RayCluster, name: ray, uid: uid-ray, controller: true}]";

const CLUSTER: &str = "
apiVersion: ray.io/v1
kind: RayCluster
metadata: {name: ray, namespace: ml, uid: uid-ray}
spec:
  rayVersion: 2.52.0
  headGroupSpec: {template: {spec: {containers: [{name: ray, resources: {limits: {cpu: 1}}}]}}}
  workerGroupSpecs:
    - {groupName: cpu, replicas: 2, template: {spec: {containers: [{name: ray, resources: {limits: {cpu: 1}}}]}}}
";

pub fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap_or_else(|error| panic!("{error}: {text}"))
}

/// The RayCluster `ray`, in the injected Namespace `ml`.
pub struct Scenario {
    pub index: Index,
    pub settings: Settings,
    /// Whether the last object that was stored would have the controller look at the cluster.
    pub was_affected: bool,
    cluster: Value,
    pod_count: u32,
}

impl Scenario {
    /// `edit` is a merge patch for a stock cluster, in YAML.
    pub fn new(edit: &str) -> Self {
        let mut scenario = Self {
            index: Index::default(),
            settings: Settings::default(),
            cluster: yaml(CLUSTER),
            was_affected: false,
            pod_count: 0,
        };
        scenario.label_namespace(INJECTED).edit(edit);
        scenario
    }

    /// The same in a fleet that prefers `l7`.
    pub fn preferring_l7(edit: &str) -> Self {
        let mut scenario = Self::new(edit);
        scenario.settings.prefer_l7 = true;
        scenario
    }

    pub fn edit(&mut self, merge_patch: &str) -> &mut Self {
        if !merge_patch.is_empty() {
            json_patch::merge(&mut self.cluster, &yaml(merge_patch));
        }
        self.store(&self.cluster.clone())
    }

    pub fn label_namespace(&mut self, labels: &str) -> &mut Self {
        let metadata = json!({"name": "ml", "labels": yaml(labels)});
        self.store(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}))
    }

    pub fn apply(&mut self, object: &str) -> &mut Self {
        self.store(&yaml(object))
    }

    /// An object goes into `ml`, and has a uid made from its name, unless it says otherwise.
    pub fn store(&mut self, object: &Value) -> &mut Self {
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let name = text(&object["metadata"]["name"]);
        let mut stored = json!({"metadata": {"namespace": "ml", "uid": format!("uid-{name}")}});
        json_patch::merge(&mut stored, object);
        let operator =
            OperatorLabel::of(|key| stored["metadata"]["labels"][key].as_str()).map(Kind::Operator);
        let kind = operator
            .or(Kind::of(
                &text(&stored["apiVersion"]),
                &text(&stored["kind"]),
            ))
            .unwrap();
        let key = Key::new(&text(&stored["metadata"]["namespace"]), &name);
        let change = self
            .index
            .set(kind, &key, kind.decode(&stored.to_string()).unwrap());
        let affected = change.map(|change| self.index.affected_by(&key, &change, &self.settings));
        self.was_affected =
            affected.is_some_and(|clusters| clusters.contains(&Key::new("ml", "ray")));
        self
    }

    /// Starts the head Service, a head and a worker, and stores what raymesh then wants.
    pub fn start(&mut self) -> &mut Self {
        let labels = "{ray.io/cluster: ray, ray.io/node-type: head}";
        self.apply(&format!(
            "{{apiVersion: v1, kind: Service, metadata: {{name: ray-head-svc, labels: {labels}, ownerReferences: {OWNED}}},
              spec: {{clusterIP: None, selector: {labels}, ports: [{{port: 6379, appProtocol: tcp}}, {{port: 8265, appProtocol: http}}]}}}}"
        ));
        self.settle()
            .run_pod("head", |_| {})
            .run_pod("worker", |_| {})
            .settle()
    }

    /// Stores every desired object, as the controller would.
    pub fn settle(&mut self) -> &mut Self {
        for object in self.desired().objects.unwrap_or_default() {
            self.store(&object.manifest());
        }
        self
    }

    /// The Pod that KubeRay would send for the head, or for a worker of the first group.
    pub fn new_pod(&self, node_type: &str) -> Value {
        let spec = &self.cluster["spec"];
        let group = if node_type == "head" {
            &spec["headGroupSpec"]
        } else {
            &spec["workerGroupSpecs"][0]
        };
        let mut command = "ray start --metrics-export-port=8080".to_owned();
        for (name, value) in group["rayStartParams"].as_object().into_iter().flatten() {
            write!(command, " --{name}={}", value.as_str().unwrap()).unwrap();
        }
        let group_name = group["groupName"].as_str().unwrap_or("headgroup");
        let mut pod = group["template"].clone();
        let added = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {
            "name": format!("{node_type}-{}", self.pod_count),
            "labels": {"ray.io/cluster": "ray", "ray.io/node-type": node_type, "ray.io/group": group_name},
            "ownerReferences": yaml(OWNED),
        }});
        json_patch::merge(&mut pod, &added);
        let ray = &mut pod["spec"]["containers"][0];
        ray["command"] = json!(["/bin/bash", "-c", "--"]);
        ray["args"] = json!([command]);
        set_env(&mut pod, "KUBERAY_GEN_RAY_START_CMD", &command);
        pod
    }

    /// The Pod after one call of the mutating webhook.
    pub fn admit(&self, pod: &Value) -> Value {
        let webhook =
            Webhook::offline(self.index.clone(), Arc::new(self.settings.clone())).unwrap();
        let json = serde_json::value::to_raw_value(pod).unwrap();
        let manifest = Manifest {
            api_version: "v1",
            kind: "Pod",
            namespace: "ml",
            json: &json,
        };
        let patch = webhook.patch(&manifest).now_or_never().unwrap().unwrap();
        let mut admitted = pod.clone();
        json_patch::patch(&mut admitted, &patch.unwrap().into_patch()).unwrap();
        admitted
    }

    /// Admits a Pod, injects it if the labels say so, and stores it as ready after one `last_edit`.
    pub fn run_pod(&mut self, node_type: &str, last_edit: impl FnOnce(&mut Value)) -> &mut Self {
        self.run(&self.new_pod(node_type), last_edit)
    }

    /// The same for a Pod to which KubeRay's operator, or an earlier webhook, has made a `first_edit`.
    pub fn run_edited_pod(
        &mut self,
        node_type: &str,
        first_edit: impl FnOnce(&mut Value),
    ) -> &mut Self {
        let mut pod = self.new_pod(node_type);
        first_edit(&mut pod);
        self.run(&pod, |_| {})
    }

    /// Stores a ready Pod that started with a sidecar before raymesh, after one `edit`.
    pub fn run_older_pod(&mut self, node_type: &str, edit: impl FnOnce(&mut Value)) -> &mut Self {
        let mut pod = self.new_pod(node_type);
        pod["spec"]["initContainers"] = json!([{"name": "istio-proxy"}]);
        self.store_as_ready(pod, edit)
    }

    fn run(&mut self, pod: &Value, last_edit: impl FnOnce(&mut Value)) -> &mut Self {
        let mut pod = self.admit(pod);
        let plan = self.plan();
        let view: Pod = serde_json::from_value(pod.clone()).unwrap();
        if plan.snapshot.template_data_plane(&view) == DataPlane::Sidecar {
            pod["spec"]["initContainers"] = json!([{"name": "istio-proxy"}]);
            if let Some(mode) = view.metadata.annotation(INTERCEPTION) {
                pod["spec"]["initContainers"][0]["env"] =
                    json!([{"name": INTERCEPTION_MODE, "value": mode}]);
            }
            pod = self.admit(&pod);
        }
        self.store_as_ready(pod, last_edit)
    }

    fn store_as_ready(&mut self, mut pod: Value, last_edit: impl FnOnce(&mut Value)) -> &mut Self {
        self.pod_count += 1;
        let address = std::net::Ipv4Addr::from_bits(0x0a00_0000 + self.pod_count);
        pod["status"] =
            json!({"podIP": address, "conditions": [{"type": "Ready", "status": "True"}]});
        last_edit(&mut pod);
        self.store(&pod)
    }

    /// Stores a Pod with the operator's label and a sidecar. `account` is its `namespace/serviceaccount`.
    pub fn run_operator(&mut self, account: &str, merge_patch: &str) -> &mut Self {
        let (namespace, name) = account.split_once('/').unwrap();
        let mut pod = yaml(&format!(
            "{{apiVersion: v1, kind: Pod, status: {{podIP: 10.244.0.200}},
              metadata: {{name: operator, namespace: {namespace}, labels: {{app.kubernetes.io/component: kuberay-operator}}}},
              spec: {{serviceAccountName: {name}, containers: [{{name: operator}}], initContainers: [{{name: istio-proxy}}]}}}}"
        ));
        json_patch::merge(&mut pod, &yaml(merge_patch));
        self.store(&pod)
    }

    pub fn delete_pods(&mut self) -> &mut Self {
        for key in self.index.keys(Kind::Pod) {
            self.index.set(Kind::Pod, &key, None);
        }
        self
    }

    pub fn snapshot(&self) -> Snapshot {
        self.index.snapshot(
            &self.index.cluster("ml", "ray").unwrap().cluster,
            &self.settings,
        )
    }

    pub fn cluster_plan(&self) -> ClusterPlan {
        ClusterPlan::new(self.snapshot(), &Arc::new(self.settings.clone()))
    }

    pub fn plan(&self) -> Plan {
        Plan::new(self.snapshot(), &Arc::new(self.settings.clone()))
    }

    pub fn retries_connects(&self) -> bool {
        crate::mesh::peers::retries_connects(&self.plan())
    }

    pub fn first_health_check_seconds(&self) -> Option<u32> {
        crate::mesh::lifecycle::first_health_check_seconds(&self.plan())
    }

    pub fn protocol(
        &self,
        port: u16,
        kind: crate::mesh::ports::ServiceKind,
    ) -> Option<crate::api::Protocol> {
        let ClusterPlan { plan, ports, .. } = self.cluster_plan();
        ports.protocol(&plan, port, kind, None)
    }

    pub fn desired(&self) -> Desired {
        cluster::desired(self.snapshot(), &Arc::new(self.settings.clone()))
    }

    pub fn manifests(&self) -> Vec<Value> {
        self.desired()
            .objects
            .unwrap()
            .iter()
            .map(objects::OwnedObject::manifest)
            .collect()
    }

    pub fn status(&self) -> Status {
        self.desired()
            .status
            .unwrap()
            .into_status(&History::default())
    }

    /// `Ready` and `UnpinnedPortsCovered`, as in `True InPlace, False LevelTooLow`.
    pub fn conditions(&self) -> String {
        let status = self.status();
        let each = status
            .conditions
            .iter()
            .take(2)
            .map(|condition| format!("{} {}", condition.status, condition.reason));
        each.collect::<Vec<_>>().join(", ")
    }

    /// The codes of the findings in the status, with spaces between.
    pub fn codes(&self) -> String {
        self.status()
            .findings
            .into_iter()
            .map(|finding| finding.code)
            .collect::<Vec<_>>()
            .join(" ")
    }
}

/// Makes a Pod one that an earlier release admitted, with this stamp.
pub fn from_earlier_release(pod: &mut Value, stamp: &str) {
    pod["metadata"]["annotations"]["raymesh.dev/stamp"] = stamp.into();
    pod["spec"]["initContainers"] = json!([{"name": "istio-proxy"}]);
}

/// Adds a variable to a Pod's first container.
pub fn set_env(pod: &mut Value, name: &str, value: &str) {
    let env = &mut pod["spec"]["containers"][0]["env"];
    let others = env.as_array().into_iter().flatten().cloned();
    *env = others
        .chain([json!({"name": name, "value": value})])
        .collect();
}

/// An edit that gives the head's container these fields, beside its name and its CPU limit.
pub fn head_with(fields: &str) -> String {
    let mut container = yaml("{name: ray, resources: {limits: {cpu: 1}}}");
    json_patch::merge(&mut container, &yaml(fields));
    format!("spec: {{headGroupSpec: {{template: {{spec: {{containers: [{container}]}}}}}}}}")
}

/// An edit that gives the first group these fields, beside its name and its template.
pub fn group_with(fields: &str) -> String {
    let mut group = yaml(CLUSTER)["spec"]["workerGroupSpecs"][0].take();
    json_patch::merge(&mut group, &yaml(fields));
    format!("spec: {{workerGroupSpecs: [{group}]}}")
}

/// A Service in another namespace, with a gRPC port for each number.
pub fn neighbour(name: &str, ports: std::ops::RangeInclusive<u16>) -> Value {
    let ports: Vec<Value> = ports
        .map(|port| json!({"name": format!("grpc-{port}"), "port": port}))
        .collect();
    let metadata = json!({"name": name, "namespace": "other"});
    json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": {"ports": ports}})
}
