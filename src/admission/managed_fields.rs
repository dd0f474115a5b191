//! Empties `managedFields` in a review's text, before it is parsed.
//!
//! raymesh never reads them. They are a third of a Pod's review, in very short tokens, and a parser
//! pays for each token that it skips.

use std::borrow::Cow;
use std::sync::LazyLock;

use memchr::memchr2;
use memchr::memmem::Finder;

/// Neither of these can lie inside a JSON string, since each has a quote that is not escaped, and is
/// followed by a letter. The API server writes `managedFields` last in a Pod's metadata.
const START: &[u8] = br#","managedFields":["#;
const END: &[u8] = br#"]},"spec":"#;

/// Text that is written in any other way stays as it is.
pub fn emptied(json: &[u8]) -> Cow<'_, [u8]> {
    around_the_entries(json).map_or(Cow::Borrowed(json), |parts| parts.concat().into())
}

fn around_the_entries(json: &[u8]) -> Option<[&[u8]; 2]> {
    static FINDER: LazyLock<Finder> = LazyLock::new(|| Finder::new(START));

    let (before, rest) = json.split_at_checked(FINDER.find(json)? + START.len())?;
    // With no other bracket between them, `END` closes the list that `START` opens.
    let after = rest.get(memchr2(b'[', b']', rest)?..)?;
    after.starts_with(END).then_some([before, after])
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;

    fn pod(annotation: &str, entries: &Value) -> String {
        let annotations = json!({annotation: annotation});
        format!(
            r#"{{"metadata":{{"annotations":{annotations},"managedFields":{entries}}},"spec":{{"a":[]}}}}"#
        )
    }

    #[test]
    fn the_entries_go_and_the_rest_stays() {
        let entries = json!([{"manager": "kuberay", "fieldsV1": {r#"k:{"name":"ray"}"#: {}}}]);
        assert_eq!(emptied(pod("a", &entries).as_bytes()), pod("a", &json!([])).as_bytes());
    }

    /// Pieces of the text that is searched for, and of JSON's own syntax.
    const LOOK_ALIKE: &str = r#"(,"managedFields":\[|\]\},"spec":|[\[\]"\\,}]|spec){0,5}"#;

    proptest! {
        #[test]
        fn no_text_of_a_tenants_changes_any_other_field(annotation in LOOK_ALIKE, key in LOOK_ALIKE, is_nested: bool) {
            let entries = if is_nested { json!([{&key: {"a": {"b": []}, "spec": 1}}]) } else { json!([{&key: key}]) };
            let text = pod(&annotation, &entries);
            let read = |json: &[u8]| {
                let mut pod: Value = serde_json::from_slice(json).unwrap();
                pod["metadata"]["managedFields"].take();
                pod
            };
            prop_assert_eq!(read(&emptied(text.as_bytes())), read(text.as_bytes()));
        }
    }
}
