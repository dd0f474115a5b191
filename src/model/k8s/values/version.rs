//! Version numbers.

use get_size2::GetSize;

/// A release of Ray, KubeRay or Kubernetes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, GetSize)]
pub struct Version {
    major: u32,
    minor: u32,
    patch: u32,
}

impl Version {
    /// The version `major.minor.0`.
    pub const fn new(major: u32, minor: u32) -> Self {
        Self {
            major,
            minor,
            patch: 0,
        }
    }

    pub const fn with_patch(self, patch: u32) -> Self {
        Self { patch, ..self }
    }

    /// Reads the start of `2.46.0-py311`, `v1.20.3` or `2.9`.
    pub fn parse(text: &str) -> Option<Self> {
        let numbers = text
            .trim()
            .trim_start_matches('v')
            .split(|c: char| !c.is_ascii_digit() && c != '.')
            .next()?;
        let mut numbers = numbers.split('.').map_while(|number| number.parse().ok());
        Some(Self::new(numbers.next()?, numbers.next()?).with_patch(numbers.next().unwrap_or(0)))
    }
}

impl std::fmt::Display for Version {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}.{}.{}", self.major, self.minor, self.patch)
    }
}
