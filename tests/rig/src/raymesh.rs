//! The program under test.

use std::path::{Path, PathBuf};
use std::process::Command;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::generated::repository_file;
use crate::http::Http;
use crate::process::{self, Process};
use crate::{ControlPlane, Kind, Pki, eventually, until};

/// One replica. Dropping it kills it.
pub struct Raymesh {
    pub process: Process,
    http: Http,
    pub webhook_url: String,
    pub admin_url: String,
    _folder: Option<TempDir>,
}

/// What became of an object.
#[derive(Debug)]
pub struct Admitted {
    pub response: Value,
    /// With the patch applied.
    pub object: Value,
}

impl Admitted {
    pub fn of(object: &Value, response: Value) -> Self {
        let mut object = object.clone();
        if let Some(patch) = response["patch"].as_str() {
            assert_eq!(response["patchType"], "JSONPatch");
            let patch: json_patch::Patch =
                serde_json::from_slice(&STANDARD.decode(patch).unwrap()).unwrap();
            json_patch::patch(&mut object, &patch).unwrap();
        }
        Self { response, object }
    }
}

/// A command that has ended.
#[derive(Debug)]
pub struct Ran {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl From<std::process::Output> for Ran {
    fn from(output: std::process::Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            status: output.status.code().unwrap(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }
}

impl Ran {
    #[track_caller]
    pub fn findings(&self) -> Vec<Value> {
        let mut output: Value =
            serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("{self:?}"));
        serde_json::from_value(output["findings"].take()).unwrap()
    }
}

impl Raymesh {
    pub fn run(arguments: &[&str], input: &[u8]) -> Ran {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(file.path(), input).unwrap();
        Self::command(arguments)
            .stdin(file.reopen().unwrap())
            .output()
            .unwrap()
            .into()
    }

    pub fn check(manifests: &[Value]) -> Ran {
        Self::run(
            &["check", "--output=json", "-"],
            json!(manifests).to_string().as_bytes(),
        )
    }

    /// The binary that Cargo built beside the running test or example.
    pub fn binary() -> PathBuf {
        let binary = std::env::current_exe()
            .unwrap()
            .ancestors()
            .nth(2)
            .unwrap()
            .join("raymesh");
        assert!(
            binary.exists(),
            "{} is missing: run `cargo build`",
            binary.display()
        );
        binary
    }

    pub fn command(arguments: &[&str]) -> Command {
        let mut command = process::clean(Self::binary());
        command.args(arguments);
        command
    }

    /// With no cluster. `manifests` are all the facts.
    pub fn standalone(manifests: &[Value]) -> Self {
        Self::standalone_with(manifests, &[])
    }

    pub fn standalone_with(manifests: &[Value], flags: &[&str]) -> Self {
        Self::standalone_by(Self::command(&[]), manifests, flags)
    }

    /// The same, where the process may have only this many open files.
    pub fn standalone_with_file_limit(files: usize, flags: &[&str]) -> Self {
        let mut bash = process::clean("bash");
        bash.args(["-c", &format!("ulimit -n {files} && exec \"$@\""), "bash"])
            .arg(Self::binary());
        Self::standalone_by(bash, &[], flags)
    }

    fn standalone_by(launcher: Command, manifests: &[Value], flags: &[&str]) -> Self {
        let folder = TempDir::new().unwrap();
        let facts = folder.path().join("facts.json");
        std::fs::write(
            &facts,
            json!({"apiVersion": "v1", "kind": "List", "items": manifests}).to_string(),
        )
        .unwrap();
        let replica = Self::serve(
            launcher,
            folder.path(),
            "raymesh",
            &[flags, &["--standalone", facts.to_str().unwrap()]].concat(),
            Http::new(None),
        );
        Self {
            _folder: Some(folder),
            ..replica
        }
    }

    pub fn install_crd(plane: &ControlPlane) {
        plane.install_crds(
            repository_file("deploy/crds/raymeshes.yaml")
                .to_str()
                .unwrap(),
            &[Kind::RAY_MESH],
        );
    }

    /// Makes the replicas that start after this look for the API server at another address.
    pub(crate) fn redirect(plane: &ControlPlane, url: &str) {
        let path = plane.kubeconfig("raymesh");
        let mut kubeconfig: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
        kubeconfig["clusters"][0]["cluster"]["server"] = url.into();
        std::fs::write(path, kubeconfig.to_string()).unwrap();
    }

    pub fn start(plane: &ControlPlane, name: &str, flags: &[&str]) -> Self {
        let (pki, kubeconfig) = (&plane.pki, plane.kubeconfig("raymesh"));
        let arguments = [
            "--kubeconfig",
            &kubeconfig,
            "--tls-cert",
            &pki.cert,
            "--tls-key",
            &pki.key,
        ];
        Self::serve(
            Self::command(&[]),
            plane.sandbox.folder(),
            name,
            &[&arguments, flags].concat(),
            Http::new(Some(pki)),
        )
    }

    fn serve(
        mut command: Command,
        folder: &Path,
        name: &str,
        arguments: &[&str],
        http: Http,
    ) -> Self {
        command.args([
            "serve",
            "--listen=127.0.0.1:0",
            "--admin-listen=127.0.0.1:0",
        ]);
        // A flag outranks the variable.
        command.env("RAYMESH_LOG_LEVEL", "debug");
        let mut process = Process::start(folder, name, command.args(arguments));
        let serving = eventually("raymesh to listen", || {
            process.assert_running();
            process
                .log_lines()
                .into_iter()
                .find(|line| line["message"] == "serving")
                .ok_or_else(|| process.log())
        });
        let webhook_url = format!("https://{}", serving["listen"].as_str().unwrap());
        let admin_url = format!("http://{}", serving["admin_listen"].as_str().unwrap());
        let replica = Self {
            process,
            http,
            webhook_url,
            admin_url,
            _folder: None,
        };
        until(
            "raymesh to be ready",
            || replica.admin("/readyz"),
            |(status, _)| *status == 200,
        );
        replica
    }

    pub fn log(&self) -> String {
        self.process.log()
    }

    /// Sends SIGTERM, as the kubelet does.
    pub fn ask_to_stop(&self) {
        self.process.signal("TERM");
    }

    /// Whether an answer lets the caller keep its connection.
    pub fn keeps_connections(&self) -> bool {
        self.http
            .answer_header(&format!("{}/mutate", self.webhook_url), "connection")
            .as_deref()
            != Some("close")
    }

    /// Whether a new connection that trusts only this CA gets an answer.
    pub fn is_trusted_by(&self, pki: &Pki) -> bool {
        Http::new(Some(pki))
            .send("POST", &format!("{}/mutate", self.webhook_url), &[], b"")
            .is_ok()
    }

    pub fn admin(&self, path: &str) -> (u16, String) {
        self.http
            .send("GET", &format!("{}{path}", self.admin_url), &[], b"")
            .unwrap()
    }

    /// The sum of the series whose name and labels contain all of `parts`.
    pub fn metric(&self, parts: &[&str]) -> f64 {
        let (_, text) = self.admin("/metrics");
        let series = text
            .lines()
            .filter(|line| !line.starts_with('#') && parts.iter().all(|part| line.contains(part)));
        series
            .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
            .sum()
    }

    pub fn post(&self, path: &str, body: &[u8]) -> (u16, String) {
        self.http
            .send(
                "POST",
                &format!("{}{path}", self.webhook_url),
                &[("Content-Type", "application/json")],
                body,
            )
            .unwrap()
    }

    /// Has an object created, as the API server would.
    pub fn mutate(&self, object: &Value) -> Admitted {
        self.review(
            "/mutate",
            object["kind"].as_str().unwrap(),
            object,
            &Value::Null,
        )
    }

    /// An update, unless `old` is `null`.
    pub fn review(&self, route: &str, kind: &str, object: &Value, old: &Value) -> Admitted {
        let group = object["apiVersion"]
            .as_str()
            .and_then(|version| version.split_once('/'))
            .map_or("", |(group, _)| group);
        let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
            "uid": "the-uid", "kind": {"group": group, "version": "v1", "kind": kind},
            "name": object["metadata"]["name"].as_str().unwrap_or_default(),
            "namespace": object["metadata"]["namespace"].as_str().unwrap_or("default"),
            "operation": if old.is_null() { "CREATE" } else { "UPDATE" }, "object": object, "oldObject": old,
        }});
        let (status, text) = self.post(route, review.to_string().as_bytes());
        assert_eq!(status, 200, "{text}");
        let response = serde_json::from_str::<Value>(&text).unwrap()["response"].take();
        assert_eq!(response["uid"], "the-uid");

        Admitted::of(object, response)
    }
}
