//! Caches the plan for a cluster's last admitted Pod, which the next Pod can usually reuse.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::plan::{Facts, Plan, Settings};
use crate::ray::RayCluster;

/// The cached plan. It is stored with one version of a RayCluster, and is dropped with that version.
#[derive(Clone, Debug, Default)]
pub struct LastPlan(Arc<Mutex<Option<Arc<Plan>>>>);

impl LastPlan {
    /// Returns the cached plan if the cluster and the facts are unchanged, or else makes and caches a new
    /// one. The result is never stale, since planning is pure and the index replaces objects instead of
    /// mutating them. The lock is not held during planning.
    pub fn or_new(&self, cluster: Arc<RayCluster>, facts: Facts, settings: &Arc<Settings>) -> Arc<Plan> {
        let last = self.0.lock().clone();
        last.filter(|plan| Arc::ptr_eq(&plan.cluster, &cluster) && plan.facts == facts).unwrap_or_else(|| {
            let plan = Arc::new(Plan::new(cluster, facts, settings));
            *self.0.lock() = Some(Arc::clone(&plan));
            plan
        })
    }
}

/// Always equal: the plan is derived data, and must not affect the comparison of two stored clusters.
impl PartialEq for LastPlan {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::Level;

    #[test]
    fn a_plan_is_used_again_only_for_the_same_cluster_and_facts() {
        let (last, settings) = (LastPlan::default(), Arc::default());
        let cluster = Arc::new(RayCluster::stock("ml", "a"));
        let plan = |cluster: &Arc<RayCluster>, facts| last.or_new(Arc::clone(cluster), facts, &settings);
        let first = plan(&cluster, Facts::default());
        assert!(Arc::ptr_eq(&first, &plan(&cluster, Facts::default())));

        let outside = || Facts { namespace: Some(Arc::default()), ..Facts::default() };
        assert_eq!((first.level(), plan(&cluster, outside()).level()), (Level::L7, Level::Off));
        assert_eq!(plan(&Arc::new(RayCluster::stock("ml", "b")), outside()).names.service, "b-mesh");
    }
}
