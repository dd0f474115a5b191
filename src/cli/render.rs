//! `raymesh render`.

use std::sync::Arc;

use serde_json::{Value, json};
use similar::TextDiff;

use super::input::{Document, Input};
use super::process::{ExitStatus, block_on, print};
use super::settings::SettingFlags;
use super::{fold, input, output, terminal};
use crate::mesh::cluster::{self, Desired};
use crate::mesh::objects::OwnedObject;
use crate::model::k8s::JsonPatch;
use crate::model::kuberay::RayCluster;
use crate::webhook::Webhook;

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  raymesh render --fold-ports raycluster.yaml\n  raymesh render --diff raycluster.yaml pod.yaml"
)]
pub struct Options {
    #[command(flatten)]
    input: input::Options,

    /// Show only what changes, as a unified diff
    #[arg(long, env = "RAYMESH_DIFF")]
    diff: bool,

    /// Print a run of consecutive ports as one entry, such as 10002-10129. That is for reading, and cannot be applied
    #[arg(long, env = "RAYMESH_FOLD_PORTS")]
    fold_ports: bool,

    #[command(flatten)]
    settings: SettingFlags,
}

/// An object before and after raymesh. `null` if it did not exist.
struct Change {
    before: Value,
    after: Value,
}

pub fn run(options: Options) -> anyhow::Result<ExitStatus> {
    let mut input = Input::read(&options.input)?;
    let settings = options.settings.into_settings()?;
    let webhook = Webhook::offline(input.index(), Arc::clone(&settings))?;
    let pods = input.pods();
    let (mut parts, mut faults) = (Vec::new(), Vec::new());
    block_on(async {
        for document in &input.documents {
            let changes = match webhook.snapshot(&document.manifest(), &pods).await {
                Ok(Some(snapshot)) => {
                    let cluster = Arc::clone(&snapshot.cluster);
                    let desired = cluster::desired(snapshot, &settings);
                    let Desired { level, reason, .. } = &desired;
                    let comment = format!(
                        "# {} {}: level {level}, because {reason}.",
                        document.kind, document.name
                    );
                    parts.push(terminal::line(&comment) + "\n");
                    created(&cluster, desired)
                }
                Ok(None) => match webhook.patch(&document.manifest()).await {
                    Ok(Some(patch)) => vec![admitted(document, patch)?],
                    Ok(None) => continue,
                    Err(error) => {
                        faults.push(document.fault_of(&error));
                        continue;
                    }
                },
                Err(error) => {
                    faults.push(document.fault_of(&error));
                    continue;
                }
            };
            for mut change in changes {
                if options.fold_ports {
                    fold::ports(&mut change.before);
                    fold::ports(&mut change.after);
                }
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
    Ok(output::unread(input, faults))
}

/// Returns the objects that raymesh would create. The status shows only the level, since the rest is about Pods that do not exist yet.
fn created(cluster: &RayCluster, desired: Desired) -> Vec<Change> {
    let raymesh = desired.status.map(|status| {
        let status = json!({"level": status.level, "levelReason": status.level_reason});
        OwnedObject::raymesh(cluster, status, &desired.labels)
    });
    let objects = raymesh
        .into_iter()
        .chain(desired.objects.unwrap_or_default());
    objects
        .map(|object| Change {
            before: Value::Null,
            after: object.manifest(),
        })
        .collect()
}

fn admitted(document: &Document, patch: JsonPatch) -> anyhow::Result<Change> {
    let before: Value = serde_json::from_str(document.manifest().json.get())?;
    let mut after = before.clone();
    json_patch::patch(&mut after, &patch.into_patch())?;
    Ok(Change { before, after })
}

impl Change {
    fn diff(&self) -> anyhow::Result<String> {
        let text = |pointer| self.after.pointer(pointer).and_then(Value::as_str);
        let name = text("/metadata/name")
            .or(text("/metadata/generateName"))
            .unwrap_or_default();
        let title = terminal::line(&format!("{}/{name}", text("/kind").unwrap_or_default()));
        let (before, after) = (yaml(&self.before)?, yaml(&self.after)?);
        let from = if self.before.is_null() {
            "/dev/null"
        } else {
            &title
        };
        Ok(TextDiff::from_lines(&before, &after)
            .unified_diff()
            .header(from, &title)
            .to_string())
    }
}

/// YAML that is safe to print. The serializer leaves some control characters unescaped, such as U+202E, so an
/// object with one is written in JSON's syntax, which is valid YAML and can escape any character.
fn yaml(object: &Value) -> anyhow::Result<String> {
    if object.is_null() {
        return Ok(String::new());
    }
    let text = serde_saphyr::to_string(object)?;
    if terminal::lines(&text) != text {
        return Ok(terminal::json(object));
    }
    Ok(text)
}
