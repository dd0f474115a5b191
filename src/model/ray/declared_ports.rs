//! The ports that a Pod's containers declare.

use get_size2::GetSize;

use crate::model::k8s::{Container, Pod};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct DeclaredPort<'a> {
    pub number: u16,
    pub name: &'a str,
    /// Whether Ray's own container declares it.
    pub is_rays: bool,
}

/// The names share one string, because the ports are most of what the cache keeps of a wide cluster.
#[derive(Clone, Debug, PartialEq, GetSize)]
pub struct DeclaredPorts {
    entries: Box<[Entry]>,
    names: Box<str>,
}

#[derive(Clone, Copy, Debug, PartialEq, GetSize)]
struct Entry {
    number: u16,
    is_rays: bool,
    name_length: u8,
}

impl DeclaredPorts {
    pub(super) fn of(pod: &Pod, ray: &Container) -> Self {
        let (mut entries, mut names) = (Vec::new(), String::new());
        for container in pod.all_containers() {
            for port in &container.ports {
                let Ok(number @ 1..) = u16::try_from(port.container_port) else {
                    continue;
                };
                // A valid name has at most 15 bytes, so one that does not fit is left out.
                let name_length = u8::try_from(port.name.len()).unwrap_or(0);
                if name_length > 0 {
                    names.push_str(&port.name);
                }
                entries.push(Entry {
                    number,
                    is_rays: std::ptr::eq(container, ray),
                    name_length,
                });
            }
        }
        Self {
            entries: entries.into(),
            names: names.into(),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = DeclaredPort<'_>> {
        let mut rest = &*self.names;
        self.entries.iter().map(move |entry| {
            let name;
            (name, rest) = rest
                .split_at_checked(entry.name_length.into())
                .unwrap_or_default();
            DeclaredPort {
                number: entry.number,
                name,
                is_rays: entry.is_rays,
            }
        })
    }
}
