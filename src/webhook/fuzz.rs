//! The entry points of the targets in `fuzz/`. They are public only in a build for fuzzing.

use std::sync::{Arc, LazyLock};

use futures::FutureExt;

use super::mutate::mutate;
use super::state::Webhook;
use super::validate::validate;
use super::wire::Request;
use crate::cache::Index;
use crate::mesh::snapshot::Source;
use crate::model::ray::StartCommand;

/// Asserts that removing the flags that were inserted into a script restores the original.
pub fn script(script: &str) {
    let (command, args) = (
        vec!["bash".into(), "-c".into()].into(),
        vec![script.into()].into(),
    );
    let original = StartCommand {
        command,
        args,
        generated: "ray start --block".into(),
    };
    let flags = ["--node-manager-port=6380".to_owned()];
    let admitted = original.with(&original.read(), &flags);
    // A script that already ends with the patched command is indistinguishable from a patched script.
    if !script.ends_with(&*admitted.generated) {
        assert_eq!(admitted.without(&flags), original);
    }
}

/// Asserts that both routes answer any body that parses as a review.
pub fn review(body: &[u8]) {
    static WEBHOOK: LazyLock<Option<Webhook>> = LazyLock::new(|| {
        let mut index = Index::default();
        index.source = Source::Files;
        Webhook::offline(index, Arc::default()).ok()
    });
    if let (Ok(request), Some(webhook)) = (Request::parse(body), WEBHOOK.as_ref()) {
        for verdict in [
            mutate(webhook, &request).now_or_never(),
            validate(webhook, &request).now_or_never(),
        ] {
            assert!(verdict.is_some_and(|verdict| verdict.into_review(&request.uid, "").is_ok()));
        }
    }
}
