//! Pruning the objects whose kind was down when the plan was made.

use std::time::Duration;

use apiserver::{Error, Session};
use manifest::Object;

use crate::{
    context::Context,
    event::Event,
    objects::{at_home, belongs, is_kept},
};

/// A webhook whose pods have just become ready may take a moment more.
const PATIENCE: Duration = Duration::from_secs(30);

pub async fn delete(cx: &Context<'_>, session: &Session, written: &[Object]) -> Result<(), Error> {
    // While its APIService is down, nothing says whether a kind has namespaces.
    let written = written.iter().map(|one| at_home(one.clone(), cx.id));
    let written: Vec<_> = written.collect();
    let impatient = session.awaiting_kinds_for(PATIENCE);
    let (live, unreadable) = impatient.get_written(written.iter().collect()).await?;
    let doomed = (live.into_iter()).filter(|live| belongs(live, cx.id) && !is_kept(live));
    session.delete_stages(&[doomed.collect()], false).await?;
    let left = (written.iter()).filter(|object| unreadable.objects.contains(&object.key()));
    let left: Vec<_> = left.map(Object::reference).collect();
    if !left.is_empty() {
        cx.report(Event::Unpruned(left));
    }
    Ok(())
}
