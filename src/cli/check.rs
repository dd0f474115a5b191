//! `raymesh check`.

use std::collections::HashSet;

use super::input::{DEFAULT_NAMESPACE, Input};
use super::output::Located;
use super::process::{ExitStatus, block_on, tell};
use super::settings::SettingFlags;
use super::{input, output};
use crate::api::Finding;
use crate::webhook::Webhook;

const AFTER_HELP: &str =
    "Exits 0 when clean or only warned, 1 on errors, and 2 on input that it cannot read.

Examples:
  raymesh check raycluster.yaml manifests/
  kustomize build overlays/prod | raymesh check --fail-on warning -
  raymesh check --namespace research --exclude 'archive/' .
  raymesh check --output sarif . > raymesh.sarif";

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Options {
    #[command(flatten)]
    input: input::Options,

    #[command(flatten)]
    output: output::Options,

    #[command(flatten)]
    settings: SettingFlags,
}

pub fn run(options: Options) -> anyhow::Result<ExitStatus> {
    let mut input = Input::read(&options.input)?;
    let webhook = Webhook::offline(input.index(), options.settings.into_settings()?)?;
    let (mut findings, mut notes, mut faults) = (Vec::new(), Vec::new(), Vec::new());
    let pods = input.pods();
    let may_be_misplaced = options.input.namespace.is_none() && input.has_namespaces_or_policies();
    block_on(async {
        for document in &input.documents {
            match webhook.examine(&document.manifest(), &pods).await {
                Ok(examination) => {
                    if may_be_misplaced
                        && !document.has("metadata.namespace")
                        && !examination.own.is_empty()
                    {
                        notes.push(format!(
                            "Objects that name no namespace were taken to be in {DEFAULT_NAMESPACE}. --namespace changes that."
                        ));
                    }
                    notes.extend(examination.notes);
                    let located = |finding: Finding| Located {
                        place: Some(document.place_of(&finding.path)),
                        finding: document.as_written(finding),
                    };
                    findings.extend(examination.own.into_iter().map(located));
                }
                Err(error) => faults.push(document.fault_of(&error)),
            }
        }
        Ok(())
    })?;
    let mut told = HashSet::new();
    notes
        .iter()
        .filter(|&note| told.insert(note))
        .for_each(|note| tell(note));
    let is_empty = input.documents.is_empty();
    let reading = output::unread(input, faults);
    if is_empty && reading == ExitStatus::Clean {
        tell("The input holds nothing that raymesh checks.");
    }
    Ok(reading.max(
        options
            .output
            .report(&findings, reading == ExitStatus::Clean)?,
    ))
}
