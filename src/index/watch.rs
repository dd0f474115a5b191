//! Keeps a [`Reader`] current.

use std::collections::HashSet;
use std::pin::pin;
use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::channel::mpsc::UnboundedSender;
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Client};

use super::Reader;
use super::kind::{Key, Kind, Object};
use super::live::Raw;
use crate::k8s::Version;

/// Small pages keep the memory at start-up near that of the trimmed cache.
const PAGE_SIZE: u32 = 50;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
/// Also how soon a CRD is noticed that is installed after raymesh.
const LONGEST_PAUSE: Duration = Duration::from_secs(8);

/// Control planes are upgraded under running Pods.
const VERSION_REFRESH: Duration = Duration::from_mins(10);

/// Runs for ever. `touched` gets the RayClusters whose facts have changed.
pub async fn watch(reader: &Reader, touched: UnboundedSender<Key>) {
    let Some(client) = &reader.client else { return };
    // The port budget depends on the version, so it is read before anything counts as listed.
    read_version(reader, client).await;
    let refresh = async {
        loop {
            tokio::time::sleep(VERSION_REFRESH).await;
            read_version(reader, client).await;
        }
    };
    let kinds = reader.unlisted.borrow().clone();
    let follow = |kind| KindWatch { reader, kind, touched: &touched, listed: HashSet::new() }.run(client);
    futures::future::join(futures::future::join_all(kinds.into_iter().map(follow)), refresh).await;
}

async fn read_version(reader: &Reader, client: &Client) {
    let mut pause = Pause::default();
    loop {
        match client.apiserver_version().await {
            Ok(info) => return reader.index.write().kubernetes = Version::parse(&info.git_version),
            Err(error) if pause.is_first() => {
                tracing::warn!(%error, "cannot reach the API server; trying on");
            }
            Err(_) => {}
        }
        pause.wait().await;
    }
}

struct KindWatch<'a> {
    reader: &'a Reader,
    kind: Kind,
    touched: &'a UnboundedSender<Key>,
    /// What the list in progress has shown so far.
    listed: HashSet<Key>,
}

impl KindWatch<'_> {
    async fn run(mut self, client: &Client) {
        let mut config = watcher::Config::default().page_size(PAGE_SIZE);
        config.label_selector = self.kind.label_selector();
        let mut pause = Pause::default();
        loop {
            let mut events =
                pin!(watcher(Api::<Raw>::all_with(client.clone(), &self.kind.resource()), config.clone()));
            while let Some(event) = events.next().await {
                match event {
                    Ok(Event::Init) => self.start_list(),
                    Ok(event) => {
                        self.take(event);
                        pause = Pause::default();
                    }
                    Err(error) => {
                        self.set_following(false);
                        if self.is_not_served(&error) {
                            break;
                        }
                        if pause.is_first() && !is_expiry(&error) {
                            tracing::warn!(kind = %self.kind, %error, "a watch broke; trying on");
                        }
                        pause.wait().await;
                    }
                }
            }
            if pause.is_first() {
                tracing::info!(kind = %self.kind, "this kind is not installed, or may not be read; waiting for it");
            }
            self.start_list();
            self.finish_list(false);
            pause.wait().await;
        }
    }

    fn take(&mut self, event: Event<Raw>) {
        match event {
            Event::Init => self.start_list(),
            Event::InitApply(raw) => {
                self.set(&raw.key(), raw.decode(self.kind));
                self.listed.insert(raw.key());
                return;
            }
            Event::InitDone => self.finish_list(true),
            Event::Apply(raw) => self.change(&raw, raw.decode(self.kind)),
            Event::Delete(raw) => self.change(&raw, None),
        }
        self.set_following(true);
    }

    /// Unlike a list's items, a watch's come in the order in which they were written.
    fn change(&self, raw: &Raw, object: Option<Object>) {
        self.set(&raw.key(), object);
        if self.kind == Kind::Pod {
            self.reader.pods_seen.send_replace(raw.revision());
        }
    }

    fn start_list(&mut self) {
        self.set_following(false);
        self.listed.clear();
    }

    /// Forgets what went away while the watch was broken.
    fn finish_list(&mut self, is_served: bool) {
        let listed = std::mem::take(&mut self.listed);
        let known = self.reader.index().keys(self.kind);
        for key in known.iter().filter(|key| !listed.contains(key)) {
            self.set(key, None);
        }
        let touched = self.reader.index.write().set_served(self.kind, is_served);
        self.announce(touched);
        self.reader.unlisted.send_if_modified(|kinds| kinds.remove(&self.kind));
    }

    fn set(&self, key: &Key, object: Option<Object>) {
        if self.kind == Kind::Pod && object.is_none() {
            self.record_release(key);
        }
        let touched = self.reader.index.write().set(self.kind, key, object);
        self.announce(touched);
    }

    fn record_release(&self, pod: &Key) {
        let held =
            self.reader.index().pod(pod).and_then(|pod| Some((pod.cluster.clone(), pod.hostname.clone()?)));
        if let Some((cluster, hostname)) = held {
            self.reader.released_hostnames.lock().record(
                Key::new(&pod.namespace, &cluster),
                hostname,
                Instant::now(),
            );
        }
    }

    fn announce(&self, touched: Vec<Key>) {
        // The controller starts with a look at every cluster, and until then nobody is listening.
        if self.reader.is_filled() {
            for cluster in touched {
                _ = self.touched.unbounded_send(cluster);
            }
        }
    }

    /// raymesh can admit Pods without Istio's kinds, so a missing right to them does not keep it unready.
    /// But an API server that is starting refuses everybody, and that must not erase what we know.
    fn is_not_served(&self, error: &watcher::Error) -> bool {
        use watcher::Error::{InitialListFailed, WatchStartFailed};
        let (InitialListFailed(kube::Error::Api(status)) | WatchStartFailed(kube::Error::Api(status))) =
            error
        else {
            return false;
        };
        let was_never_read =
            self.reader.unlisted.borrow().contains(&self.kind) || !self.reader.index().serves(self.kind);
        status.code == 404 || (status.code == 403 && matches!(self.kind, Kind::Istio(_)) && was_never_read)
    }

    fn set_following(&self, is_following: bool) {
        if self.kind == Kind::Pod {
            self.reader.released_hostnames.lock().set_following(is_following, Instant::now());
            if !is_following {
                self.reader.pods_seen.send_replace(None);
            }
        }
    }
}

/// The API server forgets old versions as a matter of course, and the watcher then lists again.
fn is_expiry(error: &watcher::Error) -> bool {
    matches!(error, watcher::Error::WatchError(status) if status.code == 410)
}

/// A wait that doubles with each failure in a row.
struct Pause(Duration);

impl Default for Pause {
    fn default() -> Self {
        Self(FIRST_PAUSE)
    }
}

impl Pause {
    fn is_first(&self) -> bool {
        self.0 == FIRST_PAUSE
    }

    async fn wait(&mut self) {
        tokio::time::sleep(self.0).await;
        self.0 = LONGEST_PAUSE.min(self.0 * 2);
    }
}
