//! Findings as text, JSON or SARIF.

use std::collections::HashSet;
use std::io::IsTerminal;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use serde_json::{Value, json};

use super::input::{Fault, Input, Place};
use super::process::{ExitStatus, print, print_to_stderr, tell};
use super::terminal;
use crate::api::rules::RULES;
use crate::api::{Finding, Severity};

#[derive(clap::Args)]
#[group(id = "reporting")]
pub struct Options {
    /// The form of the findings
    #[arg(
        long,
        short,
        env = "RAYMESH_OUTPUT",
        value_name = "FORMAT",
        default_value = "text"
    )]
    output: Format,

    /// The least severity that makes the exit status 1
    #[arg(
        long,
        env = "RAYMESH_FAIL_ON",
        value_name = "SEVERITY",
        default_value = "error"
    )]
    fail_on: Threshold,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Sarif,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Threshold {
    Warning,
    Error,
}

pub struct Located {
    pub finding: Finding,
    /// `None` for an object of a live cluster.
    pub place: Option<Place>,
}

impl Options {
    /// `is_complete` is false if some input could not be read, and then nothing is called clean.
    pub fn report(&self, findings: &[Located], is_complete: bool) -> anyhow::Result<ExitStatus> {
        print(&match self.output {
            Format::Text if findings.is_empty() && !is_complete => String::new(),
            Format::Text => text(findings),
            Format::Json => terminal::json(
                &json!({"findings": findings.iter().map(Located::json).collect::<Vec<_>>()}),
            ),
            Format::Sarif => terminal::json(&sarif(findings)),
        })?;
        let fails = |located: &Located| {
            located.finding.severity == Severity::Error || self.fail_on == Threshold::Warning
        };
        Ok(if findings.iter().any(fails) {
            ExitStatus::FoundFaults
        } else {
            ExitStatus::Clean
        })
    }
}

/// Tells standard error what was skipped, and what could not be read.
pub fn unread(input: Input, faults_of_checks: Vec<Fault>) -> ExitStatus {
    let (faults, notes) = input.finish(faults_of_checks);
    for note in notes {
        tell(&note);
    }
    let renderer = renderer(&std::io::stderr());
    let mut reported = HashSet::new();
    for fault in &faults {
        // A malformed object is met once as it is indexed, and once more as it is checked.
        if let Some(place) = &fault.place
            && !reported.insert(place)
        {
            continue;
        }
        let group =
            Group::with_title(Level::ERROR.primary_title(terminal::line(&fault.to_string())))
                .elements(fault.place.as_deref().map(snippet));
        print_to_stderr(&format!("{}\n\n", renderer.render(&[group])));
    }
    if faults.is_empty() {
        ExitStatus::Clean
    } else {
        ExitStatus::CouldNotWork
    }
}

fn renderer(stream: &impl IsTerminal) -> Renderer {
    let is_wanted = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    if stream.is_terminal() && is_wanted {
        Renderer::styled()
    } else {
        Renderer::plain()
    }
}

fn snippet(place: &Place) -> Snippet<'_, annotate_snippets::Annotation<'_>> {
    // A replaced character may have another length, so the columns are counted again.
    let length_up_to = |end| terminal::line(place.excerpt.get(..end).unwrap_or_default()).len();
    let annotation = AnnotationKind::Primary
        .span(length_up_to(place.columns.start)..length_up_to(place.columns.end));
    Snippet::source(terminal::line(&place.excerpt))
        .path(terminal::line(&place.file))
        .line_start(place.line)
        .annotation(annotation)
}

fn text(findings: &[Located]) -> String {
    let renderer = renderer(&std::io::stdout());
    let mut text = String::new();
    for Located { finding, place } in findings {
        let level = if finding.severity == Severity::Error {
            Level::ERROR
        } else {
            Level::WARNING
        };
        let slash = if finding.namespace.is_empty() {
            ""
        } else {
            "/"
        };
        let object = format!(
            "{} {}{slash}{}, {}",
            finding.kind, finding.namespace, finding.name, finding.path
        );
        let group = Group::with_title(
            level
                .primary_title(terminal::line(&finding.message))
                .id(&finding.code),
        )
        .elements(place.as_ref().map(snippet))
        .element(Level::NOTE.with_name("in").message(terminal::line(&object)))
        .element(
            Level::HELP
                .with_name("fix")
                .message(terminal::line(&finding.fix)),
        );
        text += &renderer.render(&[group]);
        text += "\n\n";
    }
    let count = |severity, noun| {
        let count = findings
            .iter()
            .filter(|located| located.finding.severity == severity)
            .count();
        format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
    };
    format!(
        "{text}{}, {}\n",
        count(Severity::Error, "error"),
        count(Severity::Warning, "warning")
    )
}

impl Located {
    fn json(&self) -> Value {
        let mut json = json!(self.finding);
        if let Some(fields) = json.as_object_mut() {
            fields.insert(
                "file".to_owned(),
                json!(self.place.as_ref().map(|place| &place.file)),
            );
            fields.insert(
                "line".to_owned(),
                json!(self.place.as_ref().map(|place| place.line)),
            );
        }
        json
    }
}

fn sarif(findings: &[Located]) -> Value {
    let rules = RULES.iter().map(|rule| {
        json!({"id": rule.code, "shortDescription": {"text": rule.title}, "help": {"text": rule.fix}, "defaultConfiguration": {"level": rule.severity()}})
    });
    let results = findings.iter().map(|Located { finding, place }| {
        let locations = place.iter().map(|place| json!({"physicalLocation": {"artifactLocation": {"uri": uri(&place.file)}, "region": {"startLine": place.line}}}));
        json!({
            "ruleId": finding.code,
            "level": finding.severity,
            "message": {"text": format!("{} {}", finding.message, finding.fix)},
            "locations": locations.collect::<Vec<_>>(),
        })
    });
    let driver = json!({"name": "raymesh", "version": env!("CARGO_PKG_VERSION"), "rules": rules.collect::<Vec<_>>()});
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{"tool": {"driver": driver}, "results": results.collect::<Vec<_>>()}],
    })
}

/// A code host matches this against paths from the repository's root.
fn uri(path: &str) -> String {
    let escape = |byte: u8| {
        if byte.is_ascii_alphanumeric() || b"/-._~".contains(&byte) {
            char::from(byte).to_string()
        } else {
            format!("%{byte:02X}")
        }
    };
    path.trim_start_matches("./").bytes().map(escape).collect()
}
