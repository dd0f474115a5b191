//! Keeps a [`Reader`] current.

mod follow;
mod monitor;
mod refill;
mod writer;

use futures::channel::mpsc::UnboundedSender;
use futures::future::{join_all, join3};
use kube::Client;
use tokio::sync::Semaphore;

use self::follow::KindWatch;
use self::monitor::{await_version, monitor};
use self::refill::refill;
use self::writer::Writer;
use super::index::{Key, Priority};
use super::reader::Reader;

/// How many pages of the initial lists are fetched concurrently. One page for every kind at once would be a
/// fifth of the peak memory.
const FIRST_LISTS_AT_ONCE: usize = 2;

/// Runs for ever. `touched` gets the RayClusters whose snapshots may have changed.
pub async fn watch(reader: &Reader, client: &Client, touched: UnboundedSender<(Key, Priority)>) {
    // Read the Kubernetes version before any kind counts as listed, since the port budget depends on it.
    await_version(reader, client).await;
    let writer = Writer { reader, touched };
    let kinds = reader.unlisted.borrow().clone();
    let first_lists = Semaphore::new(FIRST_LISTS_AT_ONCE);
    let follow = |kind| KindWatch::new(&writer, kind, &first_lists).run(client);
    join3(
        join_all(kinds.into_iter().map(follow)),
        monitor(reader, client, || writer.announce_all()),
        refill(&writer, client),
    )
    .await;
}
