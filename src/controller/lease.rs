//! Leader election, and the check that keeps a former leader from writing.

use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::{Api, Client};
use kube_lease_manager::{LeaseCreateMode, LeaseManager, LeaseManagerBuilder, LeaseManagerError};
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::api::labels::MANAGER;
use crate::cache::{self, Backoff};

/// How long after its last renewal a dead leader is replaced.
const DURATION: Duration = Duration::from_secs(15);
/// How long before it expires the Lease is renewed.
const GRACE_SECONDS: u64 = 8;

const FIRST_RETRY: Duration = Duration::from_millis(500);
const LONGEST_RETRY: Duration = Duration::from_secs(4);

/// How long before the Lease expires its holder stops writing. This allows for clock skew, and for a write
/// that is in flight.
const MARGIN: SignedDuration = SignedDuration::from_secs(3);

/// How long a request for the Lease may take. A renewal that hangs can then be repeated within the grace.
const DEADLINE: Duration = Duration::from_secs(5);

/// This process's name in the Lease.
#[derive(Clone)]
pub struct Identity(String);

impl Identity {
    pub fn unique() -> Self {
        // Two processes can share a host name, and a restarted container also keeps its process id.
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| MANAGER.to_owned());
        Self(format!(
            "{host}-{:016x}",
            RandomState::new().hash_one(std::process::id())
        ))
    }
}

/// Whether this process may write.
///
/// The election reports this process as the leader until it learns otherwise. After a pause or during a
/// network partition, that can be long after another replica has taken over, and this process's cache is then
/// older than that replica's writes.
pub struct Leadership {
    leases: Api<Lease>,
    identity: Identity,
    pub(super) is_elected: watch::Receiver<bool>,
    /// Until when no other replica can hold the Lease, according to the last read of it.
    held_until: Mutex<Timestamp>,
}

impl Leadership {
    pub fn new(client: Client, identity: Identity, is_elected: watch::Receiver<bool>) -> Self {
        Self {
            leases: Api::default_namespaced(cache::with_deadline(client, DEADLINE)),
            identity,
            is_elected,
            held_until: Timestamp::MIN.into(),
        }
    }

    /// Whether this process still holds the Lease. The leader rereads it only after `held_until`.
    pub(super) async fn may_write(&self) -> bool {
        if !*self.is_elected.borrow() {
            return false;
        }
        let is_held = || *self.is_elected.borrow() && Timestamp::now() < *self.held_until.lock();
        if !is_held()
            && let Ok(lease) = self.leases.get(MANAGER).await
        {
            *self.held_until.lock() = self.end_of(lease).unwrap_or(Timestamp::MIN);
        }
        is_held()
    }

    /// When this process must stop writing, or `None` if it does not hold the Lease.
    fn end_of(&self, lease: Lease) -> Option<Timestamp> {
        let spec = lease
            .spec
            .filter(|spec| spec.holder_identity.as_ref() == Some(&self.identity.0))?;
        let duration = SignedDuration::from_secs(spec.lease_duration_seconds?.into());
        spec.renew_time?.0.checked_add(duration - MARGIN).ok()
    }
}

/// Keeps `is_leader` true while this process holds the Lease in the client's namespace. It releases the Lease
/// once `stop` resolves.
pub async fn lead(
    client: Client,
    identity: Identity,
    is_leader: watch::Sender<bool>,
    stop: impl Future<Output = ()>,
) {
    let client = cache::with_deadline(client, DEADLINE);
    let mut stop = std::pin::pin!(stop);
    // A manager creates the Lease only when it is built, so a deleted Lease takes a new manager.
    loop {
        let manager = tokio::select! {
            manager = manager(&client, &identity) => manager,
            () = &mut stop => return,
        };
        tokio::select! {
            () = campaign(&manager, &is_leader) => {}
            () = &mut stop => {
                set_leader(&is_leader, false);
                _ = manager.release().await;
                return;
            }
        }
    }
}

/// Takes part in the election. Returns once the Lease has been deleted, and this process may create it again.
async fn campaign(manager: &LeaseManager, is_leader: &watch::Sender<bool>) {
    let mut backoff = Backoff::new(FIRST_RETRY, LONGEST_RETRY);
    loop {
        let started = Instant::now();
        let outcome = manager.changed().await;
        // A renewal does not end the call, so a long call has had a success.
        if outcome.is_ok() || started.elapsed() > DURATION {
            backoff.record_success();
        }
        match outcome {
            Ok(leads) => set_leader(is_leader, leads),
            Err(error) if is_missing(&error) => break,
            Err(error) => pause_after(&error, &mut backoff).await,
        }
    }
    tracing::warn!("the Lease was deleted");
    let was_leader = *is_leader.borrow();
    set_leader(is_leader, false);
    // The leader may not have noticed yet, and may write until the deleted Lease would have expired.
    if !was_leader {
        tokio::time::sleep(DURATION).await;
    }
}

fn is_missing(error: &LeaseManagerError) -> bool {
    match error {
        LeaseManagerError::NonexistentLease(_) => true,
        LeaseManagerError::KubeError(kube::Error::Api(status)) => status.code == 404,
        _ => false,
    }
}

fn set_leader(is_leader: &watch::Sender<bool>, leads: bool) {
    if is_leader.send_if_modified(|led| std::mem::replace(led, leads) != leads) {
        tracing::info!(leads, "leadership changed");
    }
}

async fn manager(client: &Client, Identity(identity): &Identity) -> LeaseManager {
    let mut backoff = Backoff::new(FIRST_RETRY, LONGEST_RETRY);
    loop {
        let builder = LeaseManagerBuilder::new(client.clone(), MANAGER)
            .with_namespace(client.default_namespace())
            .with_identity(identity)
            .with_duration(DURATION.as_secs())
            .with_grace(GRACE_SECONDS)
            .with_create_mode(LeaseCreateMode::AutoCreate);
        // Replicas that start together race to create the Lease. The losers find it when they retry.
        match builder.build().await {
            Ok(manager) => return manager,
            Err(error) => pause_after(&error, &mut backoff).await,
        }
    }
}

async fn pause_after(error: &LeaseManagerError, backoff: &mut Backoff) {
    let retry = backoff.record_failure();
    if retry.should_log {
        tracing::warn!(
            error = cache::describe(error),
            "cannot read or write the Lease; retrying"
        );
    }
    tokio::time::sleep(retry.delay).await;
}
