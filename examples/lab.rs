//! `make lab`: follows `docs/walkthrough.md` on a real node, and then gives the user a shell there.

#[expect(dead_code, reason = "the scenarios use more of it")]
#[path = "../tests/mesh/scene.rs"]
mod scene;

use rig::{Sandbox, Step};

use self::scene::Scene;

const INVITATION: &str = "
The cluster is yours. This shell has kubectl, helm and raymesh, and no route out. Try:

  kubectl get pods,services,raymesh -n ml
  kubectl describe raymesh demo -n ml
  kubectl exec -n ml service/demo-head-svc -c ray -- ray status

`exit` stops the cluster and removes it.
";

fn main() {
    Sandbox::part("lab", true, |sandbox| {
        println!(
            "Starting a Kubernetes node, Istio with STRICT mTLS, and KubeRay, in a network namespace of their own"
        );
        let (_scene, terminal) = Scene::for_the_walkthrough(sandbox);

        let steps = Step::of_page("docs/walkthrough.md");
        for section in steps.chunk_by(|one, next| one.heading == next.heading) {
            println!("\n=== {}", section[0].heading);
            for step in section {
                println!("\n$ {}", step.command);
                print!("{}", terminal.run(step));
            }
        }

        println!("{INVITATION}");
        let mut shell = terminal.bash();
        shell
            .env("PS1", "lab$ ")
            .envs(std::env::var_os("TERM").map(|kind| ("TERM", kind)));
        // The shell's exit status is that of the user's last command, which is no failure of the lab.
        shell.status().unwrap();
    });
}
