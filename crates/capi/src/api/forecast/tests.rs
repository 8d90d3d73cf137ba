use manifest::Snapshot;

use super::*;
use crate::api::{Family, bundle::Bundle, object};

const WORLD: &str = r"
apiVersion: cluster.x-k8s.io/v1beta2
kind: ClusterClass
metadata: {name: k, namespace: ns}
spec:
  controlPlane:
    templateRef: {apiVersion: c.io/v1, kind: PlaneTemplate, name: cp}
    machineInfrastructure: {templateRef: {apiVersion: i.io/v1, kind: VmMachineTemplate, name: cp-vm}}
  workers:
    machineDeployments:
    - {class: small, bootstrap: &b {templateRef: {apiVersion: b.io/v1, kind: JoinTemplate, name: join}},
       infrastructure: &i {templateRef: {apiVersion: i.io/v1, kind: VmMachineTemplate, name: vm}}}
    - {class: gpu-large, bootstrap: *b, infrastructure: *i}
  variables:
  - {name: disk, schema: {openAPIV3Schema: {properties: {size: {default: 10}}}}}
  - {name: zone, schema: {openAPIV3Schema: {default: north}}}
  - {name: note}
  patches:
  - name: disk
    enabledIf: '{{ if .disk }}true{{ end }}'
    definitions:
    - selector: {apiVersion: i.io/v1, kind: VmMachineTemplate, matchResources: {machineDeploymentClass: {names: ['gpu-*']}}}
      jsonPatches:
      - {op: add, path: /spec/template/spec/disk, valueFrom: {variable: disk.size}}
      - {op: add, path: /spec/template/spec/tag, valueFrom: {template: '{{ .builtin.machineDeployment.topologyName }}-{{ upper .zone }}'}}
---
{apiVersion: c.io/v1, kind: PlaneTemplate, metadata: {name: cp, namespace: ns}, spec: {template: {spec: {config: one, remediation: fast}}}}
---
{apiVersion: i.io/v1, kind: VmMachineTemplate, metadata: {name: cp-vm, namespace: ns}, spec: {template: {spec: {flavor: tiny}}}}
---
{apiVersion: i.io/v1, kind: VmMachineTemplate, metadata: {name: vm, namespace: ns}, spec: {template: {spec: {flavor: medium}}}}
---
{apiVersion: b.io/v1, kind: JoinTemplate, metadata: {name: join, namespace: ns}, spec: {template: {spec: {}}}}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata: {name: c, namespace: ns}
spec:
  paused: false
  controlPlaneRef: {apiGroup: c.io, kind: Plane, name: c}
  topology:
    version: v1.33.1
    controlPlane: {replicas: 3}
    variables: [{name: disk, value: {bus: scsi}}, {name: note, value: hello}]
    workers: {machineDeployments: [{name: a, class: small, replicas: 2}, {name: b, class: gpu-large}]}
";

fn documents(text: &str) -> Vec<Object> {
    text.split("\n---\n").map(object).collect()
}

/// The groups of the cluster with their copies. The autoscaler has taken pool b to five machines.
fn live() -> Snapshot {
    let reference =
        |kind: &str, name: &str| json!({"apiGroup": "x.io", "kind": kind, "name": name});
    let member = |api_version: &str, kind: &str, name: &str, spec: Value| {
        let labels = json!({"cluster.x-k8s.io/cluster-name": "c", "topology.cluster.x-k8s.io/deployment-name": name});
        let metadata = json!({"name": name, "namespace": "ns", "labels": labels});
        Object::from(
            json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}),
        )
    };
    let copy = |kind, name, spec: Value| {
        member("x.io/v1", kind, name, json!({"template": {"spec": spec}}))
    };
    let pool = |name, replicas: u32| {
        let spec = json!({"version": "v1.33.1", "infrastructureRef": reference("VmMachineTemplate", name), "bootstrap": {"configRef": reference("JoinTemplate", "j")}});
        member(
            "cluster.x-k8s.io/v1beta2",
            "MachineDeployment",
            name,
            json!({"replicas": replicas, "template": {"spec": spec}}),
        )
    };
    let machines = json!({"infrastructureRef": reference("VmMachineTemplate", "cp")});
    [
        member("c.io/v1", "Plane", "c", json!({"replicas": 3, "version": "v1.33.1", "config": "one", "machineTemplate": machines})),
        pool("a", 2),
        pool("b", 5),
        copy("JoinTemplate", "j", json!({})),
        copy("VmMachineTemplate", "cp", json!({"flavor": "tiny"})),
        copy("VmMachineTemplate", "a", json!({"flavor": "medium"})),
        copy("VmMachineTemplate", "b", json!({"flavor": "medium", "disk": 10, "tag": "b-NORTH"})),
    ]
    .into_iter()
    .collect()
}

fn forecast(before: &str, after: &str, is_behind: bool) -> Vec<Loss> {
    forecast_in(live(), before, after, is_behind)
}

fn forecast_in(mut seen: Snapshot, before: &str, after: &str, is_behind: bool) -> Vec<Loss> {
    // As in a real edit, a template that changes gets another name.
    let after = after
        .replace("name: cp", "name: new-cp")
        .replace("name: vm", "name: new-vm");
    let (before, after) = (documents(before), documents(&after));
    seen.insert(before[5].clone());
    let [old, new] = [&before, &after].map(|all| Side {
        class: Some(&all[0]),
        cluster: &all[5],
    });
    let edit = Edit {
        before: old,
        after: new,
        family: &Family::of(&seen, "ns", "c").unwrap(),
        is_behind,
        is_whole: true,
        templates: &before.iter().chain(&after).cloned().collect(),
    };
    edit.losses()
}

fn outline(losses: &[Loss]) -> String {
    let cause = |cause: &Cause| match cause {
        Cause::Fields(_, fields) => fields
            .iter()
            .map(|f| f.to_string().replace("spec.template.spec.", ""))
            .collect(),
        other => format!("{other:?}"),
    };
    let line = |loss: &Loss| {
        let (pool, causes) = (
            loss.pool.as_deref().unwrap_or("cp"),
            loss.causes.iter().map(cause),
        );
        let timing = format!(" {:?}", loss.timing).replace(" Now", "");
        format!(
            "{pool} {} {}{timing}",
            loss.machines.unwrap(),
            causes.collect::<String>()
        )
    };
    losses.iter().map(line).collect::<Vec<_>>().join(", ")
}

#[test]
fn each_edit_costs_the_same_whether_it_is_judged_by_the_class_or_by_the_live_copies() {
    for (from, to, expected) in [
        ("hello", "goodbye", ""),
        ("fast", "slow", ""),
        ("north", "North", ""),
        ("bus: scsi", "size: 10", ""),
        ("replicas: 2", "replicas: 9", ""),
        ("config: one", "config: two", "cp 3 spec.config"),
        ("tiny", "huge", "cp 3 flavor"),
        ("fast", "fast, rollout: {strategy: {type: x}}", ""),
        ("fast", "fast, rollout: {after: noon}", "cp 3 ReplaceAfter"),
        ("fast", "fast, rolloutAfter: noon", "cp 3 ReplaceAfter"),
        (
            "fast",
            "fast, rollout: {before: {certificatesExpiryDays: 90}}",
            "cp 3 CertificateExpiry",
        ),
        (
            "fast",
            "fast, rolloutBefore: {certificatesExpiryDays: 90}",
            "cp 3 CertificateExpiry",
        ),
        (
            "{class: gpu-large,",
            "{class: gpu-large, metadata: {annotations: {cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size: '3'}},",
            "b 2 ScaledDown",
        ),
        ("medium", "large", "a 2 flavor, b 5 flavor"),
        ("north", "south", "b 5 tag"),
        ("default: 10", "default: 20", "b 5 disk"),
        ("{name: disk, value: {bus: scsi}}, ", "", "b 5 disktag"),
        ("'gpu-*'", "'*'", "a 2 disktag"),
        ("a, class: small", "a, class: gpu-large", "a 2 disktag"),
        (
            "gpu-large}",
            "gpu-large, variables: {overrides: [{name: zone, value: east}]}}",
            "b 5 tag",
        ),
        (
            "{class: small,",
            "{class: small, failureDomain: x,",
            "a 2 FailureDomain",
        ),
        (
            "replicas: 2",
            "replicas: 2, rollout: {after: '2026-01-01T00:00:00Z'}",
            "a 2 ReplaceAfter",
        ),
        ("replicas: 2", "replicas: 1", "a 1 ScaledDown"),
        (", {name: b, class: gpu-large}", "", "b 5 Removed"),
        (
            "v1.33.1",
            "v1.34.0",
            "cp 3 Version(1), a 2 Version(1), b 5 Version(1)",
        ),
        (
            "v1.33.1",
            "v1.35.0",
            "cp 6 Version(2), a 2 Version(1), b 5 Version(1)",
        ),
        ("upper .zone", "fail .zone", r#"b 5 Unknown(Patch("disk"))"#),
        (
            "upper .zone",
            "randAlpha 3",
            r#"b 5 Unknown(Patch("disk"))"#,
        ),
    ] {
        assert!(WORLD.contains(from), "{from}");
        for is_behind in [false, true] {
            let losses = forecast(WORLD, &WORLD.replace(from, to), is_behind);
            assert_eq!(
                outline(&losses),
                expected,
                "{from} to {to}, behind: {is_behind}"
            );
        }
    }
}

#[test]
fn a_control_planes_template_decides_what_its_topology_leaves_open() {
    let world = |(template, topology): (&str, &str)| {
        (WORLD.replace("replicas: 3", topology)).replace("remediation: fast", template)
    };
    let days = |days: u32| format!("rollout: {{before: {{certificatesExpiryDays: {days}}}}}");
    let noon = "rollout: {after: noon}";
    for (before, after, expected) in [
        (("replicas: 3", ""), ("replicas: 1", ""), "cp 2 ScaledDown"),
        (("replicas: 3", ""), ("", ""), "cp 2 ScaledDown"),
        (("", "replicas: 3"), ("replicas: 1", "replicas: 3"), ""),
        (
            (noon, "rollout: {after: dawn}"),
            (noon, ""),
            "cp 3 ReplaceAfter",
        ),
        ((noon, ""), ("", ""), ""),
        ((&days(90), ""), (&days(30), ""), ""),
        ((&days(30), ""), (&days(90), ""), "cp 3 CertificateExpiry"),
    ] {
        let losses = forecast(&world(before), &world(after), false);
        assert_eq!(outline(&losses), expected, "{before:?} to {after:?}");
    }
}

#[test]
fn a_surge_is_not_a_scaling_down() {
    let live = object("{spec: {replicas: 2}, status: {replicas: 3}}");
    for (most, expected) in [(2, ""), (1, "cp 1 ScaledDown")] {
        let change = Change {
            pool: None,
            live: Some(&live),
            assumed: None,
            most: Some(most),
            causes: Vec::new(),
            timing: Timing::Now,
            was_paused: false,
        };
        assert_eq!(outline(&change.losses(&live)), expected);
    }
}

#[test]
fn a_replacement_takes_every_machine_and_an_unknown_number_of_those_that_are_hidden() {
    for (mut seen, expected) in [
        (live(), [Some(3), Some(7)]),
        (Snapshot::default(), [None, None]),
    ] {
        seen.insert(documents(WORLD).remove(5));
        let family = Family::of(&seen, "ns", "c").unwrap();
        assert_eq!(totals(&of_replacement(&family)), expected);
    }
}

#[test]
fn what_waits_for_a_person_is_listed_and_not_counted() {
    let edited = WORLD.replace("north", "south");
    let paused = edited.replace("paused: false", "paused: true");
    let on_delete = edited.replace(
        "{class: gpu-large,",
        "{class: gpu-large, rollout: {strategy: {type: OnDelete}},",
    );
    let deferred = WORLD.replace("v1.33.1", "v1.33.2").replace(
        "replicas: 2",
        "metadata: {annotations: {topology.cluster.x-k8s.io/hold-upgrade-sequence: ''}}",
    );
    for (after, expected, counted) in [
        (&paused, "b 5 tag OnceUnpaused", [0, 0]),
        (&on_delete, "b 5 tag OnDelete", [0, 0]),
        (
            &deferred,
            "cp 3 Version(1), a 2 Version(1) OnceUndeferred, b 5 Version(1) OnceUndeferred",
            [3, 0],
        ),
    ] {
        let losses = forecast(WORLD, after, false);
        assert_eq!(
            (outline(&losses).as_str(), totals(&losses)),
            (expected, counted.map(Some))
        );
    }
    // Lifting the pause counts what was written during it, and undoing that first costs nothing.
    assert_eq!(outline(&forecast(&paused, &edited, true)), "b 5 tag");
    assert_eq!(outline(&forecast(&paused, WORLD, true)), "");
}

#[test]
fn a_limit_refuses_more_machines_and_an_unknown_count() {
    let limit = |control_plane, workers| Limit {
        control_plane,
        workers,
    };
    let seven = forecast(WORLD, &WORLD.replace("medium", "large"), false);
    assert!(limit(Some(0), Some(7)).allows(&seven));
    assert!(!limit(None, Some(6)).allows(&seven));
    let external = WORLD.replace(
        "  patches:\n",
        "  patches:\n  - {name: x, external: {generatePatchesExtension: e}}\n",
    );
    let unknown = forecast(&external, &external.replace("hello", "goodbye"), false);
    assert!(!limit(None, Some(99)).allows(&unknown) && limit(None, None).allows(&unknown));
}

#[test]
fn an_update_drops_what_was_applied_before_and_keeps_what_others_wrote() {
    let cluster = |topology: &str| object(&format!("spec: {{topology: {topology}}}"));
    let live = cluster("{variables: [{name: ours, value: 1}, {name: default, value: 2}], workers: {machineDeployments: [
        {name: gone, class: w, replicas: 4}, {name: theirs, class: w}, {name: a, class: w, replicas: 4}]}}");
    let last = cluster(
        "{variables: [{name: ours, value: 1}], workers: {machineDeployments: [{name: gone, class: w}, {name: a, class: w}]}}",
    );
    let wanted = cluster("{workers: {machineDeployments: [{name: a, class: x}]}}");
    let expected = cluster(
        "{variables: [{name: default, value: 2}], workers: {machineDeployments: [{name: a, class: x, replicas: 4}, {name: theirs, class: w}]}}",
    );
    assert_eq!(updated(&live, last.json(), &wanted).json(), expected.json());
}

#[test]
fn manifests_are_judged_by_their_groups() {
    const PLAIN: &str = "{apiVersion: cluster.x-k8s.io/v1beta2, kind: Cluster, metadata: {name: c}, spec: {controlPlaneRef: {apiGroup: c.io, kind: Plane, name: cp}}}
---
{apiVersion: c.io/v1, kind: Plane, metadata: {name: cp}, spec: {replicas: 3, config: one, infrastructureTemplate: {apiVersion: i.io/v1, kind: VmMachineTemplate, name: vm}}}
---
{apiVersion: i.io/v1, kind: VmMachineTemplate, metadata: {name: vm}, spec: {template: {spec: {flavor: medium}}}}
---
{apiVersion: cluster.x-k8s.io/v1beta2, kind: MachineDeployment, metadata: {name: md}, spec: {replicas: 2, template: {spec: {version: v1.33.1, infrastructureRef: {apiGroup: i.io, kind: VmMachineTemplate, name: vm}}}}}";
    let bundle = |text: &str| {
        let bundle = Bundle::new("Cluster", &"ns/c".parse().unwrap(), documents(text));
        bundle.unwrap().named(|_| None).unwrap()
    };
    let live: Snapshot = bundle(PLAIN).objects().cloned().collect();
    for (from, to, expected) in [
        ("replicas: 2", "replicas: 3", ""),
        ("replicas: 3", "replicas: 1", "cp 2 ScaledDown"),
        ("config: one", "config: two", "cp 3 spec.config"),
        (
            "config: one",
            "config: one, rollout: {after: noon}",
            "cp 3 ReplaceAfter",
        ),
        (
            "config: one",
            "config: one, rollout: {before: {certificatesExpiryDays: 90}}",
            "cp 3 CertificateExpiry",
        ),
        ("medium", "large", "cp 3 flavor, md 2 flavor"),
        ("v1.33.1", "v1.33.2", "md 2 Version(1)"),
        ("name: md", "name: other", "md 2 Removed"),
    ] {
        let wanted = bundle(&PLAIN.replace(from, to));
        let retired = live
            .objects()
            .filter(|part| wanted.get(&part.key()).is_none());
        let retired: Vec<_> = retired.cloned().collect();
        let specs = |new: &Object| {
            Some([live.get(&new.reference())?, new].map(|one| one.at("/spec").clone()))
        };
        let losses = of_documents(&wanted, &wanted.root, (&live, &retired), specs);
        assert_eq!(outline(&losses), expected, "{from} to {to}");
        assert!(losses.iter().all(|loss| !loss.is_unreported));
    }

    let pooled = PLAIN.replace("MachineDeployment", "MachinePool");
    let live: Snapshot = bundle(&pooled).objects().cloned().collect();
    for (from, to, is_unreported) in [
        ("v1.33.1", "v1.33.2", true),
        ("replicas: 2", "replicas: 1", false),
    ] {
        let wanted = bundle(&pooled.replace(from, to));
        let losses = of_documents(&wanted, &wanted.root, (&live, &[]), |_| None);
        assert_eq!(losses[0].is_unreported, is_unreported, "{from} to {to}");
    }
}

#[test]
fn a_default_inside_a_variable_stays_with_it_and_goes_with_it() {
    let cluster = |net: &str, overrides: &str| {
        object(&format!(
            "{{spec: {{topology: {{variables: [{{name: net, value: {net}}}], workers: {{machineDeployments: [{{name: a, class: k, {overrides}}}]}}}}}}}}"
        ))
    };
    let overriding = |net: &str| format!("variables: {{overrides: [{{name: net, value: {net}}}]}}");
    let live = cluster("{name: x, mtu: 1500}", &overriding("{name: o, mtu: 9000}"));
    let last = cluster("{name: x}", &overriding("{name: o}"));
    assert_eq!(updated(&live, last.json(), &last), live);
    assert_eq!(
        updated(&live, last.json(), &cluster("{name: x}", "")),
        cluster("{name: x, mtu: 1500}", "")
    );
}

#[test]
fn a_pool_that_is_queued_behind_on_delete_counts_only_for_the_edit_that_lets_it_go() {
    const MANUAL: &str = "replicas: 2, strategy: {type: OnDelete}";
    let text = (WORLD.replace("v1.33.1", "v1.33.2")).replace("replicas: 2", MANUAL);
    let mut seen = live();
    for mut group in seen.objects().cloned().collect::<Vec<_>>() {
        if group.kind() == "Plane" {
            group.set(&["spec", "version"], "v1.33.2");
        } else if (group.kind(), group.name()) == ("MachineDeployment", "a") {
            group.set(&["spec", "template", "spec", "version"], "v1.33.2");
            group.set(&["spec", "strategy", "type"], "OnDelete");
            group.set(&["status", "replicas"], 2);
        }
        seen.insert(group);
    }
    for (from, to, expected) in [
        ("hello", "goodbye", "b 5 Version(1) Queued"),
        (MANUAL, "replicas: 2", "a 2 Earlier, b 5 Version(1)"),
    ] {
        let losses = forecast_in(seen.clone(), &text, &text.replace(from, to), true);
        assert_eq!(outline(&losses), expected);
    }
}
