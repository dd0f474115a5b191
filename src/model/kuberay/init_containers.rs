//! The init containers that use the network. A classic sidecar starts too late to proxy their
//! traffic.

use get_size2::GetSize;

use crate::model::istio::PROXY_ID;
use crate::model::k8s::{Container, Pod};
use crate::model::ray::shell;

/// KubeRay's init container on workers, which loops until the GCS answers.
pub const GCS_WAIT: &str = "wait-gcs-ready";

/// Substrings that show that a command waits for the head.
const SIGNS_OF_THE_HEAD: [&str; 4] = ["ray health-check", "RAY_IP", "-head-svc", "ray status"];

/// Programs whose purpose is to download something or to connect to a server.
const NETWORK_CLIENTS: [&str; 22] = [
    "apk",
    "apt",
    "apt-get",
    "aws",
    "az",
    "azcopy",
    "curl",
    "gcloud",
    "git",
    "gsutil",
    "hf",
    "huggingface-cli",
    "kubectl",
    "mc",
    "nc",
    "pg_isready",
    "pip",
    "pip3",
    "rclone",
    "redis-cli",
    "s5cmd",
    "wget",
];

/// Substrings of the names of images whose entry point is a network client.
const CLIENT_IMAGES: [&str; 6] = [
    "aws-cli",
    "cloud-sdk",
    "curlimages/",
    "git-sync",
    "alpine/git",
    "storage-initializer",
];

/// An init container of the user's that shows a sign of using the network.
#[derive(Clone, Debug, PartialEq, GetSize)]
pub struct NetworkInit {
    pub index: usize,
    pub name: String,
    pub calls_the_head: bool,
}

impl NetworkInit {
    pub(super) fn first_of(template: &Pod) -> Option<Self> {
        for (index, container) in template.spec.init_containers.iter().enumerate() {
            // raymesh moves KubeRay's wait for the GCS, and a native sidecar does not block
            // startup.
            if container.name == GCS_WAIT || container.restart_policy.as_deref() == Some("Always") {
                continue;
            }
            let calls_the_head = container
                .words()
                .any(|word| SIGNS_OF_THE_HEAD.iter().any(|sign| word.contains(sign)));
            if calls_the_head || (is_network_client(container) && !runs_as_proxy(container)) {
                return Some(Self {
                    index,
                    name: container.name.to_string(),
                    calls_the_head,
                });
            }
        }
        None
    }
}

fn is_network_client(container: &Container) -> bool {
    let is_client = |word: shell::Word| {
        NETWORK_CLIENTS.contains(&word.text().rsplit('/').next().unwrap_or_default())
    };
    let has_entry_point = container.command.is_empty();
    (has_entry_point
        && CLIENT_IMAGES
            .iter()
            .any(|name| container.image.contains(name)))
        || container.words().any(|word| {
            word.contains("snapshot_download") || shell::commands(word).flatten().any(is_client)
        })
}

/// Whether the container runs as the proxy's user, whose traffic is not redirected. That is Istio's
/// own advice for an init container that needs the network.
fn runs_as_proxy(container: &Container) -> bool {
    let user = container
        .security_context
        .as_ref()
        .and_then(|context| context.get("runAsUser")?.as_i64());
    user == Some(PROXY_ID)
}
