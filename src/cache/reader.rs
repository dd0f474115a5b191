//! The one interface through which admission, the controller and the CLI read, from the cache or the API server.
//!
//! Only this file knows how files differ from a live cluster: they may lack a RayCluster, and they have no
//! controller or DNS cache to wait for.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use kube::Client;
use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use tokio::sync::watch;

use super::freshness::{Freshness, StaleKinds};
use super::index::{Index, Key, Kind, Object};
use super::live;
use super::live::{Revision, Unavailable};
use super::released_hostnames::ReleasedHostnames;
use crate::mesh::snapshot::{Settings, Snapshot, Source};
use crate::model::istio::IstioKind;
use crate::model::k8s::CpuBounds;
use crate::model::kuberay::{OwnerSettings, RayCluster};

/// How long a request waits for the initial lists. A request can arrive just before the caches are filled.
const START_UP_TIMEOUT: Duration = Duration::from_secs(2);

/// How often the cache is checked for an object that the controller is about to write.
const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// How long the watch on Pods gets to reach a revision. It never does if the last write was to another
/// object, so this is kept to what a list of a few hundred Pods would take instead.
const CATCH_UP_TIMEOUT: Duration = Duration::from_millis(10);

pub struct Reader {
    pub(super) index: RwLock<Index>,
    /// `None` if there is no API server, and the index holds every object.
    pub(super) client: Option<Client>,
    /// The kinds that have not been listed yet.
    pub(super) unlisted: watch::Sender<BTreeSet<Kind>>,
    pub(super) released_hostnames: Mutex<ReleasedHostnames>,
    /// The revision up to which the cache has every change to a Ray Pod, if that is known.
    pub(super) pods_revision: watch::Sender<Option<Revision>>,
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
            pods_revision: watch::Sender::default(),
            freshness: Mutex::default(),
            settings,
        }
    }

    /// A reader that is backed by an API server. Its cache is empty until the watches run.
    pub fn live(client: Client, settings: Arc<Settings>, budget_bytes: usize) -> Self {
        // With EnvoyFilters turned off, raymesh has no permission to watch them.
        let is_wanted =
            |kind: &Kind| settings.envoy_filters || *kind != Kind::Istio(IstioKind::EnvoyFilter);
        let unlisted = watch::Sender::new(Kind::ALL.into_iter().filter(is_wanted).collect());
        Self {
            client: Some(client),
            unlisted,
            ..Self::fixed(Index::with_budget(budget_bytes), settings)
        }
    }

    /// The kinds whose watches have been failing for a while, though the API server answers.
    pub fn stale_kinds(&self) -> StaleKinds {
        self.freshness.lock().announced.clone()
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
        tokio::time::timeout(START_UP_TIMEOUT, self.filled())
            .await
            .map_err(|_| Unavailable::Starting)
    }

    pub fn index(&self) -> RwLockReadGuard<'_, Index> {
        self.index.read()
    }

    /// Whether the cache can be trusted to know of every Pod that is more than a moment old.
    pub fn follows_pods(&self) -> bool {
        self.client.is_none() || self.released_hostnames.lock().is_following()
    }

    /// Whether a DNS cache may hold an outdated answer for a new Pod's name. A name that is made from the Pod's
    /// address has no `hostname`, and any earlier Pod may have had it.
    pub fn dns_may_lag(&self, cluster: &RayCluster, hostname: Option<&str>) -> bool {
        if self.client.is_none() {
            return false;
        }
        let Some(hostname) = hostname else {
            return true;
        };
        // Check the cache first, since a release is recorded before the cache forgets the Pod.
        if self
            .index()
            .pod_index(cluster)
            .is_some_and(|pod_index| pod_index.holds(hostname))
        {
            return true;
        }
        let key = Key::new(&cluster.meta.namespace, &cluster.meta.name);
        self.released_hostnames
            .lock()
            .may_include(&key, hostname, Instant::now())
    }

    /// Whether a controller writes what the cache lacks.
    pub fn has_controller(&self) -> bool {
        self.client.is_some()
    }

    /// Waits until the cache passes a test. Returns false if that times out.
    pub async fn await_index(&self, test: impl Fn(&Index) -> bool, timeout: Duration) -> bool {
        let passed = async {
            while !test(&self.index()) {
                tokio::time::sleep(POLL_INTERVAL).await;
            }
        };
        tokio::time::timeout(timeout, passed).await.is_ok()
    }

    /// Like [`Self::cluster`], but a RayCluster that files lack is guessed. One that an API server lacks is gone.
    pub async fn cluster_or_guess(
        &self,
        key: &Key,
        will_do: impl Fn(&RayCluster) -> bool,
        guess: impl FnOnce() -> RayCluster,
    ) -> Result<Option<Arc<RayCluster>>, Unavailable> {
        let known = self.cluster(key, will_do).await?;
        if known.is_none() && self.index().source == Source::Files {
            return Ok(Some(Arc::new(guess())));
        }
        Ok(known)
    }

    /// A RayCluster from the cache if it satisfies `will_do`, or else from the API server. The cache may lag,
    /// since Pods arrive milliseconds after their RayCluster, or after the edit that added their group.
    pub async fn cluster(
        &self,
        key: &Key,
        will_do: impl Fn(&RayCluster) -> bool,
    ) -> Result<Option<Arc<RayCluster>>, Unavailable> {
        self.await_filled().await?;
        let cached = self
            .index()
            .cluster(&key.namespace, &key.name)
            .map(|stored| Arc::clone(&stored.cluster));
        let client = match &self.client {
            Some(client) if !cached.as_deref().is_some_and(will_do) => client,
            _ => return Ok(cached),
        };
        Ok(match live::get(client, Kind::RayCluster, key).await? {
            Some(Object::RayCluster(stored)) => Some(stored.cluster),
            _ => None,
        })
    }

    /// A cluster's snapshot, with its Namespace and its owner read from the API server if the cache lacks them. If
    /// `owner` is given, it is used as the cluster's RayJob or RayService, which is then not looked up.
    pub async fn snapshot(
        &self,
        cluster: Arc<RayCluster>,
        owner: Option<OwnerSettings>,
    ) -> Result<Snapshot, Unavailable> {
        self.await_filled().await?;
        let namespace = &cluster.meta.namespace;
        let (mut snapshot, missing_owner) = {
            let index = self.index();
            let missing_owner = if owner.is_none() {
                index.missing_owner(&cluster)
            } else {
                None
            };
            (index.snapshot(&cluster, &self.settings), missing_owner)
        };
        match owner {
            Some(OwnerSettings::Job(job)) => snapshot.job = job,
            Some(OwnerSettings::Serve(serve)) => snapshot.serve = serve,
            None => {}
        }
        let Some(client) = &self.client else {
            return Ok(snapshot);
        };
        if snapshot.namespace.is_none() {
            // A Namespace that is gone has no labels, which puts it outside the mesh.
            snapshot.namespace = Some(
                match live::get(client, Kind::Namespace, &Key::new("", namespace)).await? {
                    Some(Object::Namespace(meta)) => meta,
                    _ => Arc::default(),
                },
            );
        }
        if let Some((kind, key)) = missing_owner {
            match live::get(client, kind, &key).await {
                Ok(Some(Object::RayJob(job))) => snapshot.job = job,
                Ok(Some(Object::RayService(serve))) => snapshot.serve = serve,
                // Ignore a missing or undecodable owner, since a retry would not help. Any other error fails
                // the request, since the owner may decide the level.
                Ok(_) | Err(Unavailable::Undecodable(_)) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(snapshot)
    }

    /// Adds the head from the API server if the cache lacks it. The head's mode binds a worker, and KubeRay creates
    /// the first worker very soon after the head.
    pub async fn add_missing_head(&self, snapshot: &mut Snapshot) {
        let Some(client) = &self.client else { return };
        if snapshot.living_head().is_some() {
            return;
        }
        match live::head(client, &snapshot.cluster).await {
            Ok(Some(head)) => {
                snapshot.set_pods([&[Arc::new(head)], snapshot.pods.as_slice()].concat());
            }
            Ok(None) => {}
            // A worker nearly always gets the same mode as its head, so it is admitted despite the error.
            Err(error) => {
                let meta = &snapshot.cluster.meta;
                tracing::warn!(meta.namespace, cluster = meta.name, %error, "cannot read the head");
            }
        }
    }

    /// The namespace's ResourceQuotas and LimitRanges. They are not watched, since few Pods need them.
    pub async fn cpu_bounds(&self, namespace: &str) -> CpuBounds {
        let Some(client) = &self.client else {
            return CpuBounds::Known(Vec::new());
        };
        match live::resource_policies(client, namespace).await {
            Ok(policies) => CpuBounds::Known(policies),
            Err(error) => {
                tracing::warn!(namespace, %error, "cannot read the ResourceQuotas and LimitRanges, so a sidecar keeps its size");
                CpuBounds::Unknown
            }
        }
    }

    /// Whether the cache is shown to have every Ray Pod whose creation has returned.
    pub async fn has_every_pod(&self, namespace: &str) -> Result<bool, Unavailable> {
        let Some(client) = &self.client else {
            return Ok(true);
        };
        let Some(latest) = live::revision(client, namespace).await? else {
            return Ok(false);
        };
        let mut cached = self.pods_revision.subscribe();
        let caught_up = cached.wait_for(|cached| *cached >= Some(latest));
        Ok(tokio::time::timeout(CATCH_UP_TIMEOUT, caught_up)
            .await
            .is_ok())
    }

    /// The host names that a cluster's Pods hold, by a consistent read. `among` narrows it to a few.
    pub async fn held_hostnames(
        &self,
        cluster: &RayCluster,
        among: Option<&[String]>,
    ) -> Result<HashSet<String>, Unavailable> {
        match &self.client {
            Some(client) => {
                live::hostnames(
                    client,
                    &Key::new(&cluster.meta.namespace, &cluster.meta.name),
                    among,
                )
                .await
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
