//! Repeated measurements, and how they are printed.

use std::fmt;
use std::path::{Path, PathBuf};

/// One quantity, measured once in each round.
#[derive(Clone, Default)]
pub struct Sample(Vec<f64>);

impl Sample {
    pub fn add(&mut self, value: f64) {
        self.0.push(value);
    }

    pub fn quantile(&self, share: f64) -> f64 {
        let mut values = self.0.clone();
        values.sort_by(f64::total_cmp);
        #[expect(
            clippy::cast_possible_truncation,
            clippy::cast_sign_loss,
            reason = "it is an index"
        )]
        values[((values.len() - 1) as f64 * share).round() as usize]
    }

    pub fn median(&self) -> f64 {
        self.quantile(0.5)
    }

    /// Round by round, so that a slow spell of the machine's bears on both alike.
    pub fn over(&self, other: &Self) -> Self {
        self.0
            .iter()
            .zip(&other.0)
            .map(|(ours, theirs)| ours / theirs)
            .collect()
    }
}

impl FromIterator<f64> for Sample {
    fn from_iter<I: IntoIterator<Item = f64>>(values: I) -> Self {
        Self(values.into_iter().collect())
    }
}

/// The median, then the lowest and the highest.
impl fmt::Display for Sample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A ratio to a contender that has none of the quantity says nothing.
        if !self.median().is_finite() {
            return f.write_str("-");
        }
        let decimals = [100.0, 10.0, 0.1]
            .iter()
            .filter(|&&bound| self.median() < bound)
            .count();
        write!(f, "{:.decimals$}", self.median())?;
        if self.0.len() > 1 {
            write!(
                f,
                " ({:.decimals$}-{:.decimals$})",
                self.quantile(0.0),
                self.quantile(1.0)
            )?;
        }
        Ok(())
    }
}

pub fn heading(columns: &[&str]) {
    println!(
        "\n| {} |\n|{}",
        columns.join(" | "),
        "---|".repeat(columns.len())
    );
}

pub fn row(name: &str, samples: &[&Sample]) {
    println!(
        "| {name} | {} |",
        Vec::from_iter(samples.iter().map(ToString::to_string)).join(" | ")
    );
}

pub enum Goal {
    AtLeast(f64),
    AtMost(f64),
}

pub fn goals(rows: &[(&str, Sample, Goal)]) {
    heading(&["", "Goal", "Measured", "Met"]);
    for (what, measured, goal) in rows {
        let (goal, is_met) = match *goal {
            Goal::AtLeast(least) => (format!("at least {least}"), measured.median() >= least),
            Goal::AtMost(most) => (format!("at most {most}"), measured.median() <= most),
        };
        let verdict = if is_met { "yes" } else { "**no**" };
        println!("| {what} | {goal} | {measured} | {verdict} |");
    }
}

/// The numbers below `count`, starting one further on in each round, so that nothing always goes first.
pub fn in_turn(count: usize, round: usize) -> impl Iterator<Item = usize> {
    (0..count).map(move |index| (index + round) % count)
}

/// The place for a file that outlives the run.
pub fn kept(name: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join(name)
}
