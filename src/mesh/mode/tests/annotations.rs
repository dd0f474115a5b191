use crate::api::Access;
use crate::scenario::{OWNED, Scenario};

const COPIED: &str = "{raymesh.dev/access: namespace, raymesh.dev/allow: 'notebooks,gateways'}";

/// A cluster to which KubeRay copied [`COPIED`], whose owner now has these annotations.
fn owned_by(kind: &str, annotations: &str) -> Scenario {
    let owner = OWNED.replace("RayCluster", kind);
    let mut scenario = Scenario::new(&format!(
        "metadata: {{ownerReferences: {owner}, annotations: {COPIED}}}"
    ));
    scenario.apply(&format!(
        "{{apiVersion: ray.io/v1, kind: {kind}, metadata: {{name: ray, annotations: {annotations}}}, spec: {{}}}}"
    ));
    scenario
}

fn access_and_allowed(scenario: &Scenario) -> (Access, usize) {
    let plan = scenario.plan();
    (plan.access(), plan.overrides.allowed.len())
}

#[test]
fn an_owners_annotations_replace_the_copies_on_its_cluster() {
    for kind in ["RayJob", "RayService"] {
        for (annotations, expected) in [
            (COPIED, (Access::Namespace, 2)),
            (
                "{raymesh.dev/access: cluster, raymesh.dev/allow: notebooks}",
                (Access::Cluster, 1),
            ),
            ("{raymesh.dev/access: namespace}", (Access::Namespace, 0)),
            ("{}", (Access::Mesh, 0)),
        ] {
            let scenario = owned_by(kind, annotations);
            assert!(scenario.was_affected);
            assert_eq!(
                access_and_allowed(&scenario),
                expected,
                "{kind} {annotations}"
            );
        }
    }
}

#[test]
fn an_annotation_that_a_user_put_on_the_cluster_counts_where_the_owner_has_none() {
    let managers = "metadata: {managedFields: [
        {fieldsV1: {'f:metadata': {'f:annotations': {'f:raymesh.dev/allow': {}}, 'f:ownerReferences': {}}}},
        {fieldsV1: {'f:metadata': {'f:annotations': {'f:raymesh.dev/access': {}}}}}]}";
    for (annotations, expected) in [
        ("{}", Access::Namespace),
        ("{raymesh.dev/access: cluster}", Access::Cluster),
    ] {
        assert_eq!(
            access_and_allowed(owned_by("RayService", annotations).edit(managers)),
            (expected, 0)
        );
    }
}

#[test]
fn a_later_resource_with_the_owners_name_has_no_say() {
    let mut scenario = owned_by("RayJob", COPIED);
    scenario.apply(
        "{apiVersion: ray.io/v1, kind: RayJob, metadata: {name: ray, uid: later}, spec: {}}",
    );
    assert_eq!(access_and_allowed(&scenario), (Access::Namespace, 2));
}

#[test]
fn an_annotation_on_a_pod_template_is_reported() {
    let template = "{metadata: {annotations: {raymesh.dev/access: namespace}}}";
    let status = Scenario::new(&format!(
        "spec: {{headGroupSpec: {{template: {template}}}}}"
    ))
    .status();
    let [finding] = &status.findings[..] else {
        panic!("{:?}", status.findings)
    };
    assert_eq!(finding.code, "RM023");
    assert_eq!(
        finding.path,
        "spec.headGroupSpec.template.metadata.annotations[raymesh.dev/access]"
    );
}
