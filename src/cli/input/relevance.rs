//! The kinds that raymesh reads, and whether a file may have one, judged without parsing it.

use crate::cache::Kind;
use crate::model::k8s::NetworkPolicy;
use crate::model::kuberay::WorkloadKind;

/// The field that every description of a Ray cluster has.
pub const HEAD_GROUP: &str = "headGroupSpec";

/// Whether raymesh reads objects of this kind.
pub fn is_known(api_version: &str, kind: &str) -> bool {
    Kind::of(api_version, kind).is_some()
        || api_version.starts_with("ray.io/")
        || [("batch/v1", "Job"), NetworkPolicy::TYPE].contains(&(api_version, kind))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Relevance {
    Unrelated,
    /// The file names a built-in Kubernetes kind that may affect Ray, such as Namespace or Service, or may
    /// have a Ray cluster inside another kind.
    BuiltInKind,
    RayOrIstio,
}

impl Relevance {
    pub fn of(text: &str) -> Self {
        // UTF-32 and unmarked UTF-16 have NULs between the letters. Such a manifest must not pass for unrelated.
        let text = text.replace('\0', "");
        let mut relevance = Self::Unrelated;
        for line in text.split(['\n', '\r']) {
            if line.trim_start().starts_with('#') {
                continue;
            }
            if line.contains(HEAD_GROUP) {
                relevance = relevance.max(Self::BuiltInKind);
            }
            for kind in values_of("kind", line) {
                relevance = relevance.max(Self::of_kind(kind));
            }
            for api_version in values_of("apiVersion", line) {
                relevance = relevance.max(Self::of_api_version(api_version));
            }
        }
        relevance
    }

    fn of_kind(kind: &str) -> Self {
        // The items of a `ServiceList` need not name their kind.
        let kind = kind.strip_suffix("List").unwrap_or(kind);
        let is_ray = WorkloadKind::ALL
            .iter()
            .any(|known| known.name().eq_ignore_ascii_case(kind));
        let is_istio = Kind::ALL
            .iter()
            .any(|known| matches!(known, Kind::Istio(istio) if istio.coordinates()[2] == kind));
        if is_ray || is_istio {
            Self::RayOrIstio
        } else if ["Namespace", "Service", "Pod", "Job", "NetworkPolicy"].contains(&kind) {
            Self::BuiltInKind
        } else {
            Self::Unrelated
        }
    }

    fn of_api_version(api_version: &str) -> Self {
        let group = api_version
            .split('/')
            .next()
            .unwrap_or_default()
            .to_ascii_lowercase();
        if group == "ray.io" || group.ends_with(".istio.io") {
            Self::RayOrIstio
        } else {
            Self::Unrelated
        }
    }
}

/// The word after each `key:` or `"key":` in a line.
fn values_of<'a>(key: &'a str, line: &'a str) -> impl Iterator<Item = &'a str> {
    const PADDING: [char; 4] = ['"', '\'', ' ', '\t'];
    line.split(key).skip(1).filter_map(|rest| {
        let value = rest
            .trim_start_matches(PADDING)
            .strip_prefix(':')?
            .trim_start_matches(PADDING);
        value
            .split(|c: char| !c.is_alphanumeric() && !"./".contains(c))
            .next()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_kind_or_an_api_version_counts() {
        for (text, expected) in [
            ("{{ if .on }}\nkind: RayCluster", Relevance::RayOrIstio),
            (
                r#"{"items":[{"kind":"Pod"},{"kind" : "Sidecar"}]}"#,
                Relevance::RayOrIstio,
            ),
            (
                "apiVersion: ray.io/v1\rkind: {{ .kind }}",
                Relevance::RayOrIstio,
            ),
            (
                "- apiVersion: 'networking.istio.io/v1'",
                Relevance::RayOrIstio,
            ),
            ("kind: Service # for a RayCluster", Relevance::BuiltInKind),
            (
                "# kind: RayCluster\nkind: ServiceAccount\nlabels: {ray.io/cluster: a}",
                Relevance::Unrelated,
            ),
        ] {
            assert_eq!(Relevance::of(text), expected, "{text}");
        }
    }
}
