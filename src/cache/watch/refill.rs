//! Reads the objects that the cache left out again, once they fit.

use std::time::{Duration, Instant};

use kube::{Api, Client};

use super::writer::Writer;
use crate::cache::backoff::BETWEEN_LOG_LINES;
use crate::cache::cause::describe;
use crate::cache::connect::with_bounded_pages;
use crate::cache::index::Key;
use crate::cache::live::{self, Raw};

const BETWEEN_CHECKS: Duration = Duration::from_secs(5);

/// Runs for ever.
pub async fn refill(writer: &Writer<'_>, client: &Client) {
    let mut last_log_line: Option<Instant> = None;
    loop {
        tokio::time::sleep(BETWEEN_CHECKS).await;
        let should_log = last_log_line.is_none_or(|last| last.elapsed() >= BETWEEN_LOG_LINES);
        let namespaces = writer.reader.index().overflowing_namespaces();
        for namespace in namespaces {
            let failure = read_left_out(writer, client, &namespace).await.err();
            let change = writer.reader.index.write().end_overflow(&namespace);
            if let Some(change) = change {
                tracing::info!(namespace, "the cache holds this namespace again");
                writer.announce(&Key::new(&namespace, ""), &change);
            } else if should_log {
                last_log_line = Some(Instant::now());
                let error = failure.map(|error| describe(&error));
                tracing::warn!(namespace, error, "the cache has no room for this namespace");
            }
        }
    }
}

async fn read_left_out(writer: &Writer<'_>, client: &Client, namespace: &str) -> kube::Result<()> {
    let kinds = writer.reader.index().budget.kinds_to_refill(namespace);
    for kind in kinds {
        let client = with_bounded_pages(client.clone());
        let api = Api::<Raw>::namespaced_with(client, namespace, &kind.resource());
        live::list(&api, kind, |raw| {
            // Any other version is left to the watch, so that the list cannot undo a later event.
            let (key, version) = (raw.key(), raw.resource_version());
            let is_lacking = writer.reader.index().budget.lacks(kind, &key, version);
            if is_lacking {
                writer.apply(kind, raw);
            }
        })
        .await?;
    }
    Ok(())
}
