//! Which Ray a container runs.

use crate::model::k8s::{Version, image};

/// The repositories whose tags start with Ray's version.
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
    /// The first release with a flag for each of its ports.
    pub const OLDEST_SUPPORTED: Version = Version::new(2, 7).with_patch(1);

    /// The first minor release whose flags raymesh does not know.
    pub const FIRST_UNKNOWN: Version = Version::new(2, 62);

    pub fn of(image: &str, claimed: &str) -> Self {
        // Only 1.x and 2.x tags are trusted. RayLLM's own 0.x releases were published in these
        // repositories too, and `3.0.0.dev0` is the tag of any nightly build.
        let is_rays =
            |version: &Version| (Version::new(1, 0)..Version::new(3, 0)).contains(version);
        let tag = image::tag_in(image, &OFFICIAL_IMAGES);
        let certain = tag
            .and_then(Version::parse)
            .filter(is_rays)
            .map(Self::Certain);
        certain
            .or_else(|| Version::parse(claimed).map(Self::Claimed))
            .unwrap_or(Self::Unknown)
    }

    /// This, or `other` if nothing is known.
    pub fn or(self, other: Self) -> Self {
        if self == Self::Unknown { other } else { self }
    }

    pub fn best_guess(self) -> Option<Version> {
        match self {
            Self::Certain(version) | Self::Claimed(version) => Some(version),
            Self::Unknown => None,
        }
    }

    /// Whether the head surely has the dashboard's gRPC server. A claimed version is not enough,
    /// because the flag that pins this port aborts `ray start` in later Ray releases.
    pub fn has_dashboard_grpc(self) -> bool {
        matches!(self, Self::Certain(version) if version < Version::new(2, 45))
    }

    pub fn defaults_to_token_auth(self) -> bool {
        self.best_guess()
            .is_some_and(|version| version >= Version::new(2, 61))
    }

    pub fn defaults_to_autoscaler_v2(self) -> bool {
        self.best_guess()
            .is_some_and(|version| version >= Version::new(2, 48))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::ray::version::{
        RayVersion::Certain, RayVersion::Claimed, RayVersion::Unknown,
    };

    #[test]
    fn only_an_official_tag_that_is_rays_version_is_certain() {
        let version = |minor, patch| Version::new(2, minor).with_patch(patch);
        for (image, claimed, expected) in [
            ("rayproject/ray:2.44.1", "2.52.0", Certain(version(44, 1))),
            (
                "mirror.example:5000/rayproject/ray-ml:2.9.3-py310@sha256:ab",
                "",
                Certain(version(9, 3)),
            ),
            (
                "rayproject/ray:2.9.0.932919-py39",
                "",
                Certain(version(9, 0)),
            ),
            ("rayproject/ray:nightly", "2.52.0", Claimed(version(52, 0))),
            ("rayproject/ray:3.0.0.dev0", "", Unknown),
            ("anyscale/ray-llm:0.5.0", "", Unknown),
            ("anyscale/ray-llm:0.5.0", "2.9.0", Claimed(version(9, 0))),
            (
                "anyscale/ray-llm:2.44.1-py311-cu124",
                "",
                Certain(version(44, 1)),
            ),
            ("acme/trainer:1.3.0", "2.40", Claimed(version(40, 0))),
            ("notrayproject/ray:2.9.0", "latest", Unknown),
        ] {
            assert_eq!(RayVersion::of(image, claimed), expected, "{image}");
        }
    }
}
