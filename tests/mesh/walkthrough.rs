//! The commands of `docs/walkthrough.md`, as they stand there.

use rig::{Sandbox, Step};

use crate::scene::Scene;

#[test]
fn each_command_does_what_the_page_shows() {
    Sandbox::node_test(|sandbox| {
        let (_scene, terminal) = Scene::for_the_walkthrough(sandbox);
        for step in Step::of_page("docs/walkthrough.md") {
            terminal.run(&step);
        }
    });
}
