groups:
  - name: raymesh
    rules:
      - alert: RaymeshDown
        expr: absent(raymesh_build_info)
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "No raymesh replica is up, so Ray Pods in the mesh cannot be created."}
      - alert: RaymeshNoLeader
        expr: sum(raymesh_leader) == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "No raymesh replica holds the Lease, so new clusters get no mesh Service."}
      - alert: RaymeshPostponingPods
        expr: sum(rate(raymesh_admissions_total{outcome="postponed"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "raymesh cannot read the API server, and is putting Ray Pods off."}
      - alert: RaymeshWritesFailing
        expr: sum(rate(raymesh_reconciles_total{outcome="failed"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "The API server keeps refusing raymesh's writes."}
      - alert: RaymeshCacheStale
        expr: max by (resource) (raymesh_cache_stale_seconds) > 60
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "A raymesh replica cannot watch {{ $labels.resource }}, so new Ray nodes may be unreachable."}
      - alert: RaymeshCertificateExpiring
        expr: min(raymesh_certificate_expiry_timestamp_seconds > 0) - time() < 7 * 86400
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "raymesh's certificate expires within a week."}
