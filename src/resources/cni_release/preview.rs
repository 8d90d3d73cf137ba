//! Showing a reviewer what an apply or a destroy does, and refusing what `review` forbids.

use std::collections::BTreeSet;

use apiserver::Session;
use manifest::{Object, ObjectKey, ObjectRef, Ownership};
use release::{
    Chart, Disclosure, Spec,
    plan::{Change, Plan},
};
use tokio::time::Instant;

use super::{
    call::Call,
    fault::Fault,
    review::{self, Entry, Review, ReviewArguments, Shown},
    schema::{Behaviour, Status},
    state::{self, note},
};
use crate::{
    resources::{arguments::Operation, charts, clusters::Clusters},
    terraform::{Attributes, Context, Diagnostic, State},
};

pub struct Preview<'a> {
    pub call: &'a Call<'a>,
    pub review: Option<Review>,
    pub is_create: bool,
    /// The arguments that are unknown until apply.
    unknown: Vec<&'a str>,
}

impl<'a> Preview<'a> {
    pub fn new(
        call: &'a Call<'a>,
        arguments: &'a Attributes,
        is_create: bool,
    ) -> Result<Self, Diagnostic> {
        let review = arguments
            .known::<ReviewArguments>()?
            .and_then(|it| it.review);
        Ok(Self {
            call,
            review,
            is_create,
            unknown: arguments.unknown(),
        })
    }

    /// Returns the value of `changes`, if it can be promised.
    pub async fn online(
        &self,
        session: &Session,
        spec: &Spec,
        ownership: &Ownership,
        chart: &mut Chart<'_>,
    ) -> Result<Option<Vec<Entry>>, Fault> {
        let call = self.call;
        let plan = match release::preview(&call.engine(None), session, spec, ownership, chart).await
        {
            // A plan may have fewer rights than the apply, and a new cluster may come and go.
            Err(release::Error::Cluster(error))
                if (error.is(403) || (self.is_create && !is_own_fault(&error)))
                    && !session.is_cancelled() =>
            {
                call.do_without(error.into());
                return self.offline(spec, chart).await.map(|()| None);
            }
            other => other?,
        };
        let kube_proxy = ObjectRef::new("apps/v1", "DaemonSet", "kube-system", "kube-proxy");
        if charts::lacks_api_endpoint(&spec.values)
            && matches!(session.get(&kube_proxy).await, Ok(None))
        {
            call.warn(call.subject.no_way_to_api());
        }
        call.server_warnings(session);
        if let Some(review) = &self.review {
            let discovery = session.discover().await?;
            let served = discovery.stored_kinds();
            let kinds = || {
                (served.iter().map(|endpoint| &endpoint.kind))
                    .chain(plan.changes.iter().map(|one| &one.object.kind))
            };
            let objects: Vec<_> = (plan.objects().iter().map(Object::reference))
                .chain(plan.changes.iter().map(|one| one.object.clone()))
                .collect();
            let exists = |kind: &str| kinds().any(|known| known.eq_ignore_ascii_case(kind));
            let idle = review.idle_rules(exists, &objects);
            if !idle.is_empty() {
                call.warn(call.subject.idle_rules(&idle));
            }
        }
        self.show(&plan, spec)
    }

    /// What can be said without the cluster.
    pub async fn offline(&self, spec: &Spec, chart: &Chart<'_>) -> Result<(), Fault> {
        let call = self.call;
        match release::preview_offline(&call.engine(None), spec, chart).await {
            Ok(plan) if self.is_create => drop(self.show(&plan, spec)?),
            Ok(_) => self.none(),
            Err(error) if may_depend_on_cluster(&error) => {
                call.do_without(error.into());
                self.none();
            }
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    /// Says that there is no preview: for the unknown arguments, or else for lack of the cluster.
    pub fn none(&self) {
        self.call.warn(self.call.subject.no_preview(&self.unknown));
    }

    fn show(&self, plan: &Plan, spec: &Spec) -> Result<Option<Vec<Entry>>, Fault> {
        let redactor = self.call.reporter.redactor.lock().clone();
        let shows_values = self
            .review
            .as_ref()
            .is_some_and(|review| review.show_values);
        let disclosure = shows_values.then(|| Disclosure::new(plan.decoy.as_ref(), &redactor));
        let is_promised = self.review.is_some() && plan.is_certain && self.unknown.is_empty();
        if let Some(preview) = self.call.subject.review(plan, spec, disclosure.as_ref()) {
            self.call.warn_apart(preview);
        }
        self.check(plan)?;
        let shown = disclosure.as_ref().map(|disclosure| Shown {
            plan,
            spec,
            disclosure,
        });
        Ok(is_promised.then(|| review::entries(&plan.changes, shown, &redactor)))
    }

    fn check(&self, plan: &Plan) -> Result<(), Fault> {
        match self
            .review
            .as_ref()
            .map(|review| review.breaches(&plan.changes))
        {
            Some(breaches) if !breaches.is_empty() => Err(Fault::Forbidden(breaches)),
            Some(_) | None => Ok(()),
        }
    }

    /// Shows the uninstall that comes before this create. With `-replace`, the CLI passes on only a refusal.
    pub async fn replacement(&self, session: &Session, spec: &Spec) -> Result<(), Fault> {
        let engine = self.call.engine(None);
        match release::preview_uninstall(&engine, session, spec, None).await {
            Ok(Some(plan)) => drop(self.show(&plan, spec)?),
            Ok(None) => {}
            Err(error) => self
                .call
                .warn(self.call.subject.no_uninstall_preview(error.into())),
        }
        Ok(())
    }

    /// Refuses an uninstall that is forbidden, and shows nothing.
    pub async fn check_uninstall(&self, session: &Session, spec: &Spec) -> Result<(), Fault> {
        if self
            .review
            .as_ref()
            .is_some_and(|review| !review.forbid.is_empty())
        {
            let plan =
                release::preview_uninstall(&self.call.engine(None), session, spec, None).await?;
            plan.iter().try_for_each(|plan| self.check(plan))?;
        }
        Ok(())
    }
}

/// Whether the release is at fault, and not the way to its cluster.
fn is_own_fault(error: &apiserver::Error) -> bool {
    use apiserver::Error::{NotServed, Unaddressable};
    error.is(422) || error.is(500) || matches!(error, NotServed { .. } | Unaddressable { .. })
}

fn may_depend_on_cluster(error: &release::Error) -> bool {
    use helm::postrender::Error::{NoMatch, Patch};
    match error {
        release::Error::Render(error) => error.may_depend_on_cluster(),
        other => matches!(
            other,
            release::Error::PostRender(NoMatch { .. } | Patch { .. })
        ),
    }
}

/// The preview of a destroy, or of the first half of a replacement. Only `forbid` can fail it. Returns what it deletes.
pub async fn uninstall(
    cx: &Context<Clusters>,
    prior: &State<Status>,
) -> Result<BTreeSet<ObjectKey>, Diagnostic> {
    let (ref call, target) = Call::stored(cx, prior)?;
    let is_kept = prior.arguments.get::<Behaviour>()?.keep_on_destroy;
    let mut spec = state::stored_spec(prior, Operation::Read, &call.reporter)?;
    // What is all kept needs no search for others' objects.
    spec.options.delete_foreign_objects |= is_kept;
    let allowed = if is_kept || prior.private.contains_key(note::UNREAD) {
        cx.provider.briefly()
    } else {
        spec.options.timeout
    };
    let attempt = async {
        let session = call
            .resolve(&target, Instant::now() + allowed)
            .await?
            .session;
        if prior.status.cluster_uid != Some(session.cluster_uid().await?) {
            return Ok(None);
        }
        Ok(release::preview_uninstall(
            &call.engine(None),
            &session,
            &spec,
            state::token(prior).as_ref(),
        )
        .await?)
    };
    match attempt.await {
        Ok(None) | Err(Fault::NoSuchTenant(_)) => {}
        found if is_kept => call.warn(call.subject.left_running(found.ok().flatten().as_ref())),
        Ok(Some(plan)) => {
            let preview = Preview::new(call, &prior.arguments, false)?;
            preview
                .show(&plan, &spec)
                .map_err(|fault| call.to_diagnostic("uninstall", fault))?;
            let deleted = (plan.changes.iter()).filter(|one| one.change == Change::Delete);
            return Ok(deleted.map(|one| one.object.key()).collect());
        }
        Err(fault) => call.warn(call.subject.no_uninstall_preview(fault)),
    }
    Ok(BTreeSet::new())
}
