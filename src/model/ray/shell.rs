//! Just enough of the shell's grammar to split a script into commands and words.
//!
//! raymesh only ever inserts text into a script, so it needs byte positions and no syntax tree.
//! The reader takes any input, in one pass and without recursion.

use std::borrow::Cow;

/// The most words that are kept of one command, which bounds the memory that a script can take.
const MAX_WORDS: usize = 4096;

/// The initial capacity of a command's word list. It fits KubeRay's `ray start` without
/// reallocation.
const USUAL_WORDS: usize = 16;

/// One word of a command, as written.
#[derive(Clone, Copy, Debug)]
pub struct Word<'a> {
    raw: &'a str,
    start: usize,
}

/// Where in the script a character of a word's text came from.
#[derive(Clone, Copy, Debug)]
pub struct Origin {
    /// The position just after the character.
    pub end: usize,
    /// Whether a space inserted there would stay inside the word.
    pub quoted: bool,
}

impl<'a> Word<'a> {
    /// The position just after the word.
    pub fn end(&self) -> usize {
        self.start + self.raw.len()
    }

    /// The word without its quotes. Expansions stay as they were written.
    pub fn text(&self) -> Cow<'a, str> {
        if self
            .raw
            .bytes()
            .any(|byte| matches!(byte, b'\'' | b'"' | b'\\'))
        {
            self.characters().map(|(character, _)| character).collect()
        } else {
            Cow::Borrowed(self.raw)
        }
    }

    /// The characters of [`Self::text`], each with its origin.
    pub fn characters(&self) -> impl Iterator<Item = (char, Origin)> + use<'a> {
        let start = self.start;
        let mut characters = self.raw.char_indices().peekable();
        let mut quote = None;
        std::iter::from_fn(move || {
            loop {
                let (mut index, mut character) = characters.next()?;
                match (quote, character) {
                    (None, '\'' | '"') => {
                        quote = Some(character);
                        continue;
                    }
                    (Some(open), _) if open == character => {
                        quote = None;
                        continue;
                    }
                    (None | Some('"'), '\\') => {
                        let escapes = |&(_, next): &(usize, char)| {
                            quote.is_none() || "$`\"\\\n".contains(next)
                        };
                        match characters.next_if(escapes) {
                            Some((_, '\n')) => continue,
                            Some(escaped) => (index, character) = escaped,
                            None => {}
                        }
                    }
                    _ => {}
                }
                let end = start + index + character.len_utf8();
                return Some((
                    character,
                    Origin {
                        end,
                        quoted: quote.is_some(),
                    },
                ));
            }
        })
    }
}

/// The simple commands of a script, without comments, redirections and here-documents.
pub fn commands(script: &str) -> impl Iterator<Item = Vec<Word<'_>>> {
    let mut tokenizer = Tokenizer {
        script,
        position: 0,
        here_documents: Vec::new(),
    };
    std::iter::from_fn(move || tokenizer.command())
}

struct Tokenizer<'a> {
    script: &'a str,
    position: usize,
    /// The end markers of the here-documents that start on the next line.
    here_documents: Vec<Cow<'a, str>>,
}

impl<'a> Tokenizer<'a> {
    fn rest(&self) -> &'a [u8] {
        self.script
            .as_bytes()
            .get(self.position..)
            .unwrap_or_default()
    }

    fn advance(&mut self, bytes: usize) {
        self.position = self.script.len().min(self.position + bytes);
    }

    fn skip_while(&mut self, wanted: impl Fn(u8) -> bool) -> &'a [u8] {
        let rest = self.rest();
        let (skipped, _) = rest.split_at(rest.iter().take_while(|&&byte| wanted(byte)).count());
        self.advance(skipped.len());
        skipped
    }

    fn command(&mut self) -> Option<Vec<Word<'a>>> {
        let mut words = Vec::with_capacity(USUAL_WORDS);
        loop {
            match self.rest() {
                [] => return (!words.is_empty()).then_some(words),
                [b' ' | b'\t', ..] => self.advance(1),
                [b'\\', b'\n', ..] => self.advance(2),
                [b'#', ..] => {
                    self.skip_while(|byte| byte != b'\n');
                }
                [b'<' | b'>', ..] | [b'&', b'>', ..] => self.redirection()?,
                [separator @ (b'\n' | b';' | b'&' | b'|' | b'(' | b')'), ..] => {
                    self.advance(1);
                    if *separator == b'\n' {
                        self.skip_here_documents();
                    }
                    if !words.is_empty() {
                        return Some(words);
                    }
                }
                _ => {
                    let word = self.word()?;
                    let is_descriptor = matches!(self.rest(), [b'<' | b'>', ..])
                        && word.raw.bytes().all(|byte| byte.is_ascii_digit());
                    if !is_descriptor && words.len() < MAX_WORDS {
                        words.push(word);
                    }
                }
            }
        }
    }

    fn redirection(&mut self) -> Option<()> {
        let is_here_document = self.skip_while(|byte| b"<>&|".contains(&byte)) == b"<<";
        if is_here_document && self.rest().starts_with(b"-") {
            self.advance(1);
        }
        self.skip_while(|byte| byte == b' ' || byte == b'\t');
        let target = self.word()?;
        if is_here_document {
            self.here_documents.push(target.text());
        }
        Some(())
    }

    fn skip_here_documents(&mut self) {
        for marker in std::mem::take(&mut self.here_documents) {
            while !self.rest().is_empty() {
                self.skip_while(|byte| byte == b'\t');
                let line = self.skip_while(|byte| byte != b'\n');
                self.advance(1);
                if line == marker.as_bytes() {
                    break;
                }
            }
        }
    }

    /// Reads one word. Returns `None` if a quote or an expansion is never closed, because the shell
    /// would not run such a command.
    fn word(&mut self) -> Option<Word<'a>> {
        /// Stands for the quote that ends `$'…'`, inside which a backslash still escapes.
        const END_OF_ANSI_C: u8 = b'$';

        let start = self.position;
        // The byte that closes each open quote or expansion, innermost last.
        let mut closers = Vec::new();
        loop {
            // Skip the bytes that are special in no context. They make up most of a script.
            self.skip_while(|byte| {
                byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'.' | b'=')
            });
            let closer = closers.last().copied();
            let mut length = 1;
            match (closer, self.rest()) {
                (_, []) => break,
                (None, [byte, ..]) if b" \t\n;&|()<>".contains(byte) => break,
                (Some(b'\'' | END_OF_ANSI_C), [b'\'', ..]) => {
                    closers.pop();
                }
                (Some(b'\''), _) => {}
                (_, [b'\\', ..]) => length = 2,
                (Some(END_OF_ANSI_C), _) => {}
                (Some(closer), [byte, ..]) if closer == *byte => {
                    closers.pop();
                }
                (Some(b'`'), _) => {}
                (_, [b'$', open @ (b'(' | b'{'), ..]) => {
                    closers.push(if *open == b'(' { b')' } else { b'}' });
                    length = 2;
                }
                (_, [b'`', ..]) => closers.push(b'`'),
                (Some(b'"'), _) => {}
                (_, [b'$', b'\'', ..]) => {
                    closers.push(END_OF_ANSI_C);
                    length = 2;
                }
                (_, [quote @ (b'\'' | b'"'), ..]) => closers.push(*quote),
                (Some(b')'), [b'(', ..]) => closers.push(b')'),
                _ => {}
            }
            self.advance(length);
        }
        // Words start and end at ASCII bytes, so this never splits a character.
        closers.is_empty().then_some(Word {
            raw: self.script.get(start..self.position)?,
            start,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(script: &str) -> Vec<String> {
        commands(script)
            .map(|words| words.iter().map(Word::text).collect::<Vec<_>>().join("·"))
            .collect()
    }

    #[test]
    fn separators_end_commands_unless_quoted() {
        assert_eq!(
            split("a 1; b 'x; y' && (c \"|\" | d) &\ne"),
            ["a·1", "b·x; y", "c·|", "d", "e"]
        );
    }

    #[test]
    fn an_expansion_is_part_of_its_word() {
        assert_eq!(
            split("a --x=$(b | c $((1+2))).d ${e:-f g} `h; i`"),
            ["a·--x=$(b | c $((1+2))).d·${e:-f g}·`h; i`"]
        );
    }

    #[test]
    fn comments_redirections_and_here_documents_are_dropped() {
        let script = "a#b 2>&1 >out c # it's\ncat <<-'END' d\n\tx; y\n\tEND\ne \\\n f <<< g";
        assert_eq!(split(script), ["a#b·c", "cat·d", "e·f"]);
    }

    #[test]
    fn escapes_follow_the_kind_of_quote() {
        assert_eq!(split(r#"a\ b "c\"\d" 'e\' é\é"#), [r#"a b·c"\d·e\·éé"#]);
        assert_eq!(split(r"a $'it\'s; one'; b").len(), 2);
    }

    #[test]
    fn a_command_with_an_open_quote_is_none() {
        assert_eq!(split("a; ray start' b; c"), ["a"]);
        assert_eq!(split("a \\"), ["a·\\"]);
    }
}
