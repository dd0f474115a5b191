//! Shapes of real workloads, each beside a near miss that must stay clean.

use rig::Raymesh;
use rig::objects::{text, yaml};
use rig::verdicts::codes;
use serde_json::{Value, json};

use crate::manifests::{
    STRICT, annotated, assert_verdict, at_l7, cluster, findings, head, namespace, owner,
};

fn params(params: &str) -> String {
    format!("{{rayStartParams: {params}}}")
}

#[test]
fn a_flag_that_ray_lacks_is_an_error_only_where_that_is_certain() {
    let custom = "{image: 'acme/rl:7'}";
    for (flags, container, codes, words) in [
        (
            "{metrics-agent-port: '52400'}",
            "{}",
            "RM008!",
            "Did you mean `metrics-export-port`?",
        ),
        (
            "{node_manager_port: '7000'}",
            "{}",
            "RM008!",
            "rayStartParams.node_manager_port",
        ),
        (
            "{object-manger-port: '7000'}",
            custom,
            "RM008",
            "`object-manager-port`",
        ),
        (
            "{brand-new-port: '7000'}",
            "{image: 'rayproject/ray:2.70.0'}",
            "RM008",
            "No Ray that raymesh knows",
        ),
        (
            "{}",
            "{args: [ray start --head --min-workers-port 11000]}",
            "RM008!",
            "`min-worker-port`",
        ),
        (
            "{dashboard-grpc-port: '7004'}",
            custom,
            "RM008",
            "rayVersion says 2.52.0",
        ),
        (
            "{runtime-env-agent-port: '7004'}",
            "{image: 'rayproject/ray:2.7.0'}",
            "RM008! RM013",
            "Ray 2.7.0 has no",
        ),
        (
            "{}",
            "{image: 'rayproject/ray:2.6.3'}",
            "RM013",
            "containers[0].image",
        ),
        ("{}", "{image: 'rayproject/ray:2.7.1'}", "", ""),
        (
            "{runtime-env-agent-port: '7004'}",
            "{image: 'anyscale/ray-llm:0.5.0'}",
            "",
            "",
        ),
        (
            "{dashboard-host: 0.0.0.0, redis-shard-ports: '7001', old-port: 'false'}",
            "{}",
            "",
            "",
        ),
        (
            "{}",
            "{args: [vllm serve --api-port 1 & ray start --head]}",
            "",
            "",
        ),
    ] {
        assert_verdict(&[head(&params(flags), container)], codes, words);
    }
}

#[test]
fn a_value_that_the_shell_splits() {
    for (flags, codes, words) in [
        ("{worker-port-list: '11000, 11001'}", "RM005!", "splits it"),
        ("{node-manager-port: '7000 7001'}", "RM005!", "splits it"),
        ("{node-manager-port: ' 7000'}", "RM005!", "splits it"),
        (
            "{node-manager-port: '7000 # the raylet'}",
            "RM005",
            "flags after it are lost",
        ),
        (
            r#"{node-manager-port: "7000\n"}"#,
            "RM005",
            "flags after it are lost",
        ),
        ("{node-manager-port: '7000 '}", "", ""),
        (
            "{node-manager-port: '7000 --object-manager-port 7001'}",
            "",
            "",
        ),
        ("{node-manager-port: '$(cat /ports | head -1)'}", "", ""),
    ] {
        assert_verdict(&[head(&params(flags), "{}")], codes, words);
    }
}

#[test]
fn a_worker_range_is_tight_only_by_the_users_own_bounds() {
    for (maximum, words) in [("10012", "only 11"), ("15200", "only 110"), ("10600", "")] {
        let own = head(&params(&format!("{{max-worker-port: '{maximum}'}}")), "{}");
        let code = if words.is_empty() { "" } else { "RM031" };
        assert_verdict(&[at_l7(own.clone())], code, words);
        assert_verdict(&[own], code, words);
    }
}

#[test]
fn at_l7_only_a_listed_worker_range_has_to_be_sized() {
    let wide = params("{min-worker-port: '10002', max-worker-port: '14000'}");
    let many = annotated(cluster("{}"), "{raymesh.dev/worker-ports: '3000'}");
    for (mut resource, code, words) in [
        (
            head(&params("{max-worker-port: '19999'}"), "{}"),
            "RM031",
            "means 9998 ports",
        ),
        (
            head(&params("{num-cpus: '400'}"), "{}"),
            "RM031",
            "only 1012",
        ),
        (
            head("{}", "{resources: null}"),
            "RM031",
            "Nothing says how many CPUs",
        ),
        (head(&wide, "{}"), "RM007", "1024 ports"),
        (many, "RM007", "3000 worker ports"),
    ] {
        resource["metadata"]["annotations"]["raymesh.dev/level"] = "l7".into();
        let resource = [resource];
        assert_verdict(&resource, "", "");
        let found = findings(&resource, &["--envoy-filters=false"]);
        assert_eq!(codes(&found), [code]);
        let (message, fix) = (text(&found[0]["message"]), text(&found[0]["fix"]));
        assert!(message.contains(words), "{message}");
        assert!(
            fix.contains("raymesh.dev/worker-ports") && fix.contains("EnvoyFilters"),
            "{fix}"
        );
    }
}

#[test]
fn a_command_is_said_to_lack_ray_start_only_if_it_does() {
    for (script, codes, words) in [
        (
            "${KUBERAY_GEN_RAY_START_CMD/--block/} && sleep infinity",
            "",
            "",
        ),
        (
            "echo $KUBERAY_GEN_RAY_START_CMD > run.sh; bash run.sh",
            "",
            "",
        ),
        (
            "again() { \"$@\" || \"$@\"; }; again ray start --head",
            "",
            "",
        ),
        ("/opt/retry.sh ray start --head", "RM030", "cannot edit"),
        ("/start.sh", "RM030", "has no `ray start`"),
    ] {
        let group =
            "{template: {metadata: {annotations: {ray.io/overwrite-container-cmd: 'true'}}}}";
        assert_verdict(
            &[head(
                group,
                &json!({"command": ["bash", "-c", script]}).to_string(),
            )],
            codes,
            words,
        );
    }
}

#[test]
fn the_head_service_has_to_have_only_the_ports_that_somebody_needs() {
    let without_client = head(
        "{}",
        "{ports: [{containerPort: 6379}, {containerPort: 8265}]}",
    );
    let moved = |service_type, flags| {
        head(
            &format!("{{serviceType: {service_type}, rayStartParams: {flags}}}"),
            "{}",
        )
    };
    let serve_on_9000 = "{serveConfigV2: 'http_options: {port: 9000}'}";
    for (resource, codes, words) in [
        (without_client.clone(), "RM041", "Declare 10001 too"),
        (owner("RayJob", &without_client, "{}"), "", ""),
        (owner("RayService", &without_client, "{}"), "", ""),
        (
            moved("NodePort", "{port: '6390'}"),
            "RM041",
            "leaves 6390 out",
        ),
        (moved("ClusterIP", "{port: '6390'}"), "", ""),
        (
            moved("ClusterIP", "{dashboard-port: '8270'}"),
            "RM041",
            "leaves 8270 out",
        ),
        (
            head(
                "{rayStartParams: {dashboard-port: '8270'}, headService: {spec: {ports: [{port: 8270}]}}}",
                "{}",
            ),
            "",
            "",
        ),
        (
            owner("RayService", &cluster("{}"), serve_on_9000),
            "RM041",
            "leaves 9000 out",
        ),
    ] {
        assert_verdict(&[resource], codes, words);
    }
}

#[test]
fn an_init_container_is_reported_if_it_needs_the_network_before_a_classic_sidecar() {
    let classic = "sidecar.istio.io/nativeSidecar: 'false'";
    let excluding = format!("{classic}, traffic.sidecar.istio.io/excludeOutboundPorts: '443'");
    let awaits_head =
        "args: ['until ray health-check --address $FQ_RAY_IP:6379; do sleep 3; done']";
    let downloads = "command: [sh, -c, 'cd /data && /usr/bin/curl -O $URL']";
    for (annotations, init, codes, words) in [
        (classic, awaits_head, "RM026", "reach the head"),
        (classic, downloads, "RM026", "CNI plugin"),
        (
            classic,
            "image: amazon/aws-cli, args: [s3, sync]",
            "RM026",
            "initContainers[0]",
        ),
        (&excluding, awaits_head, "RM026", "reach the head"),
        (&excluding, downloads, "", ""),
        ("", awaits_head, "", ""),
        (
            classic,
            "command: [sh, -c, 'chown -R ray /data; cp /git-config /data']",
            "",
            "",
        ),
        (
            classic,
            &format!("{downloads}, securityContext: {{runAsUser: 1337}}"),
            "",
            "",
        ),
        (
            classic,
            &format!("{downloads}, restartPolicy: Always"),
            "",
            "",
        ),
    ] {
        let template = format!(
            "{{metadata: {{annotations: {{{annotations}}}}}, spec: {{initContainers: [{{name: own, {init}}}]}}}}"
        );
        assert_verdict(
            &[head(&format!("{{template: {template}}}"), "{}")],
            codes,
            words,
        );
    }
}

#[test]
fn nccl_comm_id_is_reported_wherever_it_is_set_behind_a_sidecar_without_retries() {
    let without_retries = |resource| annotated(resource, "{raymesh.dev/retry-connect: 'false'}");
    let in_env = head("{}", "{env: [{name: NCCL_COMM_ID, value: 'head:29400'}]}");
    assert_verdict(
        &[without_retries(in_env.clone())],
        "RM025",
        "containers[0].env[0]",
    );
    let in_runtime_env = owner(
        "RayJob",
        &cluster("{}"),
        "{runtimeEnvYAML: 'env_vars: {NCCL_COMM_ID: head}'}",
    );
    assert_verdict(
        &[without_retries(in_runtime_env)],
        "RM025",
        "spec.runtimeEnvYAML",
    );
    assert_verdict(std::slice::from_ref(&in_env), "", "");
    assert_verdict(
        &[
            without_retries(in_env),
            namespace("{istio.io/dataplane-mode: ambient}"),
        ],
        "",
        "",
    );
    assert_verdict(
        &[without_retries(head(
            "{}",
            "{env: [{name: NCCL_DEBUG, value: INFO}]}",
        ))],
        "",
        "",
    );
}

#[test]
fn a_job_is_warned_where_it_names_software_that_l7_breaks() {
    let job = owner("RayJob", &cluster("{}"), "{entrypoint: vllm serve model}");
    assert_verdict(std::slice::from_ref(&job), "", "");
    assert_verdict(&[at_l7(job)], "RM024", "spec.entrypoint");

    let spec =
        yaml("{entrypoint: python lightgbm_demo.py, clusterSelector: {ray.io/cluster: example}}");
    let borrower = json!({"apiVersion": "ray.io/v1", "kind": "RayJob", "metadata": {"name": "a"}, "spec": spec});
    assert_verdict(
        &[borrower.clone(), at_l7(cluster("{}"))],
        "RM024",
        "LightGBM",
    );
    let without_retries = annotated(cluster("{}"), "{raymesh.dev/retry-connect: 'false'}");
    assert_verdict(
        &[borrower.clone(), without_retries],
        "RM025",
        "raymesh.dev/retry-connect",
    );
    assert_verdict(&[borrower.clone(), cluster("{}")], "", "");
    assert_verdict(&[borrower], "", "");
}

#[test]
fn a_cron_jobs_annotations_count_only_in_the_template_of_kuberay_1_8() {
    let (job, l7) = (
        owner("RayJob", &cluster("{}"), "{}"),
        "{raymesh.dev/level: l7}",
    );
    let cron_job = |template: &Value| json!({"apiVersion": "ray.io/v1", "kind": "RayCronJob", "metadata": {"name": "a"}, "spec": {"jobTemplate": template}});
    for (resource, level, codes, words) in [
        (cron_job(&annotated(job.clone(), l7)), "l7", "", ""),
        (
            cron_job(&annotated(job.clone(), "{raymesh.dev/level: mlts}")),
            "mtls",
            "RM021!",
            "spec.jobTemplate.metadata.annotations[",
        ),
        (
            annotated(cron_job(&job), l7),
            "mtls",
            "RM023",
            "Move it to spec.jobTemplate.metadata",
        ),
        (
            annotated(cron_job(&job["spec"]), l7),
            "mtls",
            "RM023",
            "Put it on the Namespace",
        ),
    ] {
        let rendered = Raymesh::run(&["render", "-"], resource.to_string().as_bytes()).stdout;
        assert!(
            rendered.starts_with(&format!("# RayCronJob a: level {level},")),
            "{resource}"
        );
        assert_verdict(&[resource], codes, words);
    }
}

#[test]
fn the_gcs_as_grpc_is_an_error_only_under_explicit_token_auth() {
    let newest = "{image: 'rayproject/ray:2.61.0'}";
    for (auth, container, codes) in [
        ("{mode: token}", "{}", "RM010!"),
        (
            "null",
            "{env: [{name: RAY_AUTH_MODE, value: token}]}",
            "RM010!",
        ),
        ("null", newest, "RM010"),
        ("{mode: disabled}", newest, ""),
        ("{}", "{}", ""),
    ] {
        let mut cluster = annotated(head("{}", container), "{raymesh.dev/protocols: 6379=grpc}");
        cluster["spec"]["authOptions"] = yaml(auth);
        assert_verdict(&[cluster], codes, "");
    }
}

#[test]
fn probes_are_reported_where_they_are_requests_that_nothing_rewrites() {
    let not_rewritten =
        "{template: {metadata: {annotations: {sidecar.istio.io/rewriteAppHTTPProbers: 'false'}}}}";
    let by_command =
        "{livenessProbe: {exec: {command: [a]}}, readinessProbe: {exec: {command: [a]}}}";
    let by_name = "{ports: [{name: gcs, containerPort: 6379}, {name: web, containerPort: 8265}, {containerPort: 10001}], startupProbe: {httpGet: {port: web}}}";
    for (ray_version, group, container, mode, codes, words) in [
        (
            "2.61.0",
            not_rewritten,
            "{}",
            "STRICT",
            "RM027!",
            "port 52365",
        ),
        (
            "2.52.0",
            not_rewritten,
            by_name,
            "STRICT",
            "RM027!",
            "port 8265",
        ),
        ("2.52.0", not_rewritten, "{}", "STRICT", "", ""),
        ("2.61.0", not_rewritten, by_command, "STRICT", "", ""),
        ("2.61.0", not_rewritten, "{}", "PERMISSIVE", "", ""),
        ("2.61.0", "{}", "{}", "STRICT", "", ""),
    ] {
        let mut cluster = head(group, container);
        cluster["spec"]["rayVersion"] = ray_version.into();
        assert_verdict(
            &[cluster, yaml(&STRICT.replace("STRICT", mode))],
            codes,
            words,
        );
    }
}

#[test]
fn doing_what_a_finding_on_the_network_policy_asks_clears_it() {
    let open =
        "{egressRules: [{ports: [{port: 53, protocol: UDP}, {port: 15010, endPort: 15014}]}]}";
    let only_dns = "{groupName: cpu, egressRules: [{ports: [{port: 53, protocol: UDP}]}]}";
    let policy = |policy: &str| cluster(&format!("networkPolicy: {policy}"));
    for (resource, codes, words) in [
        (policy("{}"), "RM043", "DNS and istiod"),
        (policy(&format!("{{head: {open}}}")), "RM043", "group cpu"),
        (
            policy(&format!(
                "{{head: {open}, worker: {open}, workerGroups: [{only_dns}]}}"
            )),
            "RM043",
            "egress to istiod",
        ),
        (
            policy(&format!(
                "{{head: {open}, worker: {{egressRules: [{{}}]}}}}"
            )),
            "",
            "",
        ),
        (policy("{mode: DenyAllIngress}"), "", ""),
    ] {
        assert_verdict(&[resource], codes, words);
    }

    let admitting = |port| {
        policy(&format!(
            "{{mode: DenyAllIngress, head: {{ingressRules: [{{ports: [{{port: {port}}}]}}]}}}}"
        ))
    };
    let closed = policy("{mode: DenyAllIngress}");
    for (resource, codes) in [
        (owner("RayJob", &closed, "{}"), "RM048"),
        (admitting(8265), "RM048"),
        (owner("RayJob", &admitting(15008), "{}"), ""),
        (
            owner("RayJob", &closed, "{submissionMode: SidecarMode}"),
            "",
        ),
        (closed, ""),
    ] {
        assert_verdict(
            &[resource, namespace("{istio.io/dataplane-mode: ambient}")],
            codes,
            "",
        );
    }
}

#[test]
fn serve_is_judged_by_who_can_reach_a_proxy() {
    let (stock, with_cluster_ip) = (cluster("{}"), head("{serviceType: NodePort}", "{}"));
    let upgrade = |class| {
        format!(
            "upgradeStrategy: {{type: NewClusterWithIncrementalUpgrade, clusterUpgradeOptions: {{gatewayClassName: {class}}}}}"
        )
    };
    let head_only = "{serveConfigV2: 'proxy_location: HeadOnly'}";
    for (cluster, fields, codes) in [
        (&with_cluster_ip, head_only, "RM078!"),
        (&with_cluster_ip, "{}", "RM068"),
        (&with_cluster_ip, "{excludeHeadPodFromServeSvc: true}", ""),
        (&stock, head_only, ""),
        (&stock, &upgrade("gke-l7-rilb"), "RM049"),
        (&stock, &upgrade("istio"), ""),
    ] {
        let service = owner("RayService", cluster, fields);
        assert_verdict(std::slice::from_ref(&service), codes, "");
        assert_verdict(
            &[service, yaml(&STRICT.replace("STRICT", "PERMISSIVE"))],
            "",
            "",
        );
    }
}
