//! The flags that each release of Ray has.

use rig::Raymesh;
use rig::objects::flags;
use serde_json::json;

use crate::golden;
use crate::manifests::{findings, head};

#[test]
fn a_flag_is_inserted_from_the_release_that_added_it() {
    let raymesh = Raymesh::standalone(&[]);
    for (flag, before, since) in [
        ("dashboard-agent-grpc-port", "1.9.2", "1.10.0"),
        ("dashboard-grpc-port", "2.4.0", "2.5.0"),
        ("runtime-env-agent-port", "2.7.0", "2.7.1"),
    ] {
        let is_inserted = |ray| {
            let mut pod = golden::pod("headgroup");
            pod["spec"]["containers"][0]["image"] = format!("rayproject/ray:{ray}").into();
            flags(&raymesh.mutate(&pod).object).contains_key(flag)
        };
        assert_eq!([before, since].map(is_inserted), [false, true], "{flag}");
    }
}

#[test]
fn a_users_flag_is_an_error_only_in_a_release_that_lacks_it() {
    for (flag, without, with) in [
        ("worker-port-list", "1.0.0", "1.0.1"),
        ("ray-client-server-port", "1.1.0", "1.2.0"),
        ("dashboard-agent-listen-port", "1.5.2", "1.6.0"),
        ("dashboard-agent-grpc-port", "1.9.2", "1.10.0"),
        ("dashboard-grpc-port", "2.4.0", "2.5.0"),
        ("dashboard-grpc-port", "2.48.0", "2.47.1"),
        ("gcs-server-port", "2.48.0", "2.47.1"),
    ] {
        let severity = |ray| {
            let params = format!("{{rayStartParams: {{{flag}: '7004'}}}}");
            let cluster = head(&params, &format!("{{image: 'rayproject/ray:{ray}'}}"));
            let mut found = findings(&[cluster], &[]).into_iter();
            found
                .find(|finding| finding["code"] == "RM008")
                .map(|mut finding| finding["severity"].take())
        };
        assert_eq!(
            [without, with].map(severity),
            [Some(json!("error")), None],
            "{flag}"
        );
    }
}
