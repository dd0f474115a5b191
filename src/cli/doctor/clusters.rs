//! Judges each Ray cluster, from its objects if the caller can read them all, and else by its stored status.

use std::sync::Arc;

use crate::api::{Condition, Finding, Level, Status};
use crate::cache::{Index, Kind, StoredCluster};
use crate::cli::process::tell;
use crate::mesh::cluster::{self, History};
use crate::mesh::mode::{Adoption, Plan};
use crate::mesh::snapshot::Settings;

#[derive(Default)]
pub struct Examined {
    pub findings: Vec<Finding>,
    /// One sentence for each cluster that should be Ready and is not.
    pub not_ready: Vec<String>,
    /// What adoption did, or what an install would do, to each running cluster.
    pub adoptions: Vec<String>,
}

/// How much of what the controller reads the caller can read too.
#[derive(Clone, Copy, PartialEq)]
pub enum Visibility {
    Everything,
    /// The cluster's own objects, but not Istio's policies, KubeRay's operator or raymesh's flags.
    OwnObjects,
    /// Too little to judge a cluster.
    Insufficient,
}

impl Visibility {
    pub fn of(forbidden: &[Kind], knows_settings: bool) -> Self {
        if forbidden
            .iter()
            .any(|kind| matches!(kind, Kind::Namespace | Kind::Pod | Kind::Service))
        {
            Self::Insufficient
        } else if knows_settings && forbidden.iter().all(|&kind| kind == Kind::RayMesh) {
            Self::Everything
        } else {
            Self::OwnObjects
        }
    }
}

pub fn examine(
    index: &Index,
    settings: &Arc<Settings>,
    visibility: Visibility,
    is_installed: bool,
) -> Examined {
    let mut examined = Examined::default();
    let mut has_used_stored_status = false;
    for key in index.keys(Kind::RayCluster) {
        let Some(stored) = index.cluster(&key.namespace, &key.name) else {
            continue;
        };
        let title = format!("RayCluster {}/{}", key.namespace, key.name);
        let stored_status = index
            .mesh(&key.namespace, &key.name)
            .and_then(|mesh| mesh.status.clone());
        // The controller saw what this caller cannot, so its status is better than a judgement from a part.
        let status = match (visibility, stored_status) {
            (Visibility::Everything, _) | (Visibility::OwnObjects, None) => {
                fresh_status(index, stored, settings)
            }
            (_, Some(status)) => {
                has_used_stored_status = true;
                Some(status)
            }
            (Visibility::Insufficient, None) => {
                tell(&format!(
                    "Not examined: {title}, which has no RayMesh that you can read."
                ));
                None
            }
        };
        let adoption = if is_installed || visibility == Visibility::Insufficient {
            let adopted = status
                .as_ref()
                .and_then(|it| it.condition(Condition::ADOPTED));
            adopted.map(|adopted| adopted.message.clone())
        } else {
            forecast(index, stored, settings)
        };
        examined
            .adoptions
            .extend(adoption.map(|adoption| format!("{title}: {adoption}")));
        if let Some(why) = why_not_ready(status.as_ref(), stored.condition.as_ref()) {
            examined
                .not_ready
                .push(format!("{title} is not Ready{why}"));
        }
        examined
            .findings
            .extend(status.into_iter().flat_map(|status| status.findings));
    }
    if has_used_stored_status {
        tell(
            "The findings are those that raymesh last wrote in each RayMesh, since it can read more than you.",
        );
    }
    examined
}

/// Computes the status that the controller should write, so that `doctor` also works while that is down.
fn fresh_status(index: &Index, stored: &StoredCluster, settings: &Arc<Settings>) -> Option<Status> {
    let desired = cluster::desired(index.snapshot(&stored.cluster, settings), settings).status?;
    Some(desired.into_status(&History::default()))
}

/// What an install would do to a cluster. `None` unless it runs.
fn forecast(index: &Index, stored: &StoredCluster, settings: &Arc<Settings>) -> Option<String> {
    let plan = Plan::new(index.snapshot(&stored.cluster, settings), settings);
    plan.snapshot.living().next()?;
    let outcome = match (&plan.adoption, plan.level()) {
        (Adoption::Starting | Adoption::InForce, _) => {
            "adopt its running Pods in place, and restart none".to_owned()
        }
        (Adoption::Hindered(hindrance), Level::Off) => {
            format!("leave it as it is, because {hindrance}")
        }
        (_, Level::Off) => format!("leave it as it is, because {}", plan.reason),
        (_, level) => format!("patch its new Pods, at level {level}"),
    };
    Some(format!("An install would {outcome}."))
}

/// Returns the end of the sentence that reports a cluster, or `None` if it is Ready, stopped or outside the mesh.
///
/// `written` is the RayCluster's condition. It counts too, since only the controller knows whether its writes succeeded.
fn why_not_ready(status: Option<&Status>, written: Option<&Condition>) -> Option<String> {
    let judged = status.and_then(|status| status.condition(Condition::READY));
    match judged
        .into_iter()
        .chain(written)
        .find(|ready| !ready.is_true())
    {
        Some(ready) if cluster::is_stopped(ready) => None,
        Some(ready) => Some(format!(" ({}): {}", ready.reason, ready.message)),
        None if judged.is_some() && written.is_none() => {
            Some(": raymesh has written no status for it.".to_owned())
        }
        None => None,
    }
}
