//! What a reviewer should know of a plan that writes: what it changes, and what may stop it.

use std::collections::BTreeSet;

use apiserver::Session;
use manifest::{Id, ObjectRef};

use super::{
    change::{Action, Change},
    decide::{self, Claim, Refusal},
    desired::Desired,
    draft::{Drafter, Purpose},
    job::{Fault, Job},
    model::Behaviour,
    preflight,
    prepare::{ChartHandle, Preparation},
    preview::Preview,
};
use crate::{
    resources::{
        arguments::Adoption,
        charts,
        ownership::Finality,
        report::{self, bullets},
    },
    terraform::{Attributes, Diagnostic},
};

pub struct Forecast<'a> {
    pub job: &'a Job<'a>,
    pub config: &'a Attributes,
    pub desired: &'a Desired,
    pub tenant: Option<&'a Id>,
    pub is_create: bool,
}

impl Forecast<'_> {
    fn skips_crds(&self) -> Result<bool, Diagnostic> {
        Ok(self
            .config
            .known::<Behaviour>()?
            .is_some_and(|behaviour| behaviour.skip_crds))
    }

    /// What can be said without the cluster.
    pub async fn offline(&self, chart: &ChartHandle) -> Result<(), Fault> {
        let chart = chart.fetched.as_ref().map(|fetched| fetched.chart.clone());
        let drafter = Drafter {
            job: self.job,
            desired: self.desired,
            chart,
            facts: None,
            skip_crds: self.skips_crds()?,
        };
        let crds = drafter.crds()?;
        match drafter.draft(1, false, &crds, Purpose::Outline).await {
            Ok(draft) if self.is_create => {
                self.show(Preview::adding(crds.iter().chain(&draft.objects)));
            }
            Ok(_) => {}
            Err(fault @ Fault::NoWayYet(_)) => do_without(self.job, fault),
            Err(fault) => return Err(fault),
        }
        Ok(())
    }

    pub async fn against(
        &self,
        session: &Session,
        chart: &mut ChartHandle,
        claim: &Claim,
    ) -> Result<(), Fault> {
        let job = self.job;
        let preparation = Preparation {
            job,
            desired: self.desired,
            claim,
            skip_crds: self.skips_crds()?,
            purpose: Purpose::Preview,
        };
        let change = match preparation.change(session, chart).await {
            // A plan may have fewer rights than the apply, and a new cluster may come and go.
            Err(Fault::Cluster(error))
                if (error.is(403) || self.is_create) && !session.is_cancelled() =>
            {
                do_without(job, error.into());
                return self.offline(chart).await;
            }
            other => other?,
        };
        match decide::admit(claim, &change.history, change.action != Action::Add) {
            // A create cannot tell whether this plan removes the release first.
            Err(Refusal::Exists) => {
                job.cx
                    .warn(preflight::exists(job, self.tenant, Finality::Foretold));
            }
            Err(refusal) => return Err(preflight::refusal(job, self.tenant, refusal).into()),
            Ok(_) if matches!(claim, Claim::New { .. }) => {}
            Ok(_) => preflight::updates(job, session, &change).await?,
        }
        if !self
            .config
            .known::<Adoption>()?
            .is_none_or(|adoption| adoption.take_ownership)
            && let Some(refusal) = preflight::foreign_objects(job, &change, Finality::Foretold)
        {
            job.cx.warn(refusal);
        }
        self.check_cluster(&change, session).await?;
        self.show(Preview::of(&change));
        job.pass_on_warnings(session);
        Ok(())
    }

    async fn check_cluster(&self, change: &Change, session: &Session) -> Result<(), Fault> {
        let (job, discovery) = (self.job, session.discover().await?);
        let unserved = preflight::unserved(change, &discovery);
        if !unserved.is_empty() {
            let causes: BTreeSet<String> = unserved
                .iter()
                .map(|object| {
                    discovery
                        .not_served(object.api_version(), object.kind())
                        .to_string()
                })
                .collect();
            let detail = format!(
                "{}\n\nThe apply needs their CRDs, from this release's operator or from another.",
                bullets(causes)
            );
            job.warn(
                format!("Some kinds in {} are not served yet", job.subject),
                &detail,
            );
        }
        let kube_proxy = ObjectRef::new("apps/v1", "DaemonSet", "kube-system", "kube-proxy");
        if charts::lacks_api_endpoint(&self.desired.values)
            && matches!(session.get(&kube_proxy).await, Ok(None))
        {
            job.warn(
                format!("The agents of {} will not reach the API", job.subject),
                "`kubeProxyReplacement` is on without `k8sServiceHost`, and the cluster has no kube-proxy to reach the API through. \
                 Set `k8sServiceHost` and `k8sServicePort`, or use a `preset`.",
            );
        }
        Ok(())
    }

    fn show(&self, preview: Preview) {
        if let Some(text) = preview.text() {
            self.job
                .warn(format!("Planned changes to {}", self.job.subject), &text);
        }
    }
}

/// Warns that the plan goes on without the cluster, because of `fault`.
pub fn do_without(job: &Job<'_>, fault: Fault) {
    let cause = match fault {
        Fault::Cluster(error) => report::cause(&error, &job.redactor()),
        Fault::NoWayYet(error) | Fault::Overtaken(error) | Fault::Worded(error) => error.detail,
    };
    job.warn(
        format!("Planned {} without its cluster", job.subject),
        &format!("{cause}\n\nWhat needs the cluster is checked at apply."),
    );
}
