# A peer for the benchmark: raymesh's change to a stock worker, as OPA's default decision.
#
# It is spared the work of looking up the RayCluster, planning ports and reading the shell script.
package system

pod := input.request.object

ray := pod.spec.containers[0]

labels := pod.metadata.labels

hostname := concat("-", [labels["ray.io/group"], labels["ray.io/worker-group-replica-index"]])

subdomain := concat("-", [labels["ray.io/cluster"], "mesh"])

flags := [
	sprintf("--node-ip-address=%s.%s.%s.svc.cluster.local", [hostname, subdomain, input.request.namespace]),
	"--node-manager-port=6380",
	"--object-manager-port=6381",
	"--runtime-env-agent-port=6382",
	"--dashboard-agent-grpc-port=6383",
	"--min-worker-port=15091",
	"--max-worker-port=19999",
]

start := concat(" ", array.concat(["ray start"], flags))

add(path, value) := {"op": "add", "path": path, "value": value}

start_variable := [add(sprintf("/spec/containers/0/env/%d/value", [index]), replace(variable.value, "ray start", start)) |
	some index, variable in ray.env
	variable.name == "KUBERAY_GEN_RAY_START_CMD"
]

wait_cpu := [add(sprintf("/spec/initContainers/%d/resources/%s/cpu", [index, list]), ray.resources[list].cpu) |
	some index, container in pod.spec.initContainers
	container.name == "wait-gcs-ready"
	some list in ["requests", "limits"]
]

annotations := object.union(object.get(pod.metadata, "annotations", {}), {
	"raymesh.dev/stamp": json.marshal({"flags": flags, "hostname": hostname, "tcpWorkerPorts": true, "transport": "peer-matcher-only"}),
	"sidecar.istio.io/nativeSidecar": "true",
})

patch := array.concat(array.concat(start_variable, wait_cpu), [
	add("/spec/hostname", hostname),
	add("/spec/subdomain", subdomain),
	add("/spec/containers/0/args", [replace(ray.args[0], "ray start", start)]),
	add("/spec/containers/0/env/-", {"name": "POD_IP", "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": "status.podIP"}}}),
	add("/metadata/labels/raymesh.dev~1node", "true"),
	add("/metadata/labels/raymesh.dev~1level", "l7"),
	add("/metadata/labels/raymesh.dev~1hostname", hostname),
	add("/metadata/annotations", annotations),
])

main := {
	"apiVersion": "admission.k8s.io/v1",
	"kind": "AdmissionReview",
	"response": {
		"uid": input.request.uid,
		"allowed": true,
		"patchType": "JSONPatch",
		"patch": base64.encode(json.marshal(patch)),
	},
}
