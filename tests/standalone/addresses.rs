//! What becomes of calls to the address that a node advertises.

use rig::Raymesh;
use serde_json::{Value, json};

use crate::manifests::{assert_verdict, at_l7, cluster, findings, head, namespace};

/// Variables from `NAME=value` words. The values `IP` and `SECRET` are references.
fn env(words: &str) -> Value {
    let variable = |word: &str| match word.split_once('=').unwrap() {
        (name, "IP") => {
            json!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}})
        }
        (name, "SECRET") => {
            json!({"name": name, "valueFrom": {"secretKeyRef": {"name": "egress", "key": name}}})
        }
        (name, value) => json!({"name": name, "value": value.replace("URL", "http://egress:3128")}),
    };
    words.split(' ').map(variable).collect()
}

fn head_with_env(words: &str) -> Value {
    head("{}", &json!({"env": env(words)}).to_string())
}

#[test]
fn a_list_that_exempts_only_addresses_is_reported_at_l7_alone() {
    for (words, variable) in [
        ("ME=IP http_proxy=URL no_proxy=localhost,$(ME)", "no_proxy"),
        ("http_proxy=URL no_proxy=IP", "no_proxy"),
        ("HTTP_PROXY=URL NO_PROXY=10.0.0.0/8", "NO_PROXY"),
        ("ALL_PROXY=URL no_proxy=fd00::/8", "no_proxy"),
        (
            "PODS=10.8.0.0/14 http_proxy=URL no_proxy=$(PODS)",
            "no_proxy",
        ),
        ("http_proxy=URL no_proxy=10.0.0.0/8,.svc", "no_proxy"),
        (
            "http_proxy=URL no_proxy=10.0.0.0/8,*.cluster.local,*",
            "no_proxy",
        ),
        (
            "http_proxy=URL no_proxy=10.0.0.0/8,.other.svc.cluster.local",
            "no_proxy",
        ),
        (
            "http_proxy=URL no_proxy=10.0.0.0/8 NO_PROXY=.local",
            "no_proxy",
        ),
        (
            "RAY_grpc_enable_http_proxy=1 https_proxy=URL no_proxy=10.0.0.0/8",
            "no_proxy",
        ),
        (
            "RAY_grpc_enable_http_proxy=1 grpc_proxy=URL no_grpc_proxy=10.0.0.0/8 no_proxy=.local",
            "no_grpc_proxy",
        ),
    ] {
        let resource = head_with_env(words);
        assert_verdict(std::slice::from_ref(&resource), "", "");
        assert_verdict(
            &[at_l7(resource)],
            "RM100",
            &format!("Add .svc.cluster.local to {variable},"),
        );
    }
}

#[test]
fn a_proxy_that_l7_makes_no_worse_is_not_reported() {
    for words in [
        "http_proxy=URL no_proxy=10.0.0.0/8,.svc.cluster.local",
        "http_proxy=URL no_proxy=10.0.0.0/8,Cluster.Local",
        "http_proxy=URL no_proxy=10.0.0.0/8,head.example-mesh.default.svc.cluster.local:8265",
        "NAMES=.local http_proxy=URL no_proxy=10.0.0.0/8,$(NAMES)",
        "http_proxy=URL no_proxy=*",
        "http_proxy=URL",
        "http_proxy=URL no_proxy=127.0.0.0/8,169.254.0.0/16,10.96.0.1/32,10.96.0.1",
        "http_proxy= HTTP_PROXY=URL no_proxy=10.0.0.0/8",
        "https_proxy=URL grpc_proxy=URL no_proxy=10.0.0.0/8",
        "RAY_grpc_enable_http_proxy=1 HTTPS_PROXY=URL no_proxy=10.0.0.0/8",
        "http_proxy=SECRET no_proxy=10.0.0.0/8",
        "http_proxy=URL no_proxy=SECRET NO_PROXY=10.0.0.0/8",
        "MORE=SECRET http_proxy=URL no_proxy=10.0.0.0/8,$(MORE)",
        "http_proxy=URL no_proxy=10.0.0.0/8,$(UNDEFINED)",
        "http_proxy=URL no_proxy=10.0.0.0/8,${PLACEHOLDER}",
    ] {
        assert_verdict(&[at_l7(head_with_env(words))], "", "");
    }
    let from_a_map = json!({"env": env("HTTP_PROXY=URL NO_PROXY=10.0.0.0/8"), "envFrom": [{"configMapRef": {"name": "egress"}}]});
    assert_verdict(&[at_l7(head("{}", &from_a_map.to_string()))], "", "");
}

#[test]
fn a_worker_is_judged_by_its_ranges_and_by_the_fleets_domain() {
    let worker = |words| {
        let mut cluster = cluster("{}");
        cluster["spec"]["workerGroupSpecs"][0]["template"]["spec"]["containers"][0]["env"] =
            env(words);
        cluster
    };
    let stock_domain = "http_proxy=URL no_proxy=10.0.0.0/8,.cluster.local";
    for (words, domain, count) in [
        (stock_domain, "--cluster-domain=corp.example", 1),
        (stock_domain, "--cluster-domain=cluster.local", 0),
        (
            "http_proxy=URL no_proxy=IP",
            "--cluster-domain=cluster.local",
            0,
        ),
    ] {
        assert_eq!(
            findings(&[worker(words)], &["--prefer-l7", domain]).len(),
            count,
            "{words} {domain}"
        );
    }
}

/// A cluster whose head is attached to more networks, and has this `node-ip-address` if it is not empty.
fn attached(networks: &str, address: &str, container: &str) -> Value {
    let mut group = json!({"template": {"metadata": {"annotations": {"k8s.v1.cni.cncf.io/networks": networks}}}});
    if !address.is_empty() {
        group["rayStartParams"] = json!({"node-ip-address": address});
    }
    head(&group.to_string(), container)
}

#[test]
fn an_address_on_a_second_interface_is_reported() {
    let fixed = r#"[{"name": "san", "interface": "san0", "ips": ["192.0.2.7/24"]}]"#;
    let script = "{command: ['export OWN=$(ifdata -pa net2); echo $OWN']}";
    for (networks, address, container, word) in [
        (
            "rdma",
            "$(ip -br addr show dev net1 | grep -oE '[0-9.]{7,}')",
            "{}",
            "net1",
        ),
        ("", "$(ifdata -pa eth1)", "{}", "eth1"),
        ("rdma, infra/san@san0", "$(ifdata -pa san0)", "{}", "san0"),
        (fixed, "$(ifdata -pa san0)", "{}", "san0"),
        (fixed, "192.0.2.7", "{}", "192.0.2.7"),
        ("rdma,san", "$OWN", script, "net2"),
    ] {
        let resource = attached(networks, address, container);
        assert_verdict(
            std::slice::from_ref(&resource),
            "RM101",
            &format!("comes from {word},"),
        );
        assert_verdict(&[resource, namespace("{}")], "", "");
    }
    let routed = attached(
        r#"[{"name": "san", "default-route": ["192.0.2.1"]}]"#,
        "",
        "{}",
    );
    assert_verdict(
        std::slice::from_ref(&routed),
        "RM101",
        "annotations[k8s.v1.cni.cncf.io/networks]",
    );
    assert_verdict(&[at_l7(routed)], "", "");
}

#[test]
fn a_second_interface_that_ray_does_not_advertise_is_harmless() {
    let for_nccl =
        json!({"env": env("NCCL_SOCKET_IFNAME=net1 OWN=IP"), "command": ["ip link set net1 up"]})
            .to_string();
    for address in [
        "",
        "$OWN",
        "$(hostname -i)",
        "$(ifdata -pa eth0)",
        "$(addresses | grep -v net1)",
    ] {
        assert_verdict(&[attached("rdma", address, &for_nccl)], "", "");
    }
}

#[test]
fn a_hostname_override_rules_l7_out() {
    let named = |field: &str| {
        head(
            &format!("{{template: {{spec: {{{field}: leader}}}}}}"),
            "{}",
        )
    };
    let preferred = |resource: Value| {
        Raymesh::run(
            &["render", "--prefer-l7", "-"],
            resource.to_string().as_bytes(),
        )
        .stdout
    };
    assert!(preferred(named("hostnameOverride")).contains("level mtls, because hostnameOverride"));
    assert!(preferred(named("hostname")).contains("level l7, because"));
    assert_verdict(
        &[at_l7(named("hostnameOverride"))],
        "RM020!",
        "hostnameOverride",
    );
    assert_verdict(&[named("hostnameOverride")], "", "");
}
