//! Reads the command that KubeRay writes where the user gave none.
//!
//! Most Pods have it, and its words can be split at spaces. Anything else is left to the search, which
//! follows the shell's grammar and gives the same result at a higher cost.

use compact_str::CompactString;

use super::search::RAY_START;
use crate::ray::Flags;

const BASH_OPTIONS: [&str; 3] = ["-c", "-lc", "-cl"];

/// What KubeRay puts before `ray start`: the first since 1.7, and the second in earlier releases.
const PREFIXES: [&str; 2] = ["ulimit -n ${RAY_START_ULIMIT_OPEN_FILES:-65536}; ", "ulimit -n 65536; "];

/// The longest command for this fast path, far more than KubeRay's flags need. A longer command goes to the
/// search, which limits the number of words.
const MAX_BYTES: usize = 2048;

/// The flags of `generated`, if the container runs just that.
pub(super) fn flags(command: &[CompactString], args: &[CompactString], generated: &str) -> Option<Flags> {
    let ([shell, options, end_of_options], [script]) = (command, args) else { return None };
    let words = generated.strip_prefix(RAY_START)?.strip_prefix(' ')?;
    let is_stock = shell == "/bin/bash"
        && BASH_OPTIONS.contains(&options.as_str())
        && end_of_options == "--"
        && PREFIXES.contains(&script.strip_suffix(generated)?)
        && words.len() <= MAX_BYTES
        && words.bytes().all(is_plain);
    is_stock.then(|| Flags::parse(words.split_ascii_whitespace()))
}

/// Whether the byte is a space, or means nothing special to a shell.
fn is_plain(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b' ' | b'-' | b'_' | b'=' | b'.' | b':' | b',' | b'/')
}
