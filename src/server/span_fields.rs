//! Writes a span's fields as a JSON object, ready for any line that is logged within it.
//!
//! Every request has a span, and few log a line. tracing-subscriber's own formatter first builds a map of
//! values, which would slow every Pod's admission.

use std::fmt;

use tracing::field::{Field, Visit};
use tracing_subscriber::field::RecordFields;
use tracing_subscriber::fmt::FormatFields;
use tracing_subscriber::fmt::format::Writer;

/// The initial capacity, which fits the fields that identify a request's object.
const USUAL_BYTES: usize = 256;

/// A field formatter that writes each value as a string. A span must get all its fields when it is created.
pub struct SpanFields;

impl<'writer> FormatFields<'writer> for SpanFields {
    fn format_fields<R: RecordFields>(&self, mut writer: Writer<'writer>, fields: R) -> fmt::Result {
        let mut object = JsonObject(Vec::with_capacity(USUAL_BYTES));
        object.0.push(b'{');
        fields.record(&mut object);
        object.0.push(b'}');
        writer.write_str(&String::from_utf8_lossy(&object.0))
    }
}

struct JsonObject(Vec<u8>);

impl JsonObject {
    fn push_string(&mut self, text: &str) {
        // Writing a string to memory cannot fail.
        _ = serde_json::to_writer(&mut self.0, text);
    }
}

impl Visit for JsonObject {
    fn record_str(&mut self, field: &Field, value: &str) {
        if self.0 != b"{" {
            self.0.push(b',');
        }
        self.push_string(field.name());
        self.0.push(b':');
        self.push_string(value);
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}
