//! How much a command asks of the cluster. `make bench` has the times.

use lab::{Cli, Proxy, Request};
use serde_json::json;

use crate::site::{Site, any_cni, path, plain_chart};

/// All but the Lease's renewals, whose number depends on how long the work takes.
fn counted(proxy: &Proxy) -> Vec<Request> {
    let mut requests = proxy.requests();
    requests.retain(|request| !request.is_renewal());
    requests
}

#[test]
fn an_install_takes_three_requests_an_object_and_a_plan_reads_each_object_once() {
    let mut site = Site::alone(Cli::Tofu, 3);
    let proxy = site.proxy();
    site.configure(&any_cni(), "");
    site.apply();
    let install = counted(&proxy);
    let objects: Vec<&Request> = install
        .iter()
        .filter(|request| request.query.contains("force=true") && !request.query.contains("dryRun"))
        .collect();
    // A dry run in each of the CLI's two plans, and the write. The dry run shows that it is new.
    assert!(install.len() <= 3 * objects.len() + 50, "{install:#?}");
    let account = objects
        .iter()
        .find(|object| object.path.contains("/serviceaccounts/"))
        .unwrap();
    let about_it = install
        .iter()
        .filter(|request| request.path == account.path);
    assert_eq!(about_it.count(), 3, "{install:#?}");

    proxy.clear();
    site.assert_empty_plan();
    let plan = proxy.requests();
    for object in &objects {
        let reads = plan.iter().filter(|request| request.path == object.path);
        assert_eq!(reads.count(), 1, "{object}");
    }
    // The cluster's UID, two for discovery and two for the records.
    assert_eq!(plan.len(), objects.len() + 5, "{plan:#?}");
    assert!(
        plan.iter()
            .all(|request| request.connection == plan[0].connection)
    );
}

#[test]
fn of_two_hundred_objects_only_the_one_that_changes_is_written_and_no_neighbour_is_read() {
    let (mut site, chart) = (Site::new("hundreds"), plain_chart());
    let proxy = site.proxy();
    let apply = |first: &str| {
        let maps = format!(
            r#"{{ for n in range(200) : "m${{n}}" => {{ key = n == 0 ? "{first}" : "same" }} }}"#
        );
        site.configure(path(&chart), &format!("values = {{ maps = {maps} }}"));
        proxy.clear();
        site.apply();
        assert_eq!(site.data("m0")["key"], first);
        counted(&proxy)
    };
    let install = apply("old");
    assert!(install.len() <= 220, "{}", install.len());
    let change = apply("new");
    assert!(change.len() <= 30, "{change:#?}");
    let written: Vec<_> = change
        .iter()
        .filter(|request| request.is_write() && request.path.contains("/configmaps"))
        .map(|request| request.path.as_str())
        .collect();
    assert_eq!(written, ["/api/v1/namespaces/hundreds/configmaps/m0"]);

    // With Helm's label, so that no selector keeps it out of a list.
    let bulk = "x".repeat(1_000_000);
    let labels = json!({"app.kubernetes.io/managed-by": "Helm"});
    site.cluster.create(&json!({
        "apiVersion": "v1", "kind": "ConfigMap", "data": {"bulk": bulk},
        "metadata": {"namespace": "hundreds", "name": "neighbour", "labels": labels},
    }));
    proxy.clear();
    site.assert_empty_plan();
    assert!(
        (1..bulk.len()).contains(&proxy.bytes_delivered()),
        "{}",
        proxy.bytes_delivered()
    );
}

#[test]
fn a_label_of_the_charts_own_keeps_neighbours_from_costing_even_a_request() {
    let template = "{{ range until 70 }}\n---\napiVersion: v1\nkind: ConfigMap\n\
                    metadata: {name: m{{ . }}, labels: {instance: ours, number: n{{ . }} } }\n{{ end }}";
    let chart = lab::chart::write("labelled", "1.0.0", &[("templates/all.yaml", template)]);
    let mut site = Site::new("labelled");
    let proxy = site.proxy();
    site.configure(path(&chart), "");
    site.apply();
    let requests = || {
        proxy.clear();
        site.assert_empty_plan();
        proxy.requests().len()
    };
    let alone = requests();
    site.cluster.create(&json!({
        "apiVersion": "v1", "kind": "ConfigMap",
        "metadata": {"namespace": "labelled", "name": "neighbour", "labels": {"app.kubernetes.io/managed-by": "Helm"}},
    }));
    assert!(alone < 10, "{alone}");
    assert_eq!(requests(), alone);

    site.edit_as("kubectl-edit", "/api/v1/NS/configmaps/m7", |map| {
        map["metadata"]["labels"]["instance"] = "edited".into();
    });
    site.plan()
        .assert_says("ConfigMap labelled/m7: metadata.labels.instance");
}
