//! Deserializers for the fields of a manifest.
//!
//! Lists and maps are bounded, because their items take far more memory than their text.

use std::marker::PhantomData;

use compact_str::CompactString;
use litemap::LiteMap;
use serde::de::{Error, MapAccess, SeqAccess, Unexpected, Visitor};
use serde::{Deserialize, Deserializer};

use super::scalar::Scalar;

const MAX_ITEMS: usize = 1000;

const MAX_KEYS: usize = 10_000;

pub fn short_list<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Vec<T>, D::Error> {
    struct Bounded<T>(PhantomData<T>);
    impl<'de, T: Deserialize<'de>> Visitor<'de> for Bounded<T> {
        type Value = Vec<T>;

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            write!(f, "a list of at most {MAX_ITEMS} items")
        }

        fn visit_unit<E>(self) -> Result<Self::Value, E> {
            Ok(Vec::new())
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
            let mut items = Vec::new();
            while let Some(item) = list.next_element()? {
                if items.len() == MAX_ITEMS {
                    return Err(Error::invalid_length(MAX_ITEMS + 1, &self));
                }
                items.push(item);
            }
            Ok(items)
        }
    }
    deserializer.deserialize_any(Bounded(PhantomData))
}

pub fn short_map<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<LiteMap<CompactString, T>, D::Error> {
    struct Bounded<T>(PhantomData<T>);
    impl<'de, T: Deserialize<'de>> Visitor<'de> for Bounded<T> {
        type Value = LiteMap<CompactString, T>;

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            write!(f, "a map of at most {MAX_KEYS} keys")
        }

        fn visit_unit<E>(self) -> Result<Self::Value, E> {
            Ok(LiteMap::new())
        }

        fn visit_map<A: MapAccess<'de>>(self, mut input: A) -> Result<Self::Value, A::Error> {
            let mut entries: Vec<(CompactString, T)> = Vec::new();
            while let Some(entry) = input.next_entry()? {
                if entries.len() == MAX_KEYS {
                    return Err(Error::invalid_length(MAX_KEYS + 1, &self));
                }
                entries.push(entry);
            }
            // The API server sorts the keys.
            if entries.is_sorted_by(|(first, _), (second, _)| first < second) {
                entries.shrink_to_fit();
                return Ok(LiteMap::from_sorted_store_unchecked(entries));
            }
            let mut map = LiteMap::with_capacity(entries.len());
            map.extend(entries);
            Ok(map)
        }
    }
    deserializer.deserialize_any(Bounded(PhantomData))
}

/// The list or map size limit that caused this error, if any. The message is matched because
/// serde's errors have no kinds.
pub fn exceeded_limit(error: &serde_json::Error) -> Option<String> {
    let message = error.to_string();
    let limits = [
        format!("at most {MAX_ITEMS} items"),
        format!("at most {MAX_KEYS} keys"),
    ];
    limits
        .into_iter()
        .find(|limit| message.starts_with("invalid length") && message.contains(limit))
}

/// Reads `null` as an absent field, as Kubernetes does.
pub fn nullable<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

/// Reads a count. A template placeholder, such as `$WORKERS`, is read as an absent count.
pub fn count_or_placeholder<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<i64>, D::Error> {
    match Option::deserialize(deserializer)? {
        None => Ok(None),
        Some(Scalar::Text(text)) if is_placeholder(&text) => Ok(None),
        Some(Scalar::Number(number)) if number.is_i64() => Ok(number.as_i64()),
        Some(other) => Err(Error::invalid_type(
            Unexpected::Other(&format!("`{other}`")),
            &"a whole number without quotes",
        )),
    }
}

/// Whether the text is a placeholder for envsubst, a template engine, sed or a person to replace.
fn is_placeholder(text: &str) -> bool {
    let is_in_capitals = text.contains(char::is_uppercase) && !text.contains(char::is_lowercase);
    is_in_capitals || text.contains(['$', '{', '<', '%', '@', '#']) || text.starts_with("__")
}
