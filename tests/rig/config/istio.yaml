# Istio's own install, less the extensions that upstream Envoy lacks.
apiVersion: install.istio.io/v1alpha1
kind: IstioOperator
spec:
  profile: minimal
  hub: localhost
  tag: rig
  meshConfig:
    accessLogFile: /dev/stdout
    accessLogEncoding: JSON
    accessLogFormat: |
      {"cluster": "%UPSTREAM_CLUSTER%", "upstream": "%UPSTREAM_HOST%", "path": "%REQ(:PATH)%", "authority": "%REQ(:AUTHORITY)%",
       "client_identity": "%DOWNSTREAM_PEER_URI_SAN%", "server_identity": "%UPSTREAM_PEER_URI_SAN%",
       "code": "%RESPONSE_CODE%", "flags": "%RESPONSE_FLAGS%", "details": "%RESPONSE_CODE_DETAILS%", "time": "%START_TIME%"}
    defaultConfig:
      proxyMetadata:
        # Or the agent would ask the clouds' metadata addresses where it runs.
        CLOUD_PLATFORM: none
      proxyStatsMatcher:
        inclusionRegexps: ["tcp\\..*downstream_cx_total"]
  values:
    telemetry: {enabled: false}
    pilot:
      autoscaleEnabled: false
      resources: {requests: {cpu: 10m, memory: 64Mi}}
      env:
        PILOT_ENABLE_METADATA_EXCHANGE: "false"
        PILOT_ENABLE_ALPN_FILTER: "false"
