//! An index from a port to its roles on any of many nodes, so that a look-up does not visit each
//! node.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use crate::model::k8s::PortSet;
use crate::model::ray::{RayPorts, Role};

#[derive(Debug)]
pub struct PortRoles(Vec<(Role, PortSet)>);

impl PortRoles {
    /// Indexes the ports of `nodes`. `serve` holds the ports of Serve's proxies on the same nodes.
    pub fn of<'a>(
        nodes: impl IntoIterator<Item = &'a RayPorts>,
        serve: impl IntoIterator<Item = &'a (Role, u16)>,
    ) -> Self {
        let mut runs: BTreeMap<Role, Vec<RangeInclusive<u16>>> = BTreeMap::new();
        for node in nodes {
            for &(role, port) in &node.fixed {
                runs.entry(role).or_default().push(port..=port);
            }
            runs.entry(Role::Worker)
                .or_default()
                .extend(node.workers.given().into_iter().flat_map(PortSet::runs));
        }
        for &(role, port) in serve {
            runs.entry(role).or_default().push(port..=port);
        }
        Self(
            runs.into_iter()
                .map(|(role, runs)| (role, runs.into_iter().collect()))
                .collect(),
        )
    }

    pub fn of_port(&self, port: u16) -> impl Iterator<Item = Role> {
        self.0
            .iter()
            .filter(move |(_, ports)| ports.contains(port))
            .map(|&(role, _)| role)
    }

    /// The ports that have a role which passes the test.
    pub fn ports_where(&self, test: impl Fn(Role) -> bool) -> PortSet {
        self.0
            .iter()
            .filter(|&&(role, _)| test(role))
            .map(|(_, ports)| ports)
            .sum()
    }
}
