//! Lists whose objects are as large as the API server allows.

use rig::objects::manifest;
use rig::{Fault, Kind, KubeRay, Process, Proxy, Raymesh, Sandbox, until};
use serde_json::{Value, json};

use crate::scene::{cluster, controlled_by, is_stamped};

const LARGE: usize = 1_400_000;

/// A page of 50 large objects that is read whole takes over 200 MiB.
const MOST_GROWTH_MIB: f64 = 100.0;

/// A list is in the order of the names, so the large jobs follow a whole page of small ones.
#[test]
fn a_list_of_large_objects_is_whole_and_takes_bounded_memory() {
    Sandbox::test(|sandbox| {
        let plane = KubeRay::V1_8.control_plane(sandbox);
        Raymesh::install_crd(&plane);
        let api = plane.mesh_namespace("ml");
        for number in 0..50 {
            api.create(Kind::RAY_JOB, &job(&format!("a-{number}"), 1));
        }
        let control = Raymesh::start(&plane, "control", &[])
            .process
            .memory_mib("VmHWM");
        for number in 0..50 {
            api.create(Kind::RAY_JOB, &job(&format!("b-{number}"), LARGE));
        }
        for number in 0..5 {
            api.create(Kind::RAY_CLUSTER, &large_cluster(&format!("b-{number}")));
            api.create(Kind::RAY_CLUSTER, &cluster(&format!("c-{number}"), 0));
        }

        let replica = Raymesh::start(&plane, "raymesh", &[]);
        let growth = replica.process.memory_mib("VmHWM") - control;
        assert!(growth < MOST_GROWTH_MIB, "the server grew by {growth} MiB");
        let clusters = || replica.metric(&["raymesh_clusters"]);
        until("every cluster to be counted", clusters, |&all| all == 10.0);
        drop(replica);

        // The list that follows the RayJobs hangs, so that the command lives to be measured.
        let proxy = Proxy::install(&plane);
        proxy.inject(&["/rayservices?"], Fault::Hang);
        let mut doctor =
            Raymesh::command(&["doctor", "--kubeconfig", &plane.kubeconfig("raymesh")]);
        let mut doctor = Process::start(sandbox.folder(), "doctor", &mut doctor);
        let later_lists = || {
            doctor.assert_running();
            proxy.requests(&["/rayservices?"]).len()
        };
        until("the RayJobs to be read", later_lists, |&count| count > 0);
        let growth = doctor.memory_mib("VmHWM") - control;
        assert!(growth < MOST_GROWTH_MIB, "doctor took {growth} MiB more");
    });
}

/// A worker whose head is not in the cache makes admission list every Pod that has the head's labels.
#[test]
fn large_pods_with_the_labels_of_a_head_take_bounded_memory() {
    Sandbox::test(|sandbox| {
        let plane = KubeRay::V1_8.control_plane(sandbox);
        Raymesh::install_crd(&plane);
        let api = plane.mesh_namespace("ml");
        let cluster = api.create(Kind::RAY_CLUSTER, &cluster("example", 1));
        let replica = Raymesh::start(&plane, "raymesh", &[]);
        let before = replica.process.memory_mib("VmHWM");
        let labels = json!({"ray.io/cluster": "example", "ray.io/node-type": "head"});
        let spec =
            json!({"containers": [{"name": "a", "image": "a", "workingDir": "x".repeat(LARGE)}]});
        for _ in 0..50 {
            let metadata = json!({"generateName": "a-", "labels": labels});
            api.create(Kind::POD, &json!({"metadata": metadata, "spec": spec}));
        }

        let mut worker = manifest("examples/review.json")["request"]["object"].take();
        worker["metadata"]["namespace"] = "ml".into();
        worker["metadata"]["ownerReferences"] = json!([controlled_by(&cluster)]);
        let admitted = replica.review("/mutate", "Pod", &worker, &Value::Null);
        assert!(is_stamped(&admitted.object), "{:?}", admitted.response);
        let growth = replica.process.memory_mib("VmHWM") - before;
        assert!(growth < MOST_GROWTH_MIB, "{growth} MiB");
    });
}

fn job(name: &str, bytes: usize) -> Value {
    let spec = json!({"entrypoint": "true", "metadata": {"note": "x".repeat(bytes)}, "rayClusterSpec": cluster("", 0)["spec"]});
    json!({"apiVersion": "ray.io/v1", "kind": "RayJob", "metadata": {"name": name}, "spec": spec})
}

fn large_cluster(name: &str) -> Value {
    let mut cluster = cluster(name, 0);
    cluster["spec"]["headGroupSpec"]["template"]["spec"]["schedulerName"] =
        "x".repeat(LARGE).into();
    cluster
}
