//! Reading the numbers in a workload's spec and status.

use serde_json::Value;

use crate::{Json, Object};

/// How many of the `ready` pods have been so for `minReadySeconds`, as the counter at `pointer` has it.
pub(super) fn available(workload: &Object, pointer: &str, ready: i64) -> i64 {
    if workload.count("/spec/minReadySeconds") > 0 {
        workload.count(pointer)
    } else {
        ready
    }
}

/// A count, or a percentage of `total`, in hundredths.
pub(super) fn hundredths(amount: &Value, total: i64) -> i64 {
    let percent = || amount.as_str()?.strip_suffix('%')?.parse::<i64>().ok();
    let count = amount.as_i64().map(|count| count.saturating_mul(100));
    count
        .or_else(|| Some(percent()?.saturating_mul(total)))
        .unwrap_or(0)
}

/// How many of a DaemonSet's pods its strategy lets be down, or be doubled, at once.
pub fn pace(set: &Object) -> usize {
    let total = set.count("/status/desiredNumberScheduled");
    let limits = ["maxUnavailable", "maxSurge"]
        .map(|limit| hundredths(&set.at("/spec/updateStrategy/rollingUpdate")[limit], total));
    usize::try_from(limits[0].max(limits[1])).map_or(1, |most| most.div_ceil(100).max(1))
}

pub(super) fn count<T>(items: impl IntoIterator<Item = T>) -> i64 {
    i64::try_from(items.into_iter().count()).unwrap_or(i64::MAX)
}
