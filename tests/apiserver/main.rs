//! The client's promises that no CLI run shows well, against a real API server.

mod lease;

use std::{collections::BTreeSet, sync::LazyLock, time::Duration};

use apiserver::{
    Query, Session,
    connect::{self, Environment, kubeconfig},
};
use lab::{Cluster, Fault, Proxy, Request, When};
use manifest::{Object, ObjectRef, Readiness, Snapshot};
use serde_json::json;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

static CLUSTER: LazyLock<Cluster> = LazyLock::new(Cluster::api_only);

/// A proxy, and a session that leads through it.
fn connected(namespace: &str) -> (Proxy, Session) {
    CLUSTER.namespace(namespace);
    let proxy = Proxy::start(&CLUSTER);
    let settings = kubeconfig::from_untrusted(proxy.kubeconfig_text()).unwrap();
    let (client, server) = connect::client(&settings, &Environment::default()).unwrap();
    let session = apiserver::Api::new(client, server, apiserver::LEASE_DURATION).session(
        Instant::now() + Duration::from_mins(2),
        CancellationToken::new(),
    );
    (proxy, session)
}

fn config_map(namespace: &str, name: &str) -> Object {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": namespace, "name": name}}).into()
}

fn pool_definition(group: &str) -> serde_json::Value {
    let schema = json!({"openAPIV3Schema": {"type": "object"}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": format!("pools.{group}")},
        "spec": {"group": group, "scope": "Namespaced", "names": {"kind": "Pool", "plural": "pools"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}]},
    })
}

fn names(found: &Snapshot) -> Vec<&str> {
    found.objects().map(Object::name).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_wait_makes_no_request_while_nothing_changes() {
    let (proxy, session) = connected("quiet");
    let awaited = config_map("quiet", "awaited");
    let queries = [Query::one(&awaited.reference())];
    let waiting = session.wait(&queries, |seen| {
        if seen.is_empty() {
            Readiness::pending("it")
        } else {
            Readiness::Ready
        }
    });
    let meanwhile = async {
        while !proxy.requests().iter().any(Request::is_watch) {
            sleep(Duration::from_millis(50)).await;
        }
        proxy.clear();
        sleep(Duration::from_secs(5)).await;
        CLUSTER.apply(awaited.json());
    };
    tokio::join!(waiting, meanwhile).0.unwrap();
    assert_eq!(proxy.requests().len(), 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn many_objects_are_read_in_pages_or_one_by_one_without_the_right_to_list() {
    let (proxy, session) = connected("many");
    let objects: Vec<Object> = (0..520)
        .map(|number| config_map("many", &format!("m{number}")))
        .collect();
    futures::future::try_join_all(objects.iter().map(|object| session.apply(object, "test")))
        .await
        .unwrap();
    let wanted = |count: usize| {
        objects[..count]
            .iter()
            .map(Object::reference)
            .chain([config_map("many", "absent").reference()])
    };
    proxy.clear();
    let counted = async |count| {
        session
            .get_all(wanted(count))
            .await
            .unwrap()
            .objects()
            .count()
    };
    // One list of names, two pages, and one request for the object that is absent.
    assert_eq!((counted(520).await, proxy.requests().len()), (520, 4));
    proxy.clear();
    // A list would bring ten that are not wanted.
    assert_eq!((counted(510).await, proxy.requests().len()), (510, 512));
    // The last in the server's order, and so beyond its first page.
    let late = ["m99", "absent"].map(|name| config_map("many", name).reference());
    let found = session.find_all(late.to_vec()).await.unwrap();
    assert_eq!(names(&found), ["m99"]);

    let denial = proxy.inject(
        When::matching(|request| request.path.ends_with("/configmaps")),
        Fault::Status(403),
    );
    assert_eq!(counted(70).await, 70);
    denial.assert_fired();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_denied_list_is_not_tried_again_even_at_a_server_that_may_be_starting() {
    let (proxy, session) = connected("denied");
    CLUSTER.apply(config_map("denied", "there").json());
    session.discover().await.unwrap();
    proxy.inject(
        When::matching(|request| request.path.ends_with("/configmaps")),
        Fault::Status(403),
    );
    proxy.clear();
    session.api().may_be_starting();
    let found = session.find_all(enough_for_a_list("denied")).await.unwrap();
    assert_eq!(names(&found), ["there"]);
    assert_eq!(proxy.requests().len(), 1 + 70);
}

/// Seventy ConfigMaps, of which only `there` can exist.
fn enough_for_a_list(namespace: &str) -> Vec<manifest::ObjectRef> {
    let names = (1..70)
        .map(|number| format!("absent-{number}"))
        .chain(["there".to_owned()]);
    names
        .map(|name| config_map(namespace, &name).reference())
        .collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn objects_are_found_although_their_kind_cannot_be_listed_just_now() {
    let (proxy, session) = connected("unlisted");
    CLUSTER.apply(config_map("unlisted", "there").json());
    let failure = proxy.inject(
        When::matching(|request| request.path.ends_with("/configmaps")),
        Fault::Status(503),
    );
    let found = session
        .find_all(enough_for_a_list("unlisted"))
        .await
        .unwrap();
    assert_eq!(names(&found), ["there"]);
    failure.assert_fired();
}

#[tokio::test(flavor = "multi_thread")]
async fn answers_are_handed_over_once_to_one_topic_and_not_for_long() {
    let (proxy, session) = connected("handed");
    session.discover().await.unwrap();
    proxy.clear();
    let map = config_map("handed", "new");
    let sees = async |session: &Session| session.get(&map.reference()).await.unwrap().is_some();
    let first = session.cached("first");
    assert_eq!(tokio::join!(sees(&first), sees(&first)), (false, false));
    assert_eq!(proxy.requests().len(), 1);
    CLUSTER.apply(map.json());
    first.hand_over("second".into());
    assert!(sees(&session.cached("another")).await);
    assert!(!sees(&session.cached("second")).await);
    assert!(sees(&session.cached("second")).await);

    first.hand_over("late".into());
    drop(first);
    sleep(Duration::from_secs(4)).await;
    assert!(sees(&session.cached("late")).await);
}

#[tokio::test(flavor = "multi_thread")]
async fn neither_a_denial_nor_the_list_of_a_wait_is_recalled() {
    let (proxy, session) = connected("afresh");
    let (session, map) = (session.cached("topic"), config_map("afresh", "new"));
    let query = Query::one(&map.reference());
    session.discover().await.unwrap();
    proxy.inject(When::always().nth(1), Fault::Status(403));
    assert!(session.list(&query).await.unwrap_err().is(403));
    assert!(session.list(&query).await.unwrap().is_empty());
    CLUSTER.apply(map.json());
    let seen = session.wait(&[query], |_| Readiness::Ready).await.unwrap();
    assert!(!seen.is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn an_object_whose_crd_has_gone_since_discovery_is_gone() {
    let (_proxy, session) = connected("withdrawn");
    CLUSTER.apply(&pool_definition("example.com"));
    session.await_kind("example.com/v1", "Pool").await.unwrap();
    CLUSTER.delete("CustomResourceDefinition", "pools.example.com");
    CLUSTER.wait_until_gone("CustomResourceDefinition", "pools.example.com");
    assert_eq!(
        session
            .get(&ObjectRef::new(
                "example.com/v1",
                "Pool",
                "withdrawn",
                "one"
            ))
            .await
            .unwrap(),
        None
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_kind_is_awaited_without_reading_other_crds_unless_only_those_may_be_read() {
    for (group, is_denied) in [("awaited.example.com", false), ("denied.example.com", true)] {
        let (proxy, session) = connected("kinds");
        let denied =
            When::matching(move |request| is_denied && request.path.ends_with("/apiservices"));
        proxy.inject(denied, Fault::Status(403));
        let define = async {
            while !proxy.requests().iter().any(Request::is_watch) {
                sleep(Duration::from_millis(50)).await;
            }
            CLUSTER.apply(&pool_definition(group));
        };
        let version = format!("{group}/v1");
        let (served, ()) = tokio::join!(session.await_kind(&version, "Pool"), define);
        assert_eq!(served.unwrap().plural, "pools");
        let reads_all = |request: &Request| request.path.ends_with("/customresourcedefinitions");
        assert_eq!(proxy.requests().iter().any(reads_all), is_denied);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn over_http_1_requests_do_not_wait_for_one_another() {
    const COUNT: usize = 40;
    let (proxy, session) = connected("gateway");
    proxy.speak_only_http1();
    session.discover().await.unwrap();
    let read_all = async || {
        let maps =
            (0..COUNT).map(|number| config_map("gateway", &format!("m{number}")).reference());
        assert!(session.get_all(maps).await.unwrap().is_empty());
    };
    // No reply comes until all have been asked for.
    let barrier = std::sync::Barrier::new(COUNT);
    let together = Fault::call(move || {
        barrier.wait();
    });
    proxy.inject(When::always().times(COUNT), together);
    proxy.clear();
    read_all().await;
    let first = proxy.requests();
    assert!(first.iter().all(|request| !request.http2));
    assert_eq!(first.len(), COUNT);

    sleep(Duration::from_secs(3)).await;
    proxy.clear();
    read_all().await;
    let is_old = |request: &&Request| first.iter().any(|old| old.connection == request.connection);
    let later = proxy.requests();
    let kept: BTreeSet<_> = later
        .iter()
        .filter(is_old)
        .map(|request| request.connection)
        .collect();
    assert!(
        kept.len() <= 1,
        "idle connections are closed, but for one: {kept:?}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn each_operation_asks_for_the_servers_version_once() {
    let (proxy, first) = connected("versions");
    let asked = || {
        proxy
            .requests()
            .iter()
            .filter(|request| request.path == "/version")
            .count()
    };
    let (one, other) = tokio::try_join!(first.version(), first.version()).unwrap();
    assert!(one.starts_with("v1.") && one == other, "{one} {other}");
    assert_eq!(asked(), 1);
    let later = first
        .api()
        .session(first.deadline(), CancellationToken::new());
    later.version().await.unwrap();
    assert_eq!(asked(), 2);
}
