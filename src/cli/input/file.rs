//! Reads a file's text, and locates positions in it.

use std::io::Read;
use std::ops::Range;
use std::path::Path;

const MAX_BYTES: u64 = 64 << 20;

/// How many bytes of a line an excerpt shows on each side of a position. A JSON file can be a single line.
const CONTEXT: usize = 160;

/// Why something could not be read.
#[derive(Debug, thiserror::Error)]
#[error("cannot read {file}{}: {cause}", place.as_ref().map(|place| format!(", line {}", place.line)).unwrap_or_default())]
pub struct Fault {
    pub(super) file: String,
    pub place: Option<Box<Place>>,
    pub(super) cause: String,
    /// Whether the fault only causes its file to be skipped, instead of failing the run.
    pub(super) is_tolerated: bool,
}

impl Fault {
    pub(super) fn of_whole(file: String, cause: &impl std::fmt::Display) -> Self {
        Self { file, place: None, cause: cause.to_string(), is_tolerated: false }
    }
}

/// A file as it was read, which may not be a manifest at all.
pub struct Contents {
    name: String,
    pub text: String,
    is_cut_short: bool,
    /// Whether some bytes could not be decoded. The text has U+FFFD in their place.
    has_invalid_bytes: bool,
}

pub struct File {
    name: String,
    are_faults_tolerated: bool,
    pub text: String,
    line_starts: Vec<usize>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Place {
    pub file: String,
    /// The line number, counted from 1.
    pub line: usize,
    pub excerpt: String,
    /// The range to highlight, as byte offsets into the excerpt.
    pub columns: Range<usize>,
}

impl Contents {
    /// `-` is standard input.
    pub fn read(path: &Path) -> Result<Self, Fault> {
        let name = if path == "-" { "<stdin>".to_owned() } else { path.display().to_string() };
        let mut bytes = Vec::new();
        let mut read = |source: &mut dyn Read| source.take(MAX_BYTES + 1).read_to_end(&mut bytes);
        let length = if path == "-" {
            read(&mut std::io::stdin())
        } else {
            std::fs::File::open(path).and_then(|mut file| read(&mut file))
        };
        let length = length.map_err(|error| Fault::of_whole(name.clone(), &error))?;
        // A byte order mark switches the decoder to UTF-16, as it does in kubectl.
        let (text, _, has_invalid_bytes) = encoding_rs::UTF_8.decode(&bytes);
        Ok(Self { name, text: text.into_owned(), is_cut_short: length as u64 > MAX_BYTES, has_invalid_bytes })
    }
}

impl File {
    pub fn new(
        Contents { name, text, is_cut_short, has_invalid_bytes }: Contents,
        are_faults_tolerated: bool,
    ) -> Result<Self, Fault> {
        if is_cut_short {
            let cause = format!("it is larger than the limit of {} MiB", MAX_BYTES >> 20);
            return Err(Fault { is_tolerated: are_faults_tolerated, ..Fault::of_whole(name, &cause) });
        }
        // DOS ends a file with Ctrl-Z, and concatenated files may each start with a byte order mark.
        let text = text.trim_end_matches('\u{1a}').replace("\r\n", "\n").replace('\r', "\n");
        let text = text.replace("\n\u{feff}", "\n");
        let line_starts =
            [0].into_iter().chain(text.match_indices('\n').map(|(index, _)| index + 1)).collect();
        let file = Self { name, are_faults_tolerated, text, line_starts };
        if let Some(at) = file.text.find('\0') {
            let cause = "it has a NUL byte, so it is not text, or is UTF-32, or is UTF-16 without a byte order \
                mark; save it as UTF-8";
            return Err(file.fault(at..at, cause));
        }
        if has_invalid_bytes {
            let at = file.text.find(char::REPLACEMENT_CHARACTER).unwrap_or_default();
            return Err(
                file.fault(at..at, "it has bytes that are not valid UTF-8 or UTF-16; save it as UTF-8")
            );
        }
        Ok(file)
    }

    pub fn place(&self, span: Range<usize>) -> Place {
        let text = &self.text;
        let start = text.floor_char_boundary(span.start);
        let line = self.line_starts.partition_point(|&line_start| line_start <= start);
        let line_start = self.line_starts.get(line - 1).copied().unwrap_or_default();
        let line_end = self.line_starts.get(line).map_or(text.len(), |next| next - 1);
        let from = text.ceil_char_boundary(start.saturating_sub(CONTEXT).max(line_start));
        let to = text.floor_char_boundary((start + CONTEXT).min(line_end));
        let end = text.floor_char_boundary(span.end).clamp(start, to);
        Place {
            file: self.name.clone(),
            line,
            excerpt: text.get(from..to).unwrap_or_default().to_owned(),
            columns: start - from..end - from,
        }
    }

    pub fn fault(&self, span: Range<usize>, cause: &str) -> Fault {
        Fault {
            file: self.name.clone(),
            place: Some(Box::new(self.place(span))),
            cause: cause.to_owned(),
            is_tolerated: self.are_faults_tolerated,
        }
    }
}
