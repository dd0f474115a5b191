//! `raymesh check`.

use std::path::PathBuf;

use super::input::Input;
use super::output::{self, Located};
use super::process::{ExitStatus, block_on};
use super::settings::SettingFlags;
use crate::admission::Webhook;

const AFTER_HELP: &str = "Exits 0 when clean or only warned, 1 on errors, and 2 on input that it cannot read.

Examples:
  raymesh check raycluster.yaml manifests/
  kustomize build overlays/prod | raymesh check --fail-on warning -
  raymesh check --output sarif . > raymesh.sarif";

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Options {
    /// Files, folders, or - for standard input
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,

    #[command(flatten)]
    output: output::Options,

    #[command(flatten)]
    settings: SettingFlags,
}

pub fn run(options: Options) -> anyhow::Result<ExitStatus> {
    let mut input = Input::read(&options.paths);
    let webhook = Webhook::offline(input.index(), options.settings.into_settings())?;
    let mut findings = Vec::new();
    block_on(async {
        for document in &input.documents {
            match webhook.findings(&document.manifest()).await {
                Ok(found) => findings.extend(
                    found
                        .into_iter()
                        .map(|finding| Located { place: Some(document.place_of(&finding.path)), finding }),
                ),
                Err(error) => input.faults.push(document.fault_of(&error)),
            }
        }
        Ok(())
    })?;
    if input.documents.is_empty() && input.faults.is_empty() {
        eprintln!("The input holds nothing that raymesh checks.");
    }
    let unreadable = output::faults(&input.faults);
    Ok(unreadable.max(options.output.report(&findings, unreadable == ExitStatus::Clean)?))
}
