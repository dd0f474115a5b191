//! Real etcd, kube-apiserver and kube-controller-manager.

use std::path::Path;
use std::process::Command;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::http::Http;
use crate::pki::Pki;
use crate::process::{self, Process};
use crate::rights;
use crate::tools::{self, KUBERNETES};
use crate::{Api, Kind, Sandbox, eventually, until};

const SERVER: &str = "https://127.0.0.1:6443";

/// The address that the API server gives out as its own, and a node's if there is one.
pub(crate) const HOST: &str = "10.244.0.1";

/// Each user's token is its name. Nothing outside the sandbox can reach the server.
/// raymesh has a ServiceAccount's group, and so its share of the server, and only the chart's rights.
const USERS: [(&str, &str); 3] = [
    ("admin", "system:masters"),
    ("kuberay", "system:masters"),
    ("raymesh", "system:serviceaccounts"),
];

pub struct ControlPlane<'a> {
    pub api: Api,
    pub(crate) sandbox: &'a Sandbox,
    pub pki: Pki,
    /// The tool that has the API server and the controller manager.
    version: &'static str,
    programs: Vec<Process>,
}

/// One request, from the API server's audit log.
#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    pub verb: String,
    pub resource: String,
    pub namespace: String,
    /// Empty for a list, unless it asks for one name.
    pub name: String,
    pub received: Timestamp,
}

impl Request {
    pub fn is_write(&self) -> bool {
        !["get", "list", "watch"].contains(&self.verb.as_str())
    }
}

impl<'a> ControlPlane<'a> {
    pub fn start(sandbox: &'a Sandbox) -> Self {
        Self::start_version(sandbox, KUBERNETES)
    }

    pub fn start_version(sandbox: &'a Sandbox, version: &'static str) -> Self {
        let pki = Pki::new(
            sandbox.folder(),
            &["127.0.0.1", HOST, "10.96.0.1", "kubernetes.default.svc"],
        );
        let api = Api {
            http: Http::new(Some(&pki)),
            server: SERVER.to_owned(),
            token: "admin",
            namespace: "default".to_owned(),
        };
        let mut plane = Self {
            api,
            sandbox,
            pki,
            version,
            programs: Vec::new(),
        };
        let etcd = plane.start_etcd();
        let apiserver = plane.start_apiserver();
        plane.programs = vec![plane.start_controller_manager(), apiserver, etcd];
        plane
    }

    /// Starts with the objects that [`Self::save_snapshot`] wrote to this file.
    pub(crate) fn from_snapshot(sandbox: &'a Sandbox, snapshot: &Path) -> Self {
        let data = sandbox.folder().join("etcd");
        process::output(
            etcdctl()
                .args(["snapshot", "restore"])
                .arg(snapshot)
                .arg("--data-dir")
                .arg(data),
        )
        .unwrap();
        Self::start(sandbox)
    }

    /// The file appears whole or not at all, since scenarios that run at once may each write it.
    pub(crate) fn save_snapshot(&self, snapshot: &Path) {
        let folder = tempfile::tempdir_in(snapshot.parent().unwrap()).unwrap();
        let unfinished = folder.path().join("snapshot");
        process::output(etcdctl().args(["snapshot", "save"]).arg(&unfinished)).unwrap();
        std::fs::rename(unfinished, snapshot).unwrap();
    }

    pub fn restart_apiserver(&mut self) {
        drop(self.programs.remove(1));
        self.programs.insert(1, self.start_apiserver());
    }

    /// CoreDNS, which forwards nothing, so no name outside the cluster resolves. `plugins` are further lines of its config.
    #[must_use]
    pub fn start_dns(&self, address: &str, plugins: &str) -> Process {
        let kubernetes = format!(
            "kubernetes cluster.local in-addr.arpa ip6.arpa {{\n kubeconfig {} rig\n ttl 30\n }}",
            self.kubeconfig("admin")
        );
        let corefile = self.sandbox.write(
            "Corefile",
            format!(".:53 {{\n bind {address}\n {kubernetes}\n {plugins}\n}}\n"),
        );
        Process::start(
            self.sandbox.folder(),
            "coredns",
            process::clean(tools::program(tools::NODE, "coredns")).args(["-conf", &corefile]),
        )
    }

    fn start_etcd(&self) -> Process {
        let mut etcd = process::clean(tools::program(KUBERNETES, "etcd"));
        etcd.arg("--data-dir")
            .arg(self.sandbox.folder().join("etcd"));
        etcd.args([
            "--listen-client-urls=http://127.0.0.1:2379",
            "--advertise-client-urls=http://127.0.0.1:2379",
        ]);
        etcd.args([
            "--listen-peer-urls=http://127.0.0.1:2380",
            "--unsafe-no-fsync",
        ]);
        etcd.args(["--heartbeat-interval=20", "--election-timeout=200"]);
        let mut etcd = Process::start(self.sandbox.folder(), "etcd", &mut etcd);
        eventually("etcd", || {
            etcd.assert_running();
            self.api
                .http
                .send("GET", "http://127.0.0.1:2379/health", &[], b"")
        });
        etcd
    }

    fn start_apiserver(&self) -> Process {
        let tokens = USERS
            .map(|(user, group)| format!("{user},{user},{user},{group}\n"))
            .concat();
        let audit = json!({
            "apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["ResponseStarted", "ResponseComplete"],
            "rules": [
                {"level": "Metadata", "users": ["raymesh", "system:serviceaccount:raymesh-system:raymesh"]},
                {"level": "Metadata", "users": ["kuberay"], "verbs": ["create"], "resources": [{"resources": ["pods"]}]},
            ],
        });
        let Pki { cert, key, .. } = &self.pki;
        let mut apiserver = process::clean(tools::program(self.version, "kube-apiserver"));
        apiserver.current_dir(self.sandbox.folder());
        apiserver.args([
            "--etcd-servers=http://127.0.0.1:2379",
            "--advertise-address",
            HOST,
            "--secure-port=6443",
        ]);
        apiserver.args([
            "--service-cluster-ip-range=10.96.0.0/16",
            "--authorization-mode=RBAC",
            "--allow-privileged",
        ]);
        apiserver.arg("--kubelet-preferred-address-types=InternalIP");
        apiserver.args(["--tls-cert-file", cert, "--tls-private-key-file", key]);
        apiserver.args([
            "--token-auth-file",
            &self.sandbox.write("tokens.csv", tokens),
        ]);
        apiserver.args(["--service-account-issuer=https://kubernetes.default.svc"]);
        apiserver.args([
            "--service-account-key-file",
            cert,
            "--service-account-signing-key-file",
            key,
        ]);
        apiserver.args([
            "--audit-policy-file",
            &self.sandbox.write("audit.json", audit.to_string()),
            "--audit-log-path=audit.log",
        ]);
        let mut apiserver = Process::start(self.sandbox.folder(), "kube-apiserver", &mut apiserver);
        eventually("the API server", || {
            apiserver.assert_running();
            self.api.request("GET", "/readyz", "text/plain", "")
        });
        apiserver
    }

    fn start_controller_manager(&self) -> Process {
        let mut manager = process::clean(tools::program(self.version, "kube-controller-manager"));
        manager.args([
            "--kubeconfig",
            &self.kubeconfig("admin"),
            "--leader-elect=false",
            "--secure-port=0",
        ]);
        manager.args([
            "--root-ca-file",
            &self.pki.ca,
            "--service-account-private-key-file",
            &self.pki.key,
        ]);
        manager.args(["--kube-api-qps=200", "--kube-api-burst=400"]);
        manager
            .arg("--flex-volume-plugin-dir")
            .arg(self.sandbox.folder().join("flex"));
        Process::start(
            self.sandbox.folder(),
            "kube-controller-manager",
            &mut manager,
        )
    }

    /// The path of a kubeconfig for one of the users.
    pub fn kubeconfig(&self, user: &str) -> String {
        let path = self.sandbox.folder().join(format!("{user}.kubeconfig"));
        if path.exists() {
            return path.to_str().unwrap().to_owned();
        }
        if user == "raymesh" {
            rights::grant(self);
        }
        self.write_kubeconfig(user, user)
    }

    /// The path of a kubeconfig with the rights of a ServiceAccount.
    pub fn kubeconfig_of(&self, namespace: &str, service_account: &str) -> String {
        let token = self.kubectl(&["create", "token", service_account, "--namespace", namespace]);
        self.write_kubeconfig(service_account, token.trim())
    }

    fn write_kubeconfig(&self, user: &str, token: &str) -> String {
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "rig",
            "contexts": [{"name": "rig", "context": {"cluster": "rig", "user": user, "namespace": "default"}}],
            "clusters": [{"name": "rig", "cluster": {"server": SERVER, "certificate-authority": self.pki.ca}}],
            "users": [{"name": user, "user": {"token": token}}],
        });
        self.sandbox
            .write(&format!("{user}.kubeconfig"), config.to_string())
    }

    pub fn kubectl_command(&self) -> Command {
        let mut kubectl = process::clean(tools::program(KUBERNETES, "kubectl"));
        kubectl
            .env("KUBECONFIG", self.kubeconfig("admin"))
            .env("HOME", self.sandbox.folder());
        kubectl
    }

    #[track_caller]
    pub fn kubectl(&self, arguments: &[&str]) -> String {
        process::output(self.kubectl_command().args(arguments)).unwrap()
    }

    /// Applies manifests, and returns what kubectl printed.
    #[track_caller]
    pub fn apply(&self, namespace: &str, yaml: &str) -> String {
        let file = self.sandbox.write("applied.yaml", yaml);
        self.kubectl(&[
            "apply",
            "--server-side",
            "--validate=false",
            "--namespace",
            namespace,
            "--filename",
            &file,
        ])
    }

    /// Makes a namespace with these metadata, and waits until Pods can be made in it.
    pub fn namespace(&self, name: &str, mut metadata: Value) -> Api {
        metadata["name"] = name.into();
        self.api
            .create(Kind::NAMESPACE, &json!({"metadata": metadata}));
        let api = self.api.within(name);
        until(
            "the default ServiceAccount",
            || api.get(Kind::SERVICE_ACCOUNT, "default"),
            Value::is_object,
        );
        api
    }

    /// A namespace whose Pods Istio would give sidecars.
    pub fn mesh_namespace(&self, name: &str) -> Api {
        self.namespace(name, json!({"labels": {"istio-injection": "enabled"}}))
    }

    /// Installs the CRDs in a file or folder, and waits until `kinds` are served.
    pub fn install_crds(&self, path: &str, kinds: &[Kind]) {
        self.kubectl(&["create", "--validate=false", "--filename", path]);
        for &kind in kinds {
            eventually("a CRD to be served", || {
                self.api.call("GET", kind, "", &Value::Null)
            });
        }
    }

    /// Every request that raymesh has made so far.
    pub fn raymesh_requests(&self) -> Vec<Request> {
        self.requests_of("raymesh")
    }

    /// Every attempt of the operator's to create a Pod, if it runs as a process.
    pub fn pod_creations(&self) -> Vec<Request> {
        self.requests_of("kuberay")
    }

    fn requests_of(&self, user: &str) -> Vec<Request> {
        let log =
            std::fs::read_to_string(self.sandbox.folder().join("audit.log")).unwrap_or_default();
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        // The last line may be half written.
        let events = log
            .lines()
            .filter_map(|line| serde_json::from_str::<Value>(line).ok());
        events
            .filter(|event| text(&event["user"]["username"]).ends_with(user))
            .map(|event| Request {
                verb: text(&event["verb"]),
                resource: text(&event["objectRef"]["resource"]),
                namespace: text(&event["objectRef"]["namespace"]),
                name: text(&event["objectRef"]["name"]).to_owned(),
                received: text(&event["requestReceivedTimestamp"]).parse().unwrap(),
            })
            .collect()
    }
}

fn etcdctl() -> Command {
    process::clean(tools::program(KUBERNETES, "etcdctl"))
}
