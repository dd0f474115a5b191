use serde_json::Value;

use crate::api::{
    Transport::Ambient, Transport::Chains, Transport::ListedPorts, Transport::Matcher,
    Transport::OutsideMesh, Transport::Sidecars,
};
use crate::cache::{Key, Kind};
use crate::mesh::mode::no_envoy_filter::{
    NoEnvoyFilter, NoEnvoyFilter::NotServed, NoEnvoyFilter::RootNamespace,
    NoEnvoyFilter::RunningPods, NoEnvoyFilter::TurnedOff,
};
use crate::mesh::snapshot::Absence;
use crate::model::istio::{DataPlane, IstioKind};
use crate::scenario::{
    AMBIENT, AT_L7, AT_MTLS, INJECTED, Scenario, UNLABELLED, from_earlier_release,
};

const AT_PLAIN: &str = "metadata: {annotations: {raymesh.dev/level: plain}}";
const ENVOY_FILTER: Kind = Kind::Istio(IstioKind::EnvoyFilter);

fn without_filter(scenario: &Scenario) -> Option<NoEnvoyFilter> {
    assert_eq!(scenario.plan().transport(), ListedPorts);
    scenario.plan().no_envoy_filter()
}

#[test]
fn turning_envoy_filters_off_changes_nothing_under_running_pods() {
    for stamp in [
        "{}",
        r#"{"transport": "peer-matcher"}"#,
        r#"{"transport": "peer-matcher-only"}"#,
    ] {
        let mut scenario = Scenario::new("");
        scenario
            .run_pod("head", |pod| {
                pod["metadata"]["annotations"]["raymesh.dev/stamp"] = stamp.into();
            })
            .settle();
        let before = (
            scenario.manifests(),
            scenario.admit(&scenario.new_pod("worker")),
        );
        scenario.settings.envoy_filters = false;
        assert_eq!(
            (
                scenario.manifests(),
                scenario.admit(&scenario.new_pod("worker"))
            ),
            before,
            "{stamp}"
        );
        assert!(
            scenario.conditions().starts_with("False EnvoyFilterFrozen"),
            "{stamp}"
        );
        assert_eq!(without_filter(scenario.delete_pods()), Some(TurnedOff));
    }
}

#[test]
fn living_pods_keep_the_transport_through_any_change_of_labels() {
    // The level, the labels at the start and later, and the transport with those Pods and without
    // them.
    for (level, before, after, kept, then) in [
        ("", INJECTED, UNLABELLED, Matcher, OutsideMesh),
        ("", INJECTED, AMBIENT, Matcher, Ambient),
        (AT_MTLS, INJECTED, UNLABELLED, Matcher, OutsideMesh),
        (AT_MTLS, INJECTED, AMBIENT, Matcher, Ambient),
        (AT_PLAIN, INJECTED, AMBIENT, Sidecars, Ambient),
        (AT_MTLS, UNLABELLED, INJECTED, OutsideMesh, Matcher),
        (
            AT_MTLS,
            AMBIENT,
            "{istio-injection: enabled, istio.io/dataplane-mode: ambient}",
            Ambient,
            Matcher,
        ),
        // Ambient mode takes up and drops running Pods at once.
        (AT_MTLS, AMBIENT, INJECTED, OutsideMesh, Matcher),
        (AT_MTLS, UNLABELLED, AMBIENT, Ambient, Ambient),
    ] {
        let mut scenario = Scenario::new(level);
        scenario
            .label_namespace(before)
            .start()
            .label_namespace(after);
        assert_eq!(
            scenario.plan().transport(),
            kept,
            "{level}: {before} to {after}"
        );
        assert_eq!(
            scenario.delete_pods().plan().transport(),
            then,
            "{level}: {before} to {after}"
        );
    }
}

#[test]
fn a_pod_that_istio_failed_to_inject_keeps_no_sidecars() {
    let mut scenario = Scenario::new("");
    scenario
        .run_pod("head", |pod| pod["spec"]["initContainers"] = Value::Null)
        .settle();
    assert_eq!(
        scenario.label_namespace(UNLABELLED).plan().transport(),
        OutsideMesh
    );
}

#[test]
fn a_stamp_without_a_known_transport_keeps_sidecars_where_istio_objects_exist() {
    for stamp in ["{}", r#"{"transport": "from-a-later-release"}"#] {
        for (has_objects, labels, expected) in [
            (true, UNLABELLED, Chains),
            (false, AMBIENT, Chains),
            // Such a Pod ran on listed ports, in a mesh that injects without a label.
            (false, UNLABELLED, OutsideMesh),
        ] {
            let mut scenario = Scenario::new(AT_MTLS);
            scenario.run_pod("head", |pod| {
                pod["metadata"]["annotations"]["raymesh.dev/stamp"] = stamp.into();
            });
            if has_objects {
                scenario.settle();
            }
            assert_eq!(
                scenario.label_namespace(labels).plan().transport(),
                expected,
                "{stamp} {labels}"
            );
        }
    }
}

#[test]
fn an_envoy_filter_comes_under_running_pods_only_if_its_crd_was_late() {
    let mut late = Scenario::new("");
    late.index
        .set_absence(ENVOY_FILTER, Some(Absence::NotInstalled));
    assert_eq!(without_filter(late.start()), Some(NotServed));
    late.index.set_absence(ENVOY_FILTER, None);
    assert_eq!(late.plan().transport(), Chains);

    let mut turned_on = Scenario::new("");
    turned_on.settings.envoy_filters = false;
    assert_eq!(without_filter(turned_on.start()), Some(TurnedOff));
    turned_on.settings.envoy_filters = true;
    assert_eq!(without_filter(&turned_on), Some(RunningPods));
    assert_eq!(turned_on.delete_pods().plan().transport(), Matcher);

    turned_on.settings.istio_namespace = "ml".to_owned();
    assert_eq!(without_filter(&turned_on), Some(RootNamespace));
}

#[test]
fn a_pod_is_managed_only_if_it_joins_as_its_cluster_does() {
    let pods = [DataPlane::Sidecar, DataPlane::Ambient, DataPlane::Outside];
    for (namespace, level, expected) in [
        (INJECTED, "", [true, false, false]),
        (INJECTED, AT_PLAIN, [true, true, false]),
        (AMBIENT, "", [true, true, false]),
        (UNLABELLED, AT_MTLS, [true, true, true]),
        (UNLABELLED, "", [false, false, false]),
    ] {
        let plan = Scenario::new(level).label_namespace(namespace).plan();
        assert_eq!(
            pods.map(|pod| plan.manages(pod)),
            expected,
            "{namespace} {level}"
        );
    }
}

#[test]
fn a_cluster_of_the_first_release_has_its_chains_again_once_envoy_filters_are_back() {
    let mut scenario = Scenario::preferring_l7("");
    scenario
        .run_pod("head", |pod| from_earlier_release(pod, "{}"))
        .settle();
    scenario.settings.envoy_filters = false;
    scenario.run_pod("worker", |_| {}).settings.envoy_filters = true;
    assert_eq!(scenario.plan().transport(), Chains);
}

#[test]
fn at_l7_the_worker_ports_are_listed_only_while_a_pod_relies_on_that() {
    // Whether the mesh Service lists a worker port, and the next worker's first one.
    let worker_ports = |scenario: &Scenario| {
        let listed = scenario.cluster_plan().service_ports.ports;
        let command = scenario.admit(&scenario.new_pod("worker"))["spec"]["containers"][0]["args"]
            .to_string();
        let (_, rest) = command.split_once("--min-worker-port=").unwrap();
        (listed.len() > 100, rest[..5].to_owned())
    };
    let (listed, unlisted) = ((true, "10002".to_owned()), (false, "15091".to_owned()));
    let mut scenario = Scenario::new(AT_L7);
    assert_eq!(worker_ports(scenario.start()), unlisted);

    scenario.delete_pods().run_pod("head", |pod| {
        from_earlier_release(pod, r#"{"transport":"peer-matcher-only"}"#);
    });
    assert_eq!(worker_ports(&scenario), listed);

    // The workers that joined that head outlive it.
    scenario.run_pod("worker", |_| {});
    scenario
        .index
        .set(Kind::Pod, &Key::new("ml", "head-2"), None);
    assert!(scenario.snapshot().living_head().is_none());
    assert_eq!(worker_ports(&scenario), listed);
    assert_eq!(worker_ports(scenario.delete_pods()), unlisted);
}
