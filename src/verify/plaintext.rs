//! Sends plaintext to a Pod's port, through the API server's proxy, which is outside the mesh.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Status;
use kube::Client;
use kube::client::Body;

use super::evidence::Plaintext;
use crate::cache;

const TIMEOUT: Duration = Duration::from_secs(8);

/// Sends one plaintext request. Returns the outcome, and the error if the outcome is unknown.
pub async fn send(
    client: &Client,
    namespace: &str,
    pod: &str,
    port: u16,
) -> (Plaintext, Option<String>) {
    let exchange = async {
        let request = hyper::Request::get(format!(
            "/api/v1/namespaces/{namespace}/pods/{pod}:{port}/proxy/"
        ));
        let response = client.send(request.body(Body::empty())?).await?;
        if response.status().is_success() {
            return anyhow::Ok((Plaintext::Accepted, None));
        }
        Ok(judge(&response.into_body().collect_bytes().await?))
    };
    match tokio::time::timeout(TIMEOUT, exchange).await {
        Ok(Ok(judged)) => judged,
        Ok(Err(error)) => (Plaintext::Unknown, Some(cache::describe(error.as_ref()))),
        Err(_) => (
            Plaintext::Unknown,
            Some("the API server got no answer from the Pod".to_owned()),
        ),
    }
}

/// Classifies the body of an error response. A `Status` comes from the API server, and any other body from
/// the Pod.
fn judge(body: &[u8]) -> (Plaintext, Option<String>) {
    let Some(message) = serde_json::from_slice::<Status>(body)
        .ok()
        .and_then(|status| status.message)
    else {
        let is_denied = body.starts_with(b"RBAC: access denied");
        return (
            if is_denied {
                Plaintext::Refused
            } else {
                Plaintext::Accepted
            },
            None,
        );
    };
    if message.contains("malformed HTTP") {
        // A gRPC server has answered, in HTTP/2.
        (Plaintext::Accepted, None)
    } else if ["connection reset by peer", "EOF", "broken pipe"]
        .iter()
        .any(|ending| message.contains(ending))
    {
        (Plaintext::Refused, None)
    } else {
        (Plaintext::Unknown, Some(message))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_closed_connection_or_a_denial_is_a_refusal() {
        let status = |message| {
            format!(r#"{{"kind": "Status", "apiVersion": "v1", "message": "{message}"}}"#)
        };
        for (body, expected) in [
            (
                status("error trying to reach service: read tcp: connection reset by peer"),
                Plaintext::Refused,
            ),
            (
                status("error trying to reach service: EOF"),
                Plaintext::Refused,
            ),
            ("RBAC: access denied".to_owned(), Plaintext::Refused),
            (
                status("error trying to reach service: malformed HTTP response"),
                Plaintext::Accepted,
            ),
            (
                "upstream connect error or disconnect/reset before headers".to_owned(),
                Plaintext::Accepted,
            ),
            (String::new(), Plaintext::Accepted),
            (
                status("error trying to reach service: dial tcp: connection refused"),
                Plaintext::Unknown,
            ),
            (
                status("pods is forbidden: cannot get resource pods/proxy"),
                Plaintext::Unknown,
            ),
        ] {
            assert_eq!(judge(body.as_bytes()).0, expected, "{body}");
        }
    }
}
