//! The rules that span the arguments of a rollout in waves.

use std::{collections::BTreeMap, time::Duration};

use super::schema::{Rollout, Staging, Waiting, Wave};
use crate::{
    resources::{
        arguments::{Operation, Timing},
        fleet::WAVES_TIMEOUT,
    },
    terraform::{Attributes, Diagnostic},
};

pub fn rollout(config: &Attributes) -> Option<Diagnostic> {
    let Rollout { waves } = config.known::<Staging>().ok()??.rollout?;
    let soaks = waves
        .iter()
        .filter_map(|wave| wave.soak)
        .map(Duration::from);
    let allowed = config
        .known::<Timing>()
        .ok()?
        .map(|timing| timing.allowed(Operation::Update, WAVES_TIMEOUT));
    let detail = if config
        .known::<Waiting>()
        .ok()?
        .is_some_and(|waiting| !waiting.wait_for_rollout)
    {
        "Each wave waits for the one before it, so `wait_for_rollout` cannot be false.".to_owned()
    } else if waves.is_empty() {
        "`waves` is empty. To roll all clusters at once, leave `rollout` out.".to_owned()
    } else if allowed.is_some_and(|allowed| allowed <= soaks.sum::<Duration>()) {
        "The soaks alone take longer than an update may. Raise `timeouts.update`.".to_owned()
    } else {
        (0..waves.len()).find_map(|index| {
            Some(format!(
                "Wave {} {}.",
                index + 1,
                fault(&waves[..index], &waves[index])?
            ))
        })?
    };
    Some(Diagnostic::error("Invalid rollout", detail).at("rollout"))
}

fn fault(earlier: &[Wave], wave: &Wave) -> Option<&'static str> {
    let labels = |wave: &Wave| -> BTreeMap<_, _> { wave.selector.clone().unwrap_or_default() };
    let own = labels(wave);
    let covers = |other: &Wave| {
        labels(other)
            .iter()
            .all(|(key, value)| own.get(key) == Some(value))
    };
    if wave.max_concurrent == Some(0) {
        Some("has `max_concurrent = 0`, which would release no cluster")
    } else if wave
        .timeout
        .is_some_and(|timeout| Duration::from(timeout).is_zero())
    {
        Some("has a `timeout` of zero")
    } else if earlier.iter().any(covers) {
        Some("can have no clusters, since an earlier wave selects them all")
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_rollout_that_cannot_work_is_refused() {
        let with = |waves: Value| Attributes::empty().with("rollout", json!({"waves": waves}));
        let (canary, narrower) = (
            json!({"selector": {"ring": "0"}}),
            json!({"selector": {"ring": "0", "a": "b"}}),
        );
        assert!(
            rollout(&with(
                json!([narrower, canary, {"max_concurrent": 1, "soak": "0s"}])
            ))
            .is_none()
        );
        for (config, expected) in [
            (with(json!([])), "is empty"),
            (with(json!([{}, canary])), "Wave 2 can have no clusters"),
            (
                with(json!([canary, narrower])),
                "Wave 2 can have no clusters",
            ),
            (with(json!([{"max_concurrent": 0}])), "release no cluster"),
            (with(json!([{"soak": "24h"}])), "timeouts.update"),
            (
                with(json!([{}])).with("wait_for_rollout", false),
                "cannot be false",
            ),
        ] {
            assert!(
                rollout(&config).unwrap().detail.contains(expected),
                "{expected}"
            );
        }
    }
}
