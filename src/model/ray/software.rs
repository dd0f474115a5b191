//! The software that a workload names, where that matters in a mesh.

use std::fmt;

use get_size2::GetSize;

use crate::model::k8s::{Container, Pod};

/// The variable that makes NCCL send its first message only once, perhaps before the receiver
/// listens.
pub const NCCL_COMM_ID: &str = "NCCL_COMM_ID";

/// Software that assumes a Ray node's address is an IP, and therefore fails where Ray advertises a
/// name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, GetSize)]
pub enum Software {
    Vllm,
    LightGbm,
    HistoryCollector,
}

/// The lower-case substrings that identify each piece of software. Ray's LLM libraries and images
/// run vLLM.
const NAMES: [(&str, Software); 9] = [
    ("vllm", Software::Vllm),
    ("ray-llm", Software::Vllm),
    ("rayllm", Software::Vllm),
    ("ray.serve.llm", Software::Vllm),
    ("ray.data.llm", Software::Vllm),
    ("lightgbm", Software::LightGbm),
    ("lgbm", Software::LightGbm),
    ("kuberay/collector", Software::HistoryCollector),
    ("history-collector", Software::HistoryCollector),
];

impl Software {
    pub fn named_in(text: &str) -> Vec<Self> {
        let text = text.to_ascii_lowercase();
        NAMES
            .into_iter()
            .filter_map(|(name, software)| text.contains(name).then_some(software))
            .collect()
    }

    /// How the software fails where nodes advertise names.
    pub fn failure(self) -> &'static str {
        match self {
            Self::Vllm => "it may ask for the resource node:<Pod IP>, and wait for ever",
            Self::LightGbm => "it does not find its own IP among the machines, and aborts",
            Self::HistoryCollector => "it finds no node with its Pod's IP, and exits",
        }
    }
}

impl fmt::Display for Software {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Vllm => "vLLM",
            Self::LightGbm => "LightGBM",
            Self::HistoryCollector => "KubeRay's history collector",
        })
    }
}

/// The software and the variables that one part of a resource names, each with the path of the
/// first field that names it. Paths are relative to that part.
#[derive(Clone, Debug, Default, PartialEq, Eq, GetSize)]
pub struct Mentions {
    pub software: Option<(Software, String)>,
    /// Recorded separately, because LightGBM needs connect retries even if other software is named
    /// first.
    pub lightgbm: Option<String>,
    pub nccl_comm_id: Option<String>,
    pub xgboost: Option<String>,
}

impl Mentions {
    /// Records what `text` names. `field` gives the field's path, and is called only on a match.
    pub fn scan(&mut self, text: &str, field: impl Fn() -> String) {
        for software in Software::named_in(text) {
            self.software.get_or_insert_with(|| (software, field()));
            if software == Software::LightGbm {
                self.lightgbm.get_or_insert_with(&field);
            }
        }
        if self.nccl_comm_id.is_none() && text.contains(NCCL_COMM_ID) {
            self.nccl_comm_id = Some(field());
        }
        if self.xgboost.is_none() && text.to_ascii_lowercase().contains("xgboost") {
            self.xgboost = Some(field());
        }
    }

    /// Scans a Pod's images, and the names of its containers and variables.
    ///
    /// Commands and variable values are skipped, because KubeRay writes the namespace's name into a
    /// worker's.
    pub fn of_pod(pod: &Pod) -> Self {
        let mut mentions = Self::default();
        for (index, container) in pod.spec.containers.iter().enumerate() {
            let field = |name: &str| format!("spec.containers[{index}].{name}");
            mentions.scan(&container.image, || field("image"));
            mentions.scan(&container.name, || field("name"));
            if is_hand_added_collector(container) {
                mentions
                    .software
                    .get_or_insert_with(|| (Software::HistoryCollector, field("name")));
            }
            for (position, variable) in container.env.iter().enumerate() {
                if variable.name.starts_with("VLLM_") || variable.name == NCCL_COMM_ID {
                    mentions.scan(&variable.name, || field(&format!("env[{position}]")));
                }
            }
        }
        mentions
    }

    /// Also scans a template's commands and variable values. Init containers are included, because
    /// they may install the software.
    pub fn scan_template(&mut self, template: &Pod) {
        let lists = [
            ("containers", &template.spec.containers),
            ("initContainers", &template.spec.init_containers),
        ];
        for (list, containers) in lists {
            for (index, container) in containers.iter().enumerate() {
                let field = |name: &str| format!("spec.{list}[{index}].{name}");
                self.scan(&container.image, || field("image"));
                for (name, words) in [("command", &container.command), ("args", &container.args)] {
                    for word in words {
                        self.scan(word, || field(name));
                    }
                }
                for (position, variable) in container.env.iter().enumerate() {
                    self.scan(&variable.value, || field(&format!("env[{position}]")));
                }
            }
        }
    }
}

/// Whether this is a history collector that the user added. The history server's guide names the
/// container `collector`, but so do many users of OpenTelemetry, whose images are therefore
/// excluded.
fn is_hand_added_collector(container: &Container) -> bool {
    container.name == "collector"
        && !["otel", "opentelemetry"]
            .iter()
            .any(|name| container.image.contains(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_is_found_in_either_case() {
        for (name, software) in NAMES {
            for text in [
                name.to_owned(),
                format!("registry/{}:1", name.to_uppercase()),
            ] {
                assert!(Software::named_in(&text).contains(&software), "{text}");
            }
        }
    }
}
