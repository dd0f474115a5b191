//! A quantity of CPU.

use std::fmt;

use serde::{Serialize, Serializer};

/// Thousandths of a CPU, which is the finest that Kubernetes counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Millicores(pub u64);

impl Millicores {
    pub const fn of_cpus(cpus: u32) -> Self {
        Self(cpus as u64 * 1000)
    }

    /// Parses a quantity such as `2`, `1.5` or `500m`, and rounds it up. A negative one is zero.
    pub fn parse(quantity: &str) -> Option<Self> {
        let (number, nanocores_each) = match quantity.strip_suffix('m') {
            Some(millis) => (millis, 1e6),
            None => (quantity, 1e9),
        };
        let nanocores = number.trim().parse::<f64>().ok()? * nanocores_each;
        #[expect(
            clippy::cast_possible_truncation,
            clippy::cast_sign_loss,
            reason = "the cast saturates"
        )]
        Some(Self((nanocores.round() as u64).div_ceil(1_000_000)))
    }

    /// Rounds up.
    pub fn whole_cpus(self) -> u32 {
        self.0.div_ceil(1000).try_into().unwrap_or(u32::MAX)
    }
}

impl fmt::Display for Millicores {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_multiple_of(1000) {
            write!(f, "{}", self.0 / 1000)
        } else {
            write!(f, "{}m", self.0)
        }
    }
}

impl Serialize for Millicores {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quantity_is_written_as_kubernetes_writes_it() {
        for (given, written) in [
            ("2000m", "2"),
            ("1.1", "1100m"),
            (".5", "500m"),
            ("1e1", "10"),
            ("0.0001", "1m"),
            ("-1", "0"),
        ] {
            assert_eq!(Millicores::parse(given).unwrap().to_string(), written);
        }
        assert_eq!(["1Gi", "", "m"].map(Millicores::parse), [None; 3]);
    }
}
