# What each value does to a command's output and exit status: it `adds` these words, or `removes` them.
# The input is `scene.yaml`. `beside` are annotations that its cluster has both with the value and without it.
check:
  exclude:
    - {value: scene.json, beside: {levle: l7}, removes: RM023}
  namespace:
    - {value: ml, beside: {levle: l7}, adds: ml/example}
  output:
    - {value: json, beside: {levle: l7}, adds: '"code": "RM023"'}
    - {value: sarif, beside: {levle: l7}, adds: '"ruleId": "RM023"'}
  fail-on:
    - {value: warning, beside: {levle: l7}, adds: "exit status: 1"}
render:
  exclude:
    - {value: scene.json, removes: example-mesh}
  namespace:
    - {value: ml, adds: example-mesh.ml.svc}
  diff:
    - {adds: +++ Service/example-mesh}
  fold-ports:
    - {beside: {level: l7}, adds: 10001-10101}
# These two were recorded with `render`.
settings:
  default-level:
    - {value: "off", adds: "level off,"}
    - {value: plain, adds: "level plain,"}
  default-access:
    - {value: namespace, adds: "kind: AuthorizationPolicy"}
    - {value: cluster, adds: /ns/default/sa/default}
  operators:
    - {value: ray-system/kuberay, beside: {access: namespace}, adds: /ns/ray-system/sa/kuberay}
  cluster-domain:
    - {value: example.internal, adds: example-mesh.default.svc.example.internal}
  istio-namespace:
    - {value: default, removes: "kind: EnvoyFilter"}
  dns-cache-seconds:
    - {value: "120", beside: {level: l7}, adds: '"130000"'}
  native-sidecars:
    - {value: never, removes: sidecar.istio.io/nativeSidecar}
  envoy-filters:
    - {value: "false", removes: "kind: EnvoyFilter"}
  authorization-policies:
    - {value: "false", beside: {access: namespace}, removes: "kind: AuthorizationPolicy"}
  pod-networks:
    - {value: 10.244.0.0/16, adds: 10.244.0.0}
  peer-access-log:
    - {value: json, adds: "value: json"}
    - {value: "off", removes: ISTIO_META_RAYMESH_ACCESS_LOG}
  excluded-namespaces:
    - {value: "kube-system,default", adds: "level off,"}
  namespace-selector:
    - {value: team=ml, adds: "level off,"}
annotations:
  level:
    - {value: "off", adds: "level off,"}
    - {value: plain, adds: "level plain,"}
    - {value: mtls, beside: {level: l7}, adds: "level mtls,"}
    - {value: l7, beside: {level: mtls}, adds: --node-ip-address=head.example-mesh.default.svc.cluster.local}
    - {value: auto, beside: {level: "off"}, adds: "kind: EnvoyFilter"}
  names:
    - {value: unique, removes: "hostname: cpu-0\n"}
    - {value: stable, beside: {names: unique}, adds: "hostname: cpu-0\n"}
    - {value: dashed-ip, beside: {level: l7}, adds: "${POD_IP//"}
  worker-ports:
    - {value: "50", beside: {level: l7}, adds: --max-worker-port=10051}
  protocols:
    - {value: 7000=http, adds: "name: http-7000"}
    - {value: 7000=grpc, adds: "name: grpc-7000"}
    - {value: 7000=tcp, adds: "name: tcp-7000"}
    - {value: 7000=auto, adds: "name: auto-7000"}
  retry-connect:
    - {value: "true", beside: {retry-connect: "false"}, adds: ISTIO_META_RAYMESH_RETRY_CONNECT}
    - {value: "false", beside: {retry-connect: "true"}, removes: ISTIO_META_RAYMESH_RETRY_CONNECT}
  access:
    - {value: namespace, adds: "kind: AuthorizationPolicy"}
    - {value: cluster, beside: {access: namespace}, adds: /ns/default/sa/default}
    - {value: mesh, beside: {access: namespace}, removes: "kind: AuthorizationPolicy"}
  allow:
    - {value: notebooks, beside: {access: namespace}, adds: notebooks}
    - {value: gateways/ingress, beside: {access: namespace}, adds: /ns/gateways/sa/ingress}
