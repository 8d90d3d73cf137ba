//! Reading what the forecast of an edit needs, and holding the result against the limit.

use futures::future::try_join_all;
use manifest::{Id, Json, Object, Snapshot};

use super::{
    context::Context,
    error::{Error, Event},
    observe::{Class, Observed, Related, outlines, related},
    plan::waves::proof,
    record::{MANAGER, Role},
    spec::{Phase, Spec},
    watch,
};
use crate::api::{
    class, cluster,
    forecast::{self, Edit, Limit, Loss, Side},
    hold, owners, topology,
};

/// An edit of a root that exists.
pub struct Preview<'a> {
    pub spec: &'a Spec,
    pub observed: &'a Observed,
    pub related: &'a Related,
    /// The root as it will be written.
    pub root: &'a Object,
    /// What the dry runs would have stored, as far as they were allowed.
    pub stored: &'a Snapshot,
}

impl Preview<'_> {
    /// Warns of the machines that go, or fails if they are more than the spec allows.
    /// It also warns of what the first of the `waves` does not test.
    pub async fn check(
        &self,
        cx: &Context<'_>,
        live: &Object,
        waves: &[Vec<Id>],
    ) -> Result<(), Error> {
        let losses = match self.spec.owner.role {
            Role::Class => self.of_class(cx, live).await?,
            Role::Tenant => self.of_tenant(cx, live).await?,
        };
        if !self.spec.limit.allows(&losses) {
            return Err(Error::OverLimit(self.spec.limit, losses));
        }
        let waves: Vec<_> = waves.iter().map(Vec::as_slice).collect();
        let untested = proof::untested(&waves, &proof::replaced(&self.related.clusters, &losses));
        cx.warn((!losses.is_empty()).then_some(Event::Losses(losses)));
        let is_edited = class::stamped(live) != class::stamped(self.root);
        cx.warn(untested.filter(|_| is_edited).map(Event::Untested));
        Ok(())
    }

    /// The wanted parts with the server's defaults, as far as those are known.
    pub fn parts(&self) -> Vec<Object> {
        let best = |part: &Object| {
            let reference = part.reference();
            let is_immutable = self.observed.wanted.template(&part.key()).is_some();
            let live = self.observed.live.get(&reference).filter(|_| is_immutable);
            live.or(self.stored.get(&reference)).unwrap_or(part).clone()
        };
        self.observed.wanted.others.iter().map(best).collect()
    }

    async fn of_class(&self, cx: &Context<'_>, live: &Object) -> Result<Vec<Loss>, Error> {
        if self.related.outlines.is_empty() {
            return Ok(Vec::new());
        }
        let known = self.observed.live.objects().cloned().chain(self.parts());
        let templates = templates(cx, [live, self.root], known.collect()).await?;
        let of_cluster = async |(id, outline): &(Id, Snapshot)| {
            let is_behind =
                watch::family(outline, id).is_some_and(|f| forecast::is_behind(&f, Some(live)));
            let seen = with_copies(cx, id, outline, is_behind).await?;
            let losses = watch::family(&seen, id).map(|family| {
                let cluster = hold::released(family.cluster, &cx.owner.id);
                let side = |class| Side {
                    class: Some(class),
                    cluster: &cluster,
                };
                let (before, after, templates) = (side(live), side(self.root), &templates);
                Edit {
                    before,
                    after,
                    family: &family,
                    is_behind,
                    is_whole: true,
                    templates,
                }
                .losses()
            });
            Ok::<_, Error>(losses.unwrap_or_default())
        };
        let all: Vec<_> = self.related.outlines.iter().map(of_cluster).collect();
        Ok(try_join_all(all).await?.concat())
    }

    async fn of_tenant(&self, cx: &Context<'_>, live: &Object) -> Result<Vec<Loss>, Error> {
        let last = match topology::as_it_is(live, &self.spec.bundle.root) {
            _ if owners::is_manager(live, MANAGER) => {
                owners::written_by(live, |name| name == MANAGER)
            }
            Some(as_it_is) if self.spec.is_from_class => as_it_is.into_json(),
            _ => owners::written_by(live, |name| !owners::is_controller(live, name)),
        };
        let mut cluster = forecast::updated(live, &last, self.root);
        let (wanted, parts) = (&self.observed.wanted, &self.observed.live);
        let retired = self.observed.retired(parts);
        let mut losses =
            forecast::of_documents(wanted, &cluster, (parts, &retired), |part| self.specs(part));
        if cluster::class_of(live).is_none() {
            return Ok(losses);
        }
        let is_moving = cluster::class_of(live) != cluster::class_of(&cluster);
        let former = if is_moving {
            Some(related::class_of(cx, live, Phase::Plan).await?)
        } else {
            None
        };
        let [before, after] = [
            former.as_ref().unwrap_or(&self.related.class),
            &self.related.class,
        ]
        .map(Class::found);
        let planned =
            [live, &cluster].map(|side| cx.cache.planned(&cx.session, &cluster::class_of(side)?));
        // A move ends a hold, and so does an apply of the class, which comes first.
        if let Some(holder) = hold::holder(live).filter(|_| is_moving || planned[0].is_some()) {
            cluster = hold::released(&cluster, &holder);
        }
        let known = planned
            .iter()
            .flatten()
            .flat_map(|class| class.others.clone());
        let templates = templates(cx, before.into_iter().chain(after), known.collect()).await?;
        for (id, outline) in outlines::read(&cx.session, std::slice::from_ref(live)).await? {
            let seen = with_copies(cx, &id, &outline, true).await?;
            let Some(family) = watch::family(&seen, &id) else {
                continue;
            };
            // A planned class has a revision that no cluster has yet, and a forecast of its own.
            let is_behind = forecast::is_behind(&family, before.filter(|_| planned[0].is_none()));
            let edit = Edit {
                before: Side {
                    class: before,
                    cluster: live,
                },
                after: Side {
                    class: after,
                    cluster: &cluster,
                },
                family: &family,
                is_behind,
                is_whole: self.spec.is_whole,
                templates: &templates,
            };
            losses.extend(edit.losses());
        }
        Ok(losses)
    }

    /// The spec of a part before and after. A dry run tells exactly, once we are the part's manager.
    fn specs(&self, part: &Object) -> Option<[serde_json::Value; 2]> {
        let live = self.observed.live.get(&part.reference())?;
        Some(match self.stored.get(&part.reference()) {
            Some(stored) if owners::is_manager(live, MANAGER) => {
                [live, stored].map(|one| one.at("/spec").clone())
            }
            _ => {
                let mut written =
                    owners::written_by(live, |name| !owners::is_controller(live, name));
                [written["spec"].take(), part.at("/spec").clone()]
            }
        })
    }
}

/// Fails if replacing the tenant, with all its machines, takes more than `limit` allows.
pub async fn check_replacement(cx: &Context<'_>, limit: Limit) -> Result<(), Error> {
    if limit == Limit::default() {
        return Ok(());
    }
    let root = cx.root().await?.filter(|root| !root.is_terminating());
    for (id, outline) in outlines::read(&cx.session, root.as_slice()).await? {
        let losses = watch::family(&outline, &id).map(|family| forecast::of_replacement(&family));
        if let Some(losses) = losses.filter(|losses| !limit.allows(losses)) {
            return Err(Error::OverLimit(limit, losses));
        }
    }
    Ok(())
}

/// The templates of these classes. Those that are `known` are not read.
async fn templates<'a>(
    cx: &Context<'_>,
    classes: impl IntoIterator<Item = &'a Object>,
    mut known: Snapshot,
) -> Result<Snapshot, Error> {
    let named: Vec<_> = classes.into_iter().flat_map(forecast::templates).collect();
    let missing = named
        .iter()
        .map(watch::locate)
        .filter(|one| known.get(one).is_none());
    let found = outlines::objects(&cx.session, missing.collect()).await?;
    known.extend(found);
    Ok(known)
}

async fn with_copies(
    cx: &Context<'_>,
    id: &Id,
    outline: &Snapshot,
    are_needed: bool,
) -> Result<Snapshot, Error> {
    let family = watch::family(outline, id).filter(|_| are_needed);
    let copies = family
        .map(|family| forecast::copies(&family))
        .unwrap_or_default();
    let mut seen =
        outlines::objects(&cx.session, copies.iter().map(watch::locate).collect()).await?;
    seen.extend(outline.objects().cloned());
    Ok(seen)
}
