//! The one comparison of a desired object with a stored one, for every kind. It is pure.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::api::annotations::ADOPTED;
use crate::controller::writes::Write;
use crate::mesh::objects::{OwnedKind, OwnedObject, OwnedRef, StoredObject};
use crate::mesh::snapshot::Ownership;
use crate::model::k8s::{JsonPatch, Meta};

/// The write, if any, that brings the `stored` object that `owned_ref` names closer to `wanted`.
pub fn diff(
    cluster: &Meta,
    owned_ref: &OwnedRef,
    wanted: Option<&OwnedObject>,
    stored: Option<&StoredObject>,
) -> Option<Write> {
    let (kind, name) = (owned_ref.kind.into(), owned_ref.name.clone());
    // Only raymesh uses the kind RayMesh, so the one with the cluster's name is adopted whoever owns it.
    let is_ours = |stored: &&StoredObject| {
        owned_ref.kind == OwnedKind::RayMesh
            || Ownership::of(&stored.meta, cluster) == Ownership::Owned
    };
    let Some(stored) = stored.filter(is_ours) else {
        // If somebody else's object has this name, the create fails, and the status reports that.
        return wanted.map(|wanted| Write::Create {
            kind,
            name,
            manifest: wanted.manifest(),
        });
    };
    if stored.meta.is_terminating() {
        return None;
    }
    let (uid, resource_version) = (
        stored.meta.uid.clone(),
        stored.meta.resource_version.clone(),
    );
    let can_become = |wanted: &&OwnedObject| {
        !owned_ref
            .kind
            .immutable_fields()
            .iter()
            .any(|path| stored.differs_at(path, wanted))
    };
    // Delete an object that is unwanted or has a wrong immutable field. The next reconcile recreates a wanted one.
    let Some(wanted) = wanted.filter(can_become) else {
        return Some(Write::Delete {
            kind,
            name,
            uid,
            resource_version,
        });
    };

    let mut ops = update(cluster, wanted, stored);
    if ops.is_empty() {
        return None;
    }
    ops.require(&["metadata", "uid"], uid);
    // Setting the resourceVersion makes the API server refuse the patch if anybody, such as a later leader,
    // has written since.
    ops.add(&["metadata", "resourceVersion"], resource_version);
    Some(Write::Patch { kind, name, ops })
}

/// The patch from `stored` to `wanted`. It keeps the labels, annotations and owners that others have added.
fn update(cluster: &Meta, wanted: &OwnedObject, stored: &StoredObject) -> JsonPatch {
    let (kind, meta) = (wanted.owned_ref.kind, &stored.meta);
    let mut ops = JsonPatch::default();
    for path in kind
        .managed_fields()
        .iter()
        .filter(|path| stored.differs_at(path, wanted))
    {
        ops.add(path, wanted.field(path));
    }
    let unwanted = kind.forbidden_labels().iter().map(|&key| (key, None));
    let labels = Vec::from_iter(keys(wanted.metadata.labels.as_ref()).chain(unwanted));
    ops.update_map(&["metadata", "labels"], &meta.labels, &labels);
    let mut annotations = Vec::from_iter(keys(wanted.metadata.annotations.as_ref()));
    if annotations.iter().all(|&(key, _)| key != ADOPTED) {
        annotations.push((ADOPTED, None));
    }
    ops.update_map(
        &["metadata", "annotations"],
        &meta.annotations,
        &annotations,
    );
    if meta
        .controller()
        .is_none_or(|controller| controller.uid != cluster.uid)
    {
        for owner in wanted.metadata.owner_references.iter().flatten() {
            set_controller(&mut ops, meta, json!(owner));
        }
    }
    ops
}

fn keys(map: Option<&BTreeMap<String, String>>) -> impl Iterator<Item = (&str, Option<&str>)> {
    let entries = map.into_iter().flatten();
    entries.map(|(key, value)| (key.as_str(), Some(value.as_str())))
}

fn set_controller(ops: &mut JsonPatch, stored: &Meta, controller: Value) {
    const OWNERS: [&str; 2] = ["metadata", "ownerReferences"];
    let owners = &stored.owner_references;
    match owners.iter().position(|owner| owner.controller) {
        Some(position) => ops.replace(&[OWNERS[0], OWNERS[1], &position.to_string()], controller),
        None if owners.is_empty() => ops.add(&OWNERS, vec![controller]),
        None => ops.add(&[OWNERS[0], OWNERS[1], "-"], controller),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scenario::{OWNED, Scenario, yaml};

    /// One desired object of each kind.
    fn every_kind() -> Vec<OwnedObject> {
        let mut scenario =
            Scenario::new("metadata: {annotations: {raymesh.dev/access: namespace}}");
        scenario.start();
        let mut objects = scenario.desired().objects.unwrap();
        objects.push(OwnedObject::raymesh(
            &scenario.snapshot().cluster,
            scenario.status(),
            &scenario.desired().labels,
        ));
        for owned_ref in OwnedRef::all_of("ray") {
            let kind = owned_ref.kind;
            assert!(
                objects.iter().any(|object| object.owned_ref.kind == kind),
                "no {kind:?}"
            );
        }
        objects
    }

    /// Stores an object in a cache, and compares it.
    fn compare(
        owned_ref: &OwnedRef,
        wanted: Option<&OwnedObject>,
        stored: &Value,
    ) -> Option<Write> {
        let mut scenario = Scenario::new("");
        let stored = scenario.store(stored).index.stored("ml", owned_ref);
        diff(
            &scenario.snapshot().cluster.meta,
            owned_ref,
            wanted,
            stored.as_ref(),
        )
    }

    fn edited(wanted: &OwnedObject, merge_patch: &str) -> Value {
        let mut object = wanted.manifest();
        object["metadata"]["uid"] = "its-uid".into();
        object["metadata"]["resourceVersion"] = "7".into();
        json_patch::merge(&mut object, &yaml(merge_patch));
        object
    }

    fn verb(write: Option<Write>) -> &'static str {
        match write {
            None => "nothing",
            Some(Write::Create { .. }) => "create",
            Some(Write::Patch { .. }) => "patch",
            Some(Write::Delete { uid, .. }) if uid == "its-uid" => "delete",
            Some(other) => panic!("{other:?}"),
        }
    }

    #[test]
    fn only_an_object_that_was_made_for_the_cluster_is_changed_or_deleted() {
        let predecessor = format!(
            "metadata: {{ownerReferences: {}}}",
            OWNED.replace("uid-ray", "uid-earlier")
        );
        let others_additions =
            "metadata: {labels: {cost-center: ml}, annotations: {example.com/seen: 'yes'}}";
        // The expected verbs if the object is wanted and if it is not: for a RayMesh, then for other kinds.
        for (edit, to_raymesh, to_others) in [
            ("{}", ["nothing", "delete"], ["nothing", "delete"]),
            (
                others_additions,
                ["nothing", "delete"],
                ["nothing", "delete"],
            ),
            (
                "metadata: {labels: {ray.io/cluster: null}}",
                ["patch", "delete"],
                ["patch", "delete"],
            ),
            (
                "metadata: {labels: null, deletionTimestamp: now}",
                ["nothing"; 2],
                ["nothing"; 2],
            ),
            (
                "metadata: {ownerReferences: null}",
                ["patch", "delete"],
                ["patch", "delete"],
            ),
            (
                "metadata: {ownerReferences: null, annotations: null}",
                ["patch", "delete"],
                ["create", "nothing"],
            ),
            (&predecessor, ["patch", "delete"], ["create", "nothing"]),
        ] {
            for object in every_kind() {
                let stored = edited(&object, edit);
                let verbs = [Some(&object), None]
                    .map(|wanted| verb(compare(&object.owned_ref, wanted, &stored)));
                let expected = if object.owned_ref.kind == OwnedKind::RayMesh {
                    to_raymesh
                } else {
                    to_others
                };
                assert_eq!(verbs, expected, "{:?} after {edit}", object.owned_ref);
            }
        }
    }

    #[test]
    fn an_update_restores_what_is_ours_and_keeps_what_is_not() {
        let second_owner = "{apiVersion: v1, kind: ConfigMap, name: extra, uid: uid-extra}";
        let owners = OWNED.replacen('[', &format!("[{second_owner}, "), 1);
        let additions = format!(
            "metadata: {{labels: {{cost-center: ml}}, annotations: {{example.com/seen: 'yes'}}, ownerReferences: {owners}}}"
        );
        let our_keys_removed = "metadata: {labels: {ray.io/cluster: null}, annotations: {networking.istio.io/exportTo: null}}";
        for object in every_kind() {
            let right = edited(&object, &additions);
            let mut stored = right.clone();
            json_patch::merge(&mut stored, &yaml(our_keys_removed));
            let damage = match object.owned_ref.kind {
                OwnedKind::Service => {
                    "{spec: {ports: [{port: 1}]}, metadata: {labels: {ray.io/identifier: x}}}"
                }
                OwnedKind::RayMesh => "status: {level: plain}",
                _ => "spec: {lingering: true}",
            };
            json_patch::merge(&mut stored, &yaml(damage));

            let Some(Write::Patch { ops, .. }) = compare(&object.owned_ref, Some(&object), &stored)
            else {
                panic!("{:?} is not patched", object.owned_ref);
            };
            let patch = ops.into_patch();
            let mut successor = stored.clone();
            successor["metadata"]["uid"] = "another-uid".into();
            assert!(json_patch::patch(&mut successor, &patch).is_err());
            // The patch sets the resourceVersion that it was based on, which acts as a precondition.
            stored["metadata"]["resourceVersion"] = "8".into();
            json_patch::patch(&mut stored, &patch).unwrap();
            assert_eq!(stored, right);
        }
    }

    #[test]
    fn a_service_is_replaced_only_where_no_update_makes_it_headless() {
        let service = every_kind().remove(0);
        for (edit, expected) in [
            (
                "spec: {type: ClusterIP, clusterIPs: [None], ipFamilies: [IPv4]}",
                "nothing",
            ),
            ("spec: {publishNotReadyAddresses: null}", "patch"),
            ("spec: {selector: {extra: x}}", "patch"),
            ("spec: {clusterIP: 10.96.0.1}", "delete"),
        ] {
            assert_eq!(
                verb(compare(
                    &service.owned_ref,
                    Some(&service),
                    &edited(&service, edit)
                )),
                expected,
                "{edit}"
            );
        }
    }
}
