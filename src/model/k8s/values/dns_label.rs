//! Makes DNS labels out of names that may not be.
//!
//! Live Pods and Services carry these labels, so the output for a given input never changes.

const MAX_LENGTH: usize = 63;
const HASH_LENGTH: usize = 6;

/// The letters of a hash. It has no vowels, so that a hash spells no word, and no digits, so that a
/// hash does not look like a replica's index.
const ALPHABET: &[u8; 20] = b"bcdfghjklmnpqrstvwxz";

pub fn is_valid(label: &str) -> bool {
    (1..=MAX_LENGTH).contains(&label.len())
        && label
            .bytes()
            .all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-')
        && !label.starts_with('-')
        && !label.ends_with('-')
}

/// `<stem>-<suffix>` if that is valid, and else [`hashed`].
pub fn join(stem: &str, suffix: &str) -> String {
    let label = format!("{stem}-{suffix}");
    if is_valid(&label) {
        label
    } else {
        hashed(stem, suffix)
    }
}

/// `<stem>-<hash>-<suffix>`, with the stem sanitised and truncated. The hash distinguishes stems
/// that this makes equal. The label starts with a letter, as a Service's name must.
pub fn hashed(stem: &str, suffix: &str) -> String {
    let clean = |c: char| {
        if c.is_ascii_alphanumeric() {
            c.to_ascii_lowercase()
        } else {
            '-'
        }
    };
    let letter = if stem.starts_with(|c: char| c.is_ascii_alphabetic()) {
        ""
    } else {
        "r"
    };
    let room = MAX_LENGTH.saturating_sub(HASH_LENGTH + suffix.len() + 2);
    let cut: String = letter
        .chars()
        .chain(stem.chars().map(clean))
        .take(room)
        .collect();
    format!(
        "{}-{}-{suffix}",
        cut.trim_end_matches('-'),
        letters(stem, HASH_LENGTH)
    )
}

/// A hash of `text`, as `count` letters. It uses FNV-1a, because the standard library's hash may
/// change between Rust releases.
pub fn letters(text: &str, count: usize) -> String {
    let step = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3);
    let hash = text.bytes().fold(0xcbf2_9ce4_8422_2325, step);
    let base = ALPHABET.len() as u64;
    let digits =
        std::iter::successors(Some(hash), |rest| Some(rest / base)).map(|rest| rest % base);
    digits
        .filter_map(|digit| ALPHABET.get(usize::try_from(digit).ok()?))
        .take(count)
        .map(|&byte| char::from(byte))
        .collect()
}
