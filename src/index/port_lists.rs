//! Interns long port lists to save memory. Most mesh Services at `l7` have the same 110 ports.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use crate::k8s::ServicePort;

/// The shortest list that is interned. Shorter ones are many and varied, and would evict those worth sharing.
const LONG: usize = 10;
const REMEMBERED: usize = 16;

/// The most recently added lists, newest first.
#[derive(Debug, Default)]
pub struct PortLists(VecDeque<Weak<[ServicePort]>>);

impl PortLists {
    pub fn share(&mut self, ports: &mut Arc<[ServicePort]>) {
        if ports.len() < LONG {
            return;
        }
        if let Some(equal) = self.0.iter().filter_map(Weak::upgrade).find(|known| known == ports) {
            *ports = equal;
        } else {
            self.0.truncate(REMEMBERED - 1);
            self.0.push_front(Arc::downgrade(ports));
        }
    }
}
