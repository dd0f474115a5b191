//! Reads JSON as the events of a YAML parser.
//!
//! That parser cannot read all JSON. It refuses long keys, some characters, and values that follow one another,
//! as `jq` and kubectl write them.

use serde_json::Deserializer;
use serde_json::value::RawValue;
use serde_saphyr::granit_parser::{Event, ScalarStyle, StructureStyle};

use super::tree::Span;

/// The parser's anchor id for a value without an anchor.
pub const NO_ANCHOR: usize = 0;

/// Whether the text is nothing but JSON objects and arrays.
pub fn is_json(text: &str) -> bool {
    let mut values = Deserializer::from_str(text).into_iter::<&RawValue>();
    values.all(|value| value.is_ok_and(|json| json.get().starts_with(['{', '['])))
}

/// The position of the first token at or after `from`, in a text that [`is_json`].
pub fn next_token(text: &str, from: usize) -> Option<Span> {
    let rest = text
        .get(from..)?
        .trim_start_matches([' ', '\t', '\n', '\r', ',', ':']);
    let length = if rest.starts_with(['{', '}', '[', ']']) {
        1
    } else {
        let mut scalars = Deserializer::from_str(rest).into_iter::<&RawValue>();
        scalars.next()?.ok()?.get().len()
    };
    let start = text.len() - rest.len();
    Some(start..start + length)
}

pub fn event(token: &str) -> Result<Event<'_>, String> {
    Ok(match token {
        "{" => Event::MappingStart(StructureStyle::Flow, NO_ANCHOR, None),
        "}" => Event::MappingEnd,
        "[" => Event::SequenceStart(StructureStyle::Flow, NO_ANCHOR, None),
        "]" => Event::SequenceEnd,
        _ if token.starts_with('"') => {
            let text: String = serde_json::from_str(token)
                .map_err(|_| "this string has an escape for half of a surrogate pair")?;
            Event::Scalar(text.into(), ScalarStyle::DoubleQuoted, NO_ANCHOR, None)
        }
        _ => Event::Scalar(token.into(), ScalarStyle::Plain, NO_ANCHOR, None),
    })
}
