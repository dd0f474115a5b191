//! A certificate that raymesh manages itself.
//!
//! There is no leader. Each replica reads the CA from one Secret, replaces it if it is missing or due for
//! renewal, adds it to the webhooks' CA bundles, and signs its own leaf certificate. The API server's
//! `resourceVersion` checks resolve any race.

use std::fmt::Debug;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams, PostParams};
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use serde_json::Value;
use time::OffsetDateTime;

use super::authority::Authority;
use super::served::Served;
use crate::api::labels::MANAGER;
use crate::cache::Backoff;
use crate::model::k8s::JsonPatch;

const SECRET: &str = "raymesh-ca";
const CERT: &str = "ca.crt";
const KEY: &str = "ca.key";
const CONFIGURATION: &str = "00-raymesh";

/// How long to wait for every API server to load a new CA bundle, before a working leaf is replaced.
const SETTLING: Duration = Duration::from_secs(10);

const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(5);
const LONGEST_WATCH_RETRY: Duration = Duration::from_secs(30);
const RECHECK: Duration = Duration::from_mins(5);

pub struct Managed {
    client: Client,
    served: Arc<Served>,
    /// The CA that signed the leaf in use.
    signer: Option<String>,
    /// A newer CA, and since when every bundle has had it.
    successor: Option<(String, Instant)>,
}

impl Managed {
    pub fn new(client: Client, served: Arc<Served>) -> Self {
        Self {
            client,
            served,
            signer: None,
            successor: None,
        }
    }

    /// Keeps the CA, the bundles and the leaf certificate current. Runs for ever.
    pub async fn run(mut self) {
        let secret = changes_to(
            Api::<Secret>::default_namespaced(self.client.clone()),
            SECRET,
        );
        let configurations = self
            .configurations()
            .map(|api| changes_to(api, CONFIGURATION));
        let mut changes =
            pin!(stream::select_all(configurations.into_iter().chain([secret])).ready_chunks(16));
        let mut backoff = Backoff::new(FIRST_RETRY, LONGEST_RETRY);
        loop {
            let pause = match self.step().await {
                Ok(pause) => {
                    backoff.record_success();
                    pause
                }
                Err(error) => {
                    let retry = backoff.record_failure();
                    if retry.should_log {
                        tracing::warn!(
                            error = format!("{error:#}"),
                            "cannot keep the certificate; retrying"
                        );
                    }
                    retry.delay
                }
            };
            tokio::select! {
                () = tokio::time::sleep(pause) => {}
                _ = changes.next() => {}
            }
        }
    }

    fn configurations(&self) -> [Api<DynamicObject>; 2] {
        [
            "MutatingWebhookConfiguration",
            "ValidatingWebhookConfiguration",
        ]
        .map(|kind| {
            Api::all_with(
                self.client.clone(),
                &ApiResource::from_gvk(&GroupVersionKind::gvk(
                    "admissionregistration.k8s.io",
                    "v1",
                    kind,
                )),
            )
        })
    }

    /// Reconciles the CA, the bundles and the leaf once. Returns how long to wait if nothing changes first.
    async fn step(&mut self) -> anyhow::Result<Duration> {
        // Read the bundles before the Secret, so that a bundle update that is based on an outdated CA fails
        // its resourceVersion check.
        let mut found = Vec::new();
        for api in self.configurations() {
            found.extend(
                api.get_opt(CONFIGURATION)
                    .await?
                    .map(|configuration| (api, configuration)),
            );
        }
        let now = OffsetDateTime::now_utc();
        let authority = self.authority(now).await?;
        let mut bundles = Vec::new();
        for (api, configuration) in &found {
            bundles.extend(publish(api, configuration, &authority, now).await?);
        }

        let trust = |cert: &String| {
            !bundles.is_empty() && bundles.iter().all(|bundle| bundle.contains(cert))
        };
        let has_working_leaf = self.signer.as_ref().is_some_and(trust);
        let is_current = self.signer.as_ref() == Some(&authority.cert_pem);
        if has_working_leaf && !is_current {
            self.successor
                .take_if(|(cert, _)| *cert != authority.cert_pem);
            let (_, since) = self
                .successor
                .get_or_insert_with(|| (authority.cert_pem.clone(), Instant::now()));
            if let Some(wait) = SETTLING.checked_sub(since.elapsed()) {
                return Ok(wait);
            }
        }
        if !is_current || Authority::is_leaf_due(self.served.expiry(), now) {
            let (leaf, key) = authority.sign(
                &format!("{MANAGER}.{}.svc", self.client.default_namespace()),
                now,
            )?;
            self.served.set_trusted(trust(&authority.cert_pem));
            self.served.set(vec![leaf], key)?;
            self.signer = Some(authority.cert_pem.clone());
            tracing::info!("signed a new certificate");
        }
        self.served.set_trusted(trust(&authority.cert_pem));
        Ok(RECHECK)
    }

    async fn authority(&self, now: OffsetDateTime) -> anyhow::Result<Authority> {
        // The install creates the Secret empty, because RBAC cannot limit the `create` permission to one
        // name.
        let secrets = Api::<Secret>::default_namespaced(self.client.clone());
        let mut secret = secrets
            .get(SECRET)
            .await
            .with_context(|| format!("cannot read Secret {SECRET}"))?;
        let data = secret.data.get_or_insert_default();
        let stored = data
            .get(CERT)
            .zip(data.get(KEY))
            .and_then(|(cert, key)| Authority::read(&cert.0, &key.0));
        if let Some(authority) = stored.filter(|authority| !authority.is_due(now)) {
            return Ok(authority);
        }
        let authority = Authority::generate(now)?;
        for (name, pem) in [(CERT, &authority.cert_pem), (KEY, &authority.key_pem)] {
            data.insert(name.to_owned(), ByteString(pem.clone().into()));
        }
        secrets
            .replace(
                SECRET,
                &PostParams {
                    field_manager: Some(MANAGER.to_owned()),
                    ..PostParams::default()
                },
                &secret,
            )
            .await?;
        tracing::info!("made a new CA");
        Ok(authority)
    }
}

/// Yields whenever the named object may have changed, which includes each failure of its watch.
fn changes_to<K>(api: Api<K>, name: &str) -> BoxStream<'static, ()>
where
    K: Resource + Clone + Debug + DeserializeOwned + Send + 'static,
{
    let events = watcher(
        api,
        watcher::Config::default().fields(&format!("metadata.name={name}")),
    )
    .boxed();
    let backoff = Backoff::new(FIRST_RETRY, LONGEST_WATCH_RETRY);
    stream::unfold((events, backoff), |(mut events, mut backoff)| async move {
        match events.next().await? {
            // `Init` does not prove success: every attempt emits it before sending a request.
            Ok(Event::Init) => {}
            Ok(_) => backoff.record_success(),
            Err(_) => tokio::time::sleep(backoff.record_failure().delay).await,
        }
        Some(((), (events, backoff)))
    })
    .boxed()
}

/// Adds the CA to each webhook's `caBundle`, and returns the resulting bundles.
async fn publish(
    api: &Api<DynamicObject>,
    configuration: &DynamicObject,
    authority: &Authority,
    now: OffsetDateTime,
) -> kube::Result<Vec<String>> {
    let mut ops = JsonPatch::default();
    let mut bundles = Vec::new();
    for (index, webhook) in configuration
        .data
        .get("webhooks")
        .and_then(Value::as_array)
        .into_iter()
        .flatten()
        .enumerate()
    {
        let encoded = webhook
            .pointer("/clientConfig/caBundle")
            .and_then(Value::as_str)
            .unwrap_or_default();
        let current =
            String::from_utf8_lossy(&STANDARD.decode(encoded).unwrap_or_default()).into_owned();
        let wanted = authority.bundle(&current, now);
        if wanted != current {
            ops.add(
                &["webhooks", &index.to_string(), "clientConfig", "caBundle"],
                STANDARD.encode(&wanted),
            );
        }
        bundles.push(wanted);
    }
    if !ops.is_empty() {
        ops.require(
            &["metadata", "resourceVersion"],
            configuration.resource_version(),
        );
        let params = PatchParams {
            field_manager: Some(MANAGER.to_owned()),
            ..PatchParams::default()
        };
        api.patch(CONFIGURATION, &params, &Patch::Json::<()>(ops.into_patch()))
            .await?;
    }
    Ok(bundles)
}
