# Each metric's type and labels.
raymesh_admission_duration_seconds: {type: histogram, labels: [kind, route]}
raymesh_admissions_total: {type: counter, labels: [kind, outcome, route]}
raymesh_build_info: {type: gauge, labels: [version]}
raymesh_certificate_expiry_timestamp_seconds: {type: gauge, labels: []}
raymesh_clusters: {type: gauge, labels: [level, ready]}
raymesh_findings_total: {type: counter, labels: [code]}
raymesh_leader: {type: gauge, labels: []}
raymesh_reconciles_total: {type: counter, labels: [outcome]}
raymesh_cache_stale_seconds: {type: gauge, labels: [resource]}
raymesh_cluster_not_ready: {type: gauge, labels: [name, namespace, reason]}
