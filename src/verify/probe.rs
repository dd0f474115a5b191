//! The connection to `probe.py`, which runs in a Pod by `pods/exec`.

use std::net::IpAddr;

use anyhow::{Context, bail};
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::{AttachParams, AttachedProcess};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{
    AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, ReadHalf, SimplexStream, WriteHalf,
};

use super::evidence::LateServer;
use super::sample::Candidate;
use super::sidecar::Sidecar;

/// The most bytes that are read of one answer, since a Pod's output is not trusted.
const LONGEST_ANSWER: u64 = 4 << 20;
const LONGEST_ERROR: usize = 64 << 10;

/// What a probe reports about its node when it starts. Ray's values are missing if Ray is not running.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Greeting {
    /// The ephemeral port on which the probe listens.
    pub random_port: u16,
    /// The port of a server that speaks first, to one caller.
    pub speaks_first_port: u16,
    /// The port of a server that listens only once that caller has come.
    pub late_port: u16,
    pub advertised: Option<String>,
    pub node_manager_port: Option<u16>,
    /// As `host:port`.
    pub gcs: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Target {
    /// As `host:port`.
    pub address: String,
    /// The Pod whose probe should answer at this address, or `None` for one of Ray's gRPC servers.
    pub pod: Option<String>,
}

/// Another probe's two unusual servers, each as `host:port`.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Servers {
    pub pod: String,
    pub speaks_first: String,
    pub late: String,
}

/// What came of calling [`Servers`].
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Answers {
    /// What the server that speaks first said, if it was heard.
    pub source_address: Option<IpAddr>,
    pub late_server: LateServer,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
enum Request<'a> {
    Call(&'a [Target]),
    TryServers(&'a [Servers]),
    Sidecar,
}

pub struct Probe {
    process: AttachedProcess,
    input: WriteHalf<SimplexStream>,
    output: BufReader<ReadHalf<SimplexStream>>,
}

impl Probe {
    /// Starts a probe in a Pod. It exits when it is dropped, and after `seconds` at the latest.
    pub async fn start(
        pods: &Api<Pod>,
        node: &Candidate,
        seconds: u64,
    ) -> anyhow::Result<(Self, Greeting)> {
        let arguments = [
            node.pod.name.to_string(),
            node.ip.to_string(),
            node.pod.setup.has_sidecar.to_string(),
            seconds.to_string(),
        ];
        // `-B` keeps Python from writing bytecode into the Pod.
        let command = ["python", "-B", "-c", include_str!("probe.py")]
            .map(str::to_owned)
            .into_iter()
            .chain(arguments);
        let streams = AttachParams::default()
            .container(&node.container)
            .stdin(true)
            .max_stderr_buf_size(LONGEST_ERROR);
        let mut process = pods
            .exec(&node.pod.name, Vec::from_iter(command), &streams)
            .await
            .context("cannot exec into it")?;
        let (input, output) = process
            .stdin()
            .zip(process.stdout())
            .context("the exec has no streams")?;
        let mut probe = Self {
            process,
            input,
            output: BufReader::new(output),
        };
        let greeting = probe.read().await?;
        Ok((probe, greeting))
    }

    /// Connects to all the targets at once, and returns what went wrong with each.
    pub async fn call(&mut self, targets: &[Target]) -> anyhow::Result<Vec<Option<String>>> {
        self.ask(Request::Call(targets)).await
    }

    pub async fn try_servers(&mut self, servers: &[Servers]) -> anyhow::Result<Vec<Answers>> {
        self.ask(Request::TryServers(servers)).await
    }

    pub async fn sidecar(&mut self) -> anyhow::Result<Sidecar> {
        self.ask(Request::Sidecar).await
    }

    async fn ask<T: DeserializeOwned>(&mut self, request: Request<'_>) -> anyhow::Result<T> {
        self.input
            .write_all(format!("{}\n", serde_json::to_string(&request)?).as_bytes())
            .await?;
        self.read().await
    }

    async fn read<T: DeserializeOwned>(&mut self) -> anyhow::Result<T> {
        let mut line = String::new();
        if (&mut self.output)
            .take(LONGEST_ANSWER)
            .read_line(&mut line)
            .await?
            == 0
        {
            bail!("its probe ended: {}", self.last_words().await);
        }
        serde_json::from_str(&line).context("its probe's answer cannot be read")
    }

    /// The last line of the probe's stderr, or else the container runtime's error, as when the container has
    /// no `python`.
    async fn last_words(&mut self) -> String {
        let mut errors = String::new();
        if let Some(stream) = self.process.stderr() {
            _ = stream
                .take(LONGEST_ANSWER)
                .read_to_string(&mut errors)
                .await;
        }
        if let (None, Some(status)) = (errors.lines().last(), self.process.take_status()) {
            errors = status
                .await
                .and_then(|status| status.message)
                .unwrap_or_default();
        }
        errors.lines().last().unwrap_or_default().to_owned()
    }
}
