//! Cgroups for a sandbox that runs a kubelet, and the cgroup namespace that has them as its root.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::eventually;

pub(crate) const MOUNT: &str = "/sys/fs/cgroup";

/// These are the controllers that the kubelet needs under cgroup v2. They include `cpuset` although
/// no Pod is pinned to a core, because the kubelet writes `cpuset.cpus` with the node's other limits.
const CONTROLLERS: [&str; 4] = ["cpu", "cpuset", "memory", "pids"];

/// A script that joins the cgroups before `--` and then becomes the command after it.
const JOIN: &str =
    r#"while [ "$1" != -- ]; do echo $$ > "$1/cgroup.procs"; shift; done; shift; exec "$@""#;

#[derive(Default)]
pub struct Cgroups {
    /// The sandbox's topmost cgroup in each hierarchy.
    roots: Vec<PathBuf>,
    /// Under cgroup v2 the sandbox's programs run here, because a cgroup that holds a process cannot
    /// hand controllers down to the Pods.
    leaf: Option<PathBuf>,
}

impl Cgroups {
    pub fn create(name: &str) -> Self {
        let memberships = fs::read_to_string("/proc/self/cgroup").unwrap();
        if is_v2() {
            Self::create_v2(name, &memberships)
        } else {
            Self::create_v1(name, &memberships)
        }
    }

    /// Makes one below the caller's own in each hierarchy, so that any limit on the tests also binds
    /// their Pods.
    fn create_v1(name: &str, memberships: &str) -> Self {
        let mut created = Self::default();
        for line in memberships.lines() {
            let [_, controllers, own] = line.splitn(3, ':').collect::<Vec<_>>()[..] else {
                continue;
            };
            let hierarchy = if controllers.is_empty() {
                "unified"
            } else {
                controllers.trim_start_matches("name=")
            };
            let parent = PathBuf::from(format!("{MOUNT}/{hierarchy}{own}"));
            assert!(
                parent.exists(),
                "the node needs cgroups, and {} is missing",
                parent.display()
            );
            let child = parent.join(name);
            created.add_root(&child);
            if controllers == "cpuset" {
                for file in ["cpuset.cpus", "cpuset.mems"] {
                    fs::write(child.join(file), fs::read(parent.join(file)).unwrap()).unwrap();
                }
            }
        }
        created
    }

    /// Makes one below the nearest cgroup that hands down the controllers. The caller's own cannot,
    /// as it holds processes, and those are not ours to move.
    fn create_v2(name: &str, memberships: &str) -> Self {
        let own = memberships
            .lines()
            .find_map(|line| line.strip_prefix("0::/"))
            .unwrap();
        let own = Path::new(MOUNT).join(own);
        let lineage = || {
            own.ancestors()
                .take_while(|cgroup| cgroup.starts_with(MOUNT))
        };
        let parent = lineage()
            .find(|cgroup| hands_down_controllers(cgroup))
            .unwrap_or_else(|| {
                enable_controllers_at_the_top();
                Path::new(MOUNT)
            });

        let mut created = Self::default();
        let root = parent.join(name);
        created.add_root(&root);
        // The cgroups that were skipped do not bind the sandbox, so it gets a copy of their
        // tightest memory limit.
        let passed_over = lineage().take_while(|cgroup| *cgroup != parent);
        if let Some(bytes) = passed_over.filter_map(memory_limit).min() {
            fs::write(root.join("memory.max"), bytes.to_string()).unwrap();
        }
        let leaf = root.join("node");
        fs::create_dir(&leaf).unwrap();
        created.leaf = Some(leaf);
        created
    }

    fn add_root(&mut self, cgroup: &Path) {
        fs::create_dir(cgroup)
            .unwrap_or_else(|error| panic!("cannot create {}: {error}", cgroup.display()));
        self.roots.push(cgroup.to_owned());
    }

    /// A command that enters the cgroups and their namespace, and then becomes `unshare`.
    pub fn command(&self, unshare: &Path) -> Command {
        let mut command = Command::new("sh");
        command
            .args(["-ec", JOIN, "sh"])
            .args(&self.roots)
            .arg("--");
        command.arg(unshare).arg("--cgroup");
        // The move to the leaf comes before the process namespace is made, since the `unshare` that
        // waits outside that namespace cannot be moved from within it.
        command
            .args(["sh", "-ec", JOIN, "sh"])
            .args(&self.leaf)
            .arg("--");
        command.arg(unshare);
        command
    }
}

impl Drop for Cgroups {
    fn drop(&mut self) {
        for cgroup in &self.roots {
            eventually("the sandbox's processes to end", || {
                remove(cgroup).map_err(|error| error.to_string())
            });
        }
    }
}

pub(crate) fn is_v2() -> bool {
    Path::new(MOUNT).join("cgroup.controllers").exists()
}

fn hands_down_controllers(cgroup: &Path) -> bool {
    let enabled = fs::read_to_string(cgroup.join("cgroup.subtree_control")).unwrap();
    CONTROLLERS.iter().all(|needed| {
        enabled
            .split_whitespace()
            .any(|controller| controller == *needed)
    })
}

/// The controllers stay enabled afterwards, because other cgroups may have come to rely on them.
fn enable_controllers_at_the_top() {
    let request = CONTROLLERS
        .map(|controller| format!("+{controller}"))
        .join(" ");
    if let Err(error) = fs::write(Path::new(MOUNT).join("cgroup.subtree_control"), &request) {
        panic!(
            "cannot write `{request}` to {MOUNT}/cgroup.subtree_control: {error}. In a container, \
             that cgroup must be writable, have these controllers and hold no process of its own"
        );
    }
}

/// There is none if the file says `max`, or is missing because the controller is off.
fn memory_limit(cgroup: &Path) -> Option<u64> {
    fs::read_to_string(cgroup.join("memory.max"))
        .ok()?
        .trim()
        .parse()
        .ok()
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
