//! Reads a scalar as kubectl does, by YAML 1.1, in which an unquoted `off` is a boolean.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Number, Value};
use serde_saphyr::granit_parser::{ScalarStyle, Tag};

/// What `!!` stands for in a tag.
const YAML_TAGS: &str = "tag:yaml.org,2002:";

pub fn value(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Result<Value, &'static str> {
    let Some(tag) = tag else {
        return Ok(if style == ScalarStyle::Plain {
            resolve(text)
        } else {
            text.into()
        });
    };
    match tag.suffix_in_namespace(YAML_TAGS).as_deref() {
        Some("null" | "bool" | "int" | "float") => Ok(resolve(text)),
        Some("binary") => match STANDARD.decode(text.replace('\n', "")) {
            Ok(bytes) => Ok(String::from_utf8_lossy(&bytes).into()),
            Err(_) => Err("this !!binary value is not base64"),
        },
        _ => Ok(text.into()),
    }
}

/// Whether the scalar, as a key, merges another map. In quotes, `<<` is an ordinary key.
pub fn is_merge_key(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> bool {
    if text != "<<" {
        return false;
    }
    match tag {
        Some(tag) => {
            tag.original() == "!" || tag.suffix_in_namespace(YAML_TAGS).as_deref() == Some("merge")
        }
        None => style == ScalarStyle::Plain,
    }
}

fn resolve(text: &str) -> Value {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "true" | "True" | "TRUE" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "y" | "Y" => {
            true.into()
        }
        "false" | "False" | "FALSE" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "n" | "N" => {
            false.into()
        }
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
    if let Some(integer) = integer(&text) {
        return Some(integer.into());
    }
    // kubectl sends `8080.0` as `8080`, which is also how Rust prints it. Infinity is no JSON number.
    text.parse::<f64>().ok()?.to_string().parse().ok()
}

/// Reads an integer in Go's notation.
fn integer(text: &str) -> Option<i64> {
    let unsigned = text
        .strip_prefix(['+', '-'])
        .unwrap_or(text)
        .to_ascii_lowercase();
    if unsigned.contains(['+', '-']) {
        return None;
    }
    let (digits, radix) = match unsigned.split_at_checked(2) {
        Some(("0x", digits)) => (digits, 16),
        Some(("0o", digits)) => (digits, 8),
        Some(("0b", digits)) => (digits, 2),
        _ if unsigned.starts_with('0') => (unsigned.as_str(), 8),
        _ => (unsigned.as_str(), 10),
    };
    let magnitude = i64::from_str_radix(digits, radix).ok()?;
    Some(if text.starts_with('-') {
        -magnitude
    } else {
        magnitude
    })
}
