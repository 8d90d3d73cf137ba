//! `verify`. Helm 3 signed the archive in `fixtures/provenance` with the key in `publisher.gpg`, and
//! `gpg` wrote the other files there. The secret keys were not kept.

use std::{fs, path::PathBuf, process::Command};

use helm::source::{Fetcher, Request, Settings};
use lab::{Folder, Helm, Port};
use serde_json::json;

use crate::{
    registry::listening,
    repository::{
        BASIC, archive, assert_refused, chart_at, cni_in, fetch, settings, version, with_login,
    },
    server::{Reply, Server},
};

const ARCHIVE: &str = "cni-1.0.0.tgz";
const PROVENANCE: &str = "cni-1.0.0.tgz.prov";

fn fixture(name: &str) -> PathBuf {
    lab::tools::checkout("tests/fixtures/provenance").join(name)
}

fn read(name: &str) -> Vec<u8> {
    fs::read(fixture(name)).unwrap()
}

fn verifying(request: Request, keyring: &str) -> Request {
    Request {
        verify: true,
        keyring: Some(fixture(keyring)),
        ..request
    }
}

/// A folder with an archive and its provenance, and the archive's path.
fn saved(name: &str, archive: &[u8], provenance: &[u8]) -> (Folder, String) {
    let folder = Folder::new();
    folder.write(&format!("{name}.prov"), provenance);
    let path = folder.write(name, archive).to_str().unwrap().to_owned();
    (folder, path)
}

#[tokio::test]
async fn an_archive_passes_exactly_where_helm_3_passes_it() {
    let (signed, text) = (read(ARCHIVE), String::from_utf8(read(PROVENANCE)).unwrap());
    let (other, edited) = (archive("1.0.0"), text.replace("network", "notwork"));
    let crlf = text.replace('\n', "\r\n");
    for (name, archive, provenance, keyring, refusal) in [
        (ARCHIVE, &signed, &*text, "publisher.gpg", ""),
        (ARCHIVE, &signed, &crlf, "publisher.gpg", ""),
        (
            ARCHIVE,
            &signed,
            &text,
            "other.gpg",
            "the key 99E7463A48A54FCA, which is not in",
        ),
        (ARCHIVE, &signed, &text, "revoked.gpg", "has been revoked"),
        (
            ARCHIVE,
            &signed,
            &edited,
            "publisher.gpg",
            "changed after it was signed",
        ),
        (
            ARCHIVE,
            &signed,
            &text[..400],
            "publisher.gpg",
            "is not what `helm package",
        ),
        (
            ARCHIVE,
            &other,
            &text,
            "publisher.gpg",
            "has another digest",
        ),
        (
            "cni-2.0.0.tgz",
            &signed,
            &text,
            "publisher.gpg",
            "another name: cni-1.0.0.tgz",
        ),
    ] {
        let (_folder, path) = saved(name, archive, provenance.as_bytes());
        let ring = fixture(keyring);
        let theirs = Helm::v3().spawn(&["verify", &path, "--keyring", ring.to_str().unwrap()]);
        let ours = fetch(&verifying(chart_at(&path), keyring)).await;
        assert_eq!(theirs.wait().succeeded(), refusal.is_empty(), "{refusal}");
        match refusal {
            "" => assert_eq!(version(ours), "1.0.0"),
            words => assert_refused(ours, "verify", words),
        }
    }
}

#[tokio::test]
async fn keyrings_and_signatures_are_taken_in_the_forms_that_gpg_writes() {
    let check = async |provenance: &[u8], keyring: &str| {
        let (_folder, path) = saved(ARCHIVE, &read(ARCHIVE), provenance);
        fetch(&verifying(chart_at(path), keyring)).await
    };
    for provenance in [PROVENANCE, "by-subkey.prov"] {
        for keyring in ["both.asc", "pubring.gpg"] {
            assert_eq!(version(check(&read(provenance), keyring).await), "1.0.0");
        }
    }
    let good = read(PROVENANCE);
    assert_refused(
        check(&read("sha1.prov"), "both.asc").await,
        "verify",
        "SHA-1",
    );
    assert_refused(check(&good, "absent.gpg").await, "keyring", "absent.gpg");
    assert_refused(check(&good, ARCHIVE).await, "keyring", "no OpenPGP key");
    let appended = [&good[..], b"files:\n  cni-1.0.0.tgz: sha256:0\n"].concat();
    assert_refused(check(&appended, "both.asc").await, "verify", "is not what");

    let environment = [("GNUPGHOME", fixture(""))].into_iter().collect();
    let request = Request {
        verify: true,
        ..chart_at(fixture(ARCHIVE).to_str().unwrap())
    };
    let fetcher = Fetcher::new(Settings {
        environment,
        ..settings()
    });
    assert_eq!(version(fetcher.fetch(&request).await), "1.0.0");

    let folder = verifying(chart_at(lab::chart::cni()), "both.asc");
    assert_refused(fetch(&folder).await, "verify", "it is a folder");
}

#[tokio::test]
async fn a_server_must_have_the_provenance_even_of_an_archive_that_was_fetched_before() {
    let server = Server::start(|seen| {
        let (place, file) = seen.path()[1..].split_once('/').unwrap();
        let listed = if place == "relabelled" {
            "2.0.0"
        } else {
            "1.0.0"
        };
        let index = json!({"entries": {"cni": [{"version": listed, "urls": [ARCHIVE]}]}});
        match file {
            _ if seen.authorization() != Some(BASIC) => Reply::status(401),
            "index.yaml" => Reply::ok(index.to_string()),
            PROVENANCE if place == "unsigned" => Reply::status(404),
            file => Reply::ok(read(file)),
        }
    });
    let (fetcher, url) = (Fetcher::new(settings()), server.url());
    let get = async |request: Request| fetcher.fetch(&with_login(request, "hunter2")).await;
    let forms = |place: &str| {
        [
            cni_in(&format!("{url}/{place}")),
            chart_at(format!("{url}/{place}/{ARCHIVE}?a=b")),
        ]
    };
    for request in forms("unsigned") {
        assert_eq!(version(get(request.clone()).await), "1.0.0");
        assert_refused(
            get(verifying(request, "both.asc")).await,
            "verify",
            "no provenance",
        );
    }
    for request in forms("signed") {
        assert_eq!(
            version(get(verifying(request.clone(), "both.asc")).await),
            "1.0.0"
        );
        assert_refused(
            get(verifying(request, "other.gpg")).await,
            "verify",
            "is not in",
        );
    }
    let relabelled = verifying(cni_in(&format!("{url}/relabelled")), "both.asc");
    assert_refused(
        get(relabelled).await,
        "verify",
        "cni-2.0.0.tgz: the signature is for",
    );
}

#[tokio::test]
async fn what_helm_pushed_to_a_registry_is_verified() {
    let port = Port::reserve();
    let address = port.address().to_string();
    let crane = || Command::new(lab::tools::program("crane"));
    let _registry = listening(
        crane().args(["registry", "serve", "--address", &address]),
        &port,
    );
    let folder = Folder::new();
    for (archive, place) in [
        (fixture(ARCHIVE), "signed"),
        (folder.write(ARCHIVE, read(ARCHIVE)), "unsigned"),
    ] {
        let repository = format!("oci://{address}/{place}");
        Helm::v4().run(&[
            "push",
            archive.to_str().unwrap(),
            &repository,
            "--plain-http",
        ]);
    }
    let get = async |name: &str, keyring| {
        fetch(&verifying(
            chart_at(format!("oci://{address}/{name}")),
            keyring,
        ))
        .await
    };
    assert_eq!(version(get("signed/cni", "both.asc").await), "1.0.0");
    assert_refused(get("signed/cni", "other.gpg").await, "verify", "is not in");
    assert_refused(
        get("unsigned/cni", "both.asc").await,
        "verify",
        "no provenance",
    );
    let tagged = crane()
        .args(["tag", &format!("{address}/signed/cni:1.0.0"), "2.0.0"])
        .output();
    assert!(tagged.unwrap().status.success());
    assert_refused(
        get("signed/cni", "both.asc").await,
        "verify",
        "another name",
    );
}
