//! Letting the templates of an imported class or cluster keep their names, so that no machine is replaced.

use manifest::{Json, Object, ObjectRef, Snapshot, drift::drifted_fields};

use crate::{
    api::{
        bundle::{Bundle, Template},
        refs,
    },
    lifecycle::{
        context::Context,
        error::Error,
        record::{Entry, MANAGER, Owner},
    },
};

/// The live templates that stand where the written ones will, and have the same content.
pub async fn templates(
    cx: &Context<'_>,
    written: &Bundle,
    root: &Object,
) -> Result<Vec<Entry>, Error> {
    let parts: Vec<_> = written.others.iter().map(Object::reference).collect();
    let mut holders = cx.session.get_all(parts).await?;
    holders.insert(root.clone());
    let mut kept = Vec::<Entry>::new();
    // Templates come in an order in which none changes the hash of an earlier one.
    for index in 0.. {
        let alias = |name: &str| {
            kept.iter()
                .find(|entry| entry.stands_for.as_deref() == Some(name))
        };
        let named = written
            .named(|hashed| Some(alias(&hashed.name)?.object.name.clone()))
            .map_err(Error::Documents)?;
        let Some(template) = named.templates.get(index) else {
            break;
        };
        let Some(wanted) = named.get(&template.live) else {
            continue;
        };
        let name =
            name_in_place(&named, template, &holders).unwrap_or_else(|| template.written.clone());
        let candidate = ObjectRef {
            name,
            ..wanted.reference()
        };
        if candidate.name == template.hashed || kept.iter().any(|entry| entry.object == candidate) {
            continue;
        }
        let Some(live) = cx.session.get(&candidate).await? else {
            continue;
        };
        let is_free = Owner::of(&live).is_none() || cx.owner.owns(&live);
        if is_free && is_in_use(&holders, &live) && has_content(cx, wanted, &live).await? {
            kept.push(Entry {
                object: candidate,
                stands_for: Some(template.hashed.clone()),
            });
        }
    }
    Ok(kept)
}

/// The name that a live object has in a place where its written version refers to `template`.
fn name_in_place(named: &Bundle, template: &Template, holders: &Snapshot) -> Option<String> {
    named.objects().find_map(|holder| {
        let slots: Vec<_> = refs::all(holder)
            .into_iter()
            .filter(|r| r.target == template.live)
            .map(|r| r.slot)
            .collect();
        let live = refs::all(holders.get(&holder.reference())?);
        live.into_iter()
            .find(|r| slots.contains(&r.slot) && r.target.kind == template.live.kind)
            .map(|r| r.target.name)
    })
}

fn is_in_use(holders: &Snapshot, template: &Object) -> bool {
    holders
        .objects()
        .flat_map(refs::all)
        .any(|reference| reference.target == template.key())
}

/// Only the server knows its defaults, so it is asked what it would store for `wanted`.
async fn has_content(cx: &Context<'_>, wanted: &Object, live: &Object) -> Result<bool, Error> {
    match cx.session.dry_run(wanted, MANAGER).await {
        Ok(stored) if wanted.kind().ends_with("Template") => {
            return Ok(stored.at("/spec") == live.at("/spec"));
        }
        Err(error) if !error.is(403) => return Err(error.into()),
        // Controllers add to a MachinePool's bootstrap config, so there only what is written can be compared.
        Ok(_) | Err(_) => {}
    }
    Ok(drifted_fields(wanted, live, &|_| false)
        .iter()
        .all(|field| field.is_within(&["metadata"])))
}
