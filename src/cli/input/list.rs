//! The items of a typed list, such as a `RayClusterList`.

use std::rc::Rc;

use super::tree::{Content, Field, Tree};

/// An item of a list. As in kubectl, one with neither `kind` nor `apiVersion` gets both from the list, since the
/// API server leaves them out.
pub fn typed_item(list: &Tree, item: &Rc<Tree>) -> Rc<Tree> {
    let has = |key| item.str_at(key).is_some_and(|text| !text.is_empty());
    let (Content::Map(fields), Some(list_kind)) = (&item.content, list.str_at("kind")) else {
        return Rc::clone(item);
    };
    if has("kind") || has("apiVersion") {
        return Rc::clone(item);
    }
    let kind = list_kind.strip_suffix("List").unwrap_or(list_kind);
    let api_version = list.str_at("apiVersion").unwrap_or_default();
    let mut fields = fields.clone();
    for (key, text) in [("kind", kind), ("apiVersion", api_version)] {
        let key_span = list.span_of(key);
        let value = Rc::new(Tree {
            span: key_span.clone(),
            content: Content::Scalar(text.into()),
        });
        fields.insert(key.to_owned(), Field { key_span, value });
    }
    Rc::new(Tree {
        span: item.span.clone(),
        content: Content::Map(fields),
    })
}
