//! Has the probes call each other.

use anyhow::Context;
use futures::future::try_join_all;

use super::evidence::{Connection, Outcome, PortKind, ServerTrial};
use super::probe::{Probe, Servers, Target};
use super::probed::Probed;

/// Has the head call each worker, and each worker the head.
pub async fn connect(nodes: &[Probed], probes: &mut [Probe]) -> anyhow::Result<Vec<Connection>> {
    let rounds = nodes.iter().zip(probes).map(|(from, probe)| async move {
        let others = nodes.iter().filter(|to| to.is_head() != from.is_head());
        let mut connections = Vec::from_iter(others.flat_map(|to| from.connections_to(to)));
        let targets = Vec::from_iter(connections.iter().map(target));
        let errors = probe
            .call(&targets)
            .await
            .with_context(|| format!("Pod {}", from.name()))?;
        anyhow::ensure!(
            errors.len() == targets.len(),
            "the probe in Pod {} left calls out",
            from.name()
        );
        for (connection, error) in connections.iter_mut().zip(errors) {
            connection.outcome = if error.is_some() {
                Outcome::Failed
            } else {
                Outcome::Connected
            };
            connection.error = error;
        }
        Ok(connections)
    });
    Ok(try_join_all(rounds).await?.into_iter().flatten().collect())
}

/// Has one node call each Pod's late server, and its server that speaks first. Only a node whose
/// call to a random port succeeded is asked, since any other would only fail again.
pub async fn try_servers(
    nodes: &[Probed],
    probes: &mut [Probe],
    connections: &[Connection],
) -> anyhow::Result<Vec<ServerTrial>> {
    let caller_of = |server: &Probed| {
        let reached = connections.iter().find(|call| {
            call.to == server.name() && call.kind == PortKind::Random && call.error.is_none()
        });
        reached.map(|call| call.from.as_str())
    };
    let rounds = nodes.iter().zip(probes).map(|(from, probe)| async move {
        let called = nodes.iter().filter(|to| caller_of(to) == Some(from.name()));
        let targets = Vec::from_iter(called.map(|to| Servers {
            pod: to.name().to_owned(),
            speaks_first: address(&to.host(), to.greeting.speaks_first_port),
            late: address(&to.host(), to.greeting.late_port),
        }));
        let answers = probe
            .try_servers(&targets)
            .await
            .with_context(|| format!("Pod {}", from.name()))?;
        let servers = targets
            .into_iter()
            .zip(answers)
            .map(|(target, answer)| ServerTrial {
                pod: target.pod,
                from: from.name().to_owned(),
                source_address: answer.source_address,
                keeps_source_address: answer
                    .source_address
                    .is_some_and(|seen| from.node.pod.addresses.contains(&seen)),
                is_heard_first: answer.source_address.is_some(),
                late_server: answer.late_server,
            });
        anyhow::Ok(Vec::from_iter(servers))
    });
    Ok(try_join_all(rounds).await?.into_iter().flatten().collect())
}

fn target(call: &Connection) -> Target {
    Target {
        address: address(&call.host, call.port),
        pod: (call.kind == PortKind::Random).then(|| call.to.clone()),
    }
}

fn address(host: &str, port: u16) -> String {
    if host.contains(':') {
        format!("[{host}]:{port}")
    } else {
        format!("{host}:{port}")
    }
}
