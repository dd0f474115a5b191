//! Where raymesh's annotations count, and where they are reported for having no effect.

use rig::verdicts::codes;
use serde_json::Value;

use crate::manifests::{
    STRICT, annotated, cluster, controlled_by, find, findings, head, owner, rendered,
};

#[test]
fn an_owners_access_reaches_the_cluster_that_it_already_has() {
    for kind in ["RayService", "RayJob"] {
        let policy = |annotations: &str| {
            let parent = annotated(owner(kind, &cluster("{}"), "{}"), annotations);
            let mut existing = cluster("{}");
            existing["metadata"]["ownerReferences"] = controlled_by(&parent);
            let objects = rendered(&[parent, existing, rig::objects::yaml(STRICT)], &[]);
            find(&objects, "AuthorizationPolicy", "example-mesh")["spec"]["action"].clone()
        };
        assert_eq!(policy("{raymesh.dev/access: namespace}"), "DENY", "{kind}");
        assert_eq!(policy("{}"), Value::Null, "{kind}");
    }
}

#[test]
fn one_on_a_pod_template_is_reported() {
    let annotations =
        "{raymesh.dev/access: namespace, raymesh.dev/level: l7, example.com/level: l7}";
    let misplaced = head(
        &format!("{{template: {{metadata: {{annotations: {annotations}}}}}}}"),
        "{}",
    );
    for (resource, root) in [
        (owner("RayJob", &misplaced, "{}"), "spec.rayClusterSpec"),
        (misplaced.clone(), "spec"),
    ] {
        let findings = findings(&[resource], &[]);
        assert_eq!(codes(&findings), ["RM023", "RM023"]);
        for key in ["access", "level"] {
            let path =
                format!("{root}.headGroupSpec.template.metadata.annotations[raymesh.dev/{key}]");
            assert!(
                findings.iter().any(|finding| finding["path"] == path),
                "{findings:?}"
            );
        }
    }
}
