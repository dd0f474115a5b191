groups:
  - name: raymesh
    rules:
      # max_over_time bridges a change of leader, when for a moment no replica exports the series.
      # A stale cache has an alert of its own, and a suspended cluster needs none.
      - alert: RaymeshClusterNotReady
        expr: >-
          max by (namespace, name, reason) (max_over_time(
          raymesh_cluster_not_ready{reason!~"Suspended|Deleting|CacheStale|NoHead|HeadNotReady|Adopting|NotAdopted"}[2m]))
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Ray cluster {{ $labels.namespace }}/{{ $labels.name }} is not Ready: {{ $labels.reason }}."
          description: "Run: kubectl describe raymesh {{ $labels.name }} --namespace {{ $labels.namespace }}"
      # A head can wait long for a node or an image, and a cluster that predates raymesh may be working.
      - alert: RaymeshClusterPending
        expr: >-
          max by (namespace, name, reason) (max_over_time(
          raymesh_cluster_not_ready{reason=~"NoHead|HeadNotReady|Adopting|NotAdopted"}[2m]))
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Ray cluster {{ $labels.namespace }}/{{ $labels.name }} is not Ready: {{ $labels.reason }}."
          description: "Run: kubectl describe raymesh {{ $labels.name }} --namespace {{ $labels.namespace }}"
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
        annotations: {summary: "raymesh is refusing Ray Pods for now: it cannot read the API server, or write an object that a head needs."}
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
