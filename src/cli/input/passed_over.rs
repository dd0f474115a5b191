//! The files in folders that were not checked.

use std::collections::BTreeSet;

#[derive(Default)]
pub struct PassedOver {
    /// The number of files with no object that raymesh checks.
    pub unrelated: usize,
    /// The number of Helm templates and values files.
    pub helms: usize,
    pub helms_about_ray_or_istio: usize,
    /// The names of the files that cannot be read and that mention no Ray or Istio kind.
    pub unreadable: BTreeSet<String>,
}

impl PassedOver {
    pub fn summary(&self) -> Option<String> {
        let mut parts = Vec::new();
        if self.unrelated > 0 {
            parts.push(format!("{} with nothing that raymesh checks", self.unrelated));
        }
        if let Some(first) = self.unreadable.first() {
            parts.push(format!(
                "{} unreadable and not about Ray or Istio, such as {first}",
                self.unreadable.len()
            ));
        }
        match (self.helms, self.helms_about_ray_or_istio) {
            (0, _) => {}
            (all, 0) => parts.push(format!("{all} of Helm charts")),
            (all, ours) => parts.push(format!(
                "{all} of Helm charts, {ours} of them about Ray or Istio, for which run `helm template … | raymesh check -`"
            )),
        }
        let count = self.unrelated + self.helms + self.unreadable.len();
        let noun = if count == 1 { "file" } else { "files" };
        (count > 0).then(|| format!("Skipped {count} {noun}: {}.", parts.join("; ")))
    }
}
