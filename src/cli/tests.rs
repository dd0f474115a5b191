//! Checks that `docs/flags.md` is what the commands' own definitions give, and rewrites it under `make generate`.

use clap::{Arg, Args, CommandFactory};

use super::Command;
use super::settings::SettingFlags;

const INTRODUCTION: &str = "# Commands and flags

<!-- Generated from src/cli by `make generate`. -->

A flag can also be set by its environment variable, and the flag wins. The chart sets the flags of `serve` from
[its values](values.md).
";

const SETTINGS: &str = "
## Settings

These flags change what raymesh plans. Give `check` and `render` the values that the server has. `doctor` reads them
from the server's Deployment, unless you give any.

";

fn page() -> String {
    let settings = SettingFlags::augment_args(clap::Command::new("settings"));
    let is_setting = |argument: &Arg| {
        settings
            .get_arguments()
            .any(|setting| setting.get_id() == argument.get_id())
    };
    let mut page = INTRODUCTION.to_owned();
    for command in Command::command().get_subcommands() {
        let mut paragraphs = vec![format!(
            "\n## `raymesh {}`\n\n{}.",
            command.get_name(),
            command.get_about().unwrap()
        )];
        if command.get_arguments().any(is_setting) {
            paragraphs[0] += " It also takes the [settings](#settings).";
        }
        paragraphs.extend(table(
            command
                .get_arguments()
                .filter(|argument| !is_setting(argument)),
        ));
        page += &(paragraphs.join("\n\n") + "\n");
    }
    format!(
        "{page}{SETTINGS}{}\n",
        table(settings.get_arguments()).unwrap()
    )
}

fn table<'a>(arguments: impl Iterator<Item = &'a Arg>) -> Option<String> {
    let rows = Vec::from_iter(arguments.map(row)).join("\n");
    (!rows.is_empty())
        .then(|| format!("| Argument | Variable | Default | Meaning |\n|---|---|---|---|\n{rows}"))
}

fn row(argument: &Arg) -> String {
    let id = argument.get_id().as_str();
    let mut words = Vec::from_iter(argument.get_short().map(|letter| format!("-{letter},")));
    words.extend(argument.get_long().map(|name| format!("--{name}")));
    if argument.get_action().takes_values() {
        let choices = Vec::from_iter(
            argument
                .get_possible_values()
                .iter()
                .map(|value| value.get_name().to_owned()),
        );
        let value_name = argument
            .get_value_names()
            .map_or(id.to_uppercase(), |names| names[0].to_string());
        words.push(if choices.is_empty() {
            value_name
        } else {
            choices.join("\\|")
        });
    }
    let variable = argument
        .get_env()
        .map(|name| format!("`{}`", name.display()))
        .unwrap_or_default();

    // A default that is no plain value is written at the end of the help.
    let help = argument
        .get_help()
        .unwrap_or_else(|| panic!("{id} has no help"))
        .to_string();
    let defaults = Vec::from_iter(
        argument
            .get_default_values()
            .iter()
            .map(|value| format!("`{}`", value.display())),
    );
    let (meaning, default) = match help.split_once(" [default: ") {
        Some((meaning, default)) => (meaning, default.trim_end_matches(']').to_owned()),
        None => (help.as_str(), defaults.join(", ")),
    };
    format!(
        "| `{}` | {variable} | {default} | {meaning} |",
        words.join(" ")
    )
}

#[test]
fn the_page_of_flags_is_current() {
    rig::generated::assert_current("docs/flags.md", &page());
}
