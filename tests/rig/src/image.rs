//! Container images made on the spot, with no registry.
//!
//! The node mounts this machine's `/usr` and the installed tools into every container, so an image
//! holds little more than its settings, and manifests need no volumes.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use serde_json::json;

use crate::process::{self, clean};

#[derive(Default)]
pub struct Image {
    pub name: String,
    /// Root, if empty.
    pub user: String,
    pub entrypoint: Vec<String>,
    /// Comes first in `PATH`.
    pub bin: PathBuf,
    pub env: Vec<String>,
    /// Paths from the image's root, and their contents.
    pub files: Vec<(&'static str, Vec<u8>)>,
}

impl Image {
    /// An image that runs one program, as a user other than root.
    pub fn of_program(name: &str, program: &Path) -> Self {
        Self {
            name: name.to_owned(),
            user: "65532:65532".to_owned(),
            entrypoint: vec![program.to_str().unwrap().to_owned()],
            bin: program.parent().unwrap().to_owned(),
            ..Self::default()
        }
    }

    /// Writes it in the format of `docker save`, and returns the archive's path.
    pub(crate) fn save(&self, folder: &Path) -> PathBuf {
        let root = folder.join("root");
        self.lay_out(&root);
        let tar = |from: &Path, archive: &str, members: &[&str]| {
            process::output(
                clean("tar")
                    .arg("-C")
                    .arg(from)
                    .arg("-cf")
                    .arg(folder.join(archive))
                    .args(members),
            )
            .unwrap();
        };
        tar(&root, "layer.tar", &["."]);
        let digest = process::output(clean("sha256sum").arg(folder.join("layer.tar"))).unwrap();

        let mut env = vec![format!("PATH={}:/usr/sbin:/usr/bin", self.bin.display())];
        env.extend_from_slice(&self.env);
        let config = json!({
            "architecture": if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" }, "os": "linux",
            "config": {"User": self.user, "Entrypoint": self.entrypoint, "Env": env},
            "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{}", &digest[..64])]},
        });
        fs::write(folder.join("config.json"), config.to_string()).unwrap();
        let manifest =
            json!([{"Config": "config.json", "RepoTags": [self.name], "Layers": ["layer.tar"]}]);
        fs::write(folder.join("manifest.json"), manifest.to_string()).unwrap();
        tar(
            folder,
            "image.tar",
            &["config.json", "manifest.json", "layer.tar"],
        );
        folder.join("image.tar")
    }

    fn lay_out(&self, root: &Path) {
        let basics = [
            (
                "etc/passwd",
                "root:x:0:0::/:/bin/sh\nray:x:1000:100::/home/ray:/bin/bash\nistio-proxy:x:1337:1337::/:/bin/sh\n",
            ),
            (
                "etc/group",
                "root:x:0:\nusers:x:100:\nistio-proxy:x:1337:\n",
            ),
            ("etc/nsswitch.conf", "hosts: files dns\n"),
        ];
        for (path, contents) in basics
            .map(|(path, text)| (path, text.into()))
            .iter()
            .chain(&self.files)
        {
            fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
            fs::write(root.join(path), contents).unwrap();
            fs::set_permissions(root.join(path), fs::Permissions::from_mode(0o755)).unwrap();
        }
        for writable in ["tmp", "home/ray"] {
            fs::create_dir_all(root.join(writable)).unwrap();
            fs::set_permissions(root.join(writable), fs::Permissions::from_mode(0o1777)).unwrap();
        }
        for link in ["bin", "sbin", "lib", "lib64"]
            .into_iter()
            .filter(|link| !root.join(link).exists())
        {
            symlink(format!("usr/{link}"), root.join(link)).unwrap();
        }
    }
}
