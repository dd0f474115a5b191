//! Leaves the last Services of a namespace's quota to KubeRay.
//!
//! A cluster can start without its mesh Service, but not without KubeRay's.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::ResourceQuota;
use kube::api::ListParams;
use kube::{Api, Client};
use parking_lot::Mutex;

use crate::cache::{self, Index, Key, Reader};

/// How long a read of the quotas may take. After that, the API server alone enforces them.
const DEADLINE: Duration = Duration::from_secs(2);

/// How long a Service that is being created counts against a quota, unless the cache shows it sooner.
const CLAIM: Duration = Duration::from_secs(15);

#[derive(Default)]
pub struct Quotas {
    /// The mesh Services that were lately allowed, so that concurrent reconciles do not count on one place.
    claims: Mutex<HashMap<Key, Instant>>,
}

impl Quotas {
    /// Takes a place in the quota for a mesh Service, or says why there is none.
    pub async fn claim(
        &self,
        client: &Client,
        reader: &Reader,
        service: Key,
    ) -> Result<(), String> {
        let Some((limit, quota)) = lowest_limit(client, &service.namespace).await else {
            return Ok(());
        };
        match self.claim_within(limit, &reader.index(), service) {
            Ok(()) => Ok(()),
            Err(Demand { existing, to_come }) => Err(format!(
                "ResourceQuota {quota} allows {limit} Services. The namespace has {existing}, and KubeRay needs {to_come} more. Raise it by one for each cluster in the mesh."
            )),
        }
    }

    fn claim_within(&self, limit: usize, index: &Index, service: Key) -> Result<(), Demand> {
        let mut claims = self.claims.lock();
        claims.retain(|key, when| {
            *key != service
                && when.elapsed() < CLAIM
                && index.service(&key.namespace, &key.name).is_none()
        });
        let (cached, to_come) = index.service_demand(&service.namespace);
        let existing = cached
            + claims
                .keys()
                .filter(|key| key.namespace == service.namespace)
                .count();
        // With nothing to come, the API server's own count decides, which is never behind.
        if to_come > 0 && existing + to_come >= limit {
            return Err(Demand { existing, to_come });
        }
        claims.insert(service, Instant::now());
        Ok(())
    }
}

struct Demand {
    existing: usize,
    to_come: usize,
}

/// The lowest limit on a namespace's Services, with the name of its quota.
async fn lowest_limit(client: &Client, namespace: &str) -> Option<(usize, String)> {
    let client = cache::with_deadline(client.clone(), DEADLINE);
    let quotas = Api::<ResourceQuota>::namespaced(client, namespace);
    let mut limits = Vec::new();
    for quota in quotas.list(&ListParams::default()).await.ok()? {
        let hard = quota.spec.and_then(|spec| spec.hard).unwrap_or_default();
        for resource in ["services", "count/services"] {
            // The API server writes a whole number of thousands with the suffix `k`.
            let limit = hard
                .get(resource)
                .and_then(|limit| limit.0.replace('k', "000").parse().ok());
            limits.extend(limit.zip(quota.metadata.name.clone()));
        }
    }
    limits.into_iter().min()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scenario::{OF_A_JOB, Scenario, group_with};

    /// The smallest quota under which the scenario's cluster gets its mesh Service.
    fn smallest_quota(scenario: &Scenario, quotas: &Quotas) -> usize {
        let fits = |&limit: &usize| {
            let claim = quotas.claim_within(limit, &scenario.index, Key::new("ml", "ray-mesh"));
            claim.is_ok()
        };
        (1..9).find(fits).unwrap()
    }

    #[test]
    fn every_service_that_kuberay_will_make_comes_first() {
        let of_a_service = OF_A_JOB.replace("RayJob", "RayService");
        for (edit, expected) in [
            ("", 2),
            ("spec: {suspend: true}", 1),
            (&group_with("numOfHosts: 2"), 3),
            (
                "metadata: {annotations: {ray.io/enable-serve-service: 'true'}}",
                3,
            ),
            (OF_A_JOB, 3),
            (&of_a_service, 4),
        ] {
            assert_eq!(
                smallest_quota(&Scenario::new(edit), &Quotas::default()),
                expected,
                "{edit}"
            );
        }
    }

    #[test]
    fn a_service_that_is_being_created_counts_in_its_own_namespace() {
        let (scenario, quotas) = (Scenario::new(""), Quotas::default());
        for namespace in ["ml", "other"] {
            let claim = quotas.claim_within(9, &scenario.index, Key::new(namespace, "first-mesh"));
            assert!(claim.is_ok());
        }
        assert_eq!(smallest_quota(&scenario, &quotas), 3);
    }
}
