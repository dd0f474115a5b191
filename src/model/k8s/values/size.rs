//! Measures and cuts the values that an object's author can make as large as they like.

use compact_str::CompactString;
use get_size2::GetSize;
use litemap::LiteMap;

/// Longer than any valid name, or key or value of a label, so a text cut to it equals none of those.
pub const LONGEST_TEXT: usize = 320;

/// The entries that a cut map keeps.
const MOST_ENTRIES: usize = 64;

/// The parts of the keys that raymesh looks up in labels, the most important first.
const KEYS_READ: [&str; 5] = [
    "ray.io/",
    "raymesh.dev/",
    "istio",
    "kubernetes.io/",
    "k8s.io/",
];

/// Why raymesh has only a part of an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, GetSize)]
pub enum Unread {
    TooLarge,
    Undecodable,
}

/// The bytes that a map has on the heap.
pub fn of_map<K: GetSize, V: GetSize>(map: &LiteMap<K, V>) -> usize {
    map.iter()
        .map(|(key, value)| key.get_size() + value.get_size())
        .sum()
}

/// The start of a text, of at most [`LONGEST_TEXT`] bytes.
pub fn cut_text(text: &str) -> &str {
    text.get(..text.floor_char_boundary(LONGEST_TEXT))
        .unwrap_or_default()
}

/// A few of a map's entries, with those that raymesh may look up first. A cut selector selects
/// everything that the whole one does.
pub fn cut_map(
    map: &LiteMap<CompactString, CompactString>,
) -> LiteMap<CompactString, CompactString> {
    let mut entries = Vec::from_iter(map);
    entries.sort_by_cached_key(|(key, _)| {
        KEYS_READ
            .iter()
            .take_while(|part| !key.contains(*part))
            .count()
    });
    entries
        .into_iter()
        .take(MOST_ENTRIES)
        .map(|(key, value)| (cut_text(key).into(), cut_text(value).into()))
        .collect()
}

/// Frees a map's spare capacity, which it keeps even when it is emptied.
pub fn shrink<K, V>(map: &mut LiteMap<K, V>) {
    let mut entries = std::mem::take(map).into_tuple_vec();
    entries.shrink_to_fit();
    *map = LiteMap::from_sorted_store_unchecked(entries);
}
