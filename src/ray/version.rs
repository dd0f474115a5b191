//! Which Ray a container runs.

use crate::k8s::Version;

/// The repositories whose tags start with Ray's version, under any registry or mirror.
const OFFICIAL_IMAGES: [&str; 6] = [
    "rayproject/ray",
    "rayproject/ray-ml",
    "rayproject/ray-llm",
    "anyscale/ray",
    "anyscale/ray-ml",
    "anyscale/ray-llm",
];

/// Ray's version, and how far it can be trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RayVersion {
    /// From the tag of an official image.
    Certain(Version),
    /// From `rayVersion`, which is free text and often stale.
    Claimed(Version),
    Unknown,
}

impl RayVersion {
    pub fn of(image: &str, claimed: &str) -> Self {
        let certain = official_tag(image).and_then(Version::parse).map(Self::Certain);
        certain.or(Version::parse(claimed).map(Self::Claimed)).unwrap_or(Self::Unknown)
    }

    pub fn best_guess(self) -> Option<Version> {
        match self {
            Self::Certain(version) | Self::Claimed(version) => Some(version),
            Self::Unknown => None,
        }
    }

    /// Whether the head surely has the dashboard's gRPC server. A guess won't do, because the
    /// flag that pins it aborts a later `ray start`.
    pub fn has_dashboard_grpc(self) -> bool {
        matches!(self, Self::Certain(version) if version <= Version::new(2, 44))
    }

    pub fn surely_defaults_to_token_auth(self) -> bool {
        matches!(self, Self::Certain(version) if version >= Version::new(2, 61))
    }

    pub fn defaults_to_autoscaler_v2(self) -> bool {
        self.best_guess().is_some_and(|version| version >= Version::new(2, 48))
    }
}

fn official_tag(image: &str) -> Option<&str> {
    let (repository, tag) = image.split('@').next()?.rsplit_once(':')?;
    let is_official = OFFICIAL_IMAGES.iter().any(|official| {
        let registry = repository.strip_suffix(official);
        registry.is_some_and(|registry| registry.is_empty() || registry.ends_with('/'))
    });
    is_official.then_some(tag)
}

#[cfg(test)]
mod tests {
    use super::RayVersion::{Certain, Claimed, Unknown};
    use super::*;

    #[test]
    fn only_an_official_tag_is_certain() {
        for (image, claimed, expected) in [
            ("rayproject/ray:2.44.1", "2.52.0", Certain(Version::new(2, 44))),
            ("mirror.example:5000/rayproject/ray-ml:2.9.3-py310@sha256:ab", "", Certain(Version::new(2, 9))),
            ("rayproject/ray:nightly", "2.52.0", Claimed(Version::new(2, 52))),
            ("acme/trainer:1.3.0", "2.40", Claimed(Version::new(2, 40))),
            ("notrayproject/ray:2.9.0", "latest", Unknown),
        ] {
            assert_eq!(RayVersion::of(image, claimed), expected, "{image}");
        }
    }
}
