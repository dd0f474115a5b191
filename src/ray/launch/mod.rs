//! How a container starts Ray: where its `ray start` is, and with which flags.

mod search;

use std::cell::LazyCell;

use compact_str::CompactString;

use self::search::{Invocation, Spot, Target};
use super::{Flag, Flags};
use crate::k8s::Container;

/// The words and the one variable that together decide what Ray's container runs.
#[derive(Clone, Debug, PartialEq)]
pub struct StartCommand {
    pub command: Vec<CompactString>,
    pub args: Vec<CompactString>,
    /// The value of [`Self::VARIABLE`].
    pub generated: CompactString,
}

/// Who wrote the `ray start` that runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// KubeRay, from `rayStartParams`, perhaps after a command of the user's.
    Generated,
    /// KubeRay, but the user's command runs it through the variable.
    ThroughVariable,
    /// The user.
    Written,
    /// It is not in the manifest. A script in the image may run the variable.
    NotFound,
    /// The command has the words `ray start`, but not as a command that raymesh can edit.
    NotEditable,
}

/// What reading a [`StartCommand`] showed.
#[derive(Clone, Debug)]
pub struct Launch {
    pub form: Form,
    /// The flags of each way in which Ray may be started. Never empty.
    branches: Vec<Flags>,
    /// The end of each `ray start` in the command and args, in order.
    spots: Vec<Spot>,
    /// Whether bash reads every `ray start` itself, and so would expand a variable in a flag.
    pub expands: bool,
}

const RAY_START: &str = "ray start";

impl StartCommand {
    /// KubeRay gives this to Ray's container alone, in every form of command.
    pub const VARIABLE: &str = search::GENERATED_COMMAND;

    /// How a script ends that goes on to run its own arguments.
    pub const HAND_OVER: &str = search::HAND_OVER;

    pub fn of(container: &Container) -> Self {
        Self {
            command: container.command.clone(),
            args: container.args.clone(),
            generated: container.env_literal(Self::VARIABLE).unwrap_or_default().into(),
        }
    }

    pub fn read(&self) -> Launch {
        let words: Vec<&str> = self.command.iter().chain(&self.args).map(CompactString::as_str).collect();
        let mut invocations = search::in_container(&words, self.command.is_empty());
        // Mostly the script holds the same text, and then it is not read twice.
        let generated_flags = LazyCell::new(|| search::flags_of(&self.generated));

        let generated_spot = self.generated_spot();
        if let Some(spot) =
            generated_spot.filter(|&spot| invocations.iter().all(|found| found.spot() != Some(spot)))
        {
            // KubeRay joins the user's words unquoted, which can hide its own command from the search.
            invocations.push(Invocation {
                target: Target::At(spot),
                flags: Flags::clone(&generated_flags),
                expands: true,
            });
        }

        let spots: Vec<Spot> = invocations.iter().filter_map(Invocation::spot).collect();
        let form = match spots.first() {
            Some(&first) if Some(first) == generated_spot => Form::Generated,
            Some(_) => Form::Written,
            None if !invocations.is_empty() || words.iter().any(|word| word.contains(Self::VARIABLE)) => {
                Form::ThroughVariable
            }
            None if words.join(" ").contains(RAY_START) => Form::NotEditable,
            None => Form::NotFound,
        };
        let expands = !invocations.is_empty() && invocations.iter().all(|found| found.expands);
        let mut branches: Vec<Flags> = invocations
            .into_iter()
            .map(|found| match found.target {
                Target::At(_) => found.flags,
                Target::Variable => Flags::clone(&generated_flags).then(&found.flags),
            })
            .collect();
        if branches.is_empty() {
            branches.push(Flags::clone(&generated_flags));
        }
        Launch { form, branches, spots, expands }
    }

    /// Where KubeRay's own command is, if it ends the script. That holds in every KubeRay version.
    fn generated_spot(&self) -> Option<Spot> {
        let [script] = self.args.as_slice() else { return None };
        let is_between_commands = |before: &&str| before.trim_end_matches(' ').ends_with([';', '&']);
        let before = script
            .strip_suffix(self.generated.as_str())
            .filter(|before| before.is_empty() || is_between_commands(before))?;
        let offset = before.len() + RAY_START.len();
        self.generated
            .starts_with(RAY_START)
            .then_some(Spot { word: self.command.len(), offset: Some(offset) })
    }

    /// This command with `words` right after each `ray start`, where a later flag of the user's
    /// still wins. `launch` is what [`Self::read`] gave.
    pub fn with(&self, launch: &Launch, words: &[String]) -> Self {
        let text = spaced(words);
        self.edited(
            launch,
            |list, index| {
                list.splice(index..index, words.iter().map(CompactString::from));
            },
            |script, offset| script.insert_str(offset, &text),
        )
    }

    /// Undoes [`Self::with`], wherever the words still stand.
    pub fn without(&self, words: &[String]) -> Self {
        let text = spaced(words);
        self.edited(
            &self.read(),
            |list, index| {
                if list.get(index..).is_some_and(|tail| tail.iter().take(words.len()).eq(words)) {
                    list.drain(index..index + words.len());
                }
            },
            |script, offset| {
                if script.get(offset..).is_some_and(|tail| tail.starts_with(&text)) {
                    script.drain(offset..offset + text.len());
                }
            },
        )
    }

    /// Changes what follows each `ray start`: a list of words in exec form, or else text.
    fn edited(
        &self,
        launch: &Launch,
        edit_words: impl Fn(&mut Vec<CompactString>, usize),
        edit_text: impl Fn(&mut CompactString, usize),
    ) -> Self {
        let edit_at = |text: &mut CompactString, offset: usize| {
            if text.is_char_boundary(offset) {
                edit_text(text, offset);
            }
        };
        let mut edited = self.clone();
        // Last first, so that an edit moves no spot that is still to come.
        for spot in launch.spots.iter().rev() {
            let (list, index) = match spot.word.checked_sub(self.command.len()) {
                Some(index) => (&mut edited.args, index),
                None => (&mut edited.command, spot.word),
            };
            match (spot.offset, list.get_mut(index)) {
                (Some(offset), Some(script)) => edit_at(script, offset),
                (None, Some(_)) => edit_words(list, index + 1),
                (_, None) => {}
            }
        }
        if edited.generated.starts_with(RAY_START) {
            edit_at(&mut edited.generated, RAY_START.len());
        }
        edited
    }
}

impl Launch {
    /// The node's flags. Where branches differ, the first counts.
    pub fn flags(&self) -> Flags {
        let mut last_first = self.branches.iter().rev();
        let last = last_first.next().cloned().unwrap_or_default();
        last_first.fold(last, Flags::then)
    }

    /// Whether Ray gets this flag whichever `ray start` runs.
    pub fn always_sets(&self, flag: Flag) -> bool {
        self.branches.iter().all(|flags| flags.has(flag))
    }
}

fn spaced(words: &[String]) -> String {
    let mut text = String::with_capacity(words.iter().map(|word| word.len() + 1).sum());
    text.extend(words.iter().flat_map(|word| [" ", word]));
    text
}
