//! Reads an unquoted scalar as kubectl does, by YAML 1.1, in which `off` is a boolean.

use serde_json::{Number, Value};

pub fn resolve(text: &str) -> Value {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "true" | "True" | "TRUE" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "y" | "Y" => true.into(),
        "false" | "False" | "FALSE" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "n" | "N" => false.into(),
        _ => match number(text) {
            Some(number) => number.into(),
            None => text.into(),
        },
    }
}

fn number(text: &str) -> Option<Number> {
    if !text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) {
        return None;
    }
    let text = text.replace('_', "");
    match integer(&text) {
        Some(integer) => Some(integer.into()),
        None => Number::from_f64(text.parse().ok()?),
    }
}

fn integer(text: &str) -> Option<i64> {
    for (prefix, radix) in [("0x", 16), ("0o", 8), ("0", 8)] {
        if let Some(digits) = text.strip_prefix(prefix)
            && !digits.is_empty()
        {
            return i64::from_str_radix(digits, radix).ok();
        }
    }
    text.parse().ok()
}
