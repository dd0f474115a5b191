//! Pods that Ray's autoscaler resizes in place.

use rig::objects::protocols;

use crate::manifests::{annotated, assert_verdict, cluster, find, head, owner, rendered};

#[test]
fn a_listed_worker_range_does_for_the_largest_size_of_a_node() {
    let resized = |resource, group: &str, cpus: &str| {
        let limits = format!(r#"{{"max-cpu": {cpus}, "max-memory": "8Gi", "resize-timeout": 60}}"#);
        annotated(
            resource,
            &format!(r#"{{ray.io/ippr: '{{"groups": {{"{group}": {limits}}}}}'}}"#),
        )
    };
    let listed = |resource, service| {
        let objects = rendered(&[resource], &["--envoy-filters=false"]);
        let ports = protocols(find(&objects, "Service", service));
        ports.range(10002..20000).count()
    };
    for (group, cpus, count) in [
        ("cpu", "64", 288),
        ("cpu", r#""31500m""#, 160),
        ("headgroup", r#""64""#, 288),
        ("cpu", "4", 100),
        ("another", "64", 100),
        ("cpu", "not JSON", 100),
    ] {
        assert_eq!(
            listed(resized(cluster("{}"), group, cpus), "example-mesh"),
            count,
            "{group} {cpus}"
        );
    }
    let job = owner("RayJob", &cluster("{}"), "{}");
    assert_eq!(listed(resized(job, "cpu", "64"), "owner-xxxxx-mesh"), 288);

    let own_range = head(
        "{rayStartParams: {min-worker-port: '11000', max-worker-port: '11099'}}",
        "{}",
    );
    assert_verdict(
        &[resized(own_range.clone(), "headgroup", "64")],
        "RM031",
        "288",
    );
    assert_verdict(&[resized(own_range, "headgroup", "8")], "", "");
}
