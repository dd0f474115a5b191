//! Lists and watches one kind.

use std::collections::HashSet;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use futures::{Stream, StreamExt};
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Client};
use tokio::sync::Semaphore;

use super::writer::Writer;
use crate::cache::backoff::Backoff;
use crate::cache::cause::describe;
use crate::cache::connect::{reporting_watches, with_bounded_pages};
use crate::cache::index::{Kind, ObjectId};
use crate::cache::live::{Raw, Revision};
use crate::cache::reader::Reader;
use crate::mesh::snapshot::Absence;

/// The most objects in one page of a list. Small pages keep the memory at start-up near that of the trimmed cache.
const PAGE_SIZE: u32 = 50;

pub const FIRST_RETRY: Duration = Duration::from_millis(250);
/// The longest delay between retries. It also bounds how soon raymesh notices a CRD that is installed after
/// it started.
pub const LONGEST_RETRY: Duration = Duration::from_secs(8);

/// How long the API server keeps one watch open. Where there are no pings, a dead connection is noticed only then.
const WATCH_SECONDS: u32 = 90;

/// A restarted watch counts as working once it is accepted and has gone this long without an error, since it
/// sends no event until an object changes.
const QUIET_SUCCESS: Duration = Duration::from_secs(3);

pub struct KindWatch<'a> {
    reader: &'a Reader,
    kind: Kind,
    writer: &'a Writer<'a>,
    first_lists: &'a Semaphore,
    /// The objects that the list in progress has returned so far, or `None` if no list is in progress.
    listed: Option<HashSet<ObjectId>>,
    /// Whether the last request was a watch that the API server accepted.
    is_accepted: Arc<AtomicBool>,
}

impl<'a> KindWatch<'a> {
    pub fn new(writer: &'a Writer<'a>, kind: Kind, first_lists: &'a Semaphore) -> Self {
        Self {
            reader: writer.reader,
            kind,
            writer,
            first_lists,
            listed: None,
            is_accepted: Arc::default(),
        }
    }

    pub async fn run(mut self, client: &Client) {
        let mut config = watcher::Config::default()
            .page_size(PAGE_SIZE)
            .timeout(WATCH_SECONDS);
        config.label_selector = self.kind.label_selector();
        let is_accepted = Arc::clone(&self.is_accepted);
        let client = reporting_watches(with_bounded_pages(client.clone()), move |now| {
            is_accepted.store(now, Ordering::Relaxed);
        });
        let api = Api::<Raw>::all_with(client, &self.kind.resource());
        let mut backoff = Backoff::new(FIRST_RETRY, LONGEST_RETRY);
        loop {
            let events = watcher(api.clone(), config.clone());
            let Some(absence) = self.follow(events, &mut backoff).await else {
                continue;
            };
            if self.reader.index().serves(self.kind) {
                tracing::info!(kind = %self.kind, ?absence, "this kind cannot be listed; waiting for it");
            }
            self.start_list();
            self.finish_list(Some(absence));
            tokio::time::sleep(backoff.record_failure().delay).await;
        }
    }

    /// Applies events to the cache, with retries. Returns once the kind turns out not to be served.
    async fn follow(
        &mut self,
        events: impl Stream<Item = watcher::Result<Event<Raw>>>,
        backoff: &mut Backoff,
    ) -> Option<Absence> {
        let mut events = pin!(events);
        loop {
            match self.next(&mut events, backoff).await? {
                Ok(event) => {
                    // `Init` does not prove success: every attempt emits it before sending a request.
                    if !matches!(event, Event::Init) {
                        backoff.record_success();
                    }
                    self.take(event);
                }
                Err(error) => {
                    self.set_following(false);
                    if let Some(absence) = self.absence(&error) {
                        return Some(absence);
                    }
                    let retry = backoff.record_failure();
                    if retry.should_log && !is_expiry(&error) {
                        tracing::warn!(kind = %self.kind, error = describe(&error), "a watch broke; retrying");
                    }
                    tokio::time::sleep(retry.delay).await;
                }
            }
        }
    }

    async fn next<S: Stream + Unpin>(
        &self,
        events: &mut S,
        backoff: &mut Backoff,
    ) -> Option<S::Item> {
        if self.listed.is_some() && self.reader.unlisted.borrow().contains(&self.kind) {
            // Nothing closes the semaphore.
            let _turn = self.first_lists.acquire().await;
            return events.next().await;
        }
        if backoff.is_failing() && self.listed.is_none() {
            loop {
                if let Ok(event) = tokio::time::timeout(QUIET_SUCCESS, events.next()).await {
                    return event;
                }
                // Silence alone proves nothing: a busy API server queues a request before it refuses it.
                if self.is_accepted.load(Ordering::Relaxed) {
                    break;
                }
            }
            backoff.record_success();
            self.set_following(true);
        }
        events.next().await
    }

    fn take(&mut self, event: Event<Raw>) {
        match event {
            Event::Init => return self.start_list(),
            Event::InitApply(raw) => {
                self.writer.apply(self.kind, &raw);
                let id = self.reader.index().budget.id(self.kind, &raw.key());
                self.listed.get_or_insert_default().insert(id);
                return;
            }
            Event::InitDone => self.finish_list(None),
            Event::Apply(raw) => {
                self.writer.apply(self.kind, &raw);
                self.set_revision(raw.revision());
            }
            Event::Delete(raw) => {
                self.writer.remove(self.kind, &raw.key());
                self.set_revision(raw.revision());
            }
        }
        self.set_following(true);
    }

    fn start_list(&mut self) {
        self.set_following(false);
        // A list is not in the order of the writes, and may be from a storage that was restored.
        self.set_revision(None);
        if self.kind == Kind::Pod {
            self.reader.released_hostnames.lock().record_gap();
        }
        self.listed = Some(HashSet::new());
    }

    /// Ends a list, and removes the objects that were deleted while the watch was broken.
    fn finish_list(&mut self, absence: Option<Absence>) {
        let listed = self.listed.take().unwrap_or_default();
        let known = self.reader.index().keys(self.kind);
        for key in known {
            let id = self.reader.index().budget.id(self.kind, &key);
            if !listed.contains(&id) {
                self.writer.remove(self.kind, &key);
            }
        }
        let is_news = {
            let mut index = self.reader.index.write();
            index.budget.forget_unlisted(self.kind, &listed);
            index.set_absence(self.kind, absence)
        };
        if is_news {
            self.writer.announce_all();
        }
        // A kind that may not be read stays stale, for the metric and its alert.
        self.set_broken(absence == Some(Absence::Forbidden));
        self.reader
            .unlisted
            .send_if_modified(|kinds| kinds.remove(&self.kind));
    }

    /// Whether the error means that the kind is not installed, or is Istio's and forbidden, which must not
    /// keep raymesh unready. A 403 counts only for a kind that was never read: an API server that is starting
    /// refuses everybody, and that must not empty the cache.
    fn absence(&self, error: &watcher::Error) -> Option<Absence> {
        use watcher::Error::{InitialListFailed, WatchStartFailed};
        let (InitialListFailed(kube::Error::Api(status))
        | WatchStartFailed(kube::Error::Api(status))) = error
        else {
            return None;
        };
        let was_never_read = self.reader.unlisted.borrow().contains(&self.kind)
            || !self.reader.index().serves(self.kind);
        match status.code {
            404 => Some(Absence::NotInstalled),
            403 if matches!(self.kind, Kind::Istio(_)) && was_never_read => {
                Some(Absence::Forbidden)
            }
            _ => None,
        }
    }

    fn set_broken(&self, is_broken: bool) {
        self.reader
            .freshness
            .lock()
            .set_broken(self.kind, is_broken, Instant::now());
    }

    fn set_revision(&self, revision: Option<Revision>) {
        if self.kind == Kind::Pod {
            self.reader.pods_revision.send_replace(revision);
        }
    }

    fn set_following(&self, is_following: bool) {
        self.set_broken(!is_following);
        if self.kind == Kind::Pod {
            self.reader
                .released_hostnames
                .lock()
                .set_following(is_following, Instant::now());
        }
    }
}

/// Whether the watch's `resourceVersion` has expired (410 Gone). That is routine, and the watcher relists.
fn is_expiry(error: &watcher::Error) -> bool {
    matches!(error, watcher::Error::WatchError(status) if status.code == 410)
}
