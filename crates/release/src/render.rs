//! Choosing a stored revision or making a new one.
//!
//! A stored revision is used again wherever it holds what is wanted, because a new render would
//! bring new certificates.

use std::sync::Arc;

use apiserver::{Discovery, Session};
use helm::{
    record::Record,
    render::{self, Cluster, Entropy, Release, Rendered},
};
use manifest::{Object, ObjectRef};

use crate::{
    chart::Chart, context::Context, error::Error, event::Event, history::History, lookup::Lookups,
    objects, revision::Revision, spec::Spec, storage::Storage,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Apply,
    /// Nothing will be written, so no key is generated.
    Preview,
    /// A preview that is compared with nothing, and so need not know what is generated.
    Outline,
    /// A render whose generated fields are unlike those of the preview.
    Decoy,
}

pub struct Renderer<'a> {
    pub cx: &'a Context<'a>,
    pub spec: &'a Spec,
    /// `None` while there is no cluster to ask.
    pub cluster: Option<Arc<Lookups>>,
}

impl Renderer<'_> {
    /// The revision that holds what is wanted.
    pub async fn wanted(
        &self,
        session: &Session,
        history: &History,
        chart: &mut Chart<'_>,
        purpose: Purpose,
    ) -> Result<Revision, Error> {
        let storage = Storage::new(session, self.cx.id);
        for revision in history.once_whole(self.spec.applied) {
            let record = storage.record_in(history, revision).await?;
            if let Some(record) = record.filter(|record| self.spec.made(record, chart.digest())) {
                let mut revision = stored(self.cx, record, self.discovery())?;
                // No record holds a subchart's `crds/`.
                if self.discovery().is_some_and(|discovery| {
                    revision
                        .objects
                        .iter()
                        .any(|object| !objects::is_served(object, discovery))
                }) {
                    chart.load(session.deadline(), self.cx.cancel).await?;
                }
                revision.crds = self.crds(chart)?;
                if chart.fetched.is_none() && !self.spec.options.skip_crds {
                    revision.crds = objects::stored_crds(&revision.record);
                }
                return Ok(revision);
            }
        }
        chart.load(session.deadline(), self.cx.cancel).await?;
        if let Some(warning) = chart.warning() {
            self.cx.report(Event::OddChart(warning.into()));
        }
        // An unfinished revision may have failed on what the cluster was like then, so it is compared with a new render.
        for record in history.records.values().rev() {
            if self.spec.made(record, chart.digest())
                || self.spec.may_have_made(record, chart.content().as_deref())
            {
                let is_upgrade = history.last_deployed().is_some() && record.revision > 1;
                let anew = self
                    .render(chart, record.revision, is_upgrade, Purpose::Preview)
                    .await?;
                let old = stored(self.cx, record.clone(), self.discovery())?;
                if anew.matches(&old) {
                    return Ok(Revision {
                        crds: anew.crds,
                        ..old
                    });
                }
            }
        }
        let is_upgrade = history.last_deployed().is_some();
        self.render(chart, history.next_revision(), is_upgrade, purpose)
            .await
    }

    pub async fn render(
        &self,
        chart: &Chart<'_>,
        revision: u32,
        is_upgrade: bool,
        purpose: Purpose,
    ) -> Result<Revision, Error> {
        let crds = self.crds(chart)?;
        let release = Release {
            name: self.cx.id.name.to_string(),
            namespace: self.cx.id.namespace.to_string(),
            revision,
            is_upgrade,
        };
        let run = |entropy| self.run(chart, release.clone(), &crds, entropy);
        let rendered = match purpose {
            Purpose::Apply => run(Entropy::Real).await?,
            Purpose::Preview | Purpose::Outline => run(Entropy::StandIn(1)).await?,
            Purpose::Decoy => run(Entropy::StandIn(2)).await?,
        };
        let is_volatile = rendered.as_ref().is_some_and(|rendered| rendered.volatile);
        let twin = async {
            match purpose {
                Purpose::Preview if is_volatile => run(Entropy::StandIn(2)).await,
                Purpose::Preview | Purpose::Apply | Purpose::Outline | Purpose::Decoy => Ok(None),
            }
        };
        let first = async {
            stored(
                self.cx,
                self.spec.record(self.cx.id, rendered),
                self.discovery(),
            )
        };
        let (twin, mut revision) = tokio::try_join!(biased; twin, first)?;
        if let Some(twin) = twin {
            revision.note_generated(&objects::written(
                &twin.manifest,
                self.cx.id,
                self.discovery(),
            )?);
        }
        Ok(Revision { crds, ..revision })
    }

    fn discovery(&self) -> Option<&Discovery> {
        self.cluster.as_ref().map(|cluster| &*cluster.discovery)
    }

    /// The objects in `crds/`.
    fn crds(&self, chart: &Chart<'_>) -> Result<Vec<Object>, Error> {
        let (mut crds, mut budget) = (Vec::new(), yaml::Budget::default());
        if let Some(chart) = chart.content().filter(|_| !self.spec.options.skip_crds) {
            for file in render::crds(&chart, &self.spec.values).map_err(Error::Render)? {
                crds.extend(objects::in_file(&file.name, &file.data, &mut budget)?);
            }
        }
        for crd in &mut crds {
            objects::place(crd, self.cx.id, self.discovery());
        }
        Ok(crds)
    }

    /// Runs the chart's templates, on a thread that may block.
    async fn run(
        &self,
        chart: &Chart<'_>,
        release: Release,
        crds: &[Object],
        entropy: Entropy,
    ) -> Result<Option<Rendered>, Error> {
        let (Some(chart), shared) = (chart.content(), chart.fetcher.shared.clone()) else {
            return Ok(None);
        };
        let (values, live) = (self.spec.values.clone(), self.cluster.clone());
        // Helm installs `crds/` before it renders. We render before any write, so we add what they will serve.
        let mut api_versions: Vec<String> = crds.iter().flat_map(objects::served_by).collect();
        let rendering = tokio::task::spawn_blocking(move || {
            let render = |cluster: &Cluster| {
                render::render_sharing(&chart, &values, &release, cluster, entropy, shared)
            };
            let Some(live) = live else {
                return render(&Cluster::offline(None, &api_versions));
            };
            api_versions.extend(live.discovery.api_versions());
            render(&Cluster {
                kube_version: live.version.clone(),
                api_versions,
                lookup: &|api_version: &str, kind: &str, namespace: &str, name: &str| {
                    live.answer(&ObjectRef::new(api_version, kind, namespace, name))
                },
            })
        });
        let cancelled = || apiserver::Error::Cancelled {
            pending: vec!["the chart to render".into()],
        };
        let finished = self
            .cx
            .cancel
            .run_until_cancelled(rendering)
            .await
            .ok_or_else(cancelled)?;
        let failure = self.cluster.as_ref().and_then(|cluster| {
            self.cx
                .learn_secrets(cluster.answers.lock().values().flatten());
            cluster.failure.lock().take()
        });
        let rendered = (finished.map_err(Error::Panicked)?)
            .map_err(|error| failure.map_or(Error::Render(error), Error::Cluster))?;
        let rewriting = self.spec.post_render.apply(rendered, &self.cx.id.namespace);
        let rewritten = self
            .cx
            .cancel
            .run_until_cancelled(rewriting)
            .await
            .ok_or_else(cancelled)?;
        rewritten.map(Some).map_err(Error::PostRender)
    }
}

/// The revision that a record holds.
pub fn stored(
    cx: &Context<'_>,
    record: Record,
    discovery: Option<&Discovery>,
) -> Result<Revision, Error> {
    let objects = objects::written(&record.manifest, cx.id, discovery)?;
    cx.learn_secrets(&objects);
    Ok(Revision {
        record,
        objects,
        ..Revision::default()
    })
}
