use crate::api::Level::{L7, Mtls, Off, Plain};
use crate::scenario::{AMBIENT, INJECTED, OWNED, Scenario, head_with};

const AT_L7: &str = "metadata: {annotations: {raymesh.dev/level: l7}}";

fn beside_ray(container: &str) -> String {
    let containers = format!("[{{name: ray, resources: {{limits: {{cpu: 1}}}}}}, {container}]");
    format!("spec: {{headGroupSpec: {{template: {{spec: {{containers: {containers}}}}}}}}}")
}

fn with_device(name: &str, count: u32) -> String {
    head_with(&format!("{{resources: {{limits: {{'{name}': {count}}}}}}}"))
}

fn head_group(fields: &str) -> String {
    format!("spec: {{headGroupSpec: {fields}}}")
}

#[test]
fn a_hint_gives_mtls_and_a_level_that_is_asked_for_is_granted() {
    let installer = "{template: {spec: {initContainers: [{name: setup, args: [pip install LightGBM]}]}}}";
    // The edit, words from the reason, and the findings at `l7`.
    for (edit, reason, at_l7) in [
        (head_with("{image: 'vllm/vllm-openai:v0.8.5'}"), "vLLM", "RM024"),
        (head_with("{image: 'rayproject/ray-llm:2.52.0'}"), "vLLM", "RM024"),
        (head_with("{env: [{name: VLLM_HOST_IP}]}"), "vLLM", "RM024"),
        (head_with("{env: [{name: PACKAGES, value: lightgbm_ray}]}"), "LightGBM", "RM024"),
        (head_with("{command: [python train_lgbm.py]}"), "LightGBM", "RM024"),
        (head_group(installer), "LightGBM", "RM024"),
        ("spec: {workerGroupSpecs: [{groupName: vllm, resources: {CPU: '1'}}]}".to_owned(), "vLLM", "RM024"),
        ("spec: {historyServerOptions: {collectorOptions: {}}}".to_owned(), "history collector", "RM024"),
        (beside_ray("{name: collector, image: 'collector:v0.1.0'}"), "history collector", "RM024"),
        (beside_ray("{name: logs, image: 'quay.io/kuberay/collector:v1.7.0'}"), "history collector", "RM024"),
        (with_device("amd.com/gpu", 1), "accelerators", ""),
        (with_device("aws.amazon.com/neuron", 1), "accelerators", ""),
        (with_device("a-new-vendor.example/xpu", 1), "accelerators", ""),
        (head_with("{resources: {claims: [{name: device}]}}"), "accelerators", ""),
        (head_group("{template: {metadata: {annotations: {gpu-fraction: '0.5'}}}}"), "accelerators", ""),
        (head_group("{resources: {TPU: '4'}}"), "accelerators", ""),
        (
            head_group(r#"{rayStartParams: {resources: '"{\"disk\": 1, \"neuron_cores\": 2}"'}}"#),
            "accelerators",
            "",
        ),
        ("spec: {enableInTreeAutoscaling: true, workerGroupSpecs: []}".to_owned(), "only rayVersion", ""),
        (head_with("{resources: null}"), "CPUs are not known", "RM031"),
    ] {
        let mut scenario = Scenario::new(&edit);
        let decision = scenario.plan().decision;
        assert_eq!((decision.level, scenario.codes().as_str()), (Mtls, ""), "{edit}");
        assert!(decision.reason.to_string().contains(reason), "{edit}: {}", decision.reason);
        assert_eq!((scenario.edit(AT_L7).plan().level(), scenario.codes().as_str()), (L7, at_l7), "{edit}");
    }
}

#[test]
fn what_only_looks_like_a_hint_leaves_l7() {
    let unknown_cpus = head_with("{resources: null}");
    let autoscaling = "spec: {enableInTreeAutoscaling: true}";
    for (edit, second_edit) in [
        (with_device("nvidia.com/gpu", 0), ""),
        (with_device("hugepages-2Mi", 4), ""),
        (with_device("smarter-devices/fuse", 1), ""),
        (with_device("vpc.amazonaws.com/pod-eni", 1), ""),
        (head_group(r#"{rayStartParams: {num-gpus: '0', resources: '"{\"TPU\": 0}"'}}"#), ""),
        (beside_ray("{name: collector, image: otel/opentelemetry-collector}"), ""),
        (head_with("{image: 'rayproject/ray:2.52.0'}"), autoscaling),
        (head_with("{env: [{name: RAY_enable_autoscaler_v2, value: '1'}]}"), autoscaling),
        ("spec: {autoscalerOptions: {version: v2}}".to_owned(), autoscaling),
        (unknown_cpus.clone(), "metadata: {annotations: {raymesh.dev/worker-ports: '300'}}"),
        (unknown_cpus, "spec: {headGroupSpec: {rayStartParams: {max-worker-port: '10300'}}}"),
    ] {
        assert_eq!(Scenario::new(&edit).edit(second_edit).plan().level(), L7, "{edit} {second_edit}");
    }
}

#[test]
fn a_clusters_owner_names_software_that_the_cluster_does_not_repeat() {
    for (kind, name, spec, expected) in [
        ("RayJob", "job", "{entrypoint: python main.py}", L7),
        ("RayJob", "job", "{entrypoint: vllm serve model}", Mtls),
        ("RayJob", "job", "{runtimeEnvYAML: 'pip: [lightgbm==4.7.0]'}", Mtls),
        ("RayJob", "lightgbm-nightly", "{}", Mtls),
        ("RayService", "shop", "{serveConfigV2: 'applications: []'}", L7),
        (
            "RayService",
            "shop",
            "{serveConfigV2: 'applications: [{import_path: ray.serve.llm:build_openai_app}]'}",
            Mtls,
        ),
    ] {
        let owner = OWNED.replace("RayCluster, name: ray", &format!("{kind}, name: {name}"));
        let mut scenario = Scenario::new(&format!("metadata: {{ownerReferences: {owner}}}"));
        scenario.apply(&format!(
            "{{apiVersion: ray.io/v1, kind: {kind}, metadata: {{name: {name}}}, spec: {spec}}}"
        ));
        assert_eq!(scenario.plan().level(), expected, "{name} {spec}");
    }
}

#[test]
fn a_running_cluster_keeps_l7_when_a_hint_appears() {
    let mut scenario = Scenario::new("");
    let before = scenario.start().manifests();
    scenario.edit(&with_device("nvidia.com/gpu", 1));
    assert_eq!((scenario.plan().level(), scenario.manifests()), (L7, before));
    assert_eq!(scenario.delete_pods().plan().level(), Mtls);
}

#[test]
fn without_envoy_filters_a_hint_counts_only_where_mtls_helps_and_fits() {
    let workers = |count| {
        format!(
            "spec: {{workerGroupSpecs: [{{groupName: cpu, replicas: {count}, resources: {{CPU: '1'}}}}]}}"
        )
    };
    let vllm = head_with("{image: vllm}");
    for (edit, count, level, codes) in
        [(&vllm, 2, Mtls, ""), (&vllm, 200, L7, "RM024"), (&head_with("{resources: null}"), 2, L7, "RM031")]
    {
        let mut scenario = Scenario::new(edit);
        scenario.edit(&workers(count)).settings.envoy_filters = false;
        assert_eq!((scenario.plan().level(), scenario.codes().as_str()), (level, codes), "{edit} {count}");
    }
}

#[test]
fn the_default_level_caps_auto_and_yields_to_an_annotation() {
    let gpu = with_device("nvidia.com/gpu", 1);
    for (default, namespace, edit, expected) in [
        (Mtls, INJECTED, "", Mtls),
        (Mtls, AMBIENT, "", Plain),
        (Mtls, INJECTED, AT_L7, L7),
        (Mtls, INJECTED, "metadata: {annotations: {raymesh.dev/level: auto}}", Mtls),
        (Off, INJECTED, &gpu, Off),
        (Off, INJECTED, AT_L7, L7),
    ] {
        let mut scenario = Scenario::new(edit);
        scenario.label_namespace(namespace).settings.default_level = default;
        assert_eq!(scenario.plan().level(), expected, "{default} {namespace} {edit}");
    }
    let mut running = Scenario::new("");
    running.start().settings.default_level = Mtls;
    assert_eq!(running.plan().level(), L7);
}
