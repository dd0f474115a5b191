//! Errors of the Kubernetes client, in words for a person.

use std::error::Error;

use kube::client::AuthError;
use kube::config::{InferConfigError, KubeconfigError};

/// Describes an error and its causes on one line, each once.
///
/// The client's own messages repeat their causes, and some hold the `Debug` form of a whole response,
/// or of a credential plugin's output, which can hold a token.
pub fn describe(error: &(dyn Error + 'static)) -> String {
    let mut parts = Vec::new();
    for link in std::iter::successors(Some(error), |&link| link.source()) {
        if let Some(last) = root_cause(link) {
            parts.push(last);
            break;
        }
        parts.extend(own_words(link));
    }
    parts.dedup();
    parts.join(": ")
}

/// Describes the errors whose own message is a `Debug` dump.
fn root_cause(error: &(dyn Error + 'static)) -> Option<String> {
    let of_client = error
        .downcast_ref::<kube::Error>()
        .or(error.downcast_ref::<Box<kube::Error>>().map(AsRef::as_ref));
    if let Some(kube::Error::Api(status)) = of_client {
        return Some(status.message.trim().to_owned());
    }
    if let Some(AuthError::AuthExecRun { cmd, out }) = error.downcast_ref() {
        let said = String::from_utf8_lossy(&out.stderr);
        let said = Vec::from_iter(said.split_whitespace()).join(" ");
        return Some(
            format!(
                "the kubeconfig's credential plugin {cmd} failed ({}). {said}",
                out.status
            )
            .trim_end()
            .to_owned(),
        );
    }
    match error.downcast_ref()? {
        KubeconfigError::ReadConfig(cause, path) => {
            Some(format!("cannot read {}: {cause}", path.display()))
        }
        _ => None,
    }
}

/// Returns what an error says beyond its cause, or `None` for one that only wraps its cause.
fn own_words(error: &(dyn Error + 'static)) -> Option<String> {
    let cause = error.source().map(ToString::to_string);
    if cause.is_some() && (error.is::<kube::Error>() || error.is::<InferConfigError>()) {
        return None;
    }
    let message = error.to_string();
    let own = cause
        .and_then(|cause| message.strip_suffix(&cause))
        .unwrap_or(&message);
    // Later lines quote the kubeconfig, which holds credentials.
    own.lines()
        .next()
        .map(|line| line.trim_end_matches([':', ' ']).to_owned())
}
