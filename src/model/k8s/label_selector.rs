//! Label selectors, in the syntax of `kubectl --selector` or of a manifest.

use std::str::FromStr;

use serde::Deserialize;

use super::meta::Map;
use super::values::decode::{short_list, short_map};

/// The label that the API server gives every Namespace, and that a manifest in a file therefore lacks.
pub const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";

/// Requirements on labels, all of which must hold. With none, it selects everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(from = "Written")]
pub struct LabelSelector(Vec<Requirement>);

/// What is known of one of an object's labels.
#[derive(Clone, Copy)]
pub enum Label<'a> {
    Is(&'a str),
    Absent,
    Unknown,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Written {
    #[serde(deserialize_with = "short_map")]
    match_labels: Map,
    #[serde(deserialize_with = "short_list")]
    match_expressions: Vec<Expression>,
}

#[derive(Deserialize)]
struct Expression {
    key: String,
    operator: Operator,
    #[serde(default, deserialize_with = "short_list")]
    values: Vec<String>,
}

#[derive(Clone, Copy, Deserialize)]
enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Requirement {
    key: String,
    /// The label must have one of these values. `None` accepts any value.
    values: Option<Vec<String>>,
    /// Whether the test is inverted, as by `!key`, `!=` and `notin`. An absent label then passes.
    is_negated: bool,
}

impl LabelSelector {
    /// `label` looks up the value of one of the object's labels.
    pub fn matches<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.verdict(|key| label(key).map_or(Label::Absent, Label::Is)) == Some(true)
    }

    /// Whether it selects an object, or `None` if that depends on an unknown label.
    pub fn verdict<'a>(&self, label: impl Fn(&str) -> Label<'a>) -> Option<bool> {
        let mut verdict = Some(true);
        for requirement in &self.0 {
            let is_listed = match (label(&requirement.key), &requirement.values) {
                (Label::Unknown, _) => {
                    verdict = None;
                    continue;
                }
                (Label::Absent, _) => false,
                (Label::Is(_), None) => true,
                (Label::Is(value), Some(values)) => values.iter().any(|listed| listed == value),
            };
            if is_listed == requirement.is_negated {
                return Some(false);
            }
        }
        verdict
    }
}

impl From<Written> for LabelSelector {
    fn from(written: Written) -> Self {
        let mut requirements = Vec::new();
        for (key, value) in written.match_labels {
            requirements.push(Requirement {
                key: key.into(),
                values: Some(vec![value.into()]),
                is_negated: false,
            });
        }
        for Expression {
            key,
            operator,
            values,
        } in written.match_expressions
        {
            requirements.push(Requirement {
                key,
                values: matches!(operator, Operator::In | Operator::NotIn).then_some(values),
                is_negated: matches!(operator, Operator::NotIn | Operator::DoesNotExist),
            });
        }
        Self(requirements)
    }
}

impl FromStr for LabelSelector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.trim().is_empty() {
            return Ok(Self::default());
        }
        // A comma within parentheses separates values, and any other comma separates requirements.
        let mut is_in_parentheses = false;
        let parts = text.split(|character| {
            is_in_parentheses = character == '(' || (is_in_parentheses && character != ')');
            character == ',' && !is_in_parentheses
        });
        let parse = |part: &str| {
            Requirement::parse(part.trim()).ok_or_else(|| {
                format!(
                    "`{}` is none of key, !key, key=value, key!=value, key in (a,b) and key notin (a,b)",
                    part.trim()
                )
            })
        };
        parts.map(parse).collect::<Result<_, _>>().map(Self)
    }
}

impl Requirement {
    fn parse(text: &str) -> Option<Self> {
        if let Some(key) = text.strip_prefix('!') {
            return Self::checked(key, None, true);
        }
        if let Some((before, list)) = text.strip_suffix(')').and_then(|rest| rest.split_once('(')) {
            let values = Some(list.split(',').collect());
            return match Vec::from_iter(before.split_whitespace())[..] {
                [key, "in"] => Self::checked(key, values, false),
                [key, "notin"] => Self::checked(key, values, true),
                _ => None,
            };
        }
        for (operator, is_negated) in [("!=", true), ("==", false), ("=", false)] {
            if let Some((key, value)) = text.split_once(operator) {
                return Self::checked(key, Some(vec![value]), is_negated);
            }
        }
        Self::checked(text, None, false)
    }

    /// Returns `None` if the key or a value has a character that no label can have.
    fn checked(key: &str, values: Option<Vec<&str>>, is_negated: bool) -> Option<Self> {
        let key = key.trim().to_owned();
        let values =
            values.map(|values| Vec::from_iter(values.iter().map(|value| value.trim().to_owned())));
        let is_valid =
            is_label(&key, "") && values.iter().flatten().all(|value| is_label(&key, value));
        is_valid.then_some(Self {
            key,
            values,
            is_negated,
        })
    }
}

/// Whether the API server accepts a label with this key and this value.
pub fn is_label(key: &str, value: &str) -> bool {
    let is_word = |word: &str, longest: usize| {
        let is_letter_or_digit = |character: char| character.is_ascii_alphanumeric();
        word.len() <= longest
            && word.starts_with(is_letter_or_digit)
            && word.ends_with(is_letter_or_digit)
            && word
                .chars()
                .all(|c| is_letter_or_digit(c) || "-_.".contains(c))
    };
    let is_key = match key.split_once('/') {
        Some((prefix, name)) => is_word(prefix, 253) && is_word(name, 63),
        None => is_word(key, 63),
    };
    is_key && (value.is_empty() || is_word(value, 63))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_operator_means_what_it_does_to_kubernetes() {
        let labels = [("team", "ml"), ("example.com/empty", "")];
        let label = |key: &str| {
            labels
                .iter()
                .find(|(other, _)| *other == key)
                .map(|(_, value)| *value)
        };
        for (selector, expected) in [
            ("", true),
            ("team", true),
            ("!team", false),
            ("!tier", true),
            ("team=ml", true),
            ("team == web", false),
            ("team!=ml", false),
            ("tier!=gold", true),
            ("example.com/empty=", true),
            ("tier=", false),
            ("team in (web, ml)", true),
            ("team notin (web,ml)", false),
            ("tier notin(gold)", true),
            ("team in (web,ml), !tier,example.com/empty", true),
            ("team in (web,ml),tier", false),
        ] {
            assert_eq!(
                selector.parse::<LabelSelector>().unwrap().matches(label),
                expected,
                "{selector}"
            );
        }
    }

    #[test]
    fn a_malformed_selector_is_refused() {
        for selector in [
            "team=ml,",
            "=ml",
            "team: ml",
            "team in ml",
            "team in (ml",
            "team is (ml)",
            "!a=b",
            "a/b/c",
        ] {
            assert!(selector.parse::<LabelSelector>().is_err(), "{selector}");
        }
    }
}
