//! One copy of each long list of ports. Most mesh Services at `l7` have the same 110.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use crate::k8s::ServicePort;

/// Shorter lists are many and varied, and would push out those worth sharing.
const LONG: usize = 10;
const REMEMBERED: usize = 16;

/// The lists that were new most lately.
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
