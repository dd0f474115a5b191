//! The one interface through which admission and the controller read facts, from the cache or the API server.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use kube::Client;
use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use tokio::sync::watch;

use super::freshness::{Freshness, StaleKinds};
use super::kind::{Key, Kind, Object};
use super::live::{self, Unavailable};
use super::released_hostnames::ReleasedHostnames;
use super::store::Index;
use crate::istio::IstioKind;
use crate::plan::{Facts, Plan, Settings};
use crate::ray::{OwnerSettings, RayCluster};

/// How long a request waits for the initial lists. A request can arrive just before the caches are filled.
const START_UP_TIMEOUT: Duration = Duration::from_secs(2);

/// How long to wait for the Pod watch to deliver the latest write, which takes about a millisecond. If no
/// event arrives, that write was not to a Ray Pod.
const CATCH_UP_TIMEOUT: Duration = Duration::from_millis(10);

pub struct Reader {
    pub(super) index: RwLock<Index>,
    /// `None` if there is no API server, and the index is the only source of facts.
    pub(super) client: Option<Client>,
    /// The kinds that have not been listed yet.
    pub(super) unlisted: watch::Sender<BTreeSet<Kind>>,
    pub(super) released_hostnames: Mutex<ReleasedHostnames>,
    /// The revision up to which the cache has every change to a Ray Pod. It is `None` from a list or a watch
    /// error until the watch's next event.
    pub(super) pods_seen: watch::Sender<Option<live::Revision>>,
    pub(super) freshness: Mutex<Freshness>,
    pub settings: Arc<Settings>,
}

impl Reader {
    pub fn fixed(index: Index, settings: Arc<Settings>) -> Self {
        Self {
            index: index.into(),
            client: None,
            unlisted: watch::Sender::default(),
            released_hostnames: ReleasedHostnames::new(Duration::from_secs(
                settings.dns_cache_seconds.into(),
            ))
            .into(),
            pods_seen: watch::Sender::default(),
            freshness: Mutex::default(),
            settings,
        }
    }

    /// A reader that is backed by an API server. Its cache is empty until the watches run.
    pub fn live(client: Client, settings: Arc<Settings>) -> Self {
        // With EnvoyFilters turned off, raymesh has no permission to watch them.
        let is_wanted = |kind: &Kind| settings.envoy_filters || *kind != Kind::Istio(IstioKind::EnvoyFilter);
        let unlisted = watch::Sender::new(Kind::ALL.into_iter().filter(is_wanted).collect());
        Self { client: Some(client), unlisted, ..Self::fixed(Index::default(), settings) }
    }

    /// The kinds whose watches have been failing for a while, though the API server answers.
    pub fn stale_kinds(&self) -> StaleKinds {
        self.freshness.lock().announced.clone()
    }

    /// A cluster's plan. No lock is held while it is made.
    pub fn plan(&self, cluster: Arc<RayCluster>, facts: Facts) -> Arc<Plan> {
        let last_plan = self
            .index()
            .cluster(&cluster.meta.namespace, &cluster.meta.name)
            .filter(|stored| Arc::ptr_eq(&stored.cluster, &cluster))
            .map(|stored| stored.last_plan.clone());
        last_plan.unwrap_or_default().or_new(cluster, facts, &self.settings)
    }

    pub fn is_live(&self) -> bool {
        self.client.is_some()
    }

    pub fn is_filled(&self) -> bool {
        self.unlisted.borrow().is_empty()
    }

    pub async fn filled(&self) {
        // The sender is our own field, so the channel cannot close.
        _ = self.unlisted.subscribe().wait_for(BTreeSet::is_empty).await;
    }

    async fn await_filled(&self) -> Result<(), Unavailable> {
        if self.is_filled() {
            return Ok(());
        }
        tokio::time::timeout(START_UP_TIMEOUT, self.filled()).await.map_err(|_| Unavailable::Starting)
    }

    pub fn index(&self) -> RwLockReadGuard<'_, Index> {
        self.index.read()
    }

    /// Whether the cache can be trusted to know of every Pod that is more than a moment old.
    pub fn follows_pods(&self) -> bool {
        !self.is_live() || self.released_hostnames.lock().is_following()
    }

    /// Whether a DNS cache may hold an earlier Pod's address for this name.
    pub fn was_held_lately(&self, cluster: &RayCluster, hostname: &str) -> bool {
        let key = Key::new(&cluster.meta.namespace, &cluster.meta.name);
        // The cache first: a release is recorded before the cache forgets the Pod.
        let is_still_cached =
            self.index().pod_index(cluster).is_some_and(|pod_index| pod_index.holds(hostname));
        self.is_live()
            && (is_still_cached || self.released_hostnames.lock().may_include(&key, hostname, Instant::now()))
    }

    /// A RayCluster from the cache if it satisfies `will_do`, or else from the API server. The cache may lag,
    /// since Pods arrive milliseconds after their RayCluster, or after the edit that added their group.
    pub async fn cluster(
        &self,
        key: &Key,
        will_do: impl Fn(&RayCluster) -> bool,
    ) -> Result<Option<Arc<RayCluster>>, Unavailable> {
        self.await_filled().await?;
        let cached =
            self.index().cluster(&key.namespace, &key.name).map(|stored| Arc::clone(&stored.cluster));
        let client = match &self.client {
            Some(client) if !cached.as_deref().is_some_and(will_do) => client,
            _ => return Ok(cached),
        };
        Ok(match live::get(client, Kind::RayCluster, key).await? {
            Some(Object::RayCluster(stored)) => Some(stored.cluster),
            _ => None,
        })
    }

    pub async fn facts(&self, cluster: &RayCluster) -> Result<Facts, Unavailable> {
        self.facts_of_manifest(cluster, None).await
    }

    /// A cluster's facts. If `owner` is given, it is used as the cluster's RayJob or RayService, which is
    /// then not looked up.
    pub async fn facts_of_manifest(
        &self,
        cluster: &RayCluster,
        owner: Option<OwnerSettings>,
    ) -> Result<Facts, Unavailable> {
        self.await_filled().await?;
        let namespace = &cluster.meta.namespace;
        let (mut facts, missing_owner) = {
            let index = self.index();
            (index.facts(cluster, &self.settings), index.missing_owner(cluster).filter(|_| owner.is_none()))
        };
        match owner {
            Some(OwnerSettings::Job(job)) => facts.job = job,
            Some(OwnerSettings::Serve(serve)) => facts.serve = serve,
            None => {}
        }
        let Some(client) = &self.client else { return Ok(facts) };
        if facts.namespace.is_none() {
            // A Namespace that is gone has no labels, which puts it outside the mesh.
            facts.namespace =
                Some(match live::get(client, Kind::Namespace, &Key::new("", namespace)).await? {
                    Some(Object::Namespace(meta)) => meta,
                    _ => Arc::default(),
                });
        }
        if let Some((kind, key)) = missing_owner {
            match live::get(client, kind, &key).await {
                Ok(Some(Object::RayJob(job))) => facts.job = job,
                Ok(Some(Object::RayService(serve))) => facts.serve = serve,
                // Ignore a missing or undecodable owner, since a retry would not help. Any other error fails
                // the request, since the owner may decide the level.
                Ok(_) | Err(Unavailable::Undecodable(_)) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(facts)
    }

    /// The facts for a worker, with the head read from the API server if the cache lacks it. Evidence in the
    /// head Pod may have decided the level, and KubeRay creates the first worker very soon after the head.
    pub async fn facts_with_head(&self, cluster: &RayCluster) -> Result<Facts, Unavailable> {
        let mut facts = self.facts(cluster).await?;
        let Some(client) = self.client.as_ref().filter(|_| !facts.pod_summary.has_head) else {
            return Ok(facts);
        };
        match live::head(client, cluster).await {
            Ok(Some(head)) => facts.pod_summary = facts.pod_summary.with_head(head),
            Ok(None) => {}
            // A worker nearly always has the same evidence as its head, so admit it despite the error.
            Err(error) => {
                tracing::warn!(cluster.meta.namespace, cluster = cluster.meta.name, %error, "cannot read the head");
            }
        }
        Ok(facts)
    }

    /// Whether the cache provably has every Pod whose creation has completed. If so, it can replace a
    /// consistent list, whose cost grows with the namespace.
    pub async fn has_caught_up(&self, cluster: &RayCluster) -> Result<bool, Unavailable> {
        let Some(client) = &self.client else { return Ok(true) };
        let Some(now) = live::pods_revision(client, &cluster.meta.namespace).await? else { return Ok(false) };
        let mut seen = self.pods_seen.subscribe();
        Ok(tokio::time::timeout(CATCH_UP_TIMEOUT, seen.wait_for(|&seen| seen >= Some(now))).await.is_ok())
    }

    /// The host names that a cluster's Pods hold, by a consistent read. `among` narrows it to a few.
    pub async fn held_hostnames(
        &self,
        cluster: &RayCluster,
        among: Option<&[String]>,
    ) -> Result<HashSet<String>, Unavailable> {
        match &self.client {
            Some(client) => {
                live::hostnames(client, &Key::new(&cluster.meta.namespace, &cluster.meta.name), among).await
            }
            None => Ok(self
                .index()
                .pods(cluster)
                .iter()
                .filter_map(|pod| pod.hostname.as_deref().map(str::to_owned))
                .collect()),
        }
    }
}
