# For `promtool test rules`. In each test all is well for ten minutes, and then it is not.
rule_files: [../deploy/files/alerts.yaml]
tests:
  - interval: 1m
    input_series: [{series: 'raymesh_build_info', values: 1x10 stale}]
    alert_rule_test:
      - {eval_time: 10m, alertname: RaymeshDown, exp_alerts: []}
      - eval_time: 40m
        alertname: RaymeshDown
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No raymesh replica is up, so Ray Pods in the mesh cannot be created."}
  - interval: 1m
    input_series: [{series: 'raymesh_leader', values: 1x10 0x40}]
    alert_rule_test:
      - {eval_time: 10m, alertname: RaymeshNoLeader, exp_alerts: []}
      - eval_time: 40m
        alertname: RaymeshNoLeader
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "No raymesh replica holds the Lease, so new clusters get no mesh Service."}
  - interval: 1m
    input_series: [{series: 'raymesh_admissions_total{outcome="postponed"}', values: 0x10 1+1x40}]
    alert_rule_test:
      - {eval_time: 10m, alertname: RaymeshPostponingPods, exp_alerts: []}
      - eval_time: 40m
        alertname: RaymeshPostponingPods
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "raymesh is refusing Ray Pods for now: it cannot read the API server, or write an object that a head needs."}
  - interval: 1m
    input_series: [{series: 'raymesh_reconciles_total{outcome="failed"}', values: 0x10 1+1x40}]
    alert_rule_test:
      - {eval_time: 10m, alertname: RaymeshWritesFailing, exp_alerts: []}
      - eval_time: 40m
        alertname: RaymeshWritesFailing
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "The API server keeps refusing raymesh's writes."}
  - interval: 1m
    input_series: [{series: 'raymesh_certificate_expiry_timestamp_seconds', values: 605400x50}]
    alert_rule_test:
      - {eval_time: 10m, alertname: RaymeshCertificateExpiring, exp_alerts: []}
      - eval_time: 40m
        alertname: RaymeshCertificateExpiring
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "raymesh's certificate expires within a week."}
  - interval: 1m
    input_series: [{series: 'raymesh_cache_stale_seconds{resource="pods"}', values: 0x10 60+60x40}]
    alert_rule_test:
      - {eval_time: 10m, alertname: RaymeshCacheStale, exp_alerts: []}
      - eval_time: 40m
        alertname: RaymeshCacheStale
        exp_alerts:
          - exp_labels: {severity: warning, resource: pods}
            exp_annotations: {summary: "A raymesh replica cannot watch pods, so new Ray nodes may be unreachable."}
  # The leader changes at 15m. Of these clusters, `broken` pages, `starting` only warns, and the others are quiet.
  - interval: 1m
    input_series:
      - {series: 'raymesh_cluster_not_ready{pod="a",namespace="ml",name="broken",reason="NoSidecar"}', values: _x10 1x4 stale}
      - {series: 'raymesh_cluster_not_ready{pod="b",namespace="ml",name="broken",reason="NoSidecar"}', values: _x16 1x40}
      - {series: 'raymesh_cluster_not_ready{pod="b",namespace="ml",name="starting",reason="HeadNotReady"}', values: _x16 1x40}
      - {series: 'raymesh_cluster_not_ready{pod="b",namespace="ml",name="queued",reason="Suspended"}', values: _x16 1x40}
      - {series: 'raymesh_cluster_not_ready{pod="b",namespace="ml",name="repaired",reason="Invalid"}', values: _x16 1x3 stale}
    alert_rule_test:
      - {eval_time: 19m, alertname: RaymeshClusterNotReady, exp_alerts: []}
      - &broken
        eval_time: 21m
        alertname: RaymeshClusterNotReady
        exp_alerts:
          - exp_labels: {severity: critical, namespace: ml, name: broken, reason: NoSidecar}
            exp_annotations:
              summary: "Ray cluster ml/broken is not Ready: NoSidecar."
              description: "Run: kubectl describe raymesh broken --namespace ml"
      - {<<: *broken, eval_time: 50m}
      - {eval_time: 40m, alertname: RaymeshClusterPending, exp_alerts: []}
      - eval_time: 50m
        alertname: RaymeshClusterPending
        exp_alerts:
          - exp_labels: {severity: warning, namespace: ml, name: starting, reason: HeadNotReady}
            exp_annotations:
              summary: "Ray cluster ml/starting is not Ready: HeadNotReady."
              description: "Run: kubectl describe raymesh starting --namespace ml"
