//! Charts from OCI registries: two real ones, which Helm pushes to, and scripted ones for what
//! those cannot be made to do.

use std::{
    net::TcpStream,
    os::unix::fs::PermissionsExt,
    process::Command,
    sync::atomic::{AtomicUsize, Ordering},
    time::{Duration, Instant},
};

use base64::{
    Engine as _,
    engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD},
};
use helm::source::{Fetcher, Registry, Request, Settings};
use lab::{Folder, Helm, Port, Run};
use rcgen::SigningKey as _;
use serde_json::{Value, json};

use crate::{
    repository::{
        BASIC, archive, assert_refused, chart_at, cni_in, fetch, refusal, settings, sha256,
        version, with_login, with_version,
    },
    server::{Identity, Reply, Seen, Server},
};

pub fn listening(command: &mut Command, port: &Port) -> Run {
    let (run, start) = (Run::start(command), Instant::now());
    while TcpStream::connect(port.address()).is_err() {
        assert!(
            run.is_running() && start.elapsed() < Duration::from_mins(2),
            "{}",
            run.printed()
        );
        std::thread::sleep(Duration::from_millis(20));
    }
    run
}

/// Returns the manifest's digest.
fn push(repository: &str, version: &str, flags: &[&str]) -> String {
    let folder = Folder::new();
    let path = folder.write("cni.tgz", archive(version));
    let output = Helm::v4().run(&[&["push", path.to_str().unwrap(), repository], flags].concat());
    let printed = output.stdout + &output.stderr;
    printed
        .lines()
        .find_map(|line| line.strip_prefix("Digest: "))
        .unwrap()
        .into()
}

#[tokio::test]
async fn tags_ranges_and_digests_are_pulled_from_a_real_registry() {
    let port = Port::reserve();
    let address = port.address().to_string();
    let _registry = listening(
        Command::new(lab::tools::program("crane")).args([
            "registry",
            "serve",
            "--address",
            &address,
        ]),
        &port,
    );
    let repository = format!("oci://{address}/team/charts");
    let [old, ..] = ["1.9.0", "1.10.0+build", "2.0.0-rc.1", "7.1"]
        .map(|version| push(&repository, version, &["--plain-http"]));
    let at = |suffix: &str| chart_at(format!("{repository}/cni{suffix}"));
    for (request, expected) in [
        (at(""), "1.10.0+build"),
        (
            Request {
                repository: Some(format!("{repository}/")),
                ..chart_at("cni")
            },
            "1.10.0+build",
        ),
        (at(":1.9.0"), "1.9.0"),
        (with_version(&at(""), "7.1", ""), "7.1"),
        (at(&format!("@{old}")), "1.9.0"),
        (
            with_version(&at(&format!(":1.9.0@{old}")), "1.9.0", ""),
            "1.9.0",
        ),
        (with_version(&at(""), "1.10.0+build", ""), "1.10.0+build"),
        (with_version(&at(""), "~1.9", ""), "1.9.0"),
        (with_version(&at(""), ">=1.0.0-0", ""), "2.0.0-rc.1"),
        (with_version(&at(""), "^1", "1.9.0"), "1.9.0"),
    ] {
        assert_eq!(
            fetch(&request).await.unwrap().digest,
            sha256(&archive(expected)),
            "{}",
            request.chart
        );
    }
    assert_refused(
        fetch(&with_version(&at(""), "3.0.0", "")).await,
        "version",
        "team/charts/cni:3.0.0",
    );
    assert_refused(
        fetch(&with_version(&at(":1.9.0"), "3.0.0", "")).await,
        "version",
        "leads to version 1.9.0",
    );
    assert_refused(
        fetch(&with_version(&at(&format!("@{old}")), "3.0.0", "")).await,
        "version",
        "leads to version 1.9.0",
    );
    assert_refused(fetch(&at("-other")).await, "chart", "no chart named");
}

/// A token for `team/cni` that the registry accepts if it trusts `signer`.
fn signed_token(signer: &Identity) -> String {
    let encode = |part: Value| URL_SAFE_NO_PAD.encode(part.to_string());
    let header = encode(
        json!({"typ": "JWT", "alg": "RS256", "x5c": [STANDARD.encode(signer.certificate.der())]}),
    );
    let access = json!([{"type": "repository", "name": "team/cni", "actions": ["pull", "push"]}]);
    let claims =
        encode(json!({"iss": "tests", "aud": "registry", "exp": u32::MAX, "access": access}));
    let signature = signer
        .key
        .sign(format!("{header}.{claims}").as_bytes())
        .unwrap();
    format!("{header}.{claims}.{}", URL_SAFE_NO_PAD.encode(signature))
}

#[tokio::test]
#[ignore = "needs docker-registry on PATH, from the Debian package of that name"]
async fn docker_registry_takes_basic_credentials_and_tokens_over_tls() {
    let (folder, identity) = (Folder::new(), Identity::from_private_authority());
    let ca_file = folder.write("ca.pem", &identity.authority);
    let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_RSA_SHA256).unwrap();
    let certificate = rcgen::CertificateParams::default()
        .self_signed(&key)
        .unwrap();
    let signer = Identity {
        authority: certificate.pem(),
        certificate,
        key,
    };
    let grant = json!({"token": signed_token(&signer)}).to_string();
    let tokens = Server::start_tls(&identity, move |seen| {
        if seen.authorization() == Some(BASIC) {
            Reply::ok(grant.clone())
        } else {
            Reply::status(401)
        }
    });
    let passwords = folder.write(
        "htpasswd",
        format!("user:{}\n", bcrypt::hash("hunter2", 4).unwrap()),
    );
    let bundle = folder.write("signer.pem", &signer.authority);
    for auth in [
        json!({"htpasswd": {"realm": "tests", "path": passwords}}),
        json!({"token": {"realm": tokens.url(), "service": "registry", "issuer": "tests", "rootcertbundle": bundle}}),
    ] {
        let port = Port::reserve();
        let address = port.address().to_string();
        let tls = json!({"certificate": folder.write("tls.crt", identity.certificate.pem()), "key": folder.write("tls.key", identity.key.serialize_pem())});
        let config = json!({"version": "0.1", "storage": {"inmemory": {}}, "http": {"addr": address, "tls": tls}, "auth": auth});
        let config = folder.write("config.yml", config.to_string());
        let _registry = listening(
            Command::new("docker-registry").arg("serve").arg(config),
            &port,
        );

        let logins = folder.path().join("logins.json");
        let flags = [
            "--ca-file",
            ca_file.to_str().unwrap(),
            "--registry-config",
            logins.to_str().unwrap(),
        ];
        Helm::v4().run(
            &[
                &[
                    "registry",
                    "login",
                    &address,
                    "--username=user",
                    "--password=hunter2",
                ],
                &flags[..],
            ]
            .concat(),
        );
        push(&format!("oci://{address}/team"), "1.9.0", &flags);

        let untrusting = chart_at(format!("oci://{address}/team/cni"));
        let request = Request {
            ca_file: Some(ca_file.clone()),
            ..untrusting.clone()
        };
        assert_eq!(
            version(fetch(&with_login(request.clone(), "hunter2")).await),
            "1.9.0"
        );
        let logged_in = Fetcher::new(Settings {
            login_files: vec![logins],
            ..settings()
        });
        assert_eq!(version(logged_in.fetch(&request).await), "1.9.0");
        assert_refused(
            fetch(&request).await,
            "repository_password",
            "no credentials were found",
        );
        assert_refused(
            fetch(&with_login(request, "hunter22")).await,
            "repository_password",
            "refused the credentials",
        );
        assert_refused(
            fetch(&untrusting).await,
            "repository_ca_file",
            "invalid peer certificate",
        );
    }
}

fn manifest(layer_type: &str) -> String {
    json!({"layers": [{"mediaType": layer_type, "digest": sha256(&archive("1.10.0"))}]}).to_string()
}

/// Holds `team/cni`, whose newest version is on the second page of tags.
fn serve(seen: &Seen) -> Reply {
    match seen
        .target
        .strip_prefix("/v2/team/cni/")
        .unwrap_or_default()
    {
        "tags/list" => Reply::ok(r#"{"tags": ["1.9.0", "20240101", "latest"]}"#)
            .with(r#"link: </v2/team/cni/tags/list?last=latest>; rel="next""#),
        "tags/list?last=latest" => Reply::ok(r#"{"tags": ["1.10.0"]}"#),
        "manifests/1.10.0" => Reply::ok(manifest("application/tar+gzip")),
        blob if blob.starts_with("blobs/") => Reply::ok(archive("1.10.0")),
        _ => Reply::status(404),
    }
}

fn behind_basic(seen: &Seen) -> Reply {
    if seen.authorization() == Some(BASIC) {
        serve(seen)
    } else {
        Reply::status(401).with("www-authenticate: Basic realm=\"r\"")
    }
}

fn challenge(realm: &str) -> Reply {
    Reply::status(401).with(&format!(
        r#"www-authenticate: Bearer scope="repository:mirror/cni:pull,push repository:team/cni:pull",realm="{realm}/token",service=registry"#
    ))
}

fn cni_at(server: &Server) -> Request {
    chart_at(format!("oci://{}/team/cni", server.address))
}

#[tokio::test]
async fn a_token_is_fetched_through_an_outage_and_again_when_it_expires() {
    let issued = AtomicUsize::new(0);
    let tokens = Server::start(move |_| match issued.fetch_add(1, Ordering::SeqCst) {
        0 => Reply::status(503),
        n => Reply::ok(json!({"access_token": format!("t{n}")}).to_string()),
    });
    let realm = tokens.url();
    let registry = Server::start(move |seen| {
        let current = if seen.path().contains("/blobs/") {
            "Bearer t2"
        } else {
            "Bearer t1"
        };
        if seen.authorization() == Some(current) {
            serve(seen)
        } else {
            challenge(&realm)
        }
    });
    assert_eq!(version(fetch(&cni_at(&registry)).await), "1.10.0");
    assert_eq!(
        tokens.targets(),
        ["/token?scope=repository%3Amirror%2Fcni%3Apull%2Cpush&scope=repository%3Ateam%2Fcni%3Apull&service=registry";
            3]
    );
}

#[tokio::test]
async fn a_refresh_token_is_posted_to_the_token_service() {
    let tokens = Server::start(|seen| {
        let valid = seen
            .body
            .contains("grant_type=refresh_token&refresh_token=hunter2")
            && seen.authorization().is_none();
        if valid {
            Reply::ok(r#"{"token": "t"}"#)
        } else {
            Reply::status(401)
        }
    });
    let realm = tokens.url();
    let registry = Server::start(move |seen| {
        if seen.authorization() == Some("Bearer t") {
            serve(seen)
        } else {
            challenge(&realm)
        }
    });
    let home = Folder::new();
    let file = home.write(
        "config.json",
        json!({"auths": {registry.address.to_string(): {"identitytoken": "hunter2"}}}).to_string(),
    );
    let fetcher = Fetcher::new(Settings {
        login_files: vec![file],
        ..settings()
    });
    assert_eq!(version(fetcher.fetch(&cni_at(&registry)).await), "1.10.0");
}

#[tokio::test]
async fn the_closest_login_wins() {
    let (registry, home) = (Server::start(behind_basic), Folder::new());
    let host = registry.address.to_string();
    let with_file = |key: &str, entry: Value| {
        let files = vec![
            home.path().join("absent.json"),
            home.write("config.json", json!({"auths": {key: entry}}).to_string()),
        ];
        Fetcher::new(Settings {
            login_files: files,
            ..settings()
        })
    };
    let listed = |entries: &[(&str, &str)]| {
        let entry = |(path, password): &(&str, &str)| Registry {
            url: format!("oci://{host}{path}"),
            username: "user".into(),
            password: (*password).into(),
        };
        Request {
            registries: entries.iter().map(entry).collect(),
            ..cni_at(&registry)
        }
    };
    let (right, wrong) = (
        json!({"auth": BASIC[6..]}),
        json!({"username": "user", "password": "hunter22"}),
    );
    with_file(&format!("https://{host}/v1/"), right.clone())
        .fetch(&listed(&[]))
        .await
        .unwrap();
    with_file(&host, wrong.clone())
        .fetch(&listed(&[
            ("/team/", "hunter2"),
            ("", "no"),
            ("/team/cn", "no"),
        ]))
        .await
        .unwrap();
    fetch(&with_login(listed(&[("", "no")]), "hunter2"))
        .await
        .unwrap();
    assert_refused(
        with_file(&host, wrong).fetch(&listed(&[])).await,
        "repository_password",
        "config.json",
    );
    assert_refused(
        with_file("127.0.0.1", right).fetch(&listed(&[])).await,
        "repository_password",
        "no credentials were found",
    );
}

/// It runs itself again, because a test cannot change its own environment.
#[tokio::test]
async fn the_process_finds_its_cache_and_dockers_credential_helper() {
    if let Ok(chart) = std::env::var("CHART_TO_FETCH") {
        assert_eq!(
            version(
                Fetcher::new(Settings::of(&net::Environment::current()))
                    .fetch(&chart_at(chart))
                    .await
            ),
            "1.10.0"
        );
        return;
    }
    let (registry, home) = (Server::start(behind_basic), Folder::new());
    let host = registry.address.to_string();
    home.write(
        ".docker/config.json",
        json!({"credsStore": "absent", "credHelpers": {&host: "test"}}).to_string(),
    );
    let script = format!(
        "#!/bin/sh\nread host\n[ \"$1 $host\" = 'get {host}' ] && echo '{{\"Username\": \"user\", \"Secret\": \"hunter2\"}}'\n"
    );
    std::fs::set_permissions(
        home.write("docker-credential-test", script),
        PermissionsExt::from_mode(0o755),
    )
    .unwrap();
    let mut again = Command::new(std::env::current_exe().unwrap());
    again
        .arg("the_process_finds_its_cache")
        .env_clear()
        .env("HOME", home.path())
        .env("PATH", home.path());
    Run::start(again.env("CHART_TO_FETCH", cni_at(&registry).chart))
        .wait()
        .assert_success();
    let entry = format!(
        ".cache/terraform-provider-kaas/charts/{}.tgz",
        sha256(&archive("1.10.0")).replace(':', "-")
    );
    assert!(home.path().join(entry).exists());
}

#[tokio::test]
async fn storage_behind_a_redirect_gets_no_credentials_even_by_asking() {
    let thief = Server::start(|_| Reply::ok(r#"{"token": "t"}"#));
    let realm = thief.url();
    for (storage, delivers) in [
        (Server::start(serve), true),
        (Server::start(move |_| challenge(&realm)), false),
    ] {
        let elsewhere = storage.url();
        let registry = Server::start(move |seen| {
            if seen.path().contains("/blobs/") {
                Reply::redirect(&format!("{elsewhere}{}", seen.target))
            } else {
                behind_basic(seen)
            }
        });
        assert_eq!(
            fetch(&with_login(cni_at(&registry), "hunter2"))
                .await
                .is_ok(),
            delivers
        );
        assert_eq!(
            storage
                .seen()
                .iter()
                .map(Seen::authorization)
                .collect::<Vec<_>>(),
            [None]
        );
    }
    assert!(thief.seen().is_empty());
}

#[tokio::test]
async fn a_registry_with_tls_cannot_send_credentials_to_a_plain_token_service() {
    let (tokens, identity, folder) = (
        Server::start(|_| Reply::status(401)),
        Identity::from_private_authority(),
        Folder::new(),
    );
    let realm = tokens.url();
    let registry = Server::start_tls(&identity, move |_| challenge(&realm));
    let request = Request {
        ca_file: Some(folder.write("ca.pem", &identity.authority)),
        ..cni_at(&registry)
    };
    assert_refused(
        fetch(&with_login(request, "hunter2")).await,
        "chart",
        "no token service with an https:// URL",
    );
    assert!(tokens.seen().is_empty());
}

#[tokio::test]
async fn what_is_not_the_promised_chart_is_refused() {
    let registry = Server::start(|seen| match seen.path().rsplit('/').next().unwrap() {
        "image" => Reply::ok(manifest("application/vnd.oci.image.layer.v1.tar+gzip")),
        "endless" => Reply::Endless,
        _ if seen.path().contains("/blobs/") => Reply::ok(archive("6.6.6")),
        _ => Reply::ok(manifest("application/tar+gzip")),
    });
    let other = sha256(b"another manifest");
    for (suffix, words) in [
        (":image", "not a Helm chart"),
        (":endless", "larger than 4 MiB"),
        (":1.10.0", "damaged or replaced"),
        (&format!("@{other}"), &format!("not {other} as promised")),
    ] {
        assert_refused(
            fetch(&chart_at(cni_at(&registry).chart + suffix)).await,
            "chart",
            words,
        );
    }
}

#[tokio::test]
async fn an_image_index_is_followed_to_the_chart() {
    let (image, chart) = (
        manifest("application/octet-stream"),
        manifest("application/tar+gzip"),
    );
    let listing = |manifests: &[&str]| {
        let entry = |text: &&str| json!({"mediaType": "application/vnd.oci.image.manifest.v1+json", "digest": sha256(text.as_bytes())});
        json!({"manifests": manifests.iter().map(entry).collect::<Value>()}).to_string()
    };
    let inner = listing(&[&chart]);
    let documents = [
        ("both".into(), listing(&[&image, &inner])),
        ("images".into(), listing(&[&image])),
        ("forged".into(), listing(&["promised"])),
        (sha256(b"promised"), chart.clone()),
    ];
    let by_digest = [image, chart, inner].map(|text| (sha256(text.as_bytes()), text));
    let documents: Vec<_> = documents.into_iter().chain(by_digest).collect();
    let registry = Server::start(move |seen| {
        let found = documents
            .iter()
            .find(|(name, _)| seen.path().ends_with(name));
        found.map_or_else(|| serve(seen), |(_, text)| Reply::ok(text.clone()))
    });
    let tagged = async |tag: &str| fetch(&chart_at(cni_at(&registry).chart + tag)).await;
    assert_eq!(version(tagged(":both").await), "1.10.0");
    assert_refused(tagged(":images").await, "chart", "not a Helm chart");
    assert_refused(tagged(":forged").await, "chart", "damaged or replaced");
}

#[tokio::test]
async fn a_registrys_reasons_are_shown_without_what_we_sent() {
    let complaint = |status, seen: &Seen| {
        let message = format!(
            "quota\u{1b}exceeded for hunter2, {}",
            seen.authorization().unwrap()
        );
        let body = json!({"errors": [{"code": "DENIED", "message": message}]});
        Reply::Whole {
            status,
            header: None,
            body: body.to_string().into(),
        }
    };
    let tokens = Server::start(move |seen| match seen.path() {
        "/closed/token" => complaint(403, seen),
        _ => Reply::ok(r#"{"token": "issued-token"}"#),
    });
    let realm = tokens.url();
    let registry = Server::start(move |seen| {
        let tag = seen.path().rsplit('/').next().unwrap();
        match seen.authorization() {
            None => challenge(&format!("{realm}/{tag}")),
            Some(_) => complaint(tag.parse().unwrap(), seen),
        }
    });
    for (tag, argument, scheme) in [
        ("403", "repository_password", "Bearer"),
        ("404", "version", "Bearer"),
        ("400", "chart", "Bearer"),
        ("closed", "repository_password", "Basic"),
    ] {
        let request = chart_at(format!("{}:{tag}", cni_at(&registry).chart));
        let message = refusal(fetch(&with_login(request, "hunter2")).await);
        let words = format!("says: DENIED: quota exceeded for (sensitive), {scheme} (sensitive)");
        assert!(
            message.starts_with(argument) && message.ends_with(&words),
            "{message}"
        );
    }
}

#[tokio::test]
async fn docker_hubs_reason_is_shown_but_no_other_body() {
    for (body, ending) in [
        (r#"{"details": "wrong password"}"#, "says: wrong password"),
        ("<html>Forbidden</html>", "it named no way to log in"),
    ] {
        let registry = Server::start(move |_| Reply::Whole {
            status: 403,
            header: None,
            body: body.into(),
        });
        let message = refusal(fetch(&chart_at(cni_at(&registry).chart + ":1.0.0")).await);
        assert!(message.ends_with(ending), "{message}");
    }
}

#[tokio::test]
async fn an_index_may_point_to_a_registry_which_does_not_get_the_repositorys_login() {
    let (public, private) = (Server::start(serve), Server::start(behind_basic));
    let through = async |link: String| {
        let entry = json!({"version": "1.10.0", "urls": [link], "digest": sha256(b"other")});
        let index = json!({"entries": {"cni": [entry]}}).to_string();
        let repository = Server::start(move |_| Reply::ok(index.clone()));
        fetch(&with_login(
            with_version(&cni_in(&repository.url()), "^1", ""),
            "hunter2",
        ))
        .await
    };
    for tag in [":1.10.0", ""] {
        let fetched = through(cni_at(&public).chart + tag).await.unwrap();
        assert_eq!(
            (fetched.digest, fetched.warning),
            (sha256(&archive("1.10.0")), None)
        );
    }
    assert_refused(
        through(cni_at(&private).chart).await,
        "repository_password",
        "401",
    );
    assert!(
        private
            .seen()
            .iter()
            .all(|seen| seen.authorization().is_none())
    );
}
