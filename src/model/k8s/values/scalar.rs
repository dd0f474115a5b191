//! A field that may be written as a number or as a string, such as a quantity.

use std::fmt;

use compact_str::CompactString;
use serde::de::{Error, Unexpected, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Number;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Scalar {
    Text(CompactString),
    Number(Number),
    Switch(bool),
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) => text.fmt(f),
            Self::Number(number) => number.fmt(f),
            Self::Switch(switch) => switch.fmt(f),
        }
    }
}

/// This is not derived with serde's `untagged`, which would first buffer a value of any size, and
/// whose error would not say what is expected.
impl<'de> Deserialize<'de> for Scalar {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ScalarVisitor)
    }
}

struct ScalarVisitor;

impl Visitor<'_> for ScalarVisitor {
    type Value = Scalar;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string or a number")
    }

    fn visit_str<E>(self, text: &str) -> Result<Scalar, E> {
        Ok(Scalar::Text(text.into()))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Scalar, E> {
        Ok(Scalar::Number(number.into()))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Scalar, E> {
        Ok(Scalar::Number(number.into()))
    }

    fn visit_f64<E: Error>(self, number: f64) -> Result<Scalar, E> {
        let finite = Number::from_f64(number).map(Scalar::Number);
        finite.ok_or_else(|| E::invalid_value(Unexpected::Float(number), &self))
    }

    fn visit_bool<E>(self, switch: bool) -> Result<Scalar, E> {
        Ok(Scalar::Switch(switch))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_reads_as_it_was_written() {
        for (json, text) in [
            (r#""500m""#, "500m"),
            ("2", "2"),
            ("-1", "-1"),
            ("0.5", "0.5"),
            ("true", "true"),
        ] {
            assert_eq!(
                serde_json::from_str::<Scalar>(json).unwrap().to_string(),
                text
            );
        }
    }

    #[test]
    fn the_error_for_any_other_says_what_is_expected() {
        for json in ["[1]", "{}", "null"] {
            let error = serde_json::from_str::<Scalar>(json)
                .unwrap_err()
                .to_string();
            assert!(error.contains("expected a string or a number"), "{error}");
        }
    }
}
