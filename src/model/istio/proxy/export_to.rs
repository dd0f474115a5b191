//! `exportTo`: which namespaces' proxies learn of a Service or a rule.

use std::collections::BTreeSet;

use crate::model::k8s::Service;

/// The annotation that gives a Service its `exportTo`.
pub const EXPORT_TO: &str = "networking.istio.io/exportTo";

/// The entry that means the object's own namespace.
pub const OWN_NAMESPACE: &str = ".";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ExportTo {
    Everywhere,
    Namespaces(BTreeSet<String>),
}

impl ExportTo {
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
                OWN_NAMESPACE => namespaces.insert(namespace.to_owned()),
                other => namespaces.insert(other.to_owned()),
            };
        }
        if namespaces.is_empty() {
            Self::Everywhere
        } else {
            Self::Namespaces(namespaces)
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
            Self::Namespaces(namespaces) => namespaces.contains(namespace),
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
