//! `dependency_update`.

use std::fs;

use helm::{
    render::{self, Cluster, Entropy, Release, Rendered},
    source::{Fetcher, Request, Settings},
    values::Values,
};
use lab::{Folder, Helm, Repository};
use serde_json::{Value, json};

use crate::{
    repository::{BASIC, archive, assert_refused, chart_at, fetch, settings, with_login},
    server::{Reply, Server},
};

const TEMPLATE: &str =
    "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: {{ .Chart.Name }}-{{ .Chart.Version }}}\n";

fn chart(name: &str, version: &str) -> Folder {
    lab::chart::write(name, version, &[("templates/a.yaml", TEMPLATE)])
}

fn parent(dependencies: &Value) -> Folder {
    let metadata = json!({"apiVersion": "v2", "name": "top", "version": "1.0.0", "dependencies": dependencies});
    lab::chart::write("top", "1.0.0", &[("Chart.yaml", &yaml::write(&metadata))])
}

fn updating(folder: &Folder) -> Request {
    Request {
        dependency_update: true,
        ..chart_at(folder.path().to_str().unwrap())
    }
}

/// As `helm template release` renders it.
pub fn rendered(chart: &helm::chart::Chart) -> Rendered {
    let release = Release {
        name: "release".into(),
        namespace: "default".into(),
        revision: 1,
        is_upgrade: false,
    };
    let cluster = Cluster::offline(None, &[]);
    render::render(chart, &Values::new(), &release, &cluster, Entropy::Real).unwrap()
}

#[tokio::test]
async fn a_folder_gets_what_helm_would_download_and_is_not_written_to() {
    let (repository, near) = (Repository::start(), chart("near", "0.1.0"));
    for version in ["1.0.0", "1.1.0", "2.0.0"] {
        repository.publish(chart("far", version).path());
    }
    let beside = near.path().file_name().unwrap().to_str().unwrap();
    let folder = parent(&json!([
        {"name": "far", "version": "^1", "repository": repository.url()},
        {"name": "far", "version": "^1", "repository": repository.url(), "alias": "twin"},
        {"name": "near", "version": "0.x", "repository": format!("file://../{beside}")},
        {"name": "inside", "version": "3.0.0"},
    ]));
    folder.write(
        "charts/inside/Chart.yaml",
        "{apiVersion: v2, name: inside, version: 3.0.0}",
    );
    folder.write("charts/inside/templates/a.yaml", TEMPLATE);
    for name in ["far", "dropped"] {
        let old = lab::chart::archive(chart(name, "1.0.0").path());
        folder.write(&format!("charts/{name}-1.0.0.tgz"), old);
    }
    let path = folder.path().to_str().unwrap();
    let own = async || fetch(&chart_at(path)).await.unwrap().digest;
    let before = own().await;
    let first = fetch(&updating(&folder)).await.unwrap();
    assert_eq!(
        fetch(&updating(&folder)).await.unwrap().digest,
        first.digest
    );
    repository.publish(chart("far", "1.2.0").path());
    let second = fetch(&updating(&folder)).await.unwrap();
    assert_ne!(second.digest, first.digest);
    assert_eq!(own().await, before);

    let theirs = Helm::v3();
    theirs.run(&["dependency", "update", path]);
    let printed = theirs.run(&["template", "release", path]).stdout;
    assert!(printed.contains("twin-1.2.0") && !printed.contains("dropped"));
    assert_eq!(rendered(&second.chart).printed(false), printed);

    // Nothing is missing now, so no server is asked.
    let asked = repository.requests().len();
    assert_eq!(fetch(&updating(&folder)).await.unwrap().digest, own().await);
    assert_eq!(repository.requests().len(), asked);
}

#[tokio::test]
async fn a_dependency_gets_the_login_of_helm_repo_add_and_never_the_parents() {
    let server = Server::start(|seen| match seen.path() {
        _ if seen.authorization() != Some(BASIC) => Reply::status(401),
        "/index.yaml" => Reply::ok("entries: {cni: [{version: 1.0.0, urls: [cni.tgz]}]}"),
        _ => Reply::ok(archive("1.0.0")),
    });
    let of = |repository: &str, version: &str| {
        parent(&json!([{"name": "cni", "version": version, "repository": repository}]))
    };
    let refused = fetch(&with_login(
        updating(&of(&server.url(), "1.0.0")),
        "hunter2",
    ))
    .await;
    assert_refused(
        refused,
        "dependency_update",
        "its login comes from `helm repo add`",
    );
    assert!(
        server
            .seen()
            .iter()
            .all(|seen| seen.authorization().is_none())
    );

    let home = Folder::new();
    let file = home.path().join("repositories.yaml");
    let entry =
        json!({"name": "mine", "url": server.url(), "username": "user", "password": "hunter2"});
    fs::write(&file, json!({"repositories": [entry]}).to_string()).unwrap();
    let fetcher = Fetcher::new(Settings {
        repositories_file: Some(file),
        ..settings()
    });
    for repository in ["@mine", "alias:mine", &format!("{}/", server.url())] {
        let found = fetcher.fetch(&updating(&of(repository, "1.0.0"))).await;
        assert_eq!(found.unwrap().chart.dependencies[0].metadata.name, "cni");
    }
    for (repository, version, words) in [
        ("@mine", "2.x", "the dependency cni: no version of cni fits"),
        ("@other", "1.0.0", "a name known to `helm repo add`"),
        ("file://../absent", "1.0.0", "there is no folder"),
    ] {
        let found = fetcher.fetch(&updating(&of(repository, version))).await;
        assert_refused(found, "dependency_update", words);
    }
}
