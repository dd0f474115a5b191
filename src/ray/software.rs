//! The software that a workload names, where that matters in a mesh.

use std::fmt;

use crate::k8s::{Container, Pod};

/// With this variable NCCL sends its first message once, perhaps before anybody listens.
pub const NCCL_COMM_ID: &str = "NCCL_COMM_ID";

/// Software that takes the address of a Ray node for an IP, and so fails where Ray advertises a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Software {
    Vllm,
    LightGbm,
    HistoryCollector,
}

/// The words, in lower case, by which each is known. Ray's LLM libraries and images run vLLM.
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

/// Each of [`NAMES`] contains one of these. Most text has none, which one pass over it shows.
const PARTS_OF_NAMES: [&[u8; 3]; 3] = [b"llm", b"gbm", b"col"];

impl Software {
    pub(super) fn named_in(text: &str) -> Vec<Self> {
        let is_a_part = |bytes: &[u8; 3]| PARTS_OF_NAMES.iter().any(|part| part.eq_ignore_ascii_case(bytes));
        if !text.as_bytes().array_windows().any(is_a_part) {
            return Vec::new();
        }
        let text = text.to_ascii_lowercase();
        NAMES.into_iter().filter_map(|(name, software)| text.contains(name).then_some(software)).collect()
    }

    /// What happens to it where nodes advertise names.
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

/// What some part of a resource names, each with the first field that does. Fields count from that part.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Mentions {
    pub software: Option<(Software, String)>,
    /// Kept apart, since LightGBM needs connect retries whatever else is named before it.
    pub lightgbm: Option<String>,
    pub nccl_comm_id: Option<String>,
}

impl Mentions {
    /// `field` is called only if the text names something.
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
    }

    /// What a Pod's images, and the names of its containers and variables, show.
    ///
    /// Its commands and values are left out, since KubeRay writes the namespace's name into a worker's.
    pub fn of_pod(pod: &Pod) -> Self {
        let mut mentions = Self::default();
        for (index, container) in pod.spec.containers.iter().enumerate() {
            let field = |name: &str| format!("spec.containers[{index}].{name}");
            mentions.scan(&container.image, || field("image"));
            mentions.scan(&container.name, || field("name"));
            if is_hand_added_collector(container) {
                mentions.software.get_or_insert_with(|| (Software::HistoryCollector, field("name")));
            }
            for (position, variable) in container.env.iter().enumerate() {
                if variable.name.starts_with("VLLM_") || variable.name == NCCL_COMM_ID {
                    mentions.scan(&variable.name, || field(&format!("env[{position}]")));
                }
            }
        }
        mentions
    }

    /// Adds what a template's commands and values show. An init container may be what installs the software.
    pub fn scan_template(&mut self, template: &Pod) {
        let lists =
            [("containers", &template.spec.containers), ("initContainers", &template.spec.init_containers)];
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

/// The history server's own guide calls it `collector`, and so do many users of OpenTelemetry call theirs.
fn is_hand_added_collector(container: &Container) -> bool {
    container.name == "collector"
        && !["otel", "opentelemetry"].iter().any(|name| container.image.contains(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_is_found_in_either_case() {
        for (name, software) in NAMES {
            for text in [name.to_owned(), format!("registry/{}:1", name.to_uppercase())] {
                assert!(Software::named_in(&text).contains(&software), "{text}");
            }
        }
    }
}
