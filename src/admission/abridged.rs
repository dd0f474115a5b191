//! Empties two lists in the text of a Pod's review, which would take much of the time to parse it.
//!
//! raymesh never reads `managedFields`, which is a third of the review and has very short tokens. It needs
//! the script of KubeRay's init container, which has over a hundred escapes, only if the Pod has a classic
//! sidecar.
//!
//! The lists are found by searching for byte markers. No marker can match inside a JSON string, since each
//! has an unescaped quote followed by a letter. JSON that is not formatted as the API server formats it is
//! left unchanged.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use memchr::memchr2;
use memchr::memmem::Finder;

use crate::ray::GCS_WAIT;

pub struct Abridged<'a> {
    pub original: &'a [u8],
    pub json: Cow<'a, [u8]>,
    /// The list that was taken out of the container [`GCS_WAIT`].
    pub gcs_wait_args: Option<&'a [u8]>,
}

impl<'a> Abridged<'a> {
    pub fn of(original: &'a [u8]) -> Self {
        let managed_fields = managed_fields(original);
        let args = gcs_wait_args(original, managed_fields.as_ref().map_or(0, |list| list.end));
        Self {
            original,
            json: emptied(original, [&managed_fields, &args]).map_or(Cow::Borrowed(original), Cow::Owned),
            gcs_wait_args: args.and_then(|list| original.get(list)),
        }
    }
}

/// Copies `json` with each of the `lists` replaced by `[]`, or returns `None` if there is no list. The lists
/// must be in the order in which they appear in the text.
fn emptied(json: &[u8], lists: [&Option<Range<usize>>; 2]) -> Option<Vec<u8>> {
    let lists = lists.into_iter().flatten();
    let removed = lists.clone().map(Range::len).reduce(usize::saturating_add)?;
    let (mut text, mut position) = (Vec::with_capacity(json.len() - removed + "[][]".len()), 0);
    for list in lists {
        text.extend_from_slice(json.get(position..list.start)?);
        text.extend_from_slice(b"[]");
        position = list.end;
    }
    text.extend_from_slice(json.get(position..)?);
    Some(text)
}

/// Finds the `managedFields` list, which is the last field of a Pod's metadata.
fn managed_fields(json: &[u8]) -> Option<Range<usize>> {
    static KEY: LazyLock<Finder> = LazyLock::new(|| Finder::new(br#","managedFields":"#));

    flat_list(json, KEY.find(json)? + KEY.needle().len(), br#"},"spec":"#)
}

/// Finds the `args` list of [`GCS_WAIT`], which lies between its `command` and its `env` or `envFrom`.
fn gcs_wait_args(json: &[u8], from: usize) -> Option<Range<usize>> {
    const KEY: &[u8] = br#"],"args":"#;
    static CONTAINER: LazyLock<Finder> =
        LazyLock::new(|| Finder::new(&format!(r#"{{"name":"{GCS_WAIT}","image":""#)).into_owned());

    let container = from + CONTAINER.find(json.get(from..)?)?;
    // If no closing brace comes before the key, the key belongs to this container.
    let key = container + memchr2(b']', b'}', json.get(container..)?)?;
    json.get(key..)?.starts_with(KEY).then(|| flat_list(json, key + KEY.len(), br#","env"#))?
}

/// The range of the list at `start`, if `next` follows it. The list must contain no other bracket, which
/// proves that its opening and closing brackets match.
fn flat_list(json: &[u8], start: usize, next: &[u8]) -> Option<Range<usize>> {
    let entries = json.get(start..)?.strip_prefix(b"[")?;
    let after = entries.get(memchr2(b'[', b']', entries)?..)?.strip_prefix(b"]")?;
    after.starts_with(next).then(|| start..json.len() - after.len())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;

    /// The fields are in the API server's order. `wait` is what follows the image of KubeRay's container.
    fn pod(annotation: &str, entries: &Value, wait: &str) -> String {
        let annotations = json!({annotation: annotation});
        let metadata = format!(r#"{{"annotations":{annotations},"managedFields":{entries}}}"#);
        let wait = format!(r#"{{"name":"wait-gcs-ready","image":"ray"{wait}}}"#);
        let other = r#"{"name":"other","image":"ray","command":["sh"],"args":["ls"],"env":[]}"#;
        format!(r#"{{"metadata":{metadata},"spec":{{"initContainers":[{wait},{other}]}}}}"#)
    }

    fn running(command: &Value, args: &Value) -> String {
        format!(r#","command":{command},"args":{args},"env":[]"#)
    }

    #[test]
    fn both_lists_go_and_the_rest_stays() {
        let entries = json!([{"manager": "kuberay", "fieldsV1": {r#"k:{"name":"ray"}"#: {}}}]);
        let (bash, script) = (json!(["bash", "-c"]), json!(["\n\techo \"GCS is ready.\""]));
        let text = pod("a", &entries, &running(&bash, &script));
        let abridged = Abridged::of(text.as_bytes());
        assert_eq!(abridged.json, pod("a", &json!([]), &running(&bash, &json!([]))).as_bytes());
        assert_eq!(abridged.gcs_wait_args, Some(script.to_string().as_bytes()));
    }

    #[test]
    fn the_next_containers_args_stay() {
        let text = pod("a", &json!([]), "");
        assert_eq!(Abridged::of(text.as_bytes()).json, text.as_bytes());
    }

    /// Pieces of the markers, and of JSON's own syntax.
    const LOOK_ALIKE: &str = concat!(
        r#"(,"managedFields":\[|\]\},"spec":|\{"name":"wait-gcs-ready","image":"|\],"args":\[|\],"env|"#,
        r#"[\[\]"\\,}]|spec|args|env){0,4}"#,
    );

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(2048))]

        #[test]
        fn no_text_of_a_tenants_changes_any_other_field(
            [annotation, key] in [LOOK_ALIKE; 2],
            [command, args] in [prop::collection::vec(LOOK_ALIKE, 0..3), prop::collection::vec(LOOK_ALIKE, 0..3)],
            is_nested: bool,
        ) {
            let entries = if is_nested { json!([{&key: {"a": {"b": []}, "spec": 1}}]) } else { json!([{&key: key}]) };
            let text = pod(&annotation, &entries, &running(&command.into(), &args.into()));
            let read = |json: &[u8]| {
                let mut pod: Value = serde_json::from_slice(json).unwrap();
                pod["metadata"]["managedFields"].take();
                pod
            };
            let abridged = Abridged::of(text.as_bytes());
            let mut restored = read(&abridged.json);
            if let Some(args) = abridged.gcs_wait_args {
                restored["spec"]["initContainers"][0]["args"] = serde_json::from_slice(args).unwrap();
            }
            prop_assert_eq!(restored, read(text.as_bytes()));
        }
    }
}
