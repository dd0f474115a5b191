//! The settings of a RayJob that are not copied to its RayCluster.

use compact_str::CompactString;
use get_size2::GetSize;

use super::manifest::RayJobSpec;
use crate::model::k8s::{Container, Map, Meta, Unread, size};
use crate::model::ray::Mentions;

#[derive(Clone, Debug, Default, PartialEq, Eq, GetSize)]
pub struct JobSettings {
    /// The RayJob's own metadata. Its name is empty if the RayJob is not known.
    pub meta: Meta,
    /// The software that the RayJob names. Field paths are relative to its spec.
    pub mentions: Mentions,
    /// The submitter Pod, or `None` if the job's submission mode uses no separate Pod.
    pub submitter: Option<Submitter>,
}

/// The parts of a submitter's template that decide its mesh membership and its identity.
#[derive(Clone, Debug, Default, PartialEq, Eq, GetSize)]
pub struct Submitter {
    #[get_size(size_fn = size::of_map)]
    pub labels: Map,
    #[get_size(size_fn = size::of_map)]
    pub annotations: Map,
    pub host_network: bool,
    /// Empty for the namespace's default.
    pub service_account: CompactString,
}

impl JobSettings {
    pub fn cut(&mut self, why: Unread, whole_annotations: &[&str]) {
        self.meta.cut(why, whole_annotations);
        if let Some(submitter) = &mut self.submitter {
            submitter.labels = size::cut_map(&submitter.labels);
            submitter.annotations = size::cut_map(&submitter.annotations);
            submitter.service_account = size::cut_text(&submitter.service_account).into();
        }
    }

    pub fn of<Cluster: Default>(meta: Meta, spec: &RayJobSpec<Cluster>) -> Self {
        let mut mentions = Mentions::default();
        mentions.scan(&spec.entrypoint, || "entrypoint".to_owned());
        mentions.scan(&spec.runtime_env_yaml, || "runtimeEnvYAML".to_owned());
        let template = spec.submitter_pod_template.as_ref();
        // A submitter's own command replaces the entry point.
        for word in template
            .iter()
            .flat_map(|pod| &pod.spec.containers)
            .flat_map(Container::words)
        {
            mentions.scan(word, || "submitterPodTemplate".to_owned());
        }
        let submitter = template.map(|pod| Submitter {
            labels: pod.metadata.labels.clone(),
            annotations: pod.metadata.read_annotations(),
            host_network: pod.spec.host_network,
            service_account: pod.spec.service_account().clone(),
        });
        let has_submitter = matches!(spec.submission_mode.as_str(), "" | "K8sJobMode");
        Self {
            meta: meta.trimmed(),
            mentions,
            submitter: if has_submitter {
                Some(submitter.unwrap_or_default())
            } else {
                None
            },
        }
    }
}
