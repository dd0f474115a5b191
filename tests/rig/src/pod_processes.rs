//! A Pod's processes, and its Envoy above all, as the node's kernel sees them.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::cgroups::{MOUNT, is_v2};
use crate::objects::{name, text};
use crate::process::{self, clean};

/// The period of a cgroup's CPU quota, in microseconds.
const PERIOD: u32 = 100_000;

pub struct EnvoyProcess {
    /// Its folder in `/proc`.
    folder: PathBuf,
}

impl EnvoyProcess {
    #[track_caller]
    pub fn of(pod: &Value) -> Self {
        let folder = processes_of(pod).find(|it| read(it, "comm") == "envoy\n");
        Self {
            folder: folder.unwrap_or_else(|| panic!("{} runs no Envoy", name(pod))),
        }
    }

    fn workers(&self) -> Vec<PathBuf> {
        let threads = folders_in(&self.folder.join("task"));
        Vec::from_iter(threads.filter(|thread| read(thread, "comm").starts_with("wrk:")))
    }

    /// The CPU time that each worker thread has used.
    pub fn workers_seconds(&self) -> Vec<f64> {
        let nanoseconds = |thread: &PathBuf| first_number(&read(thread, "schedstat"));
        Vec::from_iter(self.workers().iter().map(|it| nanoseconds(it) / 1e9))
    }

    /// The same, since an earlier reading.
    pub fn workers_seconds_since(&self, earlier: &[f64]) -> Vec<f64> {
        let pairs = self.workers_seconds().into_iter().zip(earlier);
        Vec::from_iter(pairs.map(|(now, then)| now - then))
    }

    pub fn peak_mib(&self) -> f64 {
        let status = read(&self.folder, "status");
        first_number(status.split_once("VmHWM:").unwrap().1) / 1024.0
    }

    /// Gives each worker thread this many hundredths of a core, so that a thread is the bottleneck
    /// and the machine has cores to spare.
    pub fn cap_each_worker(&self, percent: u32) {
        let quota = (PERIOD / 100 * percent).to_string();
        let container = cgroup_of(&self.folder, "cpu").unwrap();
        for thread in self.workers() {
            let id = thread.file_name().unwrap().to_str().unwrap();
            let cgroup = container.join(id);
            fs::create_dir(&cgroup).unwrap();
            let settings: &[_] = if is_v2() {
                &[
                    ("cgroup.type", "threaded"),
                    ("../cgroup.subtree_control", "+cpu"),
                    ("cpu.max", &quota),
                    ("cgroup.threads", id),
                ]
            } else {
                &[("cpu.cfs_quota_us", quota.as_str()), ("tasks", id)]
            };
            for (file, value) in settings {
                fs::write(cgroup.join(file), value).unwrap();
            }
        }
    }

    /// Resets the connections from Envoy's Pod to this port. It needs `CONFIG_INET_DIAG_DESTROY`.
    pub fn reset_connections_to(&self, port: &str) {
        let network = format!("--net={}/ns/net", self.folder.display());
        let sockets = |options: &str| {
            let words = [
                &network,
                "ss",
                options,
                "state",
                "established",
                "dport",
                port,
            ];
            process::output(clean("nsenter").args(words)).unwrap()
        };
        sockets("-HtK");
        assert_eq!(sockets("-Ht"), "");
    }
}

/// Confines a Pod's containers to a range of cores, as if those were its machine.
pub fn pin(pod: &Value, cores: &Range<usize>) {
    let list = format!("{}-{}", cores.start, cores.end - 1);
    for cgroup in processes_of(pod).filter_map(|it| cgroup_of(&it, "cpuset")) {
        fs::write(cgroup.join("cpuset.cpus"), &list).unwrap();
    }
}

/// Their folders in `/proc`.
fn processes_of(pod: &Value) -> impl Iterator<Item = PathBuf> {
    let uid = text(&pod["metadata"]["uid"]);
    folders_in(Path::new("/proc")).filter(move |it| read(it, "cgroup").contains(uid))
}

fn cgroup_of(process: &Path, controller: &str) -> Option<PathBuf> {
    for line in read(process, "cgroup").lines() {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        if is_v2() || controllers.split(',').any(|name| name == controller) {
            return Some(format!("{MOUNT}/{controllers}{path}").into());
        }
    }
    None
}

fn folders_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder).unwrap();
    entries.map(|entry| entry.unwrap().path())
}

/// Empty for a process that has ended.
fn read(folder: &Path, file: &str) -> String {
    fs::read_to_string(folder.join(file)).unwrap_or_default()
}

fn first_number(text: &str) -> f64 {
    text.split_whitespace().next().unwrap().parse().unwrap()
}
