//! References to container images.

/// The tag of an image from one of these repositories, under any registry or mirror.
pub fn tag_in<'a>(image: &'a str, repositories: &[&str]) -> Option<&'a str> {
    let (repository, tag) = image.split('@').next()?.rsplit_once(':')?;
    let is_among_them = repositories.iter().any(|known| {
        let registry = repository.strip_suffix(known);
        registry.is_some_and(|registry| registry.is_empty() || registry.ends_with('/'))
    });
    is_among_them.then_some(tag)
}
