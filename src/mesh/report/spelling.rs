//! Suggests the closest valid word for a misspelt one.

pub fn nearest(wrong: &str, right: impl IntoIterator<Item = &'static str>) -> &'static str {
    // Truncate the word: the edit distance takes time in proportion to its length, which the user
    // controls.
    let wrong: String = wrong.to_lowercase().chars().take(64).collect();
    let likeness =
        |word: &str| strsim::normalized_damerau_levenshtein(&wrong, &word.to_lowercase());
    right
        .into_iter()
        .max_by(|one, other| likeness(one).total_cmp(&likeness(other)))
        .unwrap_or_default()
}
