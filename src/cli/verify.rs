//! `raymesh verify`: its flags, and its evidence as tables.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use super::process::{ExitStatus, block_on, print};
use super::terminal;
use crate::cache;
use crate::verify;
use crate::verify::{Access, Evidence, LateServer, Outcome, Plaintext, Verdict, VerifyOptions};

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  raymesh verify training --namespace ml\n  raymesh verify training --output json > evidence.json\n\nIt exits 0 if the connections work and are mTLS, 1 if not, and 2 if it could not tell."
)]
pub struct Options {
    /// The name of the RayCluster
    cluster: String,

    /// Its namespace [default: that of the current context]
    #[arg(long, short, env = "RAYMESH_NAMESPACE", value_name = "NS")]
    namespace: Option<String>,

    /// The cluster to work on [default: $KUBECONFIG, or ~/.kube/config]
    #[arg(long, env = "RAYMESH_KUBECONFIG", value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// The form of the evidence
    #[arg(long, short, value_name = "FORMAT", default_value = "text")]
    output: Format,

    /// The most workers to try
    #[arg(long, value_name = "COUNT", default_value_t = 4, value_parser = clap::value_parser!(u8).range(1..=16))]
    workers: u8,

    /// How long the whole run may take
    #[arg(long, value_name = "SECONDS", default_value_t = 60, value_parser = clap::value_parser!(u16).range(1..))]
    timeout: u16,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

pub fn run(options: &Options) -> anyhow::Result<ExitStatus> {
    let evidence = block_on(async {
        let config = cache::client_config(options.kubeconfig.as_deref()).await?;
        let namespace = options
            .namespace
            .clone()
            .unwrap_or_else(|| config.default_namespace.clone());
        let verify_options = VerifyOptions {
            namespace: &namespace,
            cluster: &options.cluster,
            most_workers: options.workers.into(),
            timeout: Duration::from_secs(options.timeout.into()),
        };
        verify::verify(&config.try_into()?, &verify_options).await
    })?;
    print(&match options.output {
        Format::Text => text(&evidence),
        Format::Json => terminal::json(&serde_json::to_value(&evidence)?),
    })?;
    Ok(match evidence.verdict {
        Verdict::Verified => ExitStatus::Clean,
        Verdict::Failed => ExitStatus::FoundFaults,
        Verdict::Inconclusive => ExitStatus::CouldNotWork,
    })
}

fn text(evidence: &Evidence) -> String {
    let Evidence {
        namespace,
        cluster,
        time,
        total_nodes,
        nodes,
        ..
    } = evidence;
    let tried = if nodes.len() < *total_nodes {
        format!("a sample of {} of its {total_nodes} nodes", nodes.len())
    } else {
        format!("all {total_nodes} of its nodes")
    };
    let identities = nodes.iter().map(|node| {
        let identity = node
            .certificate
            .as_ref()
            .map_or("none seen", |certificate| &certificate.identity);
        [node.pod.clone(), node.ip.to_string(), identity.to_owned()]
    });
    let connections = evidence.connections.iter().map(|call| {
        let result = match call.outcome {
            Outcome::Mtls => "mTLS",
            Outcome::Connected => "connected, not shown to be mTLS",
            Outcome::Failed => "FAILED",
        };
        [
            call.from.clone(),
            call.to.clone(),
            format!("{} ({})", call.port, call.kind),
            result.to_owned(),
        ]
    });
    let plaintext = evidence.plaintext.iter().map(|call| {
        let result = match call.outcome {
            Plaintext::Refused => "refused",
            Plaintext::Accepted => "ACCEPTED",
            Plaintext::Unknown => "not known",
        };
        [
            call.to.clone(),
            format!("{} ({})", call.port, call.kind),
            result.to_owned(),
        ]
    });
    let verdict = match evidence.verdict {
        Verdict::Verified => {
            "Verified: every connection worked over mTLS, and plaintext was refused."
        }
        Verdict::Failed => "Failed:",
        Verdict::Inconclusive => "Could not tell:",
    };
    let remarks = evidence
        .faults
        .iter()
        .chain(&evidence.unknowns)
        .map(|remark| format!("- {remark}"));
    let sections = [
        vec![format!(
            "RayCluster {namespace}/{cluster} at {time}, {tried}"
        )],
        table(["POD", "IP", "IDENTITY"], identities),
        table(["FROM", "TO", "PORT", "RESULT"], connections),
        servers(evidence),
        table(["PLAINTEXT TO", "PORT", "RESULT"], plaintext),
        between_nodes(evidence),
        access(evidence.access.as_ref()),
        [verdict.to_owned()].into_iter().chain(remarks).collect(),
    ];
    let printable = |lines: Vec<String>| {
        lines
            .iter()
            .map(|line| terminal::line(line) + "\n")
            .collect::<String>()
    };
    sections.map(printable).join("\n")
}

fn servers(evidence: &Evidence) -> Vec<String> {
    if evidence.servers.is_empty() {
        return vec!["No node reached another's random port, so no server was tried.".to_owned()];
    }
    let rows = evidence.servers.iter().map(|server| {
        let source = match server.source_address {
            Some(address) if server.keeps_source_address => format!("{address}, its own"),
            Some(address) => format!("{address}, not its own"),
            None => "not known".to_owned(),
        };
        let late = match server.late_server {
            LateServer::Refused => "callers are refused",
            LateServer::Held => "callers wait for it",
            LateServer::Lost => "callers are lost",
        };
        let first = if server.is_heard_first {
            "heard"
        } else {
            "not heard"
        };
        [
            server.pod.clone(),
            source,
            late.to_owned(),
            first.to_owned(),
        ]
    });
    table(
        [
            "A SERVER ON",
            "SEES A CALLER AS",
            "IF IT IS LATE",
            "IF IT SPEAKS FIRST",
        ],
        rows,
    )
}

fn between_nodes(evidence: &Evidence) -> Vec<String> {
    let calls = match evidence.plaintext_between_nodes.as_deref() {
        None => {
            return vec![
                "Open connections are not known, since a Pod has no sidecar to ask.".to_owned(),
            ];
        }
        Some([]) => {
            return vec!["These Pods have no plaintext connection to another node.".to_owned()];
        }
        Some(calls) => calls,
    };
    let rows = calls.iter().map(|call| {
        let open = match call.open {
            0 => "every new one".to_owned(),
            count => format!("{count} open"),
        };
        [
            call.from.clone(),
            call.to.clone(),
            call.port.to_string(),
            open,
        ]
    });
    table(["PLAINTEXT FROM", "TO", "PORT", "CONNECTIONS"], rows)
}

fn access(access: Option<&Access>) -> Vec<String> {
    let Some(Access {
        ray_ports,
        dashboard,
        policies,
    }) = access
    else {
        return vec![
            "Who is let in is not known, since the head has no sidecar to ask.".to_owned(),
        ];
    };
    let list =
        |names: &BTreeSet<String>| Vec::from_iter(names.iter().map(String::as_str)).join(", ");
    let everybody = if policies.is_empty() {
        "every workload in the mesh"
    } else {
        "whomever the policies allow"
    };
    let admitted = |exempt: &Option<BTreeSet<String>>| match exempt {
        Some(names) => list(names),
        None => everybody.to_owned(),
    };
    let rows = [
        ("Ray's own ports", ray_ports),
        ("the dashboard and Ray Client", dashboard),
    ];
    let mut lines = table(
        ["ON", "LET IN"],
        rows.into_iter()
            .map(|(ports, exempt)| [ports.to_owned(), admitted(exempt)]),
    );
    if !policies.is_empty() {
        lines.push(format!(
            "AuthorizationPolicies in force: {}",
            list(policies)
        ));
    }
    lines
}

fn table<const COLUMNS: usize>(
    header: [&str; COLUMNS],
    rows: impl Iterator<Item = [String; COLUMNS]>,
) -> Vec<String> {
    let rows = Vec::from_iter([header.map(str::to_owned)].into_iter().chain(rows));
    let mut widths = [0; COLUMNS];
    for row in &rows {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = cell.len().max(*width);
        }
    }
    let line = |row: &[String; COLUMNS]| {
        let cells = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| format!("{cell:width$}"));
        Vec::from_iter(cells).join("   ").trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}
