//! The files in folders that were not checked.

use std::collections::BTreeSet;

#[derive(Default)]
pub struct Skipped {
    /// The number of files with no object that raymesh checks.
    pub unrelated: usize,
    /// The number of Helm templates and values files.
    pub helm_files: usize,
    pub helm_files_about_ray_or_istio: usize,
    /// The names of the files that cannot be read and that mention no Ray or Istio kind.
    pub unreadable: BTreeSet<String>,
}

impl Skipped {
    /// One line for standard error, or `None` if no file was skipped.
    pub fn summary(&self) -> Option<String> {
        let count = self.unrelated + self.helm_files + self.unreadable.len();
        if count == 0 {
            return None;
        }
        let mut parts = Vec::new();
        if self.unrelated > 0 {
            parts.push(format!(
                "{} with nothing that raymesh checks",
                self.unrelated
            ));
        }
        if let Some(first) = self.unreadable.first() {
            let unreadable = self.unreadable.len();
            parts.push(format!(
                "{unreadable} unreadable and not about Ray or Istio, such as {first}"
            ));
        }
        match (self.helm_files, self.helm_files_about_ray_or_istio) {
            (0, _) => {}
            (all, 0) => parts.push(format!("{all} of Helm charts")),
            (all, relevant) => parts.push(format!(
                "{all} of Helm charts, {relevant} of them about Ray or Istio, for which run \
                 `helm template … | raymesh check -`"
            )),
        }
        let noun = if count == 1 { "file" } else { "files" };
        Some(format!("Skipped {count} {noun}: {}.", parts.join("; ")))
    }
}
