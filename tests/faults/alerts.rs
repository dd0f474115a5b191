//! The alert rules, by Prometheus's own tool.

use std::process::Command;

use crate::scene::path;

#[test]
fn each_alert_fires_when_it_should() {
    let output = Command::new(rig::tools::file("promtool-debian", "usr/bin/promtool"))
        .args(["test", "rules", &path("tests/alerts.yaml")])
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
}
