//! Namespaces of a scenario's own.
//!
//! The program runs itself again under `unshare`, as process 1 of a new process namespace. When that
//! ends, however it ends, the kernel ends everything else in the namespace.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use socket2::{Domain, Socket, Type};

use crate::cgroups::Cgroups;
use crate::tools::{self, KUBERNETES};

/// Set on the inner run, to its folder.
const INSIDE: &str = "RIG_SANDBOX";

/// A file in that folder, which the outer run keeps locked while it lives.
const LOCK: &str = "outer-run.lock";

#[derive(Clone, Copy, PartialEq)]
enum Reach {
    Network,
    Containers,
}

pub struct Sandbox {
    folder: PathBuf,
}

impl Sandbox {
    /// Runs the calling test's `scenario` in a sandbox.
    pub fn test(scenario: impl FnOnce(&Self)) {
        Self::enter_test(Reach::Network, scenario);
    }

    /// The same, with what a [`crate::Node`] needs. That takes root.
    pub fn node_test(scenario: impl FnOnce(&Self)) {
        Self::enter_test(Reach::Containers, scenario);
    }

    fn enter_test(reach: Reach, scenario: impl FnOnce(&Self)) {
        let thread = std::thread::current();
        let name = thread.name().expect("a test's thread has the test's name");
        Self::enter(name, &["--exact", name, "--nocapture"], reach, scenario);
    }

    /// Runs the calling program's `scenario` in a sandbox.
    pub fn program(scenario: impl FnOnce(&Self)) {
        Self::enter("program", &[], Reach::Network, scenario);
    }

    /// The same, for a program that is told by its one argument which part to run.
    pub fn part(name: &str, runs_containers: bool, scenario: impl FnOnce(&Self)) {
        Self::enter(
            name,
            &[name],
            if runs_containers {
                Reach::Containers
            } else {
                Reach::Network
            },
            scenario,
        );
    }

    fn enter(name: &str, arguments: &[&str], reach: Reach, scenario: impl FnOnce(&Self)) {
        if let Some(folder) = env::var_os(INSIDE) {
            end_with_the_outer_run(Path::new(&folder));
            bring_up_loopback();
            let sandbox = Self {
                folder: folder.into(),
            };
            scenario(&sandbox);
            sandbox.write("passed", "");
            return;
        }

        let prefix = format!("raymesh-{}-", name.replace("::", "-"));
        let folder = tempfile::Builder::new().prefix(&prefix).tempdir().unwrap();
        let unshare = tools::program(KUBERNETES, "unshare");
        let cgroups = (reach == Reach::Containers).then(|| {
            assert!(is_root(), "{name} runs containers, which takes root");
            Cgroups::create(folder.path().file_name().unwrap().to_str().unwrap())
        });
        let mut command = cgroups.as_ref().map_or_else(
            || Command::new(&unshare),
            |cgroups| cgroups.command(&unshare),
        );
        if cgroups.is_some() {
            command.args(["--uts", "--ipc"]);
        } else if !is_root() {
            command.args(["--user", "--map-root-user"]);
        }
        command.args(["--net", "--pid", "--fork", "--kill-child", "--mount-proc"]);
        command
            .arg(env::current_exe().unwrap())
            .args(arguments)
            .env(INSIDE, folder.path());
        let lock = File::create(folder.path().join(LOCK)).unwrap();
        lock.lock().unwrap();
        // A test's output goes through `print!`, so that the test harness shows it only on failure.
        let stream = if arguments.contains(&"--exact") {
            Stdio::piped
        } else {
            Stdio::inherit
        };
        let output = command
            .stdin(stream())
            .stdout(stream())
            .stderr(stream())
            .output()
            .unwrap();
        print!(
            "{}{}",
            String::from_utf8_lossy(&output.stdout),
            String::from_utf8_lossy(&output.stderr)
        );

        // The exit status alone would also pass a run that matched no test.
        let passed = output.status.success() && folder.path().join("passed").exists();
        assert!(
            passed,
            "{name} failed; its logs are in {}",
            folder.keep().display()
        );
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// An empty folder within this one, for one of several control planes that run in turn.
    pub fn inner(&self, name: &str) -> Self {
        let folder = self.folder.join(name);
        fs::create_dir(&folder).unwrap();
        Self { folder }
    }

    /// Writes a file in the scenario's folder, and returns its path.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> String {
        let path = self.folder.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path.to_str().unwrap().to_owned()
    }
}

/// Exits once the outer run has ended and so released its lock. Process 1 ignores Ctrl-C, and the outer run does not.
fn end_with_the_outer_run(folder: &Path) {
    let lock = File::open(folder.join(LOCK)).unwrap();
    std::thread::spawn(move || {
        _ = lock.lock();
        std::process::exit(1);
    });
}

fn is_root() -> bool {
    use std::os::unix::fs::MetadataExt;
    fs::metadata("/proc/self").unwrap().uid() == 0
}

/// `ip link set lo up`, without needing `ip`: one netlink message, as in rtnetlink(7).
fn bring_up_loopback() {
    const AF_NETLINK: i32 = 16;
    const RTM_NEWLINK: u16 = 16;
    const NLM_F_REQUEST: u16 = 1;
    const LOOPBACK_INDEX: u32 = 1;
    const IFF_UP: u32 = 1;

    let (length, sequence, port, family_and_type) = (32_u32, 0_u32, 0_u32, 0_u32);
    let mut message = length.to_ne_bytes().to_vec();
    message.extend(
        [RTM_NEWLINK, NLM_F_REQUEST]
            .into_iter()
            .flat_map(u16::to_ne_bytes),
    );
    message.extend(
        [
            sequence,
            port,
            family_and_type,
            LOOPBACK_INDEX,
            IFF_UP,
            IFF_UP,
        ]
        .into_iter()
        .flat_map(u32::to_ne_bytes),
    );
    Socket::new(Domain::from(AF_NETLINK), Type::DGRAM, None)
        .unwrap()
        .send(&message)
        .unwrap();
}
