use crate::api::{Level::L7, Level::Mtls};
use crate::scenario::{AT_L7, OWNED, Scenario, head_with};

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
fn software_chooses_no_level_and_is_reported_at_l7() {
    let installer =
        "{template: {spec: {initContainers: [{name: setup, args: [pip install LightGBM]}]}}}";
    // The edit, words from the finding, and the findings at `l7`.
    for (edit, reason, at_l7) in [
        (
            head_with("{image: 'vllm/vllm-openai:v0.8.5'}"),
            "vLLM",
            "RM024",
        ),
        (
            head_with("{image: 'rayproject/ray-llm:2.52.0'}"),
            "vLLM",
            "RM024",
        ),
        (head_with("{env: [{name: VLLM_HOST_IP}]}"), "vLLM", "RM024"),
        (
            head_with("{env: [{name: PACKAGES, value: lightgbm_ray}]}"),
            "LightGBM",
            "RM024",
        ),
        (
            head_with("{command: [python train_lgbm.py]}"),
            "LightGBM",
            "RM024",
        ),
        (head_group(installer), "LightGBM", "RM024"),
        (
            "spec: {workerGroupSpecs: [{groupName: vllm, resources: {CPU: '1'}}]}".to_owned(),
            "vLLM",
            "RM024",
        ),
        (
            "spec: {historyServerOptions: {collectorOptions: {}}}".to_owned(),
            "history collector",
            "RM024",
        ),
        (
            beside_ray("{name: collector, image: 'collector:v0.1.0'}"),
            "history collector",
            "RM024",
        ),
        (
            beside_ray("{name: logs, image: 'quay.io/kuberay/collector:v1.7.0'}"),
            "history collector",
            "RM024",
        ),
        (with_device("amd.com/gpu", 1), "", ""),
        (
            "spec: {enableInTreeAutoscaling: true, workerGroupSpecs: []}".to_owned(),
            "",
            "",
        ),
        (head_with("{resources: null}"), "", ""),
    ] {
        assert_eq!(
            (
                Scenario::new(&edit).plan().level(),
                Scenario::new(&edit).codes().as_str()
            ),
            (Mtls, ""),
            "{edit}"
        );
        let status = Scenario::preferring_l7(&edit).status();
        let found = Vec::from_iter(status.findings.iter().map(|finding| finding.code.as_str()));
        assert_eq!(
            (status.level, found.concat().as_str()),
            (L7, at_l7),
            "{edit}"
        );
        assert!(
            status
                .findings
                .iter()
                .all(|finding| finding.message.contains(reason)),
            "{edit}"
        );
    }
    let telemetry = beside_ray("{name: collector, image: otel/opentelemetry-collector}");
    assert_eq!(Scenario::preferring_l7(&telemetry).codes(), "");
}

#[test]
fn any_vendors_accelerator_is_reported_without_an_envoy_filter() {
    for (edit, expected) in [
        (with_device("amd.com/gpu", 1), "RM046"),
        (with_device("aws.amazon.com/neuron", 1), "RM046"),
        (with_device("a-new-vendor.example/xpu", 1), "RM046"),
        (
            head_with("{resources: {claims: [{name: device}]}}"),
            "RM046",
        ),
        (
            head_group("{template: {metadata: {annotations: {gpu-fraction: '0.5'}}}}"),
            "RM046",
        ),
        (head_group("{resources: {TPU: '4'}}"), "RM046"),
        (
            head_group(r#"{rayStartParams: {resources: '"{\"disk\": 1, \"neuron_cores\": 2}"'}}"#),
            "RM046",
        ),
        (with_device("nvidia.com/gpu", 0), ""),
        (with_device("hugepages-2Mi", 4), ""),
        (with_device("smarter-devices/fuse", 1), ""),
        (with_device("vpc.amazonaws.com/pod-eni", 1), ""),
        (
            head_group(r#"{rayStartParams: {num-gpus: '0', resources: '"{\"TPU\": 0}"'}}"#),
            "",
        ),
    ] {
        let mut scenario = Scenario::new(&edit);
        scenario.settings.envoy_filters = false;
        assert_eq!(scenario.codes(), expected, "{edit}");
    }
}

#[test]
fn a_clusters_owner_names_software_that_the_cluster_does_not_repeat() {
    for (kind, name, spec, expected) in [
        ("RayJob", "job", "{entrypoint: python main.py}", ""),
        ("RayJob", "job", "{entrypoint: vllm serve model}", "RM024"),
        (
            "RayJob",
            "job",
            "{runtimeEnvYAML: 'pip: [lightgbm==4.7.0]'}",
            "RM024",
        ),
        ("RayJob", "lightgbm-nightly", "{}", "RM024"),
        (
            "RayService",
            "shop",
            "{serveConfigV2: 'applications: []'}",
            "",
        ),
        (
            "RayService",
            "shop",
            "{serveConfigV2: 'applications: [{import_path: ray.serve.llm:build_openai_app}]'}",
            "RM024",
        ),
    ] {
        let owner = OWNED.replace("RayCluster, name: ray", &format!("{kind}, name: {name}"));
        let mut scenario = Scenario::new(&format!("metadata: {{ownerReferences: {owner}}}"));
        scenario.apply(&format!(
            "{{apiVersion: ray.io/v1, kind: {kind}, metadata: {{name: {name}}}, spec: {spec}}}"
        ));
        assert_eq!(scenario.edit(AT_L7).codes(), expected, "{name} {spec}");
    }
}
