//! The webhooks that are measured, each with its best ordinary settings.

use std::net::TcpStream;
use std::path::Path;
use std::process::Command;

use rig::generated::repository_file;
use rig::{Pki, Process, Raymesh, clean, eventually, tools};

use crate::floor;

/// What raymesh logs unless it is told otherwise.
pub const USUAL_LOG: &str = "--log-level=info";

/// Go's collector then runs a quarter as often, for more memory.
const GOGC: (&str, &str) = ("GOGC", "400");

pub struct Server {
    pub name: &'static str,
    /// `https://host:port`
    pub origin: String,
    /// The route that mutates.
    pub path: &'static str,
    pub process: Process,
}

impl Server {
    pub fn url(&self) -> String {
        format!("{}{}", self.origin, self.path)
    }

    pub fn raymesh(folder: &Path, pki: &Pki, facts: &Path) -> Self {
        let mut command =
            Raymesh::command(&["serve", "--admin-listen=127.0.0.1:0", "--standalone"]);
        command.arg(facts);
        command.args([
            "--listen=127.0.0.1:9001",
            "--tls-cert",
            &pki.cert,
            "--tls-key",
            &pki.key,
        ]);
        Self::start("raymesh", 9001, "/mutate", folder, &mut command)
    }

    pub fn floor(folder: &Path, pki: &Pki) -> Self {
        let mut command = clean(std::env::current_exe().unwrap());
        command.args([floor::COMMAND, "127.0.0.1:9002", &pki.cert, &pki.key]);
        Self::start("floor", 9002, "/mutate", folder, &mut command)
    }

    pub fn controller_runtime(folder: &Path, pki: &Pki) -> Self {
        let mut command = clean(tools::program("controller-runtime-peer", "peer"));
        command.envs([GOGC]).args([
            "-port=9003",
            "-cert-dir=/",
            "-cert-name",
            &pki.cert,
            "-key-name",
            &pki.key,
        ]);
        Self::start("controller-runtime", 9003, "/mutate", folder, &mut command)
    }

    pub fn opa(folder: &Path, pki: &Pki) -> Self {
        let opa = || clean(tools::program("opa-1.22.4", "opa"));
        let bundle = folder.join("bundle.tar.gz");
        let mut build = opa();
        build
            .args([
                "build",
                "--optimize=1",
                "--entrypoint=system/main",
                "--output",
            ])
            .arg(&bundle);
        assert!(
            build
                .arg(repository_file("benches/peers/policy.rego"))
                .status()
                .unwrap()
                .success()
        );

        let mut command = opa();
        command.envs([GOGC]).args([
            "run",
            "--server",
            "--addr=127.0.0.1:9004",
            "--log-level=error",
        ]);
        command.args([
            "--skip-version-check",
            "--tls-cert-file",
            &pki.cert,
            "--tls-private-key-file",
            &pki.key,
        ]);
        Self::start(
            "OPA",
            9004,
            "/",
            folder,
            command.arg("--bundle").arg(bundle),
        )
    }

    fn start(
        name: &'static str,
        port: u16,
        path: &'static str,
        folder: &Path,
        command: &mut Command,
    ) -> Self {
        let mut process = Process::start(folder, name, command);
        eventually(name, || {
            process.assert_running();
            TcpStream::connect(("127.0.0.1", port)).map_err(|error| error.to_string())
        });
        Self {
            name,
            origin: format!("https://127.0.0.1:{port}"),
            path,
            process,
        }
    }
}
