//! Sends reviews as the API server does: HTTPS, HTTP/1.1, on connections that stay open.

use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use rig::{Admitted, Http, Pki};
use serde_json::Value;

use crate::figures::Sample;

pub struct Load<'a> {
    url: String,
    /// They are sent in turn.
    reviews: &'a [String],
    sent: AtomicUsize,
    connections: Vec<Http>,
}

impl<'a> Load<'a> {
    pub fn new(url: String, pki: &Pki, reviews: &'a [String], connections: usize) -> Self {
        let connections = (0..connections).map(|_| Http::new(Some(pki))).collect();
        let load = Self {
            url,
            reviews,
            sent: AtomicUsize::new(0),
            connections,
        };
        load.connections.iter().for_each(|http| _ = load.send(http));
        load
    }

    fn send(&self, http: &Http) -> String {
        self.send_one(
            http,
            &self.reviews[self.sent.fetch_add(1, Relaxed) % self.reviews.len()],
        )
    }

    fn send_one(&self, http: &Http, review: &str) -> String {
        let headers = [("Content-Type", "application/json")];
        let (status, answer) = http
            .send("POST", &self.url, &headers, review.as_bytes())
            .unwrap();
        assert!(
            status == 200 && answer.contains(r#""allowed":true"#),
            "{}: {status} {answer}",
            self.url
        );
        answer
    }

    /// The first review's object, as the answer leaves it.
    pub fn admitted(&self) -> Value {
        let parse = |json: &str| serde_json::from_str::<Value>(json).unwrap();
        let response =
            parse(&self.send_one(&self.connections[0], &self.reviews[0]))["response"].take();
        Admitted::of(&parse(&self.reviews[0])["request"]["object"], response).object
    }

    /// Each connection sends as soon as it has its answer. Returns how many were answered.
    pub fn flat_out(&self, duration: Duration) -> f64 {
        let end = Instant::now() + duration;
        let count = |http| {
            std::iter::repeat_with(|| self.send(http))
                .take_while(|_| Instant::now() < end)
                .count()
        };
        self.on_each_connection(count).into_iter().sum::<usize>() as f64
    }

    /// Sends at a steady rate while `goes_on`, and returns the latencies in microseconds.
    ///
    /// A review that finds every connection busy counts from when it was due, so a stall is not hidden.
    pub fn steady(&self, per_second: f64, goes_on: impl Fn() -> bool + Sync) -> Sample {
        let (start, tickets) = (Instant::now(), AtomicU32::new(0));
        let latencies = |http| {
            let mut latencies = Vec::new();
            while goes_on() {
                let due = start
                    + Duration::from_secs_f64(
                        f64::from(tickets.fetch_add(1, Relaxed)) / per_second,
                    );
                let sent = due
                    .checked_duration_since(Instant::now())
                    .map_or(due, |wait| {
                        std::thread::sleep(wait);
                        Instant::now()
                    });
                self.send(http);
                latencies.push(sent.elapsed().as_secs_f64() * 1e6);
            }
            latencies
        };
        self.on_each_connection(latencies)
            .into_iter()
            .flatten()
            .collect()
    }

    fn on_each_connection<'b, T: Send>(&'b self, work: impl Fn(&'b Http) -> T + Sync) -> Vec<T> {
        std::thread::scope(|scope| {
            let threads = Vec::from_iter(
                self.connections
                    .iter()
                    .map(|http| scope.spawn(|| work(http))),
            );
            threads
                .into_iter()
                .map(|thread| thread.join().unwrap())
                .collect()
        })
    }
}

pub fn for_the_next(duration: Duration) -> impl Fn() -> bool {
    let end = Instant::now() + duration;
    move || Instant::now() < end
}
