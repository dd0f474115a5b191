//! Runs the commands of the manual's `console` blocks, and compares what they print with the page.
//!
//! The lines below a command must appear in its output, in order. Runs of spaces count as one, and `…` stands for
//! any text. A command must succeed, unless it ends in the comment `# fails`.

use std::ffi::OsString;
use std::io::Read;
use std::process::{Command, Stdio};

use crate::generated::repository_file;
use crate::{ControlPlane, Raymesh, clean, tools};

/// One command of a page.
#[derive(Debug)]
pub struct Step {
    /// The heading that it stands under.
    pub heading: String,
    pub command: String,
    shown_output: Vec<String>,
}

impl Step {
    /// Returns every command of a page, which is given by its path in the repository.
    pub fn of_page(page: &str) -> Vec<Self> {
        let text = std::fs::read_to_string(repository_file(page)).unwrap();
        let (mut steps, mut heading, mut block) = (Vec::<Self>::new(), "", None);
        for line in text.lines() {
            if let Some(language) = line.strip_prefix("```") {
                block = block.is_none().then_some(language);
            } else if block.is_none() && line.starts_with('#') {
                heading = line.trim_start_matches(['#', ' ']);
            } else if block != Some("console") {
                continue;
            } else if let Some(command) = line.strip_prefix("$ ") {
                steps.push(Self {
                    heading: heading.to_owned(),
                    command: command.to_owned(),
                    shown_output: Vec::new(),
                });
            } else {
                steps.last_mut().unwrap().add_line(line);
            }
        }
        assert!(!steps.is_empty(), "{page} has no command");
        steps
    }

    pub fn under_heading(page: &str, heading: &str) -> Vec<Self> {
        let steps = Vec::from_iter(
            Self::of_page(page)
                .into_iter()
                .filter(|step| step.heading == heading),
        );
        assert!(!steps.is_empty(), "{page} has no command under {heading}");
        steps
    }

    fn add_line(&mut self, line: &str) {
        if self.command.ends_with('\\') {
            self.command.extend(["\n", line]);
        } else if !line.is_empty() {
            self.shown_output.push(line.to_owned());
        }
    }

    /// Returns the first line that the page shows and this output lacks.
    fn line_missing_from(&self, output: &str) -> Option<&String> {
        let mut printed = output.lines();
        self.shown_output
            .iter()
            .filter(|shown| shown.trim() != "…")
            .find(|shown| !printed.any(|line| matches(shown, line)))
    }
}

fn matches(shown: &str, printed: &str) -> bool {
    let single_spaced = |line: &str| Vec::from_iter(line.split_whitespace()).join(" ");
    // The newlines anchor the first piece at the start of the line, and the last at its end.
    let (shown, printed) = (
        format!("\n{}\n", single_spaced(shown)),
        format!("\n{}\n", single_spaced(printed)),
    );
    shown
        .split('…')
        .try_fold(printed.as_str(), |rest, piece| {
            Some(rest.split_once(piece)?.1)
        })
        .is_some()
}

/// The shell of a reader who is in the checkout, and has raymesh on the `PATH`.
pub struct Terminal {
    env: Vec<(&'static str, OsString)>,
}

impl Terminal {
    pub fn without_cluster() -> Self {
        Self {
            env: vec![("PATH", search_path(&[]))],
        }
    }

    /// The same, with kubectl and helm for this cluster. `$IMAGE` is the image that [`crate::Chart`] imports.
    pub fn on(plane: &ControlPlane) -> Self {
        let env = vec![
            ("PATH", search_path(&[tools::KUBERNETES, tools::HELM])),
            ("KUBECONFIG", plane.kubeconfig("admin").into()),
            ("HOME", plane.sandbox.folder().into()),
            ("IMAGE", "raymesh".into()),
        ];
        Self { env }
    }

    pub fn bash(&self) -> Command {
        let mut bash = clean("bash");
        bash.envs(self.env.iter().cloned())
            .current_dir(repository_file(""))
            .arg("--norc");
        bash
    }

    /// Runs a command, fails unless it did what the page shows, and returns all that it printed.
    #[track_caller]
    pub fn run(&self, step: &Step) -> String {
        let (mut reader, writer) = std::io::pipe().unwrap();
        let mut child = self
            .bash()
            .args(["-e", "-o", "pipefail", "-c", &step.command])
            .stdin(Stdio::null())
            .stdout(writer.try_clone().unwrap())
            .stderr(writer)
            .spawn()
            .unwrap();
        let mut output = String::new();
        reader.read_to_string(&mut output).unwrap();
        let status = child.wait().unwrap();

        let context = format!(
            "`{}` ended with {status}, and printed:\n{output}",
            step.command
        );
        assert_eq!(
            status.success(),
            !step.command.ends_with("# fails"),
            "{context}"
        );
        if let Some(line) = step.line_missing_from(&output) {
            panic!("the page shows `{line}`, but {context}");
        }
        output
    }
}

fn search_path(tools: &[&str]) -> OsString {
    let ours = Raymesh::binary().parent().unwrap().to_owned();
    let folders = [ours]
        .into_iter()
        .chain(tools.iter().map(|tool| tools::file(tool, "bin")));
    std::env::join_paths(folders.chain(["/usr/bin".into(), "/bin".into()])).unwrap()
}
