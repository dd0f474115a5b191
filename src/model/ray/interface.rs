//! Signs that a node advertises an address on another interface than the one with its Pod IP.

use std::collections::BTreeSet;

use compact_str::CompactString;
use get_size2::GetSize;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::flags::{Flag, Flags, variable_name};
use crate::model::k8s::decode::short_list;
use crate::model::k8s::{Container, Pod};

/// The interface that has the Pod IP.
const PRIMARY: &str = "eth0";

#[derive(Clone, Debug, PartialEq, GetSize)]
pub enum SecondInterface {
    /// `--node-ip-address` is made of this word, which is an interface or its address.
    Flag(CompactString),
    /// It has the default route, by which Ray finds its address when that flag is absent.
    DefaultRoute,
}

/// An entry of [`SecondInterface::ANNOTATION`].
#[derive(Default, Deserialize)]
#[serde(default)]
struct Attachment {
    interface: String,
    #[serde(deserialize_with = "short_list")]
    ips: Vec<String>,
    #[serde(rename = "default-route")]
    default_route: Option<IgnoredAny>,
}

impl SecondInterface {
    /// The annotation by which Multus attaches a Pod to more networks.
    pub const ANNOTATION: &str = "k8s.v1.cni.cncf.io/networks";

    pub fn of(pod: &Pod, ray: &Container, flags: &Flags) -> Option<Self> {
        let attachments = attachments(pod);
        let Some(value) = flags.get(Flag::NodeIpAddress) else {
            let has_route = attachments.iter().any(|it| it.default_route.is_some());
            return has_route.then_some(Self::DefaultRoute);
        };
        let mut attached = BTreeSet::new();
        for Attachment { interface, ips, .. } in &attachments {
            attached.insert(interface.as_str());
            attached.extend(ips.iter().filter_map(|range| range.split('/').next()));
        }
        let words = assigned(value, ray)
            .unwrap_or(value)
            .split(|c: char| !c.is_alphanumeric() && !"-_.:".contains(c))
            .filter(|word| !word.is_empty());
        // A command that also names the primary interface, or has `grep -v`, may be leaving the other out.
        if words.clone().any(|word| [PRIMARY, "-v"].contains(&word)) {
            return None;
        }
        let mut others = words.filter(|word| attached.contains(word) || is_numbered(word));
        others.next().map(|word| Self::Flag(word.into()))
    }
}

/// Reads the annotation, which is JSON or a list such as `fast,storage@san0`.
fn attachments(pod: &Pod) -> Vec<Attachment> {
    let Some(text) = pod.metadata.annotation(SecondInterface::ANNOTATION) else {
        return Vec::new();
    };
    if let Ok(attachments) = short_list(&mut serde_json::Deserializer::from_str(text)) {
        return attachments;
    }
    let named = text.split(',').filter_map(|entry| entry.split_once('@'));
    named
        .map(|(_, interface)| Attachment {
            interface: interface.trim().to_owned(),
            ..Attachment::default()
        })
        .collect()
}

/// What the container's script last assigns to the variable that `value` consists of.
fn assigned<'a>(value: &str, ray: &'a Container) -> Option<&'a str> {
    let name = variable_name(value)?;
    let statements = ray
        .words()
        .flat_map(|script| script.split([';', '&', '\n']));
    statements
        .filter_map(|statement| {
            let statement = statement.trim_start().trim_start_matches("export ");
            statement.strip_prefix(name)?.strip_prefix('=')
        })
        .last()
}

/// Whether a word is a name that a Pod's further interfaces get by default, such as `net1`.
fn is_numbered(word: &str) -> bool {
    ["net", "eth", "ib"].iter().any(|stem| {
        word.strip_prefix(stem)
            .is_some_and(|number| number.parse::<u8>().is_ok())
    })
}
