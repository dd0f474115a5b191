//! `exportTo`: which namespaces' proxies learn of a Service or a rule.

use std::collections::BTreeSet;

use get_size2::GetSize;

use crate::model::k8s::Service;

/// The annotation that gives a Service its `exportTo`.
pub const EXPORT_TO: &str = "networking.istio.io/exportTo";

/// The entry that means the object's own namespace.
pub const OWN_NAMESPACE: &str = ".";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, GetSize)]
pub enum ExportTo {
    Everywhere,
    /// The names in order, with commas between them. As a set they would take ten times the memory.
    Namespaces(Box<str>),
}

impl ExportTo {
    /// The most bytes of names. An object with more counts as exported everywhere, as its author could
    /// have made it.
    pub const LONGEST: usize = 8 << 10;

    /// Reads the `exportTo` entries of an object in `namespace`. Istio exports an object without
    /// entries to every namespace.
    pub fn read<'a>(namespace: &'a str, entries: impl IntoIterator<Item = &'a str>) -> Self {
        let mut namespaces = BTreeSet::new();
        for entry in entries
            .into_iter()
            .map(str::trim)
            .filter(|entry| !entry.is_empty())
        {
            match entry {
                "*" => return Self::Everywhere,
                OWN_NAMESPACE => namespaces.insert(namespace),
                other => namespaces.insert(other),
            };
        }
        let is_empty = namespaces.is_empty();
        let names = Vec::from_iter(namespaces).join(",");
        if is_empty || names.len() > Self::LONGEST {
            Self::Everywhere
        } else {
            Self::Namespaces(names.into())
        }
    }

    /// Reads a Service's annotation. `namespace` is passed separately, because a Service in a
    /// template has no namespace.
    pub fn of_service(namespace: &str, service: &Service) -> Self {
        Self::read(
            namespace,
            service
                .metadata
                .annotation(EXPORT_TO)
                .unwrap_or_default()
                .split(','),
        )
    }

    pub fn includes(&self, namespace: &str) -> bool {
        match self {
            Self::Everywhere => true,
            Self::Namespaces(names) => names.split(',').any(|name| name == namespace),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_name_the_namespaces() {
        for (entries, expected) in [
            ("", [true, true]),
            (".", [true, false]),
            ("other", [false, true]),
            (". , other", [true, true]),
            ("third,*", [true, true]),
            ("~", [false, false]),
        ] {
            let export = ExportTo::read("own", entries.split(','));
            assert_eq!(
                ["own", "other"].map(|namespace| export.includes(namespace)),
                expected,
                "{entries}"
            );
        }
    }
}
