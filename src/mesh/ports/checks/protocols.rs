//! Whether a port speaks the protocol that it is declared with.

use crate::api::{Choice, Level, annotations, rules};
use crate::mesh::mode::Plan;
use crate::mesh::ports::pinning::Ports;
use crate::mesh::report::{Report, key};
use crate::model::istio::{DataPlane, IstioProtocol};
use crate::model::k8s::{Service, ServicePort};
use crate::model::kuberay::{Paths, TokenAuth};
use crate::model::ray::{Role, Wire};

/// One port, as somebody declared it.
pub(super) struct Declaration<'a> {
    pub port: u16,
    pub role: Role,
    pub selected: IstioProtocol,
    /// The `appProtocol` or the port name from which Istio selects the protocol.
    pub word: &'a str,
    pub path: String,
}

impl<'a> Declaration<'a> {
    /// `path` is that of the Service's port.
    pub fn in_service(written: &'a ServicePort, port: u16, role: Role, path: &str) -> Self {
        let (word, field) = match &written.app_protocol {
            Some(word) => (word, "appProtocol"),
            None => (&written.name, "name"),
        };
        Self {
            port,
            role,
            selected: IstioProtocol::of(written),
            word,
            path: format!("{path}.{field}"),
        }
    }
}

/// Checks the protocols declared in raymesh's annotation, `headService` and `serveService`.
pub fn check_cluster(report: &mut Report, plan: &Plan, ports: &Ports, paths: Paths) {
    for (&port, protocol) in &plan.overrides.protocols {
        if plan.level() != Level::Off
            && let Some(role) = ports.roles_of(port).next()
        {
            let word = protocol.word();
            let declaration = Declaration {
                port,
                role,
                selected: IstioProtocol::for_port(port, word, None),
                word,
                path: key(paths.annotations, annotations::PROTOCOLS),
            };
            judge(report, plan, &declaration);
        }
    }

    let templates: [(&Option<Service>, String); 2] = [
        (
            &plan.cluster.head_service,
            format!("{}.headGroupSpec.headService", paths.cluster),
        ),
        (&plan.snapshot.serve.service, "spec.serveService".to_owned()),
    ];
    for (service, path) in templates {
        let Some(service) = service else {
            continue;
        };
        for (index, written) in service.spec.ports.iter().enumerate() {
            // Skip a port without an appProtocol: raymesh will set the right one, which Istio
            // prefers to the port's name.
            let counts =
                written.is_tcp() && (written.app_protocol.is_some() || plan.level() == Level::Off);
            if counts
                && let Some(port) = plan.cluster.head.node.target_of(written)
                && let Some(role) = ports.roles_of(port).next()
            {
                let path = format!("{path}.spec.ports[{index}]");
                let declaration = Declaration::in_service(written, port, role, &path);
                judge(report, plan, &declaration);
            }
        }
    }
}

/// Reports a declaration that would break calls, and returns whether it is correct.
pub(super) fn judge(report: &mut Report, plan: &Plan, declaration: &Declaration) -> bool {
    let &Declaration {
        port,
        role,
        selected,
        word,
        ref path,
    } = declaration;
    let sent = match selected {
        IstioProtocol::Http1 | IstioProtocol::HttpProxy
            if plan.data_plane() == DataPlane::Sidecar =>
        {
            Wire::Http1
        }
        IstioProtocol::Http2 if plan.data_plane() == DataPlane::Sidecar => Wire::Grpc,
        _ => return true,
    };
    let is_encrypted = role.wire() == Wire::Grpc && role != Role::ServeGrpc && plan.uses_ray_tls();
    if sent == role.wire() && !is_encrypted {
        let breaks_auth = role == Role::Gcs && plan.cluster.token_auth != TokenAuth::Off;
        if breaks_auth {
            let is_certain = plan.cluster.token_auth == TokenAuth::On;
            let when = if is_certain {
                ""
            } else {
                " Before KubeRay 1.8, this Ray has token auth on by default."
            };
            let message = format!(
                "Port {port}, the GCS, is declared as `{word}`. Through an L7 proxy Ray's token auth fails, and no task is ever scheduled.{when}"
            );
            let rule = &rules::GCS_GRPC_UNDER_TOKEN;
            report.add_if_certain_or_warn(is_certain, rule, path, &message, rule.fix);
        }
        return !breaks_auth;
    }

    let (speaks, right) = match role.wire() {
        _ if is_encrypted => ("TLS", "tcp"),
        Wire::Grpc if role == Role::Gcs => ("gRPC", "tcp"),
        Wire::Grpc => ("gRPC", "grpc"),
        Wire::Http1 => ("HTTP/1.1", "http"),
    };
    // If the cluster is only guessed, we know only the ports that are the same in every cluster.
    let is_vital = match role {
        Role::Gcs | Role::Dashboard | Role::Client => true,
        Role::NodeManager | Role::ObjectManager | Role::Worker => !plan.cluster.is_guessed,
        _ => false,
    };
    let sends = if sent == Wire::Grpc {
        "HTTP/2"
    } else {
        "HTTP/1.1"
    };
    let message = format!(
        "Port {port}, the {role}, speaks {speaks}. It is declared as `{word}`, so sidecars will send it {sends}, and every call will fail."
    );
    report.add_with_fix(
        if is_vital {
            &rules::PROTOCOL_BREAKS
        } else {
            &rules::PROTOCOL_WRONG
        },
        path,
        message,
        format!("Declare it as `{right}`."),
    );
    false
}
