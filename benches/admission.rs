//! One admission's CPU and latency, beside the peers'.

use std::time::Duration;

use rig::objects::name;
use rig::{Pki, Sandbox};
use serde_json::Value;

use crate::capture::{self, Capture, cluster, with_ballast};
use crate::chart;
use crate::figures::{Goal, Sample, goals, heading, in_turn, kept, row};
use crate::load::{Load, for_the_next};
use crate::servers::Server;
use crate::stalls;

const ROUNDS: usize = 5;
const SPELL: Duration = Duration::from_secs(2);
/// For CPU the servers take turns this long, since the machine's speed changes within seconds.
const TURN: Duration = Duration::from_millis(100);
const TURNS: usize = 30;
const CONNECTIONS: usize = 8;

/// The Pods of so many clusters are sent in turn, so that no Pod follows one of its own cluster.
const CLUSTERS: usize = 100;

#[derive(Default)]
struct Figures {
    cpu: Sample,
    top_rate: Sample,
    p50: Sample,
    p99: Sample,
}

pub fn run(sandbox: &Sandbox) {
    let captures = capture::workers(
        sandbox,
        [cluster("stock-0", 1), with_ballast(cluster("large-0", 1))],
    );
    let facts = kept("clusters.json");
    let clusters = captures
        .iter()
        .flat_map(|capture| copies(capture, &at_l7(&capture.cluster).to_string()));
    std::fs::write(&facts, format!("[{}]", Vec::from_iter(clusters).join(","))).unwrap();
    let (folder, pki) = (sandbox.folder(), Pki::new(sandbox.folder(), &["127.0.0.1"]));
    let servers = [
        Server::raymesh(folder, &pki, &facts),
        Server::floor(folder, &pki),
        Server::controller_runtime(folder, &pki),
        Server::opa(folder, &pki),
    ];

    let mut panels = Vec::new();
    for (title, capture) in ["The stock Pod", "The large Pod"]
        .into_iter()
        .zip(&captures)
    {
        // For a profiler.
        std::fs::write(
            kept(&format!("{}.json", name(&capture.cluster))),
            &capture.review,
        )
        .unwrap();
        let reviews = copies(capture, &capture.review);
        assert_same_change(&servers, &pki, &reviews);
        let figures = measure(&servers, &pki, &reviews);
        let title = format!(
            "{title}, in a review of {:.0} KiB",
            capture.review.len() as f64 / 1024.0
        );
        heading(&[&title, "CPU, µs", "Top rate, /s", "p50, µs", "p99, µs"]);
        for (
            server,
            Figures {
                cpu,
                top_rate,
                p50,
                p99,
            },
        ) in servers.iter().zip(&figures)
        {
            row(server.name, &[cpu, top_rate, p50, p99]);
        }
        let [ours, _, controller_runtime, _] = &figures;
        goals(&[(
            "CPU, over controller-runtime's",
            ours.cpu.over(&controller_runtime.cpu),
            Goal::AtMost(0.2),
        )]);
        let bars = servers
            .iter()
            .zip(&figures)
            .map(|(server, figures)| (server.name, figures.cpu.median()));
        panels.push((title, bars.collect()));
    }
    stalls::run(
        &servers[0],
        &pki,
        &copies(&captures[0], &captures[0].review),
    );
    println!(
        "\nThe chart is in {}",
        chart::save("Server CPU for one admission, in µs", &panels).display()
    );
}

/// Text about the captured cluster, once for each of the clusters.
fn copies(capture: &Capture, text: &str) -> Vec<String> {
    let first = name(&capture.cluster);
    (0..CLUSTERS)
        .map(|number| text.replace(first, &first.replace("-0", &format!("-{number}"))))
        .collect()
}

/// Asks for `l7`, since the peers make the patch of that level.
fn at_l7(cluster: &Value) -> Value {
    let mut cluster = cluster.clone();
    cluster["metadata"]["annotations"]["raymesh.dev/level"] = "l7".into();
    cluster
}

/// In microseconds, with one review at a time, as KubeRay creates Pods.
fn serial_cpu(servers: &[Server; 4], pki: &Pki, reviews: &[String]) -> [Sample; 4] {
    let servers = servers.each_ref();
    let loads = servers.map(|server| Load::new(server.url(), pki, reviews, 1));
    let cpu_seconds = || servers.map(|server| server.process.cpu_seconds());
    let mut samples = servers.map(|_| Sample::default());
    for _ in 0..ROUNDS {
        let (before, mut answered) = (cpu_seconds(), [0.0; 4]);
        for index in (0..TURNS).flat_map(|turn| in_turn(servers.len(), turn)) {
            answered[index] += loads[index].flat_out(TURN);
        }
        for (index, after) in cpu_seconds().into_iter().enumerate() {
            samples[index].add((after - before[index]) * 1e6 / answered[index]);
        }
    }
    samples
}

fn assert_same_change([ours, floor, peers @ ..]: &[Server; 4], pki: &Pki, reviews: &[String]) {
    let admitted = |server: &Server| Load::new(server.url(), pki, reviews, 1).admitted();
    assert_ne!(admitted(ours), admitted(floor), "raymesh changes nothing");
    for peer in peers {
        assert_eq!(
            admitted(peer),
            admitted(ours),
            "{} makes another change",
            peer.name
        );
    }
}

fn measure(servers: &[Server; 4], pki: &Pki, reviews: &[String]) -> [Figures; 4] {
    let load = |server: &Server, connections| Load::new(server.url(), pki, reviews, connections);
    // A warm-up, in which Go's heaps reach their size.
    for server in servers {
        load(server, CONNECTIONS).flat_out(SPELL / 2);
    }

    let mut figures = serial_cpu(servers, pki, reviews).map(|cpu| Figures {
        cpu,
        ..Figures::default()
    });
    for round in 0..ROUNDS {
        for index in in_turn(servers.len(), round) {
            let answered = load(&servers[index], CONNECTIONS).flat_out(SPELL);
            figures[index].top_rate.add(answered / SPELL.as_secs_f64());
        }
    }
    let [_, _, controller_runtime, _] = &figures;
    let rate = controller_runtime.top_rate.median() / 2.0;
    for round in 0..ROUNDS {
        for index in in_turn(servers.len(), round) {
            let latencies =
                load(&servers[index], CONNECTIONS).steady(rate, for_the_next(2 * SPELL));
            figures[index].p50.add(latencies.median());
            figures[index].p99.add(latencies.quantile(0.99));
        }
    }
    figures
}
