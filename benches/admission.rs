//! One admission's CPU and latency, beside the peers'.

use std::time::Duration;

use rig::objects::name;
use rig::{Pki, Sandbox};
use serde_json::json;

use crate::capture::{self, cluster, with_ballast};
use crate::chart;
use crate::figures::{Sample, goals, heading, in_turn, kept, row};
use crate::load::{Load, for_the_next};
use crate::servers::Server;

const ROUNDS: usize = 5;
const SPELL: Duration = Duration::from_secs(2);
const CONNECTIONS: usize = 8;

#[derive(Default)]
struct Figures {
    cpu: Sample,
    top_rate: Sample,
    p50: Sample,
    p99: Sample,
}

pub fn run(sandbox: &Sandbox) {
    let captures = capture::workers(sandbox, [cluster("stock", 1), with_ballast(cluster("large", 1))]);
    let facts = kept("clusters.json");
    std::fs::write(&facts, json!([captures[0].cluster, captures[1].cluster]).to_string()).unwrap();
    let (folder, pki) = (sandbox.folder(), Pki::new(sandbox.folder(), &["127.0.0.1"]));
    let servers = [
        Server::raymesh(folder, &pki, &facts),
        Server::floor(folder, &pki),
        Server::controller_runtime(folder, &pki),
        Server::opa(folder, &pki),
    ];

    let mut panels = Vec::new();
    for (title, capture) in ["The stock Pod", "The large Pod"].into_iter().zip(&captures) {
        // For a profiler.
        std::fs::write(kept(&format!("{}.json", name(&capture.cluster))), &capture.review).unwrap();
        assert_same_change(&servers, &pki, &capture.review);
        let figures = measure(&servers, &pki, &capture.review);
        let title = format!("{title}, in a review of {:.0} KiB", capture.review.len() as f64 / 1024.0);
        heading(&[&title, "CPU, µs", "Top rate, /s", "p50, µs", "p99, µs"]);
        for (server, Figures { cpu, top_rate, p50, p99 }) in servers.iter().zip(&figures) {
            row(server.name, &[cpu, top_rate, p50, p99]);
        }
        let [ours, floor, controller_runtime, opa] = &figures;
        goals(&[
            ("CPU, over controller-runtime's", ours.cpu.over(&controller_runtime.cpu), 0.1),
            ("CPU, over OPA's", ours.cpu.over(&opa.cpu), 0.04),
            ("CPU, over the floor's", ours.cpu.over(&floor.cpu), 2.0),
            ("p99, over controller-runtime's", ours.p99.over(&controller_runtime.p99), 0.2),
        ]);
        let bars = servers.iter().zip(&figures).map(|(server, figures)| (server.name, figures.cpu.median()));
        panels.push((title, bars.collect()));
    }
    println!("\nThe chart is in {}", chart::save("Server CPU for one admission, in µs", &panels).display());
}

fn assert_same_change([ours, floor, peers @ ..]: &[Server; 4], pki: &Pki, review: &str) {
    let admitted = |server: &Server| Load::new(server.url(), pki, review, 1).admitted();
    assert_ne!(admitted(ours), admitted(floor), "raymesh changes nothing");
    for peer in peers {
        assert_eq!(admitted(peer), admitted(ours), "{} makes another change", peer.name);
    }
}

fn measure(servers: &[Server; 4], pki: &Pki, review: &str) -> [Figures; 4] {
    let load = |server: &Server, connections| Load::new(server.url(), pki, review, connections);
    // A warm-up, in which Go's heaps reach their size.
    for server in servers {
        load(server, CONNECTIONS).flat_out(SPELL / 2);
    }

    let mut figures: [Figures; 4] = Default::default();
    for round in 0..ROUNDS {
        for index in in_turn(servers.len(), round) {
            let (server, figures) = (&servers[index], &mut figures[index]);
            // One at a time, as KubeRay creates them.
            let (serial, before) = (load(server, 1), server.process.cpu_seconds());
            let count = serial.flat_out(SPELL);
            figures.cpu.add((server.process.cpu_seconds() - before) * 1e6 / count);
            figures.top_rate.add(load(server, CONNECTIONS).flat_out(SPELL) / SPELL.as_secs_f64());
        }
    }
    let [_, _, controller_runtime, _] = &figures;
    let rate = controller_runtime.top_rate.median() / 2.0;
    for round in 0..ROUNDS {
        for index in in_turn(servers.len(), round) {
            let latencies = load(&servers[index], CONNECTIONS).steady(rate, for_the_next(2 * SPELL));
            figures[index].p50.add(latencies.median());
            figures[index].p99.add(latencies.quantile(0.99));
        }
    }
    figures
}
