//! Where the checkout and its pinned programs are.

use std::path::{Path, PathBuf};

/// A path in the checkout, such as `checkout("examples/quickstart")`.
pub fn checkout(path: &str) -> PathBuf {
    let lab = Path::new(env!("CARGO_MANIFEST_DIR"));
    let top = lab.ancestors().nth(2).expect("the lab is at tests/lab");
    top.join(path)
}

/// A program from `environment.yml`, such as `program("tofu")`.
pub fn program(name: &str) -> PathBuf {
    installed(&format!("tools/bin/{name}"))
}

/// A path below `target/` that `make` fills.
pub fn installed(path: &str) -> PathBuf {
    let path = checkout("target").join(path);
    assert!(
        path.exists(),
        "{} is missing: run `make tools`",
        path.display()
    );
    path
}

/// This machine as Go names it, such as `linux_amd64`.
pub fn platform() -> String {
    use std::env::consts::{ARCH, OS};
    let os = if OS == "macos" { "darwin" } else { OS };
    let arch = match ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    };
    format!("{os}_{arch}")
}

/// The provider's source address, which the examples and the docs name.
pub fn source() -> &'static str {
    include_str!("../../../source-address.txt").trim()
}

/// The same with its host, which for a short address is each CLI's own registry.
pub fn full_sources() -> Vec<String> {
    if source().matches('/').count() == 2 {
        return vec![source().to_owned()];
    }
    let hosts = ["registry.terraform.io", "registry.opentofu.org"];
    hosts.map(|host| format!("{host}/{}", source())).into()
}
