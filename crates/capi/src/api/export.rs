//! Live objects as the documents that would make them again.

use manifest::{Json, Object};
use serde_json::Value;

use super::{
    class::{self, REVISION},
    cluster::PoolKind,
    merge, refs,
};

/// A class and its parts, less what the server, the controllers and this provider have added.
/// `written` gives the name that a part had in the documents that it came from.
pub fn documents(objects: Vec<Object>, written: impl Fn(&Object) -> String) -> Vec<Object> {
    let names: Vec<_> = objects.iter().map(|o| (o.key(), written(o))).collect();
    let name_of = |key| {
        names
            .iter()
            .find(|(live, _)| *live == key)
            .map(|(_, name)| name.as_str())
    };
    let export = |mut object: Object| {
        refs::edit(&mut object, |reference, value| {
            if let Some((name, fields)) = name_of(reference.target).zip(value.as_object_mut()) {
                fields.insert("name".into(), name.into());
                fields.remove("namespace");
            }
        });
        let mut metadata = serde_json::json!({"name": name_of(object.key())});
        for map in ["labels", "annotations"] {
            let all = object.at("/metadata")[map]
                .as_object()
                .into_iter()
                .flatten();
            for (key, value) in all.filter(|(key, _)| !is_bookkeeping(key)) {
                metadata[map][key] = value.clone();
            }
        }
        object.set(&["metadata"], metadata);
        unstamp(&mut object);
        object.for_apply()
    };
    objects.into_iter().map(export).collect()
}

fn is_bookkeeping(key: &str) -> bool {
    key.starts_with("terraform-provider-kaas/")
        || key.starts_with("kubectl.kubernetes.io/")
        || key == "cluster.x-k8s.io/conversion-data"
}

/// Undoes [`class::stamp`].
fn unstamp(class: &mut Object) {
    let mut holders = vec!["/spec/controlPlane".to_owned()];
    for kind in PoolKind::ALL {
        for index in 0..class::worker_classes(class, kind).len() {
            let worker = format!("/spec/workers/{}/{index}", kind.field());
            holders.extend([format!("{worker}/template"), worker]);
        }
    }
    let stamp = serde_json::json!({"annotations": {REVISION: ""}});
    for holder in holders {
        if let Some(Value::Object(fields)) = class.json_mut().pointer_mut(&holder)
            && let Some(metadata) = fields.remove("metadata")
            && let rest @ Value::Object(_) = merge::without(&metadata, &stamp)
        {
            fields.insert("metadata".into(), rest);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::{bundle::Bundle, object};

    #[test]
    fn what_was_written_comes_back() {
        let written = [
            "{apiVersion: cluster.x-k8s.io/v1beta1, kind: ClusterClass, metadata: {name: k, labels: {team: a}}, spec: {
              controlPlane: {metadata: {labels: {tier: control}}},
              workers: {machineDeployments: [{class: w, template: {infrastructure: {ref: {apiVersion: i.io/v1, kind: VmMachineTemplate, name: vm}}}}]}}}",
            "{apiVersion: i.io/v1, kind: VmMachineTemplate, metadata: {name: vm}, spec: {flavor: small}}",
        ]
        .map(object);
        let bundle = Bundle::new("ClusterClass", &"ns/k".parse().unwrap(), written.to_vec());
        let mut live = bundle.unwrap().named(|_| None).unwrap();
        class::stamp(&mut live.root, "r");
        for object in live.objects_mut() {
            object.set_annotation("terraform-provider-kaas/part-of", "ClusterClass ns/k");
            object.set(&["metadata", "uid"], "u");
            object.set(&["status", "ready"], true);
        }
        let objects = [vec![live.root], live.others].concat();
        let exported = documents(objects, |o| o.name().split('-').next().unwrap().into());
        let json = |objects: &[Object]| serde_json::json!(objects);
        assert_eq!(json(&exported), json(&written));
    }
}
