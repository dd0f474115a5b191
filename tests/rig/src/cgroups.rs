//! Cgroups for a sandbox that runs a kubelet: one below the caller's own in each hierarchy, so that
//! any limit on the tests also binds their Pods.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::eventually;

pub struct Cgroups(Vec<PathBuf>);

impl Cgroups {
    pub fn create(name: &str) -> Self {
        let mut created = Self(Vec::new());
        for line in fs::read_to_string("/proc/self/cgroup").unwrap().lines() {
            let [_, controllers, own] = line.splitn(3, ':').collect::<Vec<_>>()[..] else { continue };
            let hierarchy =
                if controllers.is_empty() { "unified" } else { controllers.trim_start_matches("name=") };
            let parent = PathBuf::from(format!("/sys/fs/cgroup/{hierarchy}{own}"));
            assert!(
                parent.exists(),
                "the node needs cgroup v1 hierarchies, and {} is missing",
                parent.display()
            );
            let child = parent.join(name);
            fs::create_dir(&child).unwrap();
            if controllers == "cpuset" {
                for file in ["cpuset.cpus", "cpuset.mems"] {
                    fs::write(child.join(file), fs::read(parent.join(file)).unwrap()).unwrap();
                }
            }
            created.0.push(child);
        }
        created
    }

    /// A command that enters them before it becomes `program`.
    pub fn command(&self, program: &Path) -> Command {
        let mut command = Command::new("sh");
        command.args([
            "-ec",
            r#"while [ "$1" != -- ]; do echo $$ > "$1/cgroup.procs"; shift; done; shift; exec "$@""#,
            "sh",
        ]);
        command.args(&self.0).arg("--").arg(program);
        command
    }
}

impl Drop for Cgroups {
    fn drop(&mut self) {
        for cgroup in &self.0 {
            eventually("the sandbox's processes to end", || {
                remove(cgroup).map_err(|error| error.to_string())
            });
        }
    }
}

fn remove(cgroup: &Path) -> std::io::Result<()> {
    for entry in fs::read_dir(cgroup)? {
        let path = entry?.path();
        if path.is_dir() {
            remove(&path)?;
        }
    }
    fs::remove_dir(cgroup)
}
