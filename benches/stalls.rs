//! A Pod's latency beside callers that declare a body and do not finish it.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use rig::{Caller, Pki};

use crate::figures::{Goal, Sample, goals, heading, in_turn, row};
use crate::load::{Load, for_the_next};
use crate::servers::Server;

const ROUNDS: usize = 5;
const SPELL: Duration = Duration::from_secs(3);
const PODS_PER_SECOND: f64 = 37.0;

const DECLARED: usize = 128 << 10;
const BETWEEN_STALLS: Duration = Duration::from_millis(10);

/// Longer than the server waits for a body. Each caller stays this long, and callers pile up for this long
/// before the first Pod.
const STALL: Duration = Duration::from_secs(2);

/// Each case with the bytes that its callers send. The first is the control, which has no such callers.
const CASES: [(&str, Option<usize>); 4] = [
    ("none", None),
    ("that send no byte", Some(0)),
    ("that send one byte", Some(1)),
    ("that send all but one byte", Some(DECLARED - 1)),
];

pub fn run(server: &Server, pki: &Pki, reviews: &[String]) {
    let mut medians = CASES.map(|_| Sample::default());
    for round in 0..ROUNDS {
        for index in in_turn(CASES.len(), round) {
            medians[index].add(latencies(server, pki, reviews, CASES[index].1).median());
        }
    }
    heading(&[
        "100 stalled requests of 128 KiB a second",
        "A Pod's p50, µs",
    ]);
    for ((name, _), sample) in CASES.iter().zip(&medians) {
        row(name, &[sample]);
    }
    let names = CASES.map(|(name, _)| format!("p50 beside callers {name}, over the control's"));
    let ratio = |index: usize| {
        (
            &*names[index],
            medians[index].over(&medians[0]),
            Goal::AtMost(2.0),
        )
    };
    goals(&Vec::from_iter((1..CASES.len()).map(ratio)));
}

/// Pods are sent one at a time, as KubeRay creates them.
fn latencies(server: &Server, pki: &Pki, reviews: &[String], sent: Option<usize>) -> Sample {
    let load = Load::new(server.url(), pki, reviews, 1);
    let is_over = AtomicBool::new(false);
    std::thread::scope(|scope| {
        if let Some(sent) = sent {
            let is_over = &is_over;
            scope.spawn(move || stall(server, pki, sent, is_over));
            std::thread::sleep(STALL);
        }
        let latencies = load.steady(PODS_PER_SECOND, for_the_next(SPELL));
        is_over.store(true, Relaxed);
        latencies
    })
}

/// Opens connections at a steady rate. Each declares a body, sends `sent` bytes of it, and falls silent.
fn stall(server: &Server, pki: &Pki, sent: usize, is_over: &AtomicBool) {
    let (start, mut due) = (vec![b' '; sent], Instant::now());
    let mut callers = VecDeque::new();
    while !is_over.load(Relaxed) {
        let mut caller = Caller::connect(&server.origin, pki);
        caller.announce(DECLARED);
        caller.send(&start);
        callers.push_back((Instant::now(), caller));
        callers.pop_front_if(|(since, _)| since.elapsed() > STALL);
        due += BETWEEN_STALLS;
        std::thread::sleep(due.saturating_duration_since(Instant::now()));
    }
}
