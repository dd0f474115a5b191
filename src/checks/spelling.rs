//! What a user meant by a word that is wrong.

pub fn nearest(wrong: &str, right: impl IntoIterator<Item = &'static str>) -> &'static str {
    // The distance takes time in proportion to the length, which is the user's to choose.
    let wrong: String = wrong.to_lowercase().chars().take(64).collect();
    let likeness = |word: &str| strsim::normalized_damerau_levenshtein(&wrong, &word.to_lowercase());
    right.into_iter().max_by(|one, other| likeness(one).total_cmp(&likeness(other))).unwrap_or_default()
}
