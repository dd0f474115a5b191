//! Every kind of finding. A code keeps its meaning for good, and is never used again.
//!
//! `docs/findings.md` is made from this list, and a test runs each example manifest.

use super::finding::{Finding, Severity};
use super::rule::Admission::{Deny, Unseen, Warn};
use super::rule::Effect::{Advice, Broken, Invalid, NotReady, Uncovered};
use super::rule::Example::{Cluster, Manifest, Seen, WithoutEnvoyFilters};
use super::rule::{Effect, Rule};

/// Declares each rule as a constant, and lists them all. No column is optional.
macro_rules! rules {
    ($($name:ident: $code:literal $admission:ident, $effect:expr, $title:literal, $example:expr, $fix:literal;)*) => {
        $(pub const $name: Rule = Rule {
            code: $code,
            admission: $admission,
            effect: $effect,
            title: $title,
            example: $example,
            fix: $fix,
        };)*

        pub const RULES: &[Rule] = &[$($name),*];
    };
}

pub fn rule_coded(code: &str) -> Option<&'static Rule> {
    RULES
        .iter()
        .find(|rule| rule.code.eq_ignore_ascii_case(code))
}

/// An error that raymesh is not sure of is reported as a warning, and then it is only advice.
pub fn effect_of(finding: &Finding) -> Effect {
    rule_coded(&finding.code)
        .filter(|rule| rule.severity() == finding.severity)
        .map_or(Advice, |rule| rule.effect)
}

/// Whether admission refuses an object for this finding.
pub fn is_denied(finding: &Finding) -> bool {
    finding.severity == Severity::Error
        && rule_coded(&finding.code).is_some_and(|rule| rule.admission == Deny)
}

rules! {
    RESERVED_PORT: "RM001" Deny, NotReady("Invalid"),
    "A port of Ray's is one that Istio reserves",
    Cluster("spec:\n  headGroupSpec:\n    rayStartParams: {node-manager-port: \"15001\"}"),
    "Use a port outside 15000-15090.";

    RANGE_COVERS_RESERVED: "RM002" Deny, Invalid,
    "The worker range covers a port that Istio reserves",
    Cluster("spec:\n  headGroupSpec:\n    rayStartParams: {min-worker-port: \"14950\", max-worker-port: \"15050\"}"),
    "Remove the range, or keep it outside 15000-15090.";

    PORT_USED_TWICE: "RM003" Deny, Invalid,
    "A port is used twice",
    Cluster("spec:\n  headGroupSpec:\n    rayStartParams: {object-manager-port: \"8265\"}"),
    "Give each role a port of its own.";

    PORT_INSIDE_RANGE: "RM004" Deny, Invalid,
    "A port lies inside the worker range",
    Cluster("spec:\n  headGroupSpec:\n    rayStartParams: {object-manager-port: \"10040\", min-worker-port: \"10002\", max-worker-port: \"10101\"}"),
    "Move the port, or remove the range: raymesh's own steps around it.";

    NOT_A_PORT: "RM005" Deny, Invalid,
    "A port is out of range, is not a number, or is split by the shell",
    Cluster("spec:\n  headGroupSpec:\n    rayStartParams: {node-manager-port: \"70000\"}"),
    "Give a number up to 65535. Worker ports start at 1024.";

    RANGE_BACKWARDS: "RM006" Deny, Invalid,
    "The worker range is backwards",
    Cluster("spec:\n  headGroupSpec:\n    rayStartParams: {min-worker-port: \"10100\", max-worker-port: \"10002\"}"),
    "Make the maximum higher than the minimum.";

    OVER_BUDGET: "RM007" Deny, Invalid,
    "There are more ports than the mesh Service may list",
    WithoutEnvoyFilters("spec:\n  headGroupSpec:\n    rayStartParams: {min-worker-port: \"10002\", max-worker-port: \"14000\"}"),
    "Narrow the worker range, or remove it and set `raymesh.dev/worker-ports`. An EnvoyFilter carries any range.";

    FLAG_NOT_IN_RAY: "RM008" Deny, Invalid,
    "This Ray, or this kind of node, does not take the flag. It is a warning unless an official image shows the version",
    Cluster("spec:\n  headGroupSpec:\n    rayStartParams: {dashboard-grpc-port: \"6384\"}\n    template: {spec: {containers: [{image: \"rayproject/ray:2.52.0\"}]}}"),
    "Remove the flag, or correct its name.";

    PARAM_NOT_A_STRING: "RM009" Deny, Invalid,
    "A value in rayStartParams is not a string",
    Cluster("spec:\n  headGroupSpec:\n    rayStartParams: {node-manager-port: 6380}"),
    "Put it in quotes.";

    GCS_GRPC_UNDER_TOKEN: "RM010" Deny, Invalid,
    "The GCS is declared as gRPC under token auth. It is a warning where only Ray's default would turn that on",
    Cluster("  annotations: {raymesh.dev/protocols: 6379=grpc}\nspec:\n  authOptions: {mode: token}"),
    "Declare it as `tcp`.";

    PROTOCOL_BREAKS: "RM011" Deny, Invalid,
    "A port is declared with a protocol that breaks the cluster",
    Manifest("apiVersion: v1\nkind: Service\nmetadata: {name: dashboard}\nspec:\n  selector: {ray.io/cluster: example}\n  ports: [{name: http-dashboard, port: 8265, appProtocol: grpc}]"),
    "Declare what the port speaks, or `tcp`. An `appProtocol` outranks the port's name.";

    PROXY_IDENTITY: "RM012" Deny, Broken("SidecarBypassed"),
    "Ray runs with the proxy's user or group id",
    Cluster("spec:\n  headGroupSpec:\n    template: {spec: {securityContext: {runAsGroup: 1337}}}"),
    "Use any id but 1337.";

    RAY_TOO_OLD: "RM013" Warn, Advice,
    "This Ray is older than 2.7.1, the oldest that raymesh supports",
    Cluster("spec:\n  rayVersion: 2.6.3\n  headGroupSpec:\n    template: {spec: {containers: [{image: \"rayproject/ray:2.6.3\"}]}}"),
    "Upgrade Ray. If `rayVersion` is stale, correct it.";

    LEVEL_CANNOT_WORK: "RM020" Deny, NotReady("LevelCannotWork"),
    "The level that was asked for cannot work",
    Cluster("  annotations: {raymesh.dev/level: l7}\nspec:\n  rayVersion: 2.46.0\n  enableInTreeAutoscaling: true"),
    "Remove the annotation, or the obstacle that the finding names.";

    BAD_ANNOTATION: "RM021" Deny, Invalid,
    "One of raymesh's annotations has a value that it does not know",
    Cluster("  annotations: {raymesh.dev/level: mlts}"),
    "Use the value that the finding suggests.";

    SERVICE_NAME_TAKEN: "RM022" Deny, Broken("ServiceNameTaken"),
    "Somebody else's Service has the mesh Service's name",
    Cluster("---\napiVersion: v1\nkind: Service\nmetadata: {name: example-mesh}"),
    "Rename that Service, or the cluster. If it is a copy of raymesh's, delete it.";

    ANNOTATION_UNUSED: "RM023" Warn, Advice,
    "An annotation under raymesh.dev has no effect",
    Cluster("  annotations: {raymesh.dev/levle: mtls}"),
    "Correct its name, and put it on the resource and not on a Pod template. A RayCronJob's belong in `spec.jobTemplate.metadata`, or before KubeRay 1.8 on the Namespace.";

    SOFTWARE_NEEDS_AN_IP: "RM024" Warn, Advice,
    "Software that takes a node's address for an IP is to run at `l7`",
    Cluster("  annotations: {raymesh.dev/level: l7}\nspec:\n  headGroupSpec:\n    template: {spec: {containers: [{image: vllm/vllm-openai, resources: {limits: {cpu: 8}}}]}}"),
    "Use level `mtls`, where Ray advertises its Pod IP.";

    CONNECTS_BEFORE_LISTEN: "RM025" Warn, Advice,
    "Software may connect before its peer listens, and then hangs behind a sidecar",
    Cluster("  annotations: {raymesh.dev/retry-connect: \"false\"}\nspec:\n  headGroupSpec:\n    template: {spec: {containers: [{env: [{name: NCCL_COMM_ID, value: \"head:29400\"}]}]}}\n  workerGroupSpecs:\n    - {groupName: gpu, replicas: 2}"),
    "Annotate the cluster with `raymesh.dev/retry-connect: \"true\"`, which takes effect on new Pods.";

    INIT_BEFORE_PROXY: "RM026" Warn, Advice,
    "An init container needs the network before a classic sidecar starts",
    Cluster("spec:\n  headGroupSpec:\n    template:\n      metadata: {annotations: {sidecar.istio.io/nativeSidecar: \"false\"}}\n      spec: {initContainers: [{name: fetch, command: [git, clone, repository]}]}"),
    "Use a native sidecar, which starts first, or move that work into Ray's own command.";

    PROBE_REFUSED: "RM027" Warn, NotReady("ProbesRefused"),
    "Istio does not rewrite an HTTP or gRPC probe, so STRICT refuses the kubelet",
    Cluster("spec:\n  rayVersion: 2.61.0\n  headGroupSpec:\n    template: {metadata: {annotations: {sidecar.istio.io/rewriteAppHTTPProbers: \"false\"}}}\n---\napiVersion: security.istio.io/v1\nkind: PeerAuthentication\nmetadata: {name: default}\nspec: {mtls: {mode: STRICT}}"),
    "Annotate the template with `sidecar.istio.io/rewriteAppHTTPProbers: \"true\"`, or give Ray `exec` probes.";

    DOMAIN_DISAGREES: "RM028" Warn, NotReady("DomainDisagrees"),
    "KubeRay or Istio has another cluster domain than raymesh",
    Seen("KubeRay's operator has `CLUSTER_DOMAIN=corp.example`, and raymesh has the default `--cluster-domain`."),
    "Give both the cluster's real domain, and restart the cluster's Pods.";

    RAY_START_NOT_FOUND: "RM030" Warn, Advice,
    "The command has no `ray start` that raymesh can edit",
    Cluster("  annotations: {ray.io/overwrite-container-cmd: \"true\"}\nspec:\n  headGroupSpec:\n    template: {spec: {containers: [{command: [/start.sh]}]}}"),
    "Have the script run `$KUBERAY_GEN_RAY_START_CMD`.";

    RANGE_TIGHT: "RM031" Warn, Advice,
    "A node may run out of worker ports",
    Cluster("spec:\n  headGroupSpec:\n    rayStartParams: {min-worker-port: \"10002\", max-worker-port: \"10006\"}"),
    "Allow at least 4 × CPUs + 32 ports, by the range or by `raymesh.dev/worker-ports`. With an EnvoyFilter and neither of those, a node has thousands.";

    PORT_UNPINNED: "RM032" Warn, NotReady("PortUndeclared"),
    "A port is not known before Ray runs",
    WithoutEnvoyFilters("spec:\n  headGroupSpec:\n    rayStartParams: {node-manager-port: \"0\"}"),
    "Give the flag a plain number, or leave it to raymesh.";

    SHARED_HOSTNAME: "RM033" Warn, Advice,
    "Several Pods have one fixed hostname",
    Cluster("spec:\n  workerGroupSpecs:\n    - {groupName: cpu, replicas: 2, template: {spec: {hostname: worker}}}"),
    "Remove `hostname`.";

    MIXED_MEMBERSHIP: "RM034" Warn, Broken("MixedMembership"),
    "Only a part of the cluster is in the mesh",
    Cluster("spec:\n  workerGroupSpecs:\n    - {groupName: cpu, template: {metadata: {labels: {sidecar.istio.io/inject: \"false\"}}}}"),
    "Put every group, and a RayJob's submitter, in the mesh in the same way: all with sidecars, or all in ambient mode.";

    PORT_BYPASSES_MESH: "RM035" Warn, Broken("SidecarBypassed"),
    "A setting takes Ray's ports out of the mesh",
    Cluster("spec:\n  headGroupSpec:\n    template: {metadata: {annotations: {traffic.sidecar.istio.io/excludeInboundPorts: \"6379\"}}}"),
    "Remove the setting, or take Ray's ports out of it.";

    TOO_MANY_LISTENERS: "RM036" Warn, NotReady("TooManyListeners"),
    "Pods × ports is too much for `mtls`. It is a warning where the cluster gets that level all the same",
    WithoutEnvoyFilters("spec:\n  tlsOptions: {enabled: true}\n  workerGroupSpecs:\n    - {groupName: cpu, replicas: 200}"),
    "Allow EnvoyFilters, or use `l7`, or fewer worker ports.";

    NAME_NOT_ITS_OWN: "RM037" Warn, Advice,
    "A Pod advertises a name that is not its own",
    Seen("Another webhook changes a Pod's `hostname` after raymesh's last pass."),
    "Have that webhook leave `hostname` and `subdomain` alone, or use level `mtls`.";

    HOST_NETWORK: "RM038" Warn, Broken("MixedMembership"),
    "A group uses the host's network",
    Cluster("spec:\n  headGroupSpec:\n    template: {spec: {hostNetwork: true}}"),
    "Remove `hostNetwork`, or accept that the cluster is outside the mesh.";

    PORT_CLASH: "RM039" Warn, Advice,
    "Something else in the Pod wants one of Ray's ports",
    Cluster("spec:\n  headGroupSpec:\n    template: {spec: {containers: [{name: ray}, {name: web, ports: [{containerPort: 8080}]}]}}"),
    "Move one of them.";

    ASSUMED_PORT_MOVED: "RM040" Warn, Advice,
    "A port is moved that the autoscaler assumes, or the probes of a KubeRay before 1.6",
    Cluster("spec:\n  enableInTreeAutoscaling: true\n  headGroupSpec:\n    rayStartParams: {port: \"6390\"}"),
    "Leave the port where it is.";

    HEAD_PORT_DROPPED: "RM041" Warn, Advice,
    "KubeRay's head Service lacks a port that callers need",
    Cluster("spec:\n  headGroupSpec:\n    template: {spec: {containers: [{ports: [{containerPort: 8000}]}]}}"),
    "Declare the head's ports in its container. KubeRay takes its defaults only if none is declared, and never reads the flags.";

    PROXY_COMES_FIRST: "RM042" Warn, Advice,
    "A classic sidecar will be the Pod's first container",
    Cluster("spec:\n  headGroupSpec:\n    template:\n      metadata:\n        annotations:\n          sidecar.istio.io/nativeSidecar: \"false\"\n          proxy.istio.io/config: \"holdApplicationUntilProxyStarts: true\""),
    "Remove `holdApplicationUntilProxyStarts`. raymesh already makes Ray wait for the proxy.";

    EGRESS_DENIED: "RM043" Warn, Advice,
    "A NetworkPolicy, KubeRay's or yours, would cut the sidecar off",
    Cluster("spec:\n  networkPolicy: {mode: DenyAll}"),
    "Allow egress to DNS, and to istiod on port 15012.";

    RANDOM_PORTS: "RM044" Warn, Broken("RandomPorts"),
    "A setting makes Ray use ports that cannot be pinned",
    WithoutEnvoyFilters("spec:\n  headGroupSpec:\n    template: {spec: {containers: [{env: [{name: RAY_SERVE_THROUGHPUT_OPTIMIZED, value: \"1\"}]}]}}"),
    "Allow EnvoyFilters and use level `mtls` or `l7`, or turn the setting off.";

    NAMES_WITH_AUTOSCALER_V1: "RM045" Warn, Advice,
    "Nodes advertise names under autoscaler v1",
    Cluster("spec:\n  rayVersion: 2.46.0\n  enableInTreeAutoscaling: true\n  headGroupSpec:\n    rayStartParams: {node-ip-address: $(hostname --fqdn)}"),
    "Use autoscaler v2, or remove `node-ip-address`.";

    TRAINING_HANGS: "RM046" Warn, Uncovered("RandomPorts"),
    "A GPU or TPU group has no EnvoyFilter",
    WithoutEnvoyFilters("spec:\n  headGroupSpec:\n    template: {spec: {containers: [{resources: {limits: {nvidia.com/gpu: 8}}}]}}"),
    "Allow EnvoyFilters. Work that stays on one node needs none.";

    MAY_OUTGROW_CHAINS: "RM047" Warn, Advice,
    "A cluster may have more nodes than fit in its EnvoyFilter",
    Cluster("spec:\n  workerGroupSpecs:\n    - {groupName: cpu, replicas: 11000}"),
    "Split the cluster, or run raymesh with `--pod-networks`.";

    HBONE_DENIED: "RM048" Warn, Advice,
    "A NetworkPolicy, KubeRay's or yours, would refuse callers in ambient mode",
    Manifest("apiVersion: v1\nkind: Namespace\nmetadata: {name: default, labels: {istio.io/dataplane-mode: ambient}}\n---\napiVersion: ray.io/v1\nkind: RayJob\nmetadata: {name: example}\nspec: {rayClusterSpec: {networkPolicy: {mode: DenyAllIngress}}}"),
    "Allow TCP port 15008 in the policy, or in KubeRay's `ingressRules`, and leave the choice of callers to an AuthorizationPolicy.";

    GATEWAY_OUTSIDE_MESH: "RM049" Warn, Advice,
    "An incremental upgrade sends requests through a Gateway that is not Istio's",
    Manifest("apiVersion: ray.io/v1\nkind: RayService\nmetadata: {name: example}\nspec:\n  rayClusterConfig: {}\n  upgradeStrategy:\n    type: NewClusterWithIncrementalUpgrade\n    clusterUpgradeOptions: {gatewayClassName: gke-l7-rilb}"),
    "Use the class `istio`, or give the Gateway's Pods sidecars.";

    SERVICE_MISSES_PORTS: "RM050" Warn, NotReady("PortUndeclared"),
    "A hand-written Service misses some of Ray's ports",
    Cluster("spec:\n  headGroupSpec:\n    rayStartParams: {node-manager-port: \"6380\", min-worker-port: \"10002\", max-worker-port: \"10101\"}\n---\napiVersion: v1\nkind: Service\nmetadata: {name: by-hand}\nspec: {clusterIP: None, selector: {ray.io/cluster: example}, ports: [{port: 6380}]}"),
    "Add the ports that the finding lists, or remove your set-up and let raymesh do it.";

    SERVICE_HIDES_UNREADY: "RM051" Warn, Advice,
    "A hand-written Service lacks `publishNotReadyAddresses`",
    Manifest("apiVersion: v1\nkind: Service\nmetadata: {name: by-hand}\nspec: {clusterIP: None, selector: {ray.io/cluster: example}, ports: [{port: 6380}]}"),
    "Set `publishNotReadyAddresses: true`.";

    SERVICE_EXPORTED: "RM052" Warn, Advice,
    "A hand-written Service is exported to the whole mesh",
    Manifest("apiVersion: v1\nkind: Service\nmetadata: {name: by-hand}\nspec: {clusterIP: None, selector: {ray.io/cluster: example}, ports: [{port: 6380}]}"),
    "Annotate it with `networking.istio.io/exportTo: \".\"`.";

    PROTOCOL_WRONG: "RM053" Warn, Advice,
    "A port is declared with a protocol that breaks one feature",
    Manifest("apiVersion: v1\nkind: Service\nmetadata: {name: agents}\nspec: {selector: {ray.io/cluster: example}, ports: [{port: 52365, appProtocol: grpc}]}"),
    "Declare what the port speaks. The runtime env agent speaks HTTP, whatever Ray's guide says.";

    SERVICES_DISAGREE: "RM054" Warn, Advice,
    "Two Services give one port different protocols",
    Cluster("  annotations: {raymesh.dev/level: l7}\n---\napiVersion: v1\nkind: Service\nmetadata: {name: dashboard}\nspec: {selector: {ray.io/cluster: example}, ports: [{port: 8265, appProtocol: tcp}]}"),
    "Give the port one protocol everywhere. `raymesh.dev/protocols` changes raymesh's choice.";

    SERVICE_PASSES_FOR_KUBERAYS: "RM055" Warn, Advice,
    "A hand-written Service has labels that KubeRay finds its own by",
    Manifest("apiVersion: v1\nkind: Service\nmetadata:\n  name: dashboard\n  labels: {ray.io/cluster: example, ray.io/node-type: head, ray.io/identifier: example-head}\nspec: {selector: {ray.io/cluster: example}}"),
    "Remove those labels.";

    ROUTED_BUT_CALLED_BY_ADDRESS: "RM056" Warn, NotReady("PortUndeclared"),
    "A port is routed by host name, but nodes call it by address",
    Cluster("spec:\n  headGroupSpec:\n    rayStartParams: {node-manager-port: \"6380\"}\n---\napiVersion: v1\nkind: Service\nmetadata: {name: by-hand}\nspec: {clusterIP: None, selector: {ray.io/cluster: example}, ports: [{port: 6380, appProtocol: grpc}]}"),
    "Declare it as `tcp`, or have the nodes advertise names.";

    EPHEMERAL_PORTS_COLLIDE: "RM057" Warn, Uncovered("PortsShadowed"),
    "Another Service routes HTTP on ports that a node may bind",
    Cluster("spec:\n  workerGroupSpecs:\n    - {groupName: cpu, replicas: 2000}\n  headGroupSpec:\n    template: {spec: {runtimeClassName: gvisor}}\n---\napiVersion: v1\nkind: Service\nmetadata: {name: search, namespace: other}\nspec: {ports: [{name: grpc, port: 50051}]}"),
    "Export that Service to fewer namespaces, with `networking.istio.io/exportTo`.";

    WORKER_PORTS_COLLIDE: "RM058" Warn, Broken("PortsShadowed"),
    "Another Service routes HTTP on some of Ray's worker ports",
    Cluster("spec:\n  workerGroupSpecs:\n    - {groupName: cpu, replicas: 2000}\n  headGroupSpec:\n    rayStartParams: {min-worker-port: \"20000\"}\n---\napiVersion: v1\nkind: Service\nmetadata: {name: tracing, namespace: other}\nspec: {ports: [{name: http, port: 20686}]}"),
    "Export that Service to fewer namespaces, with `networking.istio.io/exportTo`, or give Ray a worker range that avoids its ports.";

    NOT_ADOPTED: "RM060" Warn, NotReady("NotAdopted"),
    "A cluster from before raymesh cannot be adopted in place",
    Seen("raymesh is installed beside a running cluster whose head has no sidecar."),
    "Remove the cause that the finding names, or restart the cluster's Pods with its command.";

    POD_NOT_ADMITTED: "RM061" Warn, Broken("PodNotAdmitted"),
    "A Pod started without raymesh",
    Seen("A worker of a cluster at `l7` misses the webhook."),
    "Delete the Pod, and KubeRay replaces it.";

    NO_SIDECAR: "RM062" Warn, Broken("NoSidecar"),
    "A node has no sidecar",
    Seen("The Namespace is labelled for a revision of Istio that does not exist."),
    "Repair the injection, then delete the Pod.";

    LEVEL_HELD: "RM063" Warn, Advice,
    "Running Pods keep the cluster at another level",
    Seen("`raymesh.dev/level` is changed on a running cluster."),
    "Suspend the cluster, and resume it once its Pods are gone.";

    PORT_UNDECLARED: "RM064" Warn, NotReady("PortUndeclared"),
    "A node listens on a port that no headless Service declares",
    Seen("A cluster with sidecars runs at level `off` or `plain`."),
    "Use level `mtls` or `l7`, and give any port flag of your own a plain number.";

    OPERATOR_OUTSIDE_MESH: "RM065" Warn, NotReady("OperatorOutsideMesh"),
    "KubeRay's operator is outside a STRICT mesh",
    Seen("The operator's Namespace is not labelled for injection."),
    "Give the operator a sidecar and restart it, without `--use-kubernetes-proxy`. If it serves webhooks, annotate it with `traffic.sidecar.istio.io/excludeInboundPorts: \"9443\"`.";

    MTLS_TURNED_OFF: "RM066" Warn, Broken("MtlsTurnedOff"),
    "A policy of yours turns mTLS off for Ray",
    Cluster("---\napiVersion: security.istio.io/v1\nkind: PeerAuthentication\nmetadata: {name: default}\nspec: {mtls: {mode: DISABLE}}"),
    "Leave the cluster out of that policy.";

    USERS_RULE_APPLIES: "RM067" Warn, Advice,
    "A rule of yours stands in for raymesh's",
    Cluster("---\napiVersion: networking.istio.io/v1\nkind: DestinationRule\nmetadata: {name: all}\nspec: {host: \"*.local\"}"),
    "Give a DestinationRule `tls.mode: ISTIO_MUTUAL`, TCP keep-alives and no `maxConnections`, and a VirtualService `retries.attempts: 0`.";

    HEAD_PROXY_UNREACHABLE: "RM068" Warn, Advice,
    "KubeRay cannot check Serve on a RayService's head",
    Manifest("apiVersion: ray.io/v1\nkind: RayService\nmetadata: {name: example}\nspec: {rayClusterConfig: {headGroupSpec: {serviceType: NodePort}, workerGroupSpecs: [{groupName: cpu}]}}"),
    "Leave the head Service headless, or always have a worker.";

    TOO_MANY_NODES: "RM069" Warn, Uncovered("TooManyNodes"),
    "Some nodes are left out of the EnvoyFilter",
    Seen("A cluster grows past 10,240 nodes, or past 2,048 with a chain for each."),
    "Scale the cluster down, or split it.";

    WEBHOOK_SILENT: "RM070" Unseen, Advice,
    "The webhook does not answer",
    Seen("raymesh is down or not installed, or its webhook configuration is missing or does not trust its certificate."),
    "Look at raymesh's Pods and their logs, and at the configuration `00-raymesh`.";

    ISTIO_BREAKS_GRPC: "RM071" Unseen, Advice,
    "This Istio breaks Ray's gRPC",
    Seen("Istio 1.21.0, whose Envoy strips the `te` header."),
    "Upgrade, or set `envoy.reloadable_features.sanitize_te: \"false\"` in `meshConfig.defaultConfig.runtimeValues`.";

    SIDECAR_HIDES_NODES: "RM072" Warn, Broken("SidecarHidesNodes"),
    "A Sidecar resource hides the nodes from each other",
    Cluster("---\napiVersion: networking.istio.io/v1\nkind: Sidecar\nmetadata: {name: default}\nspec: {egress: [{hosts: [istio-system/*]}]}"),
    "Add `./*` to the hosts of an egress entry that has no port, and exclude none of the cluster's Services.";

    POLICY_DENIES_NODES: "RM073" Warn, Broken("PolicyDeniesNodes"),
    "An AuthorizationPolicy keeps the nodes from each other",
    Cluster("---\napiVersion: security.istio.io/v1\nkind: AuthorizationPolicy\nmetadata: {name: allow-nothing}\nspec: {}"),
    "Allow the cluster's own namespace on every port, in a rule without an HTTP condition. Limit a DENY on paths or JWTs to the dashboard's port.";

    OPERATOR_CANNOT_SEE_HEAD: "RM074" Warn, NotReady("OperatorCannotSeeHead"),
    "KubeRay's operator cannot see the head Service",
    Seen("A mesh-wide Sidecar resource limits each namespace to itself."),
    "Let the operator's namespace import the cluster's, and export the head Service to it.";

    NEXT_POD_LACKS_SIDECAR: "RM075" Warn, NotReady("NextPodLacksSidecar"),
    "The running Pods have sidecars, and a new one would get none",
    Seen("The Namespace loses `istio-injection=enabled`, or swaps it for ambient mode, under a running cluster."),
    "Restore the injection label. Or finish the move: suspend the cluster, and resume it once its Pods are gone.";

    UNREADABLE: "RM076" Deny, Broken("Unreadable"),
    "raymesh cannot decode a RayCluster, and so refuses its Pods",
    Seen("A port in `headService` is above 65535, or a list has more than 1,000 items."),
    "Correct the field that the finding names. `raymesh check` says what is wrong with it.";

    L7_DESPITE_OBSTACLE: "RM077" Warn, NotReady("LevelCannotWork"),
    "A Pod has joined a cluster at `l7` with a setting that rules `l7` out",
    Seen("KubeRay's `defaultContainerEnvs` turn Ray's own TLS on, under a running cluster."),
    "Remove the setting. Or annotate the cluster with `raymesh.dev/level: mtls`, suspend it, and resume it once its Pods are gone.";

    SERVE_HAS_NO_ENDPOINT: "RM078" Deny, NotReady("ServeHasNoEndpoint"),
    "Only the head runs Serve's proxy, and KubeRay cannot check it",
    Manifest("apiVersion: ray.io/v1\nkind: RayService\nmetadata: {name: example}\nspec: {rayClusterConfig: {headGroupSpec: {serviceType: NodePort}}}"),
    "Leave the head Service headless, and expose Serve through `serveService`. Or run a proxy on the workers.";

    OPERATOR_WEBHOOKS_REFUSED: "RM079" Warn, Advice,
    "STRICT keeps the API server from KubeRay's own webhooks",
    Seen("The operator has a sidecar and `ENABLE_WEBHOOKS=true`."),
    "Annotate the operator's Pods with `traffic.sidecar.istio.io/excludeInboundPorts: \"9443\"`, or make that port PERMISSIVE.";

    COSTLY_FORM: "RM080" Warn, Advice,
    "A large cluster runs with a transport that costs istiod more with each Pod",
    Seen("A cluster with a chain for each node, or one that an earlier release started as `peer-matcher`, is scaled past 64 Pods."),
    "Suspend the cluster, and resume it once its Pods are gone.";

    MATCHER_HIDES_CHAINS: "RM081" Warn, Advice,
    "The peer matcher hides a filter chain of yours",
    Seen("An EnvoyFilter adds a chain to `virtualOutbound` under a running cluster."),
    "Suspend the cluster, and resume it once its Pods are gone. It then gets a chain for each peer, which hides nothing.";

    ROUTES_LOST: "RM082" Warn, Advice,
    "The nodes have no routes to a Service that shares a port with Ray",
    Cluster("spec:\n  workerGroupSpecs:\n    - {groupName: cpu, rayStartParams: {node-manager-port: \"9090\"}}\n---\napiVersion: v1\nkind: Service\nmetadata: {name: prometheus, namespace: other}\nspec: {ports: [{name: http, port: 9090}]}"),
    "If the nodes call that Service, give it or Ray another port.";

    TOO_LARGE: "RM083" Deny, Invalid,
    "A Ray resource is over one of raymesh's limits",
    Seen("A RayCluster has more than 1,000 worker groups, or more than 100,000 values."),
    "Split it into smaller clusters, or annotate it with `raymesh.dev/level: \"off\"`.";

    UNNAMED_CHAIN: "RM084" Warn, Broken("ListenerRejected"),
    "A filter chain of yours has no name, so the nodes' sidecars reject their listener",
    Seen("An EnvoyFilter adds a chain without a `name` to `virtualOutbound` under a running cluster."),
    "Give the chain a `name`. The sidecars then recover by themselves.";

    OPERATOR_LOCKED_OUT: "RM085" Deny, NotReady("PolicyDeniesOperator"),
    "A RayJob's or RayService's access would refuse KubeRay's operator. It is a warning unless `--operators` is empty and a Pod of the operator is seen",
    Manifest("apiVersion: ray.io/v1\nkind: RayJob\nmetadata: {name: example, annotations: {raymesh.dev/access: namespace}}\nspec: {rayClusterSpec: {}}\n---\napiVersion: v1\nkind: Pod\nmetadata:\n  name: operator\n  namespace: ray-system\n  labels: {app.kubernetes.io/component: kuberay-operator}\nspec: {containers: [{name: operator}, {name: istio-proxy}]}"),
    "List the operator's ServiceAccount in raymesh's `--operators`.";

    POLICY_DENIES_OPERATOR: "RM086" Warn, NotReady("PolicyDeniesOperator"),
    "An AuthorizationPolicy keeps KubeRay's operator from the dashboard",
    Seen("Under a mesh-wide default-deny policy, only the cluster's own namespace is allowed."),
    "Allow the operator's ServiceAccount on the dashboard's port, and exempt it from any DENY there.";

    POLICY_DENIES_SUBMITTER: "RM087" Warn, NotReady("PolicyDeniesSubmitter"),
    "An AuthorizationPolicy keeps a RayJob's submitter from the dashboard",
    Manifest("apiVersion: ray.io/v1\nkind: RayJob\nmetadata: {name: example}\nspec: {rayClusterSpec: {}}\n---\napiVersion: security.istio.io/v1\nkind: AuthorizationPolicy\nmetadata: {name: jwt}\nspec:\n  action: DENY\n  rules:\n    - from: [{source: {notRequestPrincipals: [\"*\"]}}]\n      to: [{operation: {ports: [\"8265\"]}}]"),
    "Allow the submitter's ServiceAccount on the dashboard's port, and exempt it from any DENY there.";

    POLICY_DENIES_RANDOM_PORTS: "RM088" Warn, Uncovered("PolicyDeniesNodes"),
    "An AuthorizationPolicy lets the nodes reach Ray's own ports, and not every random one",
    Cluster("---\napiVersion: security.istio.io/v1\nkind: AuthorizationPolicy\nmetadata: {name: no-grpc}\nspec: {action: DENY, rules: [{to: [{operation: {ports: [\"50051\"]}}]}]}"),
    "Allow the cluster's own namespace on every port.";

    ACCESS_NOT_ENFORCED: "RM089" Deny, Advice,
    "The cluster's access cannot be enforced. It is a warning unless an annotation of the resource itself is the cause",
    Cluster("  annotations: {raymesh.dev/access: namespace, raymesh.dev/level: \"off\"}\n---\napiVersion: security.istio.io/v1\nkind: PeerAuthentication\nmetadata: {name: default}\nspec: {mtls: {mode: PERMISSIVE}}"),
    "Remove the cause that the finding names. Until then the condition `Isolated` is false.";

    DEFAULT_SERVICE_ACCOUNT: "RM090" Warn, Advice,
    "Access `cluster` lets in the ServiceAccount `default`",
    Cluster("  annotations: {raymesh.dev/access: cluster}"),
    "Set `serviceAccountName` in every group's template, and in a RayJob's `submitterPodTemplate`.";

    ACCESS_BELOW_MINIMUM: "RM091" Warn, Advice,
    "A resource asks for looser access than its Namespace or the fleet allows",
    Cluster("  annotations: {raymesh.dev/access: mesh}\n---\napiVersion: v1\nkind: Namespace\nmetadata:\n  name: default\n  labels: {istio-injection: enabled}\n  annotations: {raymesh.dev/access: namespace}"),
    "Remove the annotation, and list the callers that it was for in `raymesh.dev/allow`.";

    WAYPOINT_BETWEEN_NODES: "RM092" Warn, Advice,
    "Calls between ambient nodes may go through a waypoint",
    Cluster("---\napiVersion: v1\nkind: Namespace\nmetadata:\n  name: default\n  labels: {istio.io/dataplane-mode: ambient, istio.io/use-waypoint: all-traffic}"),
    "Label every group's template with `istio.io/use-waypoint: none`, or make the waypoint one for `service` alone.";

    MESH_SETTING_DISAGREES: "RM093" Warn, Advice,
    "A setting of the mesh is not what raymesh assumes",
    Cluster("---\napiVersion: v1\nkind: Namespace\nmetadata: {name: default, labels: {istio.io/rev: asm-1-27}}"),
    "Change the flag or the setting that the finding names.";

    NAMESPACE_NOT_SELECTED: "RM094" Warn, NotReady("NamespaceNotSelected"),
    "raymesh admitted the running Pods, and would not be called for a new one",
    Seen("A Namespace stops matching the chart's `namespaceSelector` under a running cluster."),
    "Restore the Namespace's labels, or the selector. Or delete or suspend the cluster, if the namespace is to leave raymesh.";

    ENVOY_FILTER_FROZEN: "RM095" Warn, NotReady("EnvoyFilterFrozen"),
    "The running Pods rely on an EnvoyFilter that raymesh may no longer update",
    Seen("raymesh is restarted with `--envoy-filters=false` under a running cluster."),
    "Allow EnvoyFilters again. Or suspend the cluster, delete its EnvoyFilter, and resume it once its Pods are gone.";

    ISTIO_CANNOT_RETRY: "RM096" Warn, Advice,
    "The sidecars are too old for connect retries",
    Seen("The sidecars' image is from Istio 1.25."),
    "Upgrade to Istio 1.26 or later. If no job needs the retries, annotate the cluster or its Namespace with `raymesh.dev/retry-connect: \"false\"`.";

    UNJUDGED: "RM097" Warn, Broken("Unjudged"),
    "An object that may affect the cluster is too large for raymesh, or cannot be decoded. It is a warning if the object cannot cut nodes off",
    Seen("An AuthorizationPolicy that selects the nodes lists 60,000 address blocks."),
    "Make the object smaller, split it, or correct it. A policy or a Service can also be given a selector that leaves the nodes out.";

    SOURCE_ADDRESS_LOST: "RM098" Warn, Advice,
    "Nodes do not get the TPROXY sidecar that `raymesh.dev/keep-source-address` asks for",
    Cluster("  annotations: {raymesh.dev/keep-source-address: head}\nspec:\n  headGroupSpec:\n    template: {metadata: {annotations: {sidecar.istio.io/interceptionMode: REDIRECT}}}"),
    "Use a Namespace whose Pod Security is `privileged`, leave the templates' interception mode unset, and replace the Pods that started without it.";

    XGBOOST_NEEDS_SOURCE_ADDRESS: "RM099" Warn, Advice,
    "XGBoost is to run behind sidecars that hide its workers' addresses",
    Cluster("spec:\n  headGroupSpec:\n    template: {spec: {containers: [{image: team/xgboost}]}}\n  workerGroupSpecs: [{groupName: cpu}]"),
    "Annotate the cluster with `raymesh.dev/keep-source-address: head`, or `all` if the tracker runs on a worker. Those sidecars then run as root.";

    NAMES_GO_TO_PROXY: "RM100" Warn, Advice,
    "`no_proxy` exempts the nodes' addresses, and not the names that they advertise at `l7`",
    Cluster("  annotations: {raymesh.dev/level: l7}\nspec:\n  headGroupSpec:\n    template:\n      spec:\n        containers:\n          - env:\n              - {name: http_proxy, value: \"http://egress:3128\"}\n              - {name: no_proxy, value: 10.0.0.0/8}"),
    "Add the suffix of the nodes' names, such as `.svc.cluster.local`, with no `*`. Or use level `mtls`.";

    SECOND_INTERFACE: "RM101" Warn, Uncovered("SecondInterface"),
    "A node advertises an address on a second network interface",
    Cluster("spec:\n  headGroupSpec:\n    rayStartParams: {node-ip-address: $(ifdata -pa net1)}"),
    "Have Ray advertise the Pod IP, and give the second interface only to the libraries that need it, as with `NCCL_SOCKET_IFNAME`.";

    PINNED_PORTS_DENIED: "RM102" Warn, Advice,
    "A NetworkPolicy lets the nodes reach the ports that Ray would choose, and not those that raymesh gives it",
    Manifest("apiVersion: ray.io/v1\nkind: RayCluster\nmetadata: {name: example}\nspec: {workerGroupSpecs: [{groupName: cpu, replicas: 1}]}\n---\napiVersion: networking.k8s.io/v1\nkind: NetworkPolicy\nmetadata: {name: ray}\nspec:\n  podSelector: {}\n  ingress: [{ports: [{port: 6379}, {port: 10001, endPort: 65535}]}]"),
    "Allow every TCP port between the cluster's Pods, or add the ports that the finding lists.";

    SIDECAR_CPU_NOT_GIVEN: "RM103" Warn, Advice,
    "Sidecars request less CPU than `raymesh.dev/sidecar-cpu` asks for",
    Seen("The annotation is `auto`, in a namespace whose ResourceQuota counts `requests.cpu`."),
    "Replace the Pods that started before the annotation. For the others, remove it, and size their sidecars with all four of `sidecar.istio.io/proxyCPU`, `proxyCPULimit`, `proxyMemory` and `proxyMemoryLimit`.";
}
