//! The writes that bring a cluster's `RayMesh` and its condition in line.

use k8s_openapi::jiff::Timestamp;

use super::snapshot::Snapshot;
use super::writes::{Failure, Write, replacement};
use crate::api::{Condition, Status};
use crate::index::Kind;
use crate::owned::{self, MeshService, Observed};

impl Snapshot {
    pub fn status_writes(&self, service: Option<&MeshService>, failure: Option<&Failure>) -> Vec<Write> {
        let cluster = &self.plan.cluster;
        let (kind, name) = (Kind::RayMesh, cluster.meta.name.clone());
        let mut writes = Vec::new();
        if !self.plan.concerns_us() {
            writes.extend(self.mesh.as_ref().map(|_| Write::Delete { kind, name, uid: None }));
            writes.extend(self.condition.as_ref().map(|_| Write::Condition(None)));
            return writes;
        }

        let previous = self
            .mesh
            .as_ref()
            .filter(|mesh| mesh.owner_uid == cluster.meta.uid)
            .and_then(|mesh| mesh.status.as_ref());
        let observed = Observed {
            pods: &self.pods,
            mesh: &self.around,
            service,
            write_failure: failure.map(ToString::to_string),
            previous,
            previous_on_cluster: self.condition.as_ref(),
            now: &Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string(),
        };
        let status = owned::status(&self.plan, &observed);
        if previous != Some(&status) {
            let manifest = owned::raymesh(cluster, &status);
            writes.push(match self.mesh {
                Some(_) => Write::Patch { kind, name, ops: replacement(&manifest, "status") },
                None => Write::Create { kind, name, manifest },
            });
        }
        writes.extend(self.condition_writes(&status));
        writes
    }

    fn condition_writes(&self, status: &Status) -> Vec<Write> {
        let Some(ready) = status.condition(Condition::READY) else { return Vec::new() };
        let wanted = Condition { type_: Condition::READY_ON_RAYCLUSTER.to_owned(), ..ready.clone() };
        if self.condition.as_ref() == Some(&wanted) {
            return Vec::new();
        }
        let is_news = self.condition.as_ref().is_none_or(|current| current.reason != wanted.reason)
            && owned::is_noteworthy(ready);
        let event = is_news.then(|| {
            let meta = &self.plan.cluster.meta;
            tracing::info!(meta.namespace, cluster = meta.name, level = %status.level, ready = ready.is_true(), ready.reason, "readiness changed");
            Write::Event(ready.clone())
        });
        [Write::Condition(Some(wanted))].into_iter().chain(event).collect()
    }
}
