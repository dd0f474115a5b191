//! `raymesh render`.

use std::path::PathBuf;

use serde_json::{Value, json};
use similar::TextDiff;

use super::input::{Document, Input};
use super::output;
use super::process::{ExitStatus, block_on, print};
use super::settings::SettingFlags;
use crate::admission::Webhook;
use crate::owned::{self, IstioObject, MeshService};
use crate::plan::Plan;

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
    let webhook = Webhook::offline(input.index(), options.settings.into_settings())?;
    let mut parts = Vec::new();
    block_on(async {
        for document in &input.documents {
            let changes = match webhook.plan(&document.manifest()).await {
                Ok(Some(plan)) => {
                    parts.push(format!(
                        "# {} {}: level {}, because {}.\n",
                        document.kind,
                        document.name.escape_debug(),
                        plan.level(),
                        plan.decision.reason
                    ));
                    owned_objects(&webhook, &plan)
                        .into_iter()
                        .map(|after| Change { before: Value::Null, after })
                        .collect()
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

fn owned_objects(webhook: &Webhook, plan: &Plan) -> Vec<Value> {
    let mesh = webhook.reader.index().mesh_context(plan);
    let status = json!({"level": plan.level(), "levelReason": plan.decision.reason.to_string()});
    let mut objects: Vec<Value> =
        plan.concerns_us().then(|| owned::raymesh(&plan.cluster, &status)).into_iter().collect();
    if let Some(service) = MeshService::of(plan, &mesh, &[]) {
        objects.push(service.manifest());
        objects
            .extend(IstioObject::all(plan, &mesh, &service, &[]).iter().map(|object| object.manifest(plan)));
    }
    objects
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
