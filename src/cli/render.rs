//! `raymesh render`.

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::{Value, json};
use similar::TextDiff;

use super::input::{Document, Input};
use super::output;
use super::process::{ExitStatus, block_on, print};
use super::settings::SettingFlags;
use crate::admission::Webhook;
use crate::owned::{self, Desired, OwnedObject};
use crate::ray::RayCluster;

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  raymesh render raycluster.yaml\n  raymesh render --diff raycluster.yaml pod.yaml"
)]
pub struct Options {
    /// Files, folders, or - for standard input
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,

    /// Show only what changes, as a unified diff
    #[arg(long, env = "RAYMESH_DIFF")]
    diff: bool,

    #[command(flatten)]
    settings: SettingFlags,
}

/// An object before and after raymesh. `null` if it did not exist.
struct Change {
    before: Value,
    after: Value,
}

pub fn run(options: Options) -> anyhow::Result<ExitStatus> {
    let mut input = Input::read(&options.paths);
    let settings = options.settings.into_settings();
    let webhook = Webhook::offline(input.index(), Arc::clone(&settings))?;
    let mut parts = Vec::new();
    block_on(async {
        for document in &input.documents {
            let changes = match webhook.state(&document.manifest()).await {
                Ok(Some(state)) => {
                    let cluster = Arc::clone(&state.cluster);
                    let desired = owned::desired(state, &settings);
                    parts.push(format!(
                        "# {} {}: level {}, because {}.\n",
                        document.kind,
                        document.name.escape_debug(),
                        desired.decision.level,
                        desired.decision.reason
                    ));
                    created(&cluster, desired)
                }
                Ok(None) => admitted(&webhook, document).await?.into_iter().collect(),
                Err(error) => {
                    input.faults.push(document.fault_of(&error));
                    Vec::new()
                }
            };
            for change in changes {
                parts.push(if options.diff {
                    change.diff()?
                } else {
                    format!("---\n{}", yaml(&change.after)?)
                });
            }
        }
        Ok(())
    })?;
    print(&parts.concat())?;
    Ok(output::faults(&input.faults))
}

/// Of the status only the level is shown, since the rest is about Pods that do not exist yet.
fn created(cluster: &RayCluster, desired: Desired) -> Vec<Change> {
    let raymesh = desired.status.map(|status| {
        OwnedObject::raymesh(cluster, json!({"level": status.level, "levelReason": status.level_reason}))
    });
    let objects = raymesh.into_iter().chain(desired.objects.unwrap_or_default());
    objects.map(|object| Change { before: Value::Null, after: object.manifest() }).collect()
}

async fn admitted(webhook: &Webhook, document: &Document) -> anyhow::Result<Option<Change>> {
    let Some(patch) = webhook.patch(&document.manifest()).await else { return Ok(None) };
    let before: Value = serde_json::from_str(document.manifest().json.get())?;
    let mut after = before.clone();
    json_patch::patch(&mut after, &patch)?;
    Ok(Some(Change { before, after }))
}

impl Change {
    fn diff(&self) -> anyhow::Result<String> {
        let text = |pointer| self.after.pointer(pointer).and_then(Value::as_str);
        let name = text("/metadata/name").or(text("/metadata/generateName")).unwrap_or_default();
        let title = format!("{}/{name}", text("/kind").unwrap_or_default());
        let (before, after) = (yaml(&self.before)?, yaml(&self.after)?);
        let from = if self.before.is_null() { "/dev/null" } else { &title };
        Ok(TextDiff::from_lines(&before, &after).unified_diff().header(from, &title).to_string())
    }
}

fn yaml(object: &Value) -> anyhow::Result<String> {
    Ok(if object.is_null() { String::new() } else { serde_saphyr::to_string(object)? })
}
