//! Classifies a file by scanning its text for `kind` and `apiVersion`, without parsing it.

use crate::index::Kind;
use crate::ray::WorkloadKind;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Relevance {
    None,
    /// The file names a built-in Kubernetes kind that may affect Ray, such as Namespace or Service.
    Context,
    RayOrIstio,
}

impl Relevance {
    pub fn of(text: &str) -> Self {
        // UTF-32 and unmarked UTF-16 have NULs between the letters. Such a manifest must not pass for unrelated.
        let text = text.replace('\0', "");
        let lines = text.split(['\n', '\r']).filter(|line| !line.trim_start().starts_with('#'));
        let named = lines.flat_map(|line| {
            values_of("kind", line)
                .map(Self::of_kind)
                .chain(values_of("apiVersion", line).map(Self::of_api_version))
        });
        named.max().unwrap_or(Self::None)
    }

    fn of_kind(kind: &str) -> Self {
        let is_istios = |known: &Kind| matches!(known, Kind::Istio(kind_of_istio) if kind_of_istio.coordinates()[2] == kind);
        if WorkloadKind::ALL.iter().any(|known| known.name().eq_ignore_ascii_case(kind))
            || Kind::ALL.iter().any(is_istios)
        {
            Self::RayOrIstio
        } else if ["Namespace", "Service", "Pod", "Job"].contains(&kind) {
            Self::Context
        } else {
            Self::None
        }
    }

    fn of_api_version(api_version: &str) -> Self {
        let group = api_version.split('/').next().unwrap_or_default().to_ascii_lowercase();
        if group == "ray.io" || group.ends_with(".istio.io") { Self::RayOrIstio } else { Self::None }
    }
}

/// The word after each `key:` or `"key":` in a line.
fn values_of<'a>(key: &'a str, line: &'a str) -> impl Iterator<Item = &'a str> {
    const PADDING: [char; 4] = ['"', '\'', ' ', '\t'];
    line.split(key).skip(1).filter_map(|rest| {
        let value = rest.trim_start_matches(PADDING).strip_prefix(':')?.trim_start_matches(PADDING);
        value.split(|c: char| !c.is_alphanumeric() && !"./".contains(c)).next()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_kind_or_an_api_version_counts() {
        for (text, expected) in [
            ("{{ if .on }}\nkind: RayCluster", Relevance::RayOrIstio),
            (r#"{"items":[{"kind":"Pod"},{"kind" : "Sidecar"}]}"#, Relevance::RayOrIstio),
            ("apiVersion: ray.io/v1\rkind: {{ .kind }}", Relevance::RayOrIstio),
            ("- apiVersion: 'networking.istio.io/v1'", Relevance::RayOrIstio),
            ("kind: Service # for a RayCluster", Relevance::Context),
            ("# kind: RayCluster\nkind: ServiceAccount\nlabels: {ray.io/cluster: a}", Relevance::None),
        ] {
            assert_eq!(Relevance::of(text), expected, "{text}");
        }
    }
}
