//! Finds `ray start` in a container's words, through wrappers and nested shells.

use std::borrow::Cow;

use crate::model::ray::flags::{Flags, variable_name};
use crate::model::ray::shell;
use crate::model::ray::shell::Word;

/// The variable that holds KubeRay's own `ray start`.
pub(super) const GENERATED_COMMAND: &str = "KUBERAY_GEN_RAY_START_CMD";

pub(super) const RAY_START: &str = "ray start";

/// The last command of a script that goes on to execute its own arguments.
pub(super) const HAND_OVER: &str = r#"exec "$@""#;

/// The maximum depth of nested shells to search. Each level parses its text once more.
const MAX_NESTING: usize = 4;

/// The most `ray start` commands to find, which is more than any real script has. The limit keeps
/// the run time and the patch linear in the script's size.
const MAX_INVOCATIONS: usize = 8;

/// The most wrapper functions to track. Each word of a script is compared with each of them.
const MAX_WRAPPING_FUNCTIONS: usize = 16;

const SHELLS: [&str; 6] = ["bash", "sh", "dash", "ash", "ksh", "zsh"];

/// Words that may stand before a command's name.
const KEYWORDS: [&str; 9] = [
    "!", "{", "if", "then", "elif", "else", "while", "until", "do",
];

/// The words that stand for all of a script's arguments.
const ARGUMENTS: [&str; 4] = ["$@", "${@}", "$*", "${*}"];

/// Programs that run the rest of their arguments. In a script, any other program, `ssh` for one,
/// is not trusted to run a `ray start` that it is given.
const WRAPPERS: [&str; 25] = [
    "exec",
    "command",
    "time",
    "env",
    "nohup",
    "setsid",
    "nice",
    "ionice",
    "stdbuf",
    "timeout",
    "taskset",
    "numactl",
    "sudo",
    "gosu",
    "su-exec",
    "setpriv",
    "tini",
    "dumb-init",
    "uv",
    "poetry",
    "pipenv",
    "pixi",
    "conda",
    "mamba",
    "micromamba",
];

/// The position just after the `start` of a `ray start`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Spot {
    /// The index of the word in the container's command followed by its args.
    pub word: usize,
    /// The position within that word if it is a script; `None` if the word is `start` itself.
    pub offset: Option<usize>,
}

#[derive(Clone, Copy, Debug)]
pub enum Target<At> {
    At(At),
    /// The command is KubeRay's variable.
    Variable,
}

/// One way in which Ray is started. `At` is a [`Spot`], or a position in a script.
#[derive(Debug)]
pub struct Invocation<At = Spot> {
    pub target: Target<At>,
    /// The flags written after it.
    pub flags: Flags,
    pub expands: bool,
}

impl Invocation {
    pub fn spot(&self) -> Option<Spot> {
        match self.target {
            Target::At(spot) => Some(spot),
            Target::Variable => None,
        }
    }
}

impl<At> Invocation<At> {
    /// Maps the invocation's position to the enclosing script or container. Returns `None` if no
    /// flag can be inserted from that level.
    fn moved<To>(self, expands: bool, to: impl FnOnce(At) -> Option<To>) -> Option<Invocation<To>> {
        let target = match self.target {
            Target::At(at) => Target::At(to(at)?),
            Target::Variable => Target::Variable,
        };
        Some(Invocation {
            target,
            flags: self.flags,
            expands: expands && self.expands,
        })
    }
}

/// Searches a container's command and args. `image_entrypoint` means that they follow the image's
/// entry point, which raymesh cannot see.
///
/// Any program at their start counts as a wrapper. The container exists to run Ray, and webhooks
/// that inject secrets put their own programs there.
pub fn in_container(words: &[&str], image_entrypoint: bool) -> Vec<Invocation> {
    let texts: Vec<Cow<str>> = words.iter().copied().map(Cow::Borrowed).collect();
    let mut found = program(&texts, Start::Command, &[]);
    if found.is_none() && image_entrypoint {
        found = shell_of_image(&texts);
    }
    if found.is_none() {
        found = program(&texts, Start::AfterWrapper(0), &[]);
    }
    for _ in 0..MAX_NESTING {
        let (word, is_bash) = match found {
            Some(Program::RayStart { start }) => {
                let spot = Spot {
                    word: start,
                    offset: None,
                };
                return vec![invocation(Target::At(spot), &texts, start, false)];
            }
            Some(Program::Shell { script, is_bash }) => (script, is_bash),
            Some(Program::Variable { .. } | Program::Eval { .. }) | None => break,
        };
        let script = words.get(word).copied().unwrap_or_default();
        let spot = |at| {
            Some(Spot {
                word,
                offset: Some(at),
            })
        };
        let invocations: Vec<Invocation> = in_script(script, 0)
            .into_iter()
            .filter_map(|found| found.moved(is_bash, spot))
            .collect();
        let uses_arguments = ARGUMENTS.iter().any(|all| script.contains(all));
        if !invocations.is_empty() || !uses_arguments {
            return invocations;
        }
        found = program(&texts, Start::AfterWrapper(word + 1), &[]);
    }
    Vec::new()
}

/// Takes the image's entry point to be a shell, if `args` look like a shell's arguments.
fn shell_of_image(args: &[Cow<str>]) -> Option<Program> {
    let script = match args {
        [only] if only.contains(' ') => 0,
        _ => script_argument(args, 0)?,
    };
    Some(Program::Shell {
        script,
        is_bash: false,
    })
}

/// The flags of the first `ray start` in a script.
pub fn flags_of(script: &str) -> Flags {
    in_script(script, 0)
        .into_iter()
        .next()
        .map(|found| found.flags)
        .unwrap_or_default()
}

fn in_script(script: &str, nesting: usize) -> Vec<Invocation<usize>> {
    let mut functions = Functions::default();
    let in_command = |words: Vec<Word>| {
        let texts: Vec<Cow<str>> = words.iter().map(Word::text).collect();
        functions.follow(&texts, script.get(words.last()?.end()..)?);
        let found = match program(&texts, Start::Command, &functions.wrappers)? {
            Program::RayStart { start } => {
                vec![invocation(
                    Target::At(words.get(start)?.end()),
                    &texts,
                    start,
                    true,
                )]
            }
            Program::Variable { index } => vec![invocation(Target::Variable, &texts, index, false)],
            Program::Shell { script, .. } => in_nested_script(words.get(script..=script)?, nesting),
            Program::Eval { first } => in_nested_script(words.get(first..)?, nesting),
        };
        Some(found)
    };
    shell::commands(script)
        .filter_map(in_command)
        .flatten()
        .take(MAX_INVOCATIONS)
        .collect()
}

/// The functions that a script has defined so far.
#[derive(Default)]
struct Functions {
    latest: Option<String>,
    /// The functions that execute their arguments, such as a retry helper.
    wrappers: Vec<String>,
}

impl Functions {
    /// Records any function that the script's next command defines or shows to be a wrapper. `rest`
    /// is the text after the command.
    fn follow(&mut self, words: &[Cow<str>], rest: &str) {
        let has_parentheses = || rest.trim_start_matches(' ').starts_with("()");
        match words {
            [keyword, name, ..] if keyword == "function" => self.latest = Some(name.to_string()),
            [name] if has_parentheses() => self.latest = Some(name.to_string()),
            _ => {}
        }
        let is_arguments = |word: &Cow<str>| ARGUMENTS.contains(&word.as_ref());
        let runs_arguments = words.iter().position(is_arguments).is_some_and(|index| {
            let before = || words.iter().take(index).map(AsRef::as_ref);
            before()
                .next_back()
                .is_none_or(|word| KEYWORDS.contains(&word) || word == "eval")
                || before().any(|word| WRAPPERS.contains(&word))
        });
        if runs_arguments && self.wrappers.len() < MAX_WRAPPING_FUNCTIONS {
            self.wrappers.extend(self.latest.take());
        }
    }
}

/// Searches the nested script that `words` form once their quotes are removed.
fn in_nested_script(words: &[Word], nesting: usize) -> Vec<Invocation<usize>> {
    if nesting == MAX_NESTING {
        return Vec::new();
    }
    let script = words.iter().map(Word::text).collect::<Vec<_>>().join(" ");
    let outer_position = |position: usize| {
        let mut read = 0;
        for word in words {
            for (character, origin) in word.characters() {
                read += character.len_utf8();
                if read == position {
                    // `eval` joins its words, so there a space may also go between two of them.
                    let is_safe = origin.quoted || (words.len() > 1 && origin.end == word.end());
                    return is_safe.then_some(origin.end);
                }
            }
            read += 1;
        }
        None
    };
    in_script(&script, nesting + 1)
        .into_iter()
        .filter_map(|found| found.moved(false, outer_position))
        .collect()
}

fn invocation<At>(
    target: Target<At>,
    words: &[Cow<str>],
    last_of_name: usize,
    expands: bool,
) -> Invocation<At> {
    let flags = Flags::parse(words.iter().skip(last_of_name + 1).map(AsRef::as_ref));
    Invocation {
        target,
        flags,
        expands,
    }
}

/// What a simple command runs, if that can lead to Ray. The numbers are indices of its words.
enum Program {
    RayStart { start: usize },
    Variable { index: usize },
    Shell { script: usize, is_bash: bool },
    Eval { first: usize },
}

/// Where the search for a program starts.
#[derive(Clone, Copy)]
enum Start {
    Command,
    /// At this word, among the arguments of a wrapper.
    AfterWrapper(usize),
}

/// Identifies the program that a simple command runs. `functions` names the script's own wrappers.
fn program(words: &[Cow<str>], start: Start, functions: &[String]) -> Option<Program> {
    let (first, mut wrapped) = match start {
        Start::Command => (0, false),
        Start::AfterWrapper(first) => (first, true),
    };
    let mut rest = words.iter().enumerate().skip(first);
    while let Some((index, word)) = rest.next() {
        let name = word.rsplit('/').next().unwrap_or_default();
        match name {
            _ if is_assignment(word) || KEYWORDS.contains(&word.as_ref()) => {}
            _ if expands_generated_command(word) => {
                return Some(Program::Variable { index });
            }
            "ray" => match subcommand(words, index) {
                Some((start, "start")) => return Some(Program::RayStart { start }),
                // This `ray` is a wrapper's argument, like the first in
                // `conda run -n ray ray start`.
                _ if wrapped => {}
                _ => return None,
            },
            "eval" => return Some(Program::Eval { first: index + 1 }),
            "echo" | "printf" => return None,
            // This shell runs a file, or its name is the value of a wrapper's option.
            _ if wrapped && SHELLS.contains(&name) && !has_option_at(words, index + 1) => {}
            _ if SHELLS.contains(&name) => {
                let script = script_argument(words, index + 1)?;
                if !words.get(script)?.trim_end().ends_with(HAND_OVER) {
                    return Some(Program::Shell {
                        script,
                        is_bash: name == "bash",
                    });
                }
                // The command follows the script and its `$0`.
                rest.find(|&(index, _)| index > script);
            }
            _ if WRAPPERS.contains(&name) || functions.iter().any(|function| function == word) => {
                wrapped = true;
            }
            _ if wrapped => {}
            _ => return None,
        }
    }
    None
}

/// Whether the word at this index is an option of a shell.
fn has_option_at(words: &[Cow<str>], index: usize) -> bool {
    words
        .get(index)
        .is_some_and(|word| word != "--" && word.starts_with(['-', '+']))
}

/// Whether the word is KubeRay's variable, perhaps with an edit such as `${…/--block/}`.
fn expands_generated_command(word: &str) -> bool {
    let edit = word
        .strip_prefix("${")
        .and_then(|rest| rest.strip_prefix(GENERATED_COMMAND));
    variable_name(word) == Some(GENERATED_COMMAND)
        || edit.is_some_and(|edit| edit.starts_with(['/', '%', '#', ':']))
}

fn is_assignment(word: &str) -> bool {
    word.split_once('=').is_some_and(|(name, _)| {
        name.bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
    })
}

/// The subcommand of `ray` and its index, skipping the options `--logging-level` and
/// `--logging-format`.
fn subcommand<'a>(words: &'a [Cow<str>], ray: usize) -> Option<(usize, &'a str)> {
    let mut index = ray + 1;
    for _ in 0..2 {
        let word = words.get(index)?;
        if word.starts_with("--logging-") {
            index += if word.contains('=') { 1 } else { 2 };
        }
    }
    Some((index, words.get(index)?))
}

/// The index of a shell's `-c` script, if it has one. `first` is the index of the shell's first
/// option.
fn script_argument(words: &[Cow<str>], first: usize) -> Option<usize> {
    let mut has_c = false;
    let mut rest = words.iter().enumerate().skip(first);
    while let Some((index, word)) = rest.next() {
        if !word.starts_with(['-', '+']) {
            return has_c.then_some(index);
        }
        if !word.starts_with("--") {
            has_c |= word.contains('c');
            // Skip the argument of `-o`, as in `-euo pipefail`.
            if word.ends_with(['o', 'O']) {
                rest.next();
            }
        }
    }
    None
}
