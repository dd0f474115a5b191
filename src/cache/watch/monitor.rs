//! Polls the API server to detect an outage, and reports a stale cache in the log and the statuses.

use std::time::{Duration, Instant};

use kube::Client;

use super::follow::{FIRST_RETRY, LONGEST_RETRY};
use crate::cache::backoff::{BETWEEN_LOG_LINES, Backoff};
use crate::cache::cause::describe;
use crate::cache::reader::Reader;
use crate::model::k8s::Version;

const BETWEEN_CHECKS: Duration = Duration::from_secs(5);
const DEADLINE: Duration = Duration::from_secs(10);

/// Runs for ever. `on_change` is called when the set of stale kinds that the statuses report changes.
pub async fn monitor(reader: &Reader, client: &Client, on_change: impl Fn()) {
    let mut last_log_line: Option<Instant> = None;
    loop {
        tokio::time::sleep(BETWEEN_CHECKS).await;
        let failure = read_version(reader, client).await.err();
        let now = Instant::now();
        let (stale, has_changed) = {
            let mut freshness = reader.freshness.lock();
            let announced = freshness.stale_while_reachable(now);
            let has_changed =
                std::mem::replace(&mut freshness.announced, announced) != freshness.announced;
            (freshness.stale(now), has_changed)
        };
        if has_changed {
            on_change();
        }
        if stale.is_empty() {
            if last_log_line.take().is_some() {
                tracing::info!("the cache is current again");
            }
        } else if last_log_line.is_none_or(|last| now - last >= BETWEEN_LOG_LINES) {
            last_log_line = Some(now);
            tracing::warn!(resources = %stale, error = failure, "the cache is stale");
        }
    }
}

pub async fn await_version(reader: &Reader, client: &Client) {
    let mut backoff = Backoff::new(FIRST_RETRY, LONGEST_RETRY);
    while let Err(error) = read_version(reader, client).await {
        let retry = backoff.record_failure();
        if retry.should_log {
            tracing::warn!(%error, "cannot reach the API server; retrying");
        }
        tokio::time::sleep(retry.delay).await;
    }
}

/// Reads the API server's version, and records whether it answered. This is the cheapest request, and it also
/// detects a control plane that was upgraded while raymesh runs.
async fn read_version(reader: &Reader, client: &Client) -> Result<(), String> {
    let asked = Instant::now();
    let answer = match tokio::time::timeout(DEADLINE, client.apiserver_version()).await {
        Ok(answer) => answer.map_err(|error| describe(&error)),
        Err(elapsed) => Err(elapsed.to_string()),
    };
    let info = answer.inspect_err(|_| reader.freshness.lock().record_silence(asked))?;
    reader.freshness.lock().record_answer(Instant::now());
    reader.index.write().kubernetes = Version::parse(&info.git_version);
    Ok(())
}
