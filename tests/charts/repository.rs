//! Charts from folders, URLs and HTTP repositories.

use std::{
    fs,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use aws_lc_rs::digest::{SHA256, digest};
use helm::source::{Error, Failure, Fetched, Fetcher, Request, Settings};
use lab::{Cli, Folder, Helm, Port, Workspace};
use serde_json::{Value, json};

use crate::{
    limits::gzip,
    server::{Identity, Reply, Seen, Server},
};

/// `user:hunter2`.
pub const BASIC: &str = "Basic dXNlcjpodW50ZXIy";
const VERSIONS: [&str; 6] = [
    "1.9.0",
    "1.10.0+a",
    "2.0.0-rc.1",
    "1.10.1",
    "1.2.3",
    "1.10.0+b",
];

pub fn settings() -> Settings {
    Settings {
        cache: None,
        login_files: Vec::new(),
        repositories_file: None,
        patience: Duration::from_mins(1),
        silence: Duration::from_mins(1),
        environment: net::Environment::default(),
    }
}

pub async fn fetch(request: &Request) -> Result<Fetched, Error> {
    Fetcher::new(settings()).fetch(request).await
}

/// The argument at fault and the message, which must not hold the secret of these tests.
#[track_caller]
pub fn refusal(result: Result<Fetched, Error>) -> String {
    let error = result.map(drop).unwrap_err();
    assert!(
        !format!("{error} {error:?}").contains("hunter2"),
        "{error:?}"
    );
    format!("{}: {error}", error.argument())
}

#[track_caller]
pub fn assert_refused(result: Result<Fetched, Error>, argument: &str, words: &str) {
    let message = refusal(result);
    assert!(
        message.starts_with(&format!("{argument}: ")) && message.contains(words),
        "{message}"
    );
}

pub fn sha256(bytes: &[u8]) -> String {
    format!("sha256:{}", hex::encode(digest(&SHA256, bytes)))
}

/// The same bytes every time.
pub fn archive(version: &str) -> Vec<u8> {
    let metadata = format!("{{apiVersion: v2, name: cni, version: '{version}'}}");
    let mut header = tar::Header::new_gnu();
    header.set_size(metadata.len() as u64);
    let mut tar = tar::Builder::new(Vec::new());
    tar.append_data(&mut header, "cni/Chart.yaml", metadata.as_bytes())
        .unwrap();
    gzip(&tar.into_inner().unwrap())
}

fn index(link_prefix: &str) -> Value {
    let entry = |version| json!({"name": "cni", "version": version, "urls": [format!("{link_prefix}cni-{version}.tgz")], "digest": sha256(&archive(version))[7..]});
    json!({"apiVersion": "v1", "entries": {"a": [entry("9.0.0")], "cni": VERSIONS.map(entry), "cni-extra": [entry("9.0.0")]}})
}

fn serve(seen: &Seen) -> Reply {
    match seen.path().rsplit('/').next().unwrap() {
        "index.yaml" => Reply::ok(yaml::write(&index(""))),
        file => match file
            .strip_prefix("cni-")
            .and_then(|rest| rest.strip_suffix(".tgz"))
        {
            Some(version) => Reply::ok(archive(version)),
            None => Reply::status(404),
        },
    }
}

fn private(seen: &Seen) -> Reply {
    if seen.authorization() == Some(BASIC) {
        serve(seen)
    } else {
        Reply::status(401)
    }
}

pub fn cni_in(repository: &str) -> Request {
    Request {
        chart: "cni".into(),
        repository: Some(repository.into()),
        ..Request::default()
    }
}

pub fn chart_at(place: impl Into<String>) -> Request {
    Request {
        chart: place.into(),
        ..Request::default()
    }
}

pub fn with_login(request: Request, password: &str) -> Request {
    Request {
        username: Some("user".into()),
        password: Some(password.into()),
        ..request
    }
}

pub fn with_version(request: &Request, version: &str, installed: &str) -> Request {
    Request {
        version: Some(version.into()),
        installed: Some(installed.into()),
        ..request.clone()
    }
}

#[track_caller]
pub fn version(result: Result<Fetched, Error>) -> String {
    result.unwrap().chart.metadata.version.clone()
}

#[tokio::test]
async fn editing_a_folder_changes_its_digest_and_nothing_else_does() {
    let write = || {
        lab::chart::write(
            "cni",
            "1.0.0",
            &[(".helmignore", "*.log"), ("templates/a.yaml", "a: 1")],
        )
    };
    let (folder, copy, fetcher) = (write(), write(), Fetcher::new(settings()));
    let digest = async |folder: &Folder| {
        fetcher
            .fetch(&chart_at(folder.path().to_str().unwrap()))
            .await
            .unwrap()
            .digest
    };
    // States hold this value, so it may never change.
    let first = "sha256:aa4f449e49d148e6f742d589ee331308ac728bd88b08f2d786f65bc0d0495653";
    assert_eq!(digest(&folder).await, first);
    copy.write("debug.log", "ignored");
    assert_eq!(digest(&copy).await, first);
    folder.write("templates/a.yaml", "a: 2");
    assert_ne!(digest(&folder).await, first);
    fs::rename(
        copy.path().join("templates/a.yaml"),
        copy.path().join("templates/b.yaml"),
    )
    .unwrap();
    assert_ne!(digest(&copy).await, first);
}

#[tokio::test]
async fn an_archive_has_one_digest_wherever_it_comes_from() {
    let (server, folder) = (Server::start(serve), Folder::new());
    let path = folder.write("cni.tgz", archive("1.10.1"));
    let in_folder = Request {
        chart: "cni.tgz".into(),
        ..cni_in(folder.path().to_str().unwrap())
    };
    for (request, local) in [
        (chart_at(path.to_str().unwrap()), true),
        (in_folder, true),
        (chart_at(format!("{}/cni-1.10.1.tgz", server.url())), false),
        (cni_in(&server.url()), false),
    ] {
        assert_eq!(request.is_local(), local);
        assert_eq!(
            fetch(&request).await.unwrap().digest,
            sha256(&archive("1.10.1"))
        );
        assert_refused(
            fetch(&with_version(&request, "3.0.0", "")).await,
            "version",
            "1.10.1",
        );
    }
}

#[tokio::test]
async fn versions_are_chosen_as_helm_chooses_them() {
    let server = Server::start(serve);
    for range in [
        "",
        "1.9.0",
        "v1.9.0",
        "1.10",
        "~1.2",
        "<1.10",
        ">=1.0.0-0",
        "1.10.0+b",
        "2.0.0-rc.1",
    ] {
        let helm = Helm::v4().run(&[
            "show",
            "chart",
            "cni",
            "--repo",
            &server.url(),
            "--version",
            range,
        ]);
        let ours = version(fetch(&with_version(&cni_in(&server.url()), range, "")).await);
        assert_eq!(
            yaml::first(&helm.stdout).unwrap()["version"],
            ours,
            "{range}"
        );
    }
}

#[tokio::test]
async fn the_installed_version_stays_while_it_fits() {
    let server = Server::start(serve);
    let ask = async |range, installed| {
        fetch(&with_version(&cni_in(&server.url()), range, installed)).await
    };
    for (range, installed, expected) in [
        ("", "1.9.0", "1.9.0"),
        ("", "2.0.0-rc.1", "2.0.0-rc.1"),
        ("^1", "1.10.0+b", "1.10.0+b"),
        ("~1.10", "1.9.0", "1.10.1"),
        ("1.10.0+b", "1.10.0+a", "1.10.0+b"),
    ] {
        assert_eq!(version(ask(range, installed).await), expected);
    }
    assert_refused(
        ask("^1", "1.5.0").await,
        "version",
        "1.5.0 of cni is installed, but is not in the repository",
    );
    assert_refused(
        ask("^3", "").await,
        "version",
        "the newest are: 2.0.0-rc.1, 1.10.1",
    );
}

#[tokio::test]
async fn an_index_is_read_in_any_layout() {
    let written = Folder::new();
    written.write("cni-1.10.1.tgz", archive("1.10.1"));
    Helm::v4().run(&["repo", "index", written.path().to_str().unwrap()]);
    let by_helm = fs::read_to_string(written.path().join("index.yaml")).unwrap();
    let anchored = "entries:\n  a:\n  - urls: &u [cni-1.10.1.tgz]\n  cni:\n  - null\n  - {version: nonsense}\n  - {version: 1.10.1, urls: *u}\n";
    for body in [
        format!("\u{feff}{}", by_helm.replace('\n', "\r\n")).into_bytes(),
        gzip(by_helm.as_bytes()),
        by_helm.into_bytes(),
        yaml::to_yaml_pretty(&index("./")).into_bytes(),
        index("/charts/").to_string().into_bytes(),
        anchored.into(),
    ] {
        let server = Server::start(move |seen| {
            if seen.path() == "/index.yaml" {
                Reply::ok(body.clone())
            } else {
                serve(seen)
            }
        });
        assert_eq!(version(fetch(&cni_in(&server.url())).await), "1.10.1");
    }
}

#[tokio::test]
async fn only_the_wanted_chart_of_a_large_index_is_parsed() {
    let others = "  - {this would not parse\n".repeat(200_000);
    let body = yaml::write(&index("")).replace("  a:\n", &format!("  a:\n{others}"));
    let server = Server::start(move |seen| {
        if seen.path() == "/index.yaml" {
            Reply::ok(body.clone())
        } else {
            serve(seen)
        }
    });
    assert_eq!(version(fetch(&cni_in(&server.url())).await), "1.10.1");
}

#[tokio::test]
async fn relative_links_keep_the_path_and_the_query_of_the_repository() {
    let server = Server::start(serve);
    fetch(&cni_in(&format!(
        "{}/team%2Fa/stable?sig=hunter2",
        server.url()
    )))
    .await
    .unwrap();
    assert_eq!(
        server.targets(),
        [
            "/team%2Fa/stable/index.yaml?sig=hunter2",
            "/team%2Fa/stable/cni-1.10.1.tgz?sig=hunter2"
        ]
    );
}

#[tokio::test]
async fn basic_credentials_come_from_the_arguments_the_url_or_helm_repo_add() {
    let (server, home) = (Server::start(private), Folder::new());
    let request = cni_in(&server.url());
    fetch(&with_login(request.clone(), "hunter2"))
        .await
        .unwrap();
    fetch(&cni_in(&format!(
        "http://user:hunter%32@{}",
        server.address
    )))
    .await
    .unwrap();
    assert_refused(
        fetch(&request).await,
        "repository_password",
        "no credentials were sent",
    );
    assert_refused(
        fetch(&with_login(request, "hunter22")).await,
        "repository_password",
        "refused the credentials from repository_username",
    );

    let file = home.path().join("repositories.yaml");
    Helm::v4().run(&[
        "repo",
        "add",
        "mine",
        &server.url(),
        "--username=user",
        "--password=hunter2",
        "--repository-config",
        file.to_str().unwrap(),
    ]);
    let fetcher = Fetcher::new(Settings {
        repositories_file: Some(file),
        ..settings()
    });
    for request in [chart_at("mine/cni"), cni_in("mine")] {
        assert_eq!(version(fetcher.fetch(&request).await), "1.10.1");
    }
}

#[tokio::test]
async fn credentials_follow_neither_a_link_nor_a_redirect_to_another_server() {
    let other = Server::start(serve);
    let elsewhere = format!("{}/", other.url());
    let server = Server::start(move |seen| match seen.path() {
        _ if seen.authorization() != Some(BASIC) => Reply::status(401),
        "/links/index.yaml" => Reply::ok(index(&elsewhere).to_string()),
        "/redirects/index.yaml" => Reply::redirect("/moved/index.yaml"),
        "/redirects/cni-1.10.1.tgz" => Reply::redirect(&format!("{elsewhere}cni-1.10.1.tgz")),
        _ => serve(seen),
    });
    for way in ["links", "redirects"] {
        fetch(&with_login(
            cni_in(&format!("{}/{way}?sig=1", server.url())),
            "hunter2",
        ))
        .await
        .unwrap();
        fetch(&cni_in(&format!(
            "http://user:hunter2@{}/{way}",
            server.address
        )))
        .await
        .unwrap();
    }
    assert_eq!(other.targets(), ["/cni-1.10.1.tgz"; 4]);
    assert!(
        other
            .seen()
            .iter()
            .all(|seen| seen.authorization().is_none() && !seen.headers.contains_key("referer"))
    );
}

#[tokio::test]
async fn a_private_authority_is_trusted_only_when_it_is_given() {
    let folder = Folder::new();
    let trusting = |server: &Server, pem: &str| Request {
        ca_file: Some(folder.write("ca.pem", pem)),
        ..cni_in(&server.url())
    };
    let stranger = Identity::self_signed("127.0.0.1", 3000);
    for identity in [
        Identity::from_private_authority(),
        Identity::self_signed("127.0.0.1", 3000),
    ] {
        let server = Server::start_tls(&identity, serve);
        fetch(&trusting(
            &server,
            &identity.authority.replace('\n', "\r\n"),
        ))
        .await
        .unwrap();
        assert_refused(
            fetch(&cni_in(&server.url())).await,
            "repository_ca_file",
            "invalid peer certificate",
        );
        assert_refused(
            fetch(&trusting(&server, &stranger.authority)).await,
            "repository_ca_file",
            "invalid peer certificate",
        );
        assert_refused(
            fetch(&trusting(&server, "text")).await,
            "repository_ca_file",
            "no PEM certificate",
        );
    }
    for (identity, fault) in [
        (
            Identity::self_signed("other.test", 3000),
            "not valid for name",
        ),
        (Identity::self_signed("127.0.0.1", 2001), "expired"),
    ] {
        let server = Server::start_tls(&identity, serve);
        assert_refused(
            fetch(&trusting(&server, &identity.authority)).await,
            "repository_ca_file",
            fault,
        );
    }
}

#[tokio::test]
async fn https_is_not_left_for_plain_http() {
    let (plain, identity, folder) = (
        Server::start(serve),
        Identity::from_private_authority(),
        Folder::new(),
    );
    let target = format!("{}/index.yaml", plain.url());
    let server = Server::start_tls(&identity, move |_| Reply::redirect(&target));
    let request = Request {
        ca_file: Some(folder.write("ca.pem", &identity.authority)),
        ..cni_in(&server.url())
    };
    assert_refused(
        fetch(&request).await,
        "repository",
        "from HTTPS to plain HTTP",
    );
    assert!(plain.seen().is_empty());
}

#[tokio::test]
async fn an_archive_that_is_not_the_one_in_the_index_comes_with_a_warning_and_is_not_cached() {
    let server = Server::start(|seen| {
        if seen.path() == "/index.yaml" {
            serve(seen)
        } else {
            Reply::ok(archive("6.6.6"))
        }
    });
    let cache = Folder::new();
    let fetcher = Fetcher::new(Settings {
        cache: Some(cache.path().into()),
        ..settings()
    });
    Helm::v4().run(&["show", "chart", "cni", "--repo", &server.url()]);
    let found = fetcher.fetch(&cni_in(&server.url())).await.unwrap();
    assert_eq!(found.digest, sha256(&archive("6.6.6")));
    assert!(found.warning.unwrap().contains("index gives another"));
    assert_eq!(fs::read_dir(cache.path()).unwrap().count(), 0);

    let honest = Server::start(serve);
    let found = fetcher.fetch(&cni_in(&honest.url())).await.unwrap();
    assert_eq!(
        (found.digest, found.warning),
        (sha256(&archive("1.10.1")), None)
    );
}

#[tokio::test]
async fn the_cache_saves_downloads_and_its_faults_cost_only_one() {
    let (server, home) = (Server::start(serve), Folder::new());
    // A fetcher of its own stands for another process.
    let run = async |cache: &str| {
        let fetcher = Fetcher::new(Settings {
            cache: Some(home.path().join(cache)),
            ..settings()
        });
        assert_eq!(
            version(fetcher.fetch(&cni_in(&server.url())).await),
            "1.10.1"
        );
        server
            .targets()
            .iter()
            .filter(|target| target.contains(".tgz"))
            .count()
    };
    let after_race = futures::future::join_all((0..8).map(|_| run("cache")))
        .await
        .into_iter()
        .max()
        .unwrap();
    assert_eq!(run("cache").await, after_race);

    let entries: Vec<_> = fs::read_dir(home.path().join("cache")).unwrap().collect();
    assert_eq!(entries.len(), 1);
    fs::write(entries[0].as_ref().unwrap().path(), archive("6.6.6")).unwrap();
    assert_eq!(
        [run("cache").await, run("cache").await],
        [after_race + 1; 2]
    );

    // Permissions would not stop root from writing; a file in the way stops anyone.
    home.write("file", "");
    assert_eq!(run("file/cache").await, after_race + 2);
}

#[tokio::test]
async fn a_fleet_shares_one_download_and_one_parse() {
    let (server, fetcher) = (Server::start(private), Fetcher::new(settings()));
    let request = with_login(cni_in(&server.url()), "hunter2");
    let requests: Vec<_> = ["", "1.10.1", "^1"]
        .repeat(10)
        .into_iter()
        .map(|range| with_version(&request, range, ""))
        .collect();
    let charts =
        futures::future::try_join_all(requests.iter().map(|request| fetcher.fetch(request)))
            .await
            .unwrap();
    assert_eq!(server.targets(), ["/index.yaml", "/cni-1.10.1.tgz"]);
    assert!(
        charts
            .iter()
            .all(|one| Arc::ptr_eq(&one.chart, &charts[0].chart))
    );
    assert_refused(
        fetcher.fetch(&with_login(request, "wrong")).await,
        "repository_password",
        "401",
    );
}

#[tokio::test]
async fn passing_failures_are_retried_and_refusals_are_not() {
    let count = AtomicUsize::new(0);
    let server = Server::start(move |seen| match count.fetch_add(1, Ordering::SeqCst) {
        0 => Reply::status(404),
        1 => Reply::status(503),
        2 | 5 => Reply::CutShort,
        4 => Reply::status(429).with("retry-after: 0"),
        _ => serve(seen),
    });
    let (fetcher, request) = (Fetcher::new(settings()), cni_in(&server.url()));
    assert_refused(
        fetcher.fetch(&request).await,
        "repository",
        "/index.yaml: the server answered 404",
    );
    assert_eq!(version(fetcher.fetch(&request).await), "1.10.1");
    assert_eq!(server.seen().len(), 7);
}

#[tokio::test]
async fn a_server_that_is_down_or_silent_is_given_up_on() {
    let fetcher = Fetcher::new(Settings {
        patience: Duration::from_millis(300),
        silence: Duration::from_millis(300),
        ..settings()
    });
    let (silent, down) = (Server::start(|_| Reply::Silent), Port::reserve());
    for address in [silent.address, down.address()] {
        let result = fetcher
            .fetch(&cni_in(&format!(
                "http://user:hunter2@{address}/?sig=hunter2"
            )))
            .await;
        assert!(matches!(
            result,
            Err(Error::Fetch {
                failure: Failure::Silent | Failure::Network(_),
                ..
            })
        ));
        assert_refused(
            result,
            "repository",
            &format!("cannot fetch http://{address}/index.yaml: "),
        );
    }
}

#[tokio::test]
async fn replies_without_end_are_cut_off() {
    let server = Server::start(|seen| match seen.path() {
        "/loop.tgz" => Reply::redirect("/loop.tgz"),
        "/index.yaml" => Reply::ok(gzip(&vec![0; 1 << 20]).repeat(1024)),
        _ => Reply::Endless,
    });
    assert_refused(
        fetch(&chart_at(format!("{}/endless.tgz", server.url()))).await,
        "chart",
        "larger than 100 MiB",
    );
    assert_refused(
        fetch(&chart_at(format!("{}/loop.tgz", server.url()))).await,
        "chart",
        "redirects again and again",
    );
    assert_refused(
        fetch(&cni_in(&server.url())).await,
        "repository",
        "larger than 128 MiB",
    );
}

#[tokio::test]
async fn mistakes_are_laid_at_the_right_argument() {
    let (server, page) = (
        Server::start(serve),
        Server::start(|_| Reply::ok("<html>Sign in</html>")),
    );
    let both = Request {
        chart: format!("{}/cni-1.9.0.tgz", server.url()),
        ..cni_in(&server.url())
    };
    for (request, argument, words) in [
        (chart_at(" "), "chart", "must not be empty"),
        (
            chart_at("cilium"),
            "chart",
            "no folder or archive at cilium. If this is a chart's name, set repository",
        ),
        (
            chart_at("ftp://user:hunter2@127.0.0.1/c.tgz"),
            "chart",
            "not a valid http://",
        ),
        (
            chart_at(format!("{}/c.tgz", page.url())),
            "chart",
            "not a gzipped tar archive",
        ),
        (
            chart_at("oci://user:hunter2@127.0.0.1/cni"),
            "chart",
            "no credentials",
        ),
        (
            chart_at("oci://127.0.0.1/a/../cni"),
            "chart",
            "must name an OCI repository",
        ),
        (
            chart_at("oci://127.0.0.1/cni@sha256:abc"),
            "chart",
            "64 hexadecimal digits",
        ),
        (
            cni_in("user:hunter2@127.0.0.1"),
            "chart",
            "must start with https://",
        ),
        (
            cni_in("https://user:hunter2@"),
            "repository",
            "not a valid http://",
        ),
        (
            cni_in(&page.url()),
            "repository",
            "not the index of a chart repository",
        ),
        (both, "repository", "must not be set when chart is a URL"),
        (
            Request {
                chart: "cn".into(),
                ..cni_in(&server.url())
            },
            "chart",
            "has no chart named \"cn\"",
        ),
        (
            with_version(&cni_in(&server.url()), "latest", ""),
            "version",
            "must be a version",
        ),
    ] {
        assert_refused(fetch(&request).await, argument, words);
    }
}

#[tokio::test]
async fn a_token_in_the_path_of_a_repository_is_never_shown() {
    let server = Server::start(|seen| {
        match (
            seen.path().split('/').nth(2),
            seen.path().ends_with("/index.yaml"),
        ) {
            (Some("denied"), _) => Reply::status(403),
            (Some("moved"), _) => Reply::redirect("/hunter2/denied/hunter2"),
            (Some("page"), _) | (Some("damaged"), false) => Reply::ok("<html>"),
            (Some("gone"), false) => Reply::status(404),
            _ => serve(seen),
        }
    });
    let at = |below: &str| cni_in(&format!("{}/hunter2{below}", server.url()));
    let bare = cni_in(&format!("{}/hunter2", server.address));
    for (request, words) in [
        (at("/denied"), "/.../index.yaml answered 403"),
        (at("/moved"), "/... answered 403"),
        (at("/page"), "/.../index.yaml is not the index"),
        (at("/gone"), "/.../cni-1.10.1.tgz: the server answered 404"),
        (at("/damaged"), "/.../cni-1.10.1.tgz"),
        (
            Request {
                chart: "other".into(),
                ..at("")
            },
            "/... has no chart named",
        ),
        (bare, "/.../cni. If this is"),
    ] {
        let message = refusal(fetch(&request).await);
        assert!(
            message.contains(words) && message.contains(&server.address.to_string()),
            "{message}"
        );
    }
}

#[tokio::test]
async fn a_server_may_take_longer_to_answer_than_a_failure_is_retried() {
    let server = Server::start(|seen| {
        std::thread::sleep(Duration::from_millis(1200));
        serve(seen)
    });
    let fetcher = Fetcher::new(Settings {
        patience: Duration::from_secs(1),
        ..settings()
    });
    assert_eq!(
        version(fetcher.fetch(&cni_in(&server.url())).await),
        "1.10.1"
    );
}

#[tokio::test]
async fn the_proxy_is_chosen_for_each_request_and_never_for_loopback() {
    let proxy = Server::start(serve);
    let server = Server::start(|_| Reply::ok(index("http://charts.test:8080/").to_string()));
    for name in ["http_proxy", "ALL_PROXY"] {
        let variables = [
            (name, format!("user:hunter2@{}", proxy.address)),
            ("NO_PROXY", "charts.test:80,*.charts.test".into()),
        ];
        let fetcher = Fetcher::new(Settings {
            environment: variables.into_iter().collect(),
            ..settings()
        });
        assert_eq!(
            version(fetcher.fetch(&cni_in(&server.url())).await),
            "1.10.1"
        );
    }
    assert_eq!(
        proxy.targets(),
        ["http://charts.test:8080/cni-1.10.1.tgz"; 2]
    );
    assert_eq!(proxy.seen()[0].headers["proxy-authorization"], BASIC);
}

#[tokio::test]
async fn devel_lets_a_pre_release_win_unless_there_is_a_version() {
    let (server, fetcher) = (Server::start(serve), Fetcher::new(settings()));
    for (devel, range, expected) in [
        (false, "", "1.10.1"),
        (true, "", "2.0.0-rc.1"),
        (true, ">1", "none"),
    ] {
        let request = Request {
            devel,
            ..with_version(&cni_in(&server.url()), range, "")
        };
        let found = fetcher.fetch(&request).await;
        assert_eq!(
            found
                .as_ref()
                .map_or("none", |found| &found.chart.metadata.version),
            expected
        );
    }
}

#[tokio::test]
async fn pass_credentials_lets_the_login_follow_a_link_but_no_redirect() {
    let storage = Server::start(private);
    let elsewhere = format!("{}/", storage.url());
    let server = Server::start(move |seen| match seen.path() {
        "/links/index.yaml" => Reply::ok(index(&elsewhere).to_string()),
        "/redirects/cni-1.10.1.tgz" => Reply::redirect(&format!("{elsewhere}cni-1.10.1.tgz")),
        _ => serve(seen),
    });
    for (way, pass_credentials, passes) in [
        ("links", true, true),
        ("links", false, false),
        ("redirects", true, false),
    ] {
        let request = with_login(cni_in(&format!("{}/{way}", server.url())), "hunter2");
        let fetched = fetch(&Request {
            pass_credentials,
            ..request
        })
        .await;
        assert_eq!(fetched.is_ok(), passes, "{way} {pass_credentials}");
    }
}

#[tokio::test]
async fn a_client_certificate_comes_from_the_arguments_or_helm_repo_add() {
    let [own, client] = [(); 2].map(|()| Identity::from_private_authority());
    let (server, folder) = (
        Server::start_mutual_tls(&own, Some(&client), serve),
        Folder::new(),
    );
    let ca = folder.write("ca.pem", &own.authority);
    let certificate = folder.write("client.pem", client.certificate.pem());
    let key = folder.write("client.key", client.key.serialize_pem());
    let added = json!({"name": "mine", "url": server.url(), "caFile": ca, "certFile": certificate, "keyFile": key});
    let fetcher = Fetcher::new(Settings {
        repositories_file: Some(folder.write(
            "repositories.yaml",
            json!({"repositories": [added]}).to_string(),
        )),
        ..settings()
    });
    let with = |cert_file: Option<&PathBuf>, key_file: Option<&PathBuf>| Request {
        ca_file: Some(ca.clone()),
        cert_file: cert_file.cloned(),
        key_file: key_file.cloned(),
        ..cni_in(&server.url())
    };
    for request in [with(Some(&certificate), Some(&key)), chart_at("mine/cni")] {
        assert_eq!(version(fetcher.fetch(&request).await), "1.10.1");
    }
    let (other, text) = (
        folder.write("other.key", own.key.serialize_pem()),
        "-----BEGIN hunter2".into(),
    );
    for (request, argument, words) in [
        (
            with(None, None),
            "repository_cert_file",
            "wants a client certificate",
        ),
        (
            with(Some(&certificate), None),
            "repository_cert_file",
            "comes without its key",
        ),
        (
            with(Some(&certificate), Some(&other)),
            "repository_key_file",
            "does not belong",
        ),
        (
            with(Some(&certificate), Some(&text)),
            "repository_key_file",
            "must be the path",
        ),
    ] {
        assert_refused(fetcher.fetch(&request).await, argument, words);
    }
}

#[test]
fn the_arguments_reach_the_server_and_the_warning_reaches_the_plan() {
    let [own, client] = [(); 2].map(|()| Identity::from_private_authority());
    let storage =
        Server::start_mutual_tls(&own, Some(&client), |seen| match seen.authorization() {
            Some(BASIC) => Reply::ok(archive("6.6.6")),
            _ => Reply::status(401),
        });
    let listing = index(&format!("{}/", storage.url())).to_string();
    let server = Server::start(move |_| Reply::ok(listing.clone()));
    let workspace = Workspace::new(Cli::BOTH[0], env!("CARGO_BIN_EXE_terraform-provider-kaas"));
    workspace.file("ca.pem", &own.authority);
    workspace.file("client.pem", client.certificate.pem());
    workspace.file("client.key", client.key.serialize_pem());
    for (block, more) in [
        (r#"data "kaas_chart_template""#, ""),
        (
            r#"resource "kaas_cni_release""#,
            r#"kubernetes = { config_path = "not-yet" }"#,
        ),
    ] {
        workspace.write(&format!(
            r#"{block} "it" {{
              name = "cni"
              chart = "cni"
              repository = "{}"
              repository_username = "user"
              repository_password = "hunter2"
              repository_ca_file = "ca.pem"
              repository_cert_file = "client.pem"
              repository_key_file = "client.key"
              pass_credentials = true
              devel = true
              {more}
            }}"#,
            server.url()
        ));
        let printed = workspace.plan().stdout;
        assert!(
            printed.contains("Warning: A chart does not match its index"),
            "{printed}"
        );
    }
    assert_eq!(storage.targets().last().unwrap(), "/cni-2.0.0-rc.1.tgz");
}
