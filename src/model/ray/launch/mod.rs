//! How a container starts Ray: where its `ray start` is, and with which flags.

mod search;

use std::borrow::Cow;

use compact_str::CompactString;

use self::search::{Invocation, RAY_START, Spot, Target};
use crate::model::k8s::Container;
use crate::model::ray::flags::{Flag, Flags};

/// The command, the args and the environment variable that together decide what Ray's container
/// runs.
#[derive(Clone, Debug, PartialEq)]
pub struct StartCommand<'a> {
    pub command: Cow<'a, [CompactString]>,
    pub args: Cow<'a, [CompactString]>,
    /// The value of [`Self::VARIABLE`].
    pub generated: Cow<'a, str>,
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
#[derive(Clone, Debug, PartialEq)]
pub struct Launch {
    pub form: Form,
    /// The flags of each way in which Ray may be started. Never empty.
    branches: Vec<Flags>,
    /// The end of each `ray start` in the command and args, in order.
    spots: Vec<Spot>,
    /// Whether bash reads every `ray start` itself, and so would expand a variable in a flag.
    pub expands: bool,
}

impl<'a> StartCommand<'a> {
    /// The variable with KubeRay's generated `ray start`. KubeRay sets it only on Ray's
    /// container, and for every [`Form`].
    pub const VARIABLE: &'static str = search::GENERATED_COMMAND;

    /// The last command of a script that goes on to execute its own arguments.
    pub const HAND_OVER: &'static str = search::HAND_OVER;

    pub fn of(container: &'a Container) -> Self {
        Self {
            command: Cow::Borrowed(&container.command),
            args: Cow::Borrowed(&container.args),
            generated: container
                .env_literal(Self::VARIABLE)
                .unwrap_or_default()
                .into(),
        }
    }

    pub fn read(&self) -> Launch {
        let words: Vec<&str> = self
            .command
            .iter()
            .chain(&*self.args)
            .map(CompactString::as_str)
            .collect();
        let mut invocations = search::in_container(&words, self.command.is_empty());
        let generated_flags = search::flags_of(&self.generated);

        let generated_spot = self.generated_spot(&words);
        if let Some(spot) = generated_spot
            && invocations.iter().all(|found| found.spot() != Some(spot))
        {
            // KubeRay joins the user's words unquoted, which can hide its own command from the
            // search.
            invocations.push(Invocation {
                target: Target::At(spot),
                flags: generated_flags.clone(),
                expands: true,
            });
        }

        let spots: Vec<Spot> = invocations.iter().filter_map(Invocation::spot).collect();
        let form = match spots.first() {
            Some(&first) if Some(first) == generated_spot => Form::Generated,
            Some(_) => Form::Written,
            None if !invocations.is_empty()
                || words.iter().any(|word| word.contains(Self::VARIABLE)) =>
            {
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
                Target::Variable => generated_flags.clone().followed_by(&found.flags),
            })
            .collect();
        if branches.is_empty() {
            branches.push(generated_flags);
        }
        Launch {
            form,
            branches,
            spots,
            expands,
        }
    }

    /// The position of KubeRay's generated command, if it ends the last word. Every KubeRay
    /// version puts it there, and a wrapper only adds words before it.
    fn generated_spot(&self, words: &[&str]) -> Option<Spot> {
        let (script, earlier) = words.split_last()?;
        let before = script.strip_suffix(&*self.generated)?;
        let starts_a_command =
            before.is_empty() || before.trim_end_matches(' ').ends_with([';', '&']);
        if !starts_a_command || !self.generated.starts_with(RAY_START) {
            return None;
        }
        Some(Spot {
            word: earlier.len(),
            offset: Some(before.len() + RAY_START.len()),
        })
    }

    /// Whether the text of the command or args has `words` right after a `ray start`, as
    /// [`Self::with`] puts them into a script.
    pub fn has_inserted(&self, words: &[String]) -> bool {
        let inserted = RAY_START.to_owned() + &spaced(words);
        let text = [self.command.join(" "), self.args.join(" ")].join(" ");
        !words.is_empty() && text.contains(&inserted)
    }

    /// This command with `words` inserted right after each `ray start`, so that the user's flags
    /// come later and still win. `launch` is the result of [`Self::read`].
    pub fn with(&self, launch: &Launch, words: &[String]) -> Self {
        let text = spaced(words);
        self.edited(
            launch,
            |list, index| {
                list.splice(index..index, words.iter().map(CompactString::from));
            },
            |before, after| [before, &text, after].concat(),
        )
    }

    /// Undoes [`Self::with`], wherever the inserted words are still in place.
    pub fn without(&self, words: &[String]) -> Self {
        let text = spaced(words);
        self.edited(
            &self.read(),
            |list, index| {
                if list
                    .get(index..)
                    .is_some_and(|tail| tail.iter().take(words.len()).eq(words))
                {
                    list.drain(index..index + words.len());
                }
            },
            |before, after| [before, after.strip_prefix(&text).unwrap_or(after)].concat(),
        )
    }

    /// Changes what follows each `ray start`: a list of words in exec form, or else text.
    /// `edit_text` is given the text up to there, and the rest.
    fn edited(
        &self,
        launch: &Launch,
        edit_words: impl Fn(&mut Vec<CompactString>, usize),
        edit_text: impl Fn(&str, &str) -> String,
    ) -> Self {
        let mut edited = self.clone();
        // Edit from last to first, so that no edit shifts a position that is still to be edited.
        for spot in launch.spots.iter().rev() {
            let (list, index) = match spot.word.checked_sub(self.command.len()) {
                Some(index) => (edited.args.to_mut(), index),
                None => (edited.command.to_mut(), spot.word),
            };
            match (spot.offset, list.get_mut(index)) {
                (Some(offset), Some(script)) => {
                    if let Some((before, after)) = script.split_at_checked(offset) {
                        *script = edit_text(before, after).into();
                    }
                }
                (None, Some(_)) => edit_words(list, index + 1),
                (_, None) => {}
            }
        }
        if let Some(after) = self.generated.strip_prefix(RAY_START) {
            edited.generated = edit_text(RAY_START, after).into();
        }
        edited
    }
}

impl Launch {
    /// The node's flags. Where several `ray start` commands set a flag differently, the first wins.
    pub fn flags(&self) -> Flags {
        let mut last_first = self.branches.iter().rev();
        let last = last_first.next().cloned().unwrap_or_default();
        last_first.fold(last, Flags::followed_by)
    }

    /// Whether Ray gets this flag whichever `ray start` runs.
    pub fn always_sets(&self, flag: Flag) -> bool {
        self.branches.iter().all(|flags| flags.has(flag))
    }
}

/// The words, with a space before each.
fn spaced(words: &[String]) -> String {
    words.iter().flat_map(|word| [" ", word]).collect()
}
