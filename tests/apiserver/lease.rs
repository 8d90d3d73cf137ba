//! The Lease keeps rivals out, and never its own holder.

use std::time::Duration;

use apiserver::{Error, Session};
use futures::future::try_join_all;
use lab::{Fault, Request, When};
use tokio::time::sleep;

use crate::{CLUSTER, config_map, connected};

async fn write_many(session: &Session, namespace: &str, count: usize) {
    let maps: Vec<_> = (0..count)
        .map(|number| config_map(namespace, &format!("m{number}")))
        .collect();
    try_join_all(maps.iter().map(|map| session.apply(map, "test")))
        .await
        .unwrap();
    let written = CLUSTER.names("ConfigMap", namespace, "");
    assert_eq!(written.len(), count);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_holder_that_was_cut_off_cannot_write_after_its_successor() {
    let ((cut_off, first), (_proxy, second)) = (connected("fenced"), connected("fenced"));
    let lease = first.lease("fenced", "lock", None).await.unwrap();
    assert!(matches!(
        second.lease("fenced", "lock", None).await,
        Err(Error::Busy { .. })
    ));

    cut_off.go_down();
    let late = config_map("fenced", "late");
    let takeover = async {
        let successor = second.lease("fenced", "lock", None).await.unwrap();
        cut_off.come_up();
        successor
    };
    let (written, _successor) = tokio::join!(lease.session().apply(&late, "test"), takeover);
    assert!(
        matches!(written, Err(Error::LeaseLost { .. })),
        "{written:?}"
    );
    lease.release().await;
    assert!(CLUSTER.get("ConfigMap", "fenced/late").is_none());
    assert!(CLUSTER.get("Lease", "fenced/lock").is_some());
}

#[tokio::test(flavor = "multi_thread")]
async fn more_writes_than_fit_in_flight_go_on_after_an_outage_that_outlasts_the_lease() {
    let (proxy, session) = connected("queued");
    let lease = session.lease("queued", "lock", None).await.unwrap();
    let outage = proxy.inject(When::matching(Request::is_write), Fault::Status(503));
    let recovery = async {
        sleep(Duration::from_secs(14)).await;
        outage.lift();
    };
    tokio::join!(write_many(lease.session(), "queued", 100), recovery);
    outage.assert_fired();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_renewal_does_not_wait_behind_queued_writes() {
    let (proxy, session) = connected("crowded");
    let lease = session.lease("crowded", "lock", None).await.unwrap();
    let maps = When::matching(|request| request.path.contains("/configmaps/"));
    proxy.inject(maps, Fault::Delay(Duration::from_secs(5)));
    write_many(lease.session(), "crowded", 200).await;
    let writes = proxy.writes();
    let renewal = writes
        .iter()
        .position(|write| write.path.ends_with("/lock"));
    assert!(renewal.unwrap() < 130, "{renewal:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_holder_whose_every_write_takes_ten_seconds_gets_through_and_keeps_rivals_out() {
    let ((proxy, session), (_proxy, rival)) = (connected("hanging"), connected("hanging"));
    let slow = Fault::Delay(Duration::from_secs(10));
    proxy.inject(When::matching(Request::is_write), slow);
    let lease = session.lease("hanging", "lock", None).await.unwrap();
    let ((), refusal) = tokio::join!(
        write_many(lease.session(), "hanging", 1),
        rival.lease("hanging", "lock", None)
    );
    assert!(matches!(refusal, Err(Error::Busy { .. })));
    let attempts = proxy.writes();
    assert_eq!(
        attempts
            .iter()
            .filter(|write| write.path.ends_with("/m0"))
            .count(),
        1
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn reads_that_fill_the_queue_can_still_learn_that_their_kind_is_gone() {
    let (_proxy, session) = connected("vanished");
    CLUSTER.apply(&crate::pool_definition("vanished.example.com"));
    session
        .await_kind("vanished.example.com/v1", "Pool")
        .await
        .unwrap();
    CLUSTER.delete("CustomResourceDefinition", "pools.vanished.example.com");
    CLUSTER.wait_until_gone("CustomResourceDefinition", "pools.vanished.example.com");
    let pools: Vec<_> = (0..100)
        .map(|number| format!("p{number}"))
        .map(|name| manifest::ObjectRef::new("vanished.example.com/v1", "Pool", "vanished", &name))
        .collect();
    let found = try_join_all(pools.iter().map(|pool| session.get(pool))).await;
    assert!(found.unwrap().iter().all(Option::is_none));
}
