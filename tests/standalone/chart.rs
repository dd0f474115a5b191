//! The chart, and what is generated from it.

use rig::generated::{assert_current, repository_file};
use rig::objects::yaml;
use rig::tools;

fn template(arguments: &[&str]) -> Result<String, String> {
    let chart = repository_file("deploy");
    tools::helm(
        &[
            &["template", "raymesh", chart.to_str().unwrap(), "--namespace=raymesh-system", "--no-hooks"],
            arguments,
        ]
        .concat(),
    )
}

#[test]
fn what_kustomize_applies_is_current() {
    for (file, templates) in [
        ("deploy/base.yaml", &["rbac", "server"][..]),
        ("certs/secret.yaml", &["secret"]),
        ("webhook-config/webhooks.yaml", &["webhooks"]),
    ] {
        let flags: Vec<String> =
            templates.iter().map(|name| format!("--show-only=templates/{name}.yaml")).collect();
        let rendered = template(&flags.iter().map(String::as_str).collect::<Vec<_>>()).unwrap();
        assert_current(file, &format!("# Generated from the chart by `make generate`.\n{rendered}"));
    }
}

#[test]
fn options_render_and_a_misspelt_one_is_refused() {
    let all = "--set=networkPolicy.enabled=true,networkPolicy.apiServerRanges={10.0.0.0/28},serviceMonitor.enabled=true,prometheusRule.enabled=true,\
        dashboard.enabled=true,envoyFilters=false,tls.clientCAConfigMap=clients";
    let values = repository_file("certs/cert-manager/values.yaml");
    let rendered = template(&[all, "--values", values.to_str().unwrap()]).unwrap();
    let objects: Vec<_> = rendered.split("\n---\n").map(yaml).collect();
    for kind in ["NetworkPolicy", "ServiceMonitor", "PrometheusRule", "ConfigMap"] {
        assert!(objects.iter().any(|object| object["kind"] == kind), "{kind}");
    }
    assert!(
        rendered.contains("--client-ca=")
            && !rendered.contains("envoyfilters")
            && !rendered.contains("secrets")
    );
    assert!(template(&["--set=enforcment=warn"]).unwrap_err().contains("enforcment"));
}

#[test]
fn the_right_to_write_policies_can_be_left_out_unless_a_floor_needs_it() {
    let writes = "resources: [authorizationpolicies], verbs: [create";
    let isolating =
        template(&["--set=defaultAccess=cluster,operators={ray-system/kuberay-operator,ray}"]).unwrap();
    for words in [writes, "--default-access=cluster", "--operators=ray-system/kuberay-operator,ray"] {
        assert!(isolating.contains(words), "{words}");
    }
    let without = template(&["--set=authorizationPolicies=false"]).unwrap();
    assert!(without.contains("--authorization-policies=false") && !without.contains(writes));
    let both = template(&["--set=authorizationPolicies=false,defaultAccess=namespace"]);
    assert!(both.unwrap_err().contains("cannot be enforced"));
}
