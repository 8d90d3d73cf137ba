//! From arguments to what the engine takes. No I/O.

use std::collections::HashSet;

use helm::{source::Request, values::Values};
use manifest::{Id, Object};
use release::{Chart, IgnoredFields, Options, Spec};

use super::{
    marks,
    review::ReviewArguments,
    schema::{
        Behaviour, DriftArguments, Manifests, Pin, Placement, Revising, Switches, WriteOnly,
        allowed,
    },
};
use crate::{
    resources::{
        arguments::{Adoption, Operation},
        charts::{self, ChartSource, Name, PostRenderArguments, UserValues, ValueArguments},
        clusters::Clusters,
        manifests,
        report::Reporter,
    },
    terraform::{Attributes, Diagnostic},
};

pub fn id(arguments: &Attributes) -> Result<Id, Diagnostic> {
    Ok(Id::new(
        &arguments.get::<Placement>()?.namespace.0,
        &arguments.get::<Name>()?.name,
    ))
}

/// Settings that are still unknown count as off.
pub fn options(arguments: &Attributes, operation: Operation) -> Result<Options, Diagnostic> {
    let mut options = Options {
        timeout: allowed(arguments, operation)?,
        gates: super::gates::read(arguments)?,
        ..Options::default()
    };
    if let Some(adoption) = arguments.known::<Adoption>()? {
        options.create_namespace = adoption.create_namespace;
        options.take_ownership = adoption.take_ownership;
    }
    if let Some(behaviour) = arguments.known::<Behaviour>()? {
        options.wait = behaviour.wait;
        options.wait_for_jobs = behaviour.wait_for_jobs;
        options.wait_for_nodes = behaviour.wait_for_nodes;
        options.atomic = behaviour.atomic;
        options.skip_crds = behaviour.skip_crds;
        options.max_history = behaviour.max_history;
        options.delete_foreign_objects = behaviour.delete_foreign_objects;
        options.disable_webhooks = behaviour.disable_webhooks;
    }
    let revising: Revising = arguments.known()?.unwrap_or_default();
    options.upgrade_crds = revising.upgrade_crds;
    options.description = revising.description.filter(|text| !text.is_empty());
    let switches: Switches = arguments.known()?.unwrap_or_default();
    options.force_update = switches.force_update == Some(true);
    options.cleanup_on_fail = switches.cleanup_on_fail == Some(true);
    options.upgrade_install = switches.upgrade_install == Some(true);
    options.replace = switches.replace == Some(true);
    options.recreate_pods = switches.recreate_pods == Some(true);
    options.render_subchart_notes = switches.render_subchart_notes != Some(false);
    let drift: DriftArguments = arguments.known()?.unwrap_or_default();
    options.keeps_drift = drift.is_left_alone();
    options.ignore_fields = (drift.ignore_fields.into_iter())
        .map(|given| IgnoredFields {
            kind: given.kind,
            name: given.name,
            paths: given.paths.into_iter().map(|path| path.0).collect(),
        })
        .collect();
    Ok(options)
}

pub fn shows_values(arguments: &Attributes) -> Result<bool, Diagnostic> {
    let review = arguments
        .known::<ReviewArguments>()?
        .and_then(|it| it.review);
    Ok(review.is_some_and(|review| review.show_values))
}

/// The values less those of `set_sensitive` and `set_wo`.
pub fn public_values(arguments: &Attributes, server: Option<&str>) -> Result<Values, Diagnostic> {
    let public = ValueArguments {
        set_sensitive: Vec::new(),
        ..arguments.get()?
    };
    Ok(UserValues::new(&public, &[], server)?.values)
}

/// `None` while some of its content is unknown. `reporter` learns its secrets.
pub fn spec(
    arguments: &Attributes,
    operation: Operation,
    server: Option<&str>,
    reporter: &Reporter,
) -> Result<Option<Spec>, Diagnostic> {
    let (Some(given), Some(write_only), Some(manifests), Some(post_render)) = (
        arguments.known()?,
        arguments.known::<WriteOnly>()?,
        arguments.known()?,
        arguments.known::<PostRenderArguments>()?,
    ) else {
        return Ok(None);
    };
    let UserValues {
        values,
        mut redactor,
    } = UserValues::new(&given, &write_only.set_wo, server)?;
    let manifests = objects_of(&manifests)?;
    redactor.add_secrets(&manifests);
    *reporter.redactor.lock() = redactor;
    let public = shows_values(arguments)?
        .then(|| public_values(arguments, server))
        .transpose()?;
    Ok(Some(Spec {
        decoys: public.map(|public| release::decoys(&values, &public)),
        values,
        manifests,
        post_render: post_render.read()?,
        options: options(arguments, operation)?,
        ..Spec::default()
    }))
}

pub fn objects_of(given: &Manifests) -> Result<Vec<Object>, Diagnostic> {
    let objects = (given.manifests.as_ref())
        .map_or_else(|| Ok(Vec::new()), |given| manifests::parse(given, None))?;
    let mut seen = HashSet::new();
    match objects.iter().find(|object| !seen.insert(object.key())) {
        Some(twice) => Err(Diagnostic::error(
            "Invalid manifests",
            format!("They hold {twice} twice."),
        )
        .at("manifests")),
        None => Ok(objects),
    }
}

/// The chart that the arguments name, held to `pin`. `None` while it is unknown.
pub fn chart<'a>(
    clusters: &'a Clusters,
    arguments: &Attributes,
    pin: Pin,
) -> Result<Option<Chart<'a>>, Diagnostic> {
    let (Some(mut source), Some(access)) = (arguments.known::<ChartSource>()?, arguments.known()?)
    else {
        return Ok(None);
    };
    source
        .version
        .take_if(|version| marks::is_on_version(version));
    let request = charts::request(source, access, Some(clusters));
    Ok(Some(Chart {
        fetcher: &clusters.charts,
        expected: pin.chart_digest.filter(|_| request.is_some()),
        request: request.map(|request| Request {
            installed: pin.chart_version,
            ..request
        }),
        fetched: None,
    }))
}
