//! Real Ray under STRICT mTLS: a real node, istiod, Envoy sidecars and the KubeRay operator.

mod additions;
mod autoscaler;
mod connections;
mod control;
mod dashboard;
mod encryption;
mod footprint;
mod ghosts;
mod jobs;
mod judges;
mod large;
mod matcher;
mod migration;
mod peers;
mod replacement;
mod retries;
mod rollout;
mod scene;
mod serving;
mod software;
mod token;
mod training;
mod upgrade;
mod workloads;
