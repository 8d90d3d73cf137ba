//! Waiting for the pods of deleted workloads.
//!
//! A pod cannot end without the CNI, and an old agent that ends late takes its successor's configuration with it.

use apiserver::{Error, Session};
use manifest::{
    Object, Readiness,
    health::{View, check_gone},
};

use super::{
    diagnose::{self, Diagnosis, grace},
    queries,
};
use crate::{context::Context, event::Event, gates::Notice};

pub async fn until_pods_are_gone(
    cx: &Context<'_>,
    session: &Session,
    deleted: &[Object],
) -> Result<(), Error> {
    let mut objects: Vec<&Object> = deleted.iter().collect();
    objects.retain(|object| queries::has_pods(object));
    if objects.is_empty() {
        return Ok(());
    }
    let release = &cx.id.name;
    let optional = [
        queries::pods(&objects, release),
        queries::objects(&objects, release),
        vec![queries::nodes()],
    ]
    .concat();
    let (mut view, mut warnings) = (View::default(), Vec::new());
    let check = |view: &View| -> Readiness {
        let verdict = check_gone(&objects, view);
        warnings = verdict.warnings;
        verdict.readiness
    };
    let mut waited = session.wait_in(&mut view, &[], &optional, check).await;
    if let Some(reasons) = waited.as_mut().err().and_then(diagnose::reasons) {
        let diagnosis = Diagnosis {
            cx,
            session: &grace(session),
            objects: &objects,
            show_logs: false,
        };
        diagnosis
            .add_causes(&mut view, reasons, |view| {
                check_gone(&objects, view).readiness
            })
            .await;
    } else if !warnings.is_empty() {
        cx.report(Event::Gate(Notice::PodsLeft(warnings)));
    }
    waited
}
