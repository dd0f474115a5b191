//! Sidecars, DestinationRules and settings of the mesh that hide or weaken the peers' Envoy
//! cluster.

use serde_json::json;

use crate::mesh::cluster::checks;
use crate::mesh::snapshot::Settings;
use crate::model::istio::Istiod;
use crate::scenario::{AT_MTLS, Scenario, yaml};

fn with(kind: &str, spec: &str) -> Scenario {
    let mut scenario = Scenario::new(AT_MTLS);
    scenario.start().apply(&format!(
        "{{apiVersion: networking.istio.io/v1, kind: {kind}, metadata: {{name: theirs}}, spec: {spec}}}"
    ));
    scenario
}

#[test]
fn no_chain_leads_to_an_envoy_cluster_that_a_sidecar_resource_hides() {
    let on_one_port = "{port: {number: 8265, protocol: HTTP}, hosts: [./*]}";
    for (egress, fix) in [
        ("[{hosts: [./*]}]".to_owned(), None),
        ("[{hosts: ['*/*', ~other/*]}]".to_owned(), None),
        (
            format!("[{on_one_port}, {{hosts: [ml/*.ml.svc.cluster.local]}}]"),
            None,
        ),
        ("[{hosts: [istio-system/*]}]".to_owned(), Some("Add `./*`")),
        (
            "[{hosts: ['*/*', ~ml/*]}]".to_owned(),
            Some("Remove `~ml/*`"),
        ),
        (
            "[{hosts: [./*, ~/*.local]}]".to_owned(),
            Some("Remove `~/*.local`"),
        ),
        (
            format!("[{on_one_port}, {{hosts: [istio-system/*]}}]"),
            Some("End its egress"),
        ),
    ] {
        let scenario = with("Sidecar", &format!("{{egress: {egress}}}"));
        assert_eq!(
            json!(scenario.manifests())
                .to_string()
                .contains("ray-peers"),
            fix.is_none(),
            "{egress}"
        );
        assert_eq!(
            scenario.codes(),
            if fix.is_some() { "RM072" } else { "" },
            "{egress}"
        );
        assert!(
            fix.is_none_or(|fix| scenario.status().findings[0].fix.starts_with(fix)),
            "{egress}"
        );
    }
}

#[test]
fn a_destination_rule_is_judged_on_the_port_that_the_peers_use() {
    let sound = "tls: {mode: ISTIO_MUTUAL}, connectionPool: {tcp: {tcpKeepalive: {time: 30s}}}";
    let on_port = |port, settings| {
        format!("{sound}, portLevelSettings: [{{port: {{number: {port}}}, {settings}}}]")
    };
    for (policy, codes, advice) in [
        (sound.to_owned(), "", ""),
        (format!("{sound}, portLevelSettings: null"), "", ""),
        (on_port(8080, "tls: {mode: DISABLE}"), "", ""),
        (
            on_port(9, "tls: {mode: DISABLE}"),
            "RM066 RM067",
            "portLevelSettings for 9",
        ),
        // `portLevelSettings` inherit nothing from the rule's top-level traffic policy.
        (
            on_port(9, "loadBalancer: {simple: PASSTHROUGH}"),
            "RM067",
            "ISTIO_MUTUAL",
        ),
        (
            sound.replace("tcpKeepalive", "maxConnections: 100, tcpKeepalive"),
            "RM067",
            "it has no maxConnections",
        ),
    ] {
        let scenario = with(
            "DestinationRule",
            &format!("{{host: '*.local', trafficPolicy: {{{policy}}}}}"),
        );
        assert_eq!(scenario.codes(), codes, "{policy}");
        assert!(
            scenario
                .status()
                .findings
                .last()
                .is_none_or(|finding| finding.fix.contains(advice)),
            "{policy}"
        );
    }
}

#[test]
fn a_sidecar_shows_where_its_istiod_is_and_its_cluster_domain() {
    for (istiod, domain, flag, expected) in [
        (
            "istiod.istio-system.svc:15012",
            "cluster.local",
            "istio-system",
            "",
        ),
        (
            "istiod-asm-1-27.aks-istio-system.svc:15012",
            "cluster.local",
            "istio-system",
            "RM093",
        ),
        (
            "istiod.istio-system.svc:15012",
            "cluster.local",
            "istio-config",
            "",
        ),
        (
            "meshca.googleapis.com:443",
            "cluster.local",
            "istio-system",
            "",
        ),
        (
            "istiod.istio-system.svc:15012",
            "corp.example",
            "istio-system",
            "RM028",
        ),
    ] {
        let mut scenario = Scenario::new("");
        scenario.settings.istio_namespace = flag.to_owned();
        scenario.run_pod("head", |pod| {
            let proxy = &mut pod["spec"]["initContainers"][0];
            proxy["args"] = json!([
                "proxy",
                "sidecar",
                "--domain",
                format!("$(POD_NAMESPACE).svc.{domain}")
            ]);
            proxy["env"] = json!([{"name": "CA_ADDR", "value": istiod}]);
        });
        assert_eq!(scenario.codes(), expected, "{istiod} {domain} {flag}");
    }
}

#[test]
fn each_of_istiods_settings_that_disagrees_is_named() {
    let eds = "env: [{name: PILOT_ENABLE_EDS_FOR_HEADLESS_SERVICES, value: 'true'}]";
    for (container, mesh_config, expected) in [
        (
            "args: [discovery, --domain, cluster.local]",
            "rootNamespace: istio-system",
            None,
        ),
        (
            "",
            "rootNamespace: istio-config",
            Some("--istio-namespace=istio-config"),
        ),
        (
            "args: [discovery, --domain, corp.example]",
            "{}",
            Some("--cluster-domain"),
        ),
        ("", "defaultServiceExportTo: [.]", Some("exportTo")),
        (
            "",
            "trustDomainAliases: [old.example]",
            Some("cluster.local"),
        ),
        (eds, "{}", Some("PILOT_ENABLE_EDS_FOR_HEADLESS_SERVICES")),
    ] {
        let pod = serde_json::from_value(yaml(&format!("spec: {{containers: [{{{container}}}]}}")))
            .unwrap();
        let istiod = Istiod {
            pod,
            mesh_config: Some(mesh_config.to_owned()),
        };
        let fixes = Vec::from_iter(
            checks::istiod(&istiod, &Settings::default())
                .into_iter()
                .map(|finding| finding.fix),
        );
        assert_eq!(
            fixes.len(),
            usize::from(expected.is_some()),
            "{container} {mesh_config}"
        );
        assert!(
            expected.is_none_or(|words| fixes[0].contains(words)),
            "{fixes:?}"
        );
    }
}
