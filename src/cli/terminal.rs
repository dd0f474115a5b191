//! Makes text from manifests and file names safe to print.

use std::fmt::Write;

/// Whether a terminal would obey this character, or reorder the text around it.
fn is_control(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn replacing(text: &str, is_kept: impl Fn(char) -> bool) -> String {
    text.chars()
        .map(|c| {
            if is_control(c) && !is_kept(c) {
                char::REPLACEMENT_CHARACTER
            } else {
                c
            }
        })
        .collect()
}

/// A line break goes too, since CI systems take commands from the start of a line.
pub fn line(text: &str) -> String {
    replacing(text, |character| character == '\t')
}

pub fn lines(text: &str) -> String {
    replacing(text, |character| matches!(character, '\t' | '\n'))
}

/// Pretty JSON with the same meaning. JSON itself requires an escape only below the space.
pub fn json(value: &serde_json::Value) -> String {
    let mut text = String::new();
    for character in format!("{value:#}\n").chars() {
        if is_control(character) && character != '\n' {
            _ = write!(text, "\\u{:04x}", u32::from(character));
        } else {
            text.push(character);
        }
    }
    text
}
