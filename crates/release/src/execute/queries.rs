//! What a wait watches. Each query is as narrow as it can be, so that neighbours cost nothing.

use std::collections::{BTreeMap, BTreeSet};

use apiserver::Query;
use manifest::{
    Json, Object,
    health::{DNS_LABEL, SANDBOX_FAILED, is_workload},
};
use serde_json::Value;

use crate::gates::canary::Canary;

/// With more alike than this, one watch by a label that names the release is cheaper than one for each.
const MOST_WATCHES: usize = 4;

pub fn nodes() -> Query {
    Query::all("v1", "Node")
}

pub fn canaries(canary: &Canary) -> Query {
    (canary.node_selector.iter()).fold(nodes(), |query, (key, value)| query.label(key, value))
}

pub fn dns_pods() -> Query {
    Query::all("v1", "Pod")
        .within("kube-system")
        .label(DNS_LABEL.0, DNS_LABEL.1)
}

pub fn sandbox_failures() -> Query {
    Query::all("v1", "Event").field("reason", SANDBOX_FAILED)
}

pub fn warnings(namespace: &str, uid: &str) -> Query {
    (Query::all("v1", "Event").within(namespace))
        .field("type", "Warning")
        .field("involvedObject.uid", uid)
}

/// The queries that show the objects.
pub fn objects(objects: &[&Object], release: &str) -> Vec<Query> {
    let each = objects.iter().map(|object| {
        let kind = Query::all(object.api_version(), object.kind()).within(object.namespace());
        (
            kind,
            object.at("/metadata/labels"),
            Query::one(&object.reference()),
        )
    });
    merged(each, release)
}

pub fn has_pods(object: &Object) -> bool {
    is_workload(object)
        || object.is("apps", "ReplicaSet")
        || object.group() == "batch" && ["Job", "CronJob"].contains(&object.kind())
}

/// The queries that show their pods.
pub fn pods(objects: &[&Object], release: &str) -> Vec<Query> {
    let owners = objects.iter().filter(|object| has_pods(object));
    let each = owners.flat_map(|owner| {
        let all = Query::all("v1", "Pod").within(owner.namespace());
        let labels = owner.at("/spec/selector/matchLabels");
        let own = match owner.kind() {
            "CronJob" => scheduled(&all, owner),
            _ => vec![selected(all.clone(), owner)],
        };
        own.into_iter().map(move |own| (all.clone(), labels, own))
    });
    merged(each, release)
}

/// A `CronJob` has no selector. Where its pods have no label of their own, only its running Jobs tell them from others.
fn scheduled(pods: &Query, cron_job: &Object) -> Vec<Query> {
    let labels = cron_job.at("/spec/jobTemplate/spec/template/metadata/labels");
    if labels.as_object().is_some_and(|labels| !labels.is_empty()) {
        return vec![pods.clone().has_label("job-name").labels(labels)];
    }
    let running = cron_job.items("/status/active").iter();
    running
        .map(|job| pods.clone().label("job-name", job.text("/name")))
        .collect()
}

fn selected(mut pods: Query, owner: &Object) -> Query {
    if owner.kind() == "Job" && !owner.flag("/spec/manualSelector") {
        return pods.label("job-name", owner.name());
    }
    pods = pods.labels(owner.at("/spec/selector/matchLabels"));
    for rule in owner.items("/spec/selector/matchExpressions") {
        let key = rule.text("/key");
        pods = match (rule.text("/operator"), rule.items("/values")) {
            ("In", [only]) => pods.label(key, only.text("")),
            ("In" | "Exists", _) => pods.has_label(key),
            _ => pods,
        };
    }
    pods
}

/// Each item is the query for all of a kind, some labels, and the query for those alone.
fn merged<'a>(items: impl Iterator<Item = (Query, &'a Value, Query)>, release: &str) -> Vec<Query> {
    let mut groups: BTreeMap<Query, BTreeSet<Query>> = BTreeMap::new();
    for (kind, labels, own) in items {
        let mut labels = labels.as_object().into_iter().flatten();
        let named = labels.find(|(key, value)| {
            *value == release && (key.ends_with("instance") || key.ends_with("release"))
        });
        let group = named.map_or_else(|| own.clone(), |(key, _)| kind.label(key, release));
        groups.entry(group).or_default().insert(own);
    }
    let queries = |(group, own): (Query, BTreeSet<Query>)| {
        if own.len() > MOST_WATCHES {
            BTreeSet::from([group])
        } else {
            own
        }
    };
    groups.into_iter().flat_map(queries).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_pods_of_a_cron_job_are_never_those_of_every_job() {
        let all = || Query::all("v1", "Pod").within("a");
        for (labels, active, expected) in [
            (
                json!({"app": "x"}),
                json!([]),
                vec![all().has_label("job-name").label("app", "x")],
            ),
            (
                json!({}),
                json!([{"name": "c-1"}]),
                vec![all().label("job-name", "c-1")],
            ),
            (Value::Null, Value::Null, Vec::new()),
        ] {
            let cron_job = Object::from(json!({
                "apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"namespace": "a", "name": "c"},
                "spec": {"jobTemplate": {"spec": {"template": {"metadata": {"labels": labels}}}}},
                "status": {"active": active},
            }));
            assert_eq!(pods(&[&cron_job], "app"), expected);
        }
    }
}
