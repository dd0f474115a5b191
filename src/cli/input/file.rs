//! Reads a file's text, and locates positions in it.

use std::fmt::{self, Display};
use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;

use super::tree::Span;

const MAX_BYTES: u64 = 64 << 20;

/// How many bytes of a line an excerpt shows on each side of a position. A JSON file can be a single line.
const EXCERPT_MARGIN: usize = 160;

/// Why something could not be read.
#[derive(Debug)]
pub struct Fault {
    pub(super) file: String,
    pub place: Option<Box<Place>>,
    cause: String,
    /// Whether the fault only causes its file to be skipped, instead of failing the run.
    pub(super) is_skippable: bool,
    /// The kind and the name of the object that holds the faulty one, if any does.
    pub(super) wrapper: Option<String>,
}

impl Fault {
    /// Marks a fault as that of a wrapped object. It fails no run, since the wrapper's controller may yet
    /// fill the object in.
    pub(super) fn inside(self, kind: &str, name: &str) -> Self {
        Self {
            is_skippable: true,
            wrapper: Some(format!("{kind} {name}")),
            ..self
        }
    }

    pub(super) fn without_place(file: String, cause: &impl Display) -> Self {
        Self {
            file,
            place: None,
            cause: cause.to_string(),
            is_skippable: false,
            wrapper: None,
        }
    }
}

impl Display for Fault {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self { file, cause, .. } = self;
        match &self.place {
            Some(place) => write!(
                formatter,
                "cannot read {file}, line {}: {cause}",
                place.line
            ),
            None => write!(formatter, "cannot read {file}: {cause}"),
        }
    }
}

impl std::error::Error for Fault {}

/// A file as it was read. Its text may be incomplete or damaged, and serves only to tell what it is about.
pub struct RawFile {
    name: String,
    pub text: String,
    is_too_large: bool,
    /// Whether some bytes could not be decoded. The text has U+FFFD in their place.
    has_invalid_bytes: bool,
}

/// A file of valid text, whose lines end in `\n`.
pub struct File {
    name: String,
    pub text: String,
    line_starts: Vec<usize>,
    /// Whether a fault in the file only causes it to be skipped.
    is_skippable: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    pub file: String,
    /// The line number, counted from 1.
    pub line: usize,
    pub excerpt: String,
    /// The range to highlight, as byte offsets into the excerpt.
    pub columns: Range<usize>,
}

impl RawFile {
    /// `-` is standard input.
    pub fn read(path: &Path) -> Result<Self, Fault> {
        let name = if path == "-" {
            "<stdin>".to_owned()
        } else {
            path.display().to_string()
        };
        let bytes = read_bytes(path).map_err(|error| Fault::without_place(name.clone(), &error))?;
        // A byte order mark switches the decoder to UTF-16, as it does in kubectl.
        let (text, _, has_invalid_bytes) = encoding_rs::UTF_8.decode(&bytes);
        let is_too_large = bytes.len() as u64 > MAX_BYTES;
        Ok(Self {
            name,
            text: text.into_owned(),
            is_too_large,
            has_invalid_bytes,
        })
    }
}

/// Reads at most one byte more than the limit.
fn read_bytes(path: &Path) -> io::Result<Vec<u8>> {
    let source: Box<dyn Read> = if path == "-" {
        Box::new(io::stdin())
    } else {
        Box::new(std::fs::File::open(path)?)
    };
    let mut bytes = Vec::new();
    source.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

impl File {
    pub fn new(raw: RawFile, is_skippable: bool) -> Result<Self, Fault> {
        let RawFile {
            name,
            text,
            is_too_large,
            has_invalid_bytes,
        } = raw;
        if is_too_large {
            let cause = format!("it is larger than the limit of {} MiB", MAX_BYTES >> 20);
            return Err(Fault {
                is_skippable,
                ..Fault::without_place(name, &cause)
            });
        }
        // DOS ends a file with Ctrl-Z, and concatenated files may each start with a byte order mark.
        let text = text
            .trim_end_matches('\u{1a}')
            .replace("\r\n", "\n")
            .replace('\r', "\n");
        let text = text.replace("\n\u{feff}", "\n");
        let mut line_starts = vec![0];
        line_starts.extend(text.match_indices('\n').map(|(index, _)| index + 1));
        let file = Self {
            name,
            text,
            line_starts,
            is_skippable,
        };
        if let Some(at) = file.text.find('\0') {
            let cause = "it has a NUL byte, so it is not text, or is UTF-32, or is UTF-16 without a byte order \
                mark; save it as UTF-8";
            return Err(file.fault(at..at, cause));
        }
        if has_invalid_bytes {
            let at = file
                .text
                .find(char::REPLACEMENT_CHARACTER)
                .unwrap_or_default();
            return Err(file.fault(
                at..at,
                "it has bytes that are not valid UTF-8 or UTF-16; save it as UTF-8",
            ));
        }
        Ok(file)
    }

    pub fn place(&self, span: Span) -> Place {
        let text = &self.text;
        let start = text.floor_char_boundary(span.start);
        let line = self
            .line_starts
            .partition_point(|&line_start| line_start <= start);
        let line_start = self.line_starts.get(line - 1).copied().unwrap_or_default();
        let line_end = self
            .line_starts
            .get(line)
            .map_or(text.len(), |next| next - 1);
        let from = text.ceil_char_boundary(start.saturating_sub(EXCERPT_MARGIN).max(line_start));
        let to = text.floor_char_boundary((start + EXCERPT_MARGIN).min(line_end));
        let end = text.floor_char_boundary(span.end).clamp(start, to);
        Place {
            file: self.name.clone(),
            line,
            excerpt: text.get(from..to).unwrap_or_default().to_owned(),
            columns: start - from..end - from,
        }
    }

    pub fn fault(&self, span: Span, cause: &str) -> Fault {
        Fault {
            file: self.name.clone(),
            place: Some(Box::new(self.place(span))),
            cause: cause.to_owned(),
            is_skippable: self.is_skippable,
            wrapper: None,
        }
    }
}
