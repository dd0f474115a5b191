//! The manual: its links lead somewhere, and the README shows real output and tested commands.

use std::path::{Path, PathBuf};

use rig::generated::repository_file;
use rig::{Step, Terminal};

fn pages() -> Vec<PathBuf> {
    let files = ["", "docs"]
        .into_iter()
        .flat_map(|folder| repository_file(folder).read_dir().unwrap());
    files
        .map(|file| file.unwrap().path())
        .filter(|path| path.extension().is_some_and(|kind| kind == "md"))
        .collect()
}

/// Returns a page's lines, without its code blocks.
fn prose(page: &Path) -> String {
    std::fs::read_to_string(page)
        .unwrap()
        .split("\n```")
        .step_by(2)
        .collect()
}

/// Returns the anchor that a code host gives a heading.
fn anchor(heading: &str) -> String {
    let title = heading
        .trim_start_matches(['#', ' '])
        .to_lowercase()
        .replace(' ', "-");
    title
        .chars()
        .filter(|&character| character.is_alphanumeric() || "-_".contains(character))
        .collect()
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let mut broken = Vec::new();
    for page in pages() {
        let text = prose(&page);
        let links = text
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, fragment) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() {
                page.clone()
            } else {
                page.with_file_name(file)
            };
            let has_heading = || {
                prose(&target)
                    .lines()
                    .any(|line| line.starts_with('#') && anchor(line) == fragment)
            };
            if !(target.exists() && (fragment.is_empty() || has_heading())) {
                broken.push(format!("{}: {link}", page.file_name().unwrap().display()));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}

#[test]
fn the_readme_links_every_page() {
    let readme = prose(&repository_file("README.md"));
    for page in pages().iter().filter(|page| !page.ends_with("README.md")) {
        let name = page.file_name().unwrap().display();
        assert!(readme.contains(&format!("{name})")), "{name}");
    }
}

#[test]
fn the_readmes_output_is_what_its_commands_print() {
    for step in Step::of_page("README.md") {
        Terminal::without_cluster().run(&step);
    }
}

/// `tests/faults` runs the install page's commands on a real node.
#[test]
fn the_readme_installs_by_the_install_pages_commands() {
    let readme = std::fs::read_to_string(repository_file("README.md")).unwrap();
    for step in Step::under_heading("docs/install.md", "With Helm") {
        assert!(readme.contains(&step.command), "{}", step.command);
    }
}
