//! Sprig's dates and durations, and the methods of `time.Time` and `time.Duration`.

use super::{
    Args, Function, Outcome,
    Param::{self, Any, Duration, Int, Text},
    hosted, pure,
};
use crate::template::{
    budget,
    go::{
        number,
        time::{
            Time, Zone,
            duration::{self, HOUR, MINUTE, SECOND},
        },
    },
    host::Host,
    value::{IntType, Value},
};

const ISO_DATE: &[u8] = b"2006-01-02";

pub const FUNCTIONS: &[Function] = &[
    hosted("now", &[], |host, _| Ok(host.chance.now().into())),
    hosted("date", &[Text, Any], |h, a| {
        format(&moment(h, a.get(1), "Local"), a.bytes(0))
    }),
    hosted("dateInZone date_in_zone", &[Text, Any, Text], |h, a| {
        format(&moment(h, a.get(1), &a.text(2)), a.bytes(0))
    }),
    hosted("htmlDate", &[Any], |h, a| {
        format(&moment(h, a.get(0), "Local"), ISO_DATE)
    }),
    hosted("htmlDateInZone", &[Any, Text], |h, a| {
        format(&moment(h, a.get(0), &a.text(1)), ISO_DATE)
    }),
    pure("dateModify date_modify", &[Text, Param::Time], |a| {
        Ok(a.time(1)
            .add(duration::parse(&a.text(0)).unwrap_or_default())
            .into())
    }),
    pure(
        "mustDateModify must_date_modify",
        &[Text, Param::Time],
        |a| {
            let change =
                duration::parse(&a.text(0)).ok_or("argument 1 is no duration such as -1h30m")?;
            Ok(a.time(1).add(change).into())
        },
    ),
    pure("toDate", &[Text, Text], |a| {
        Ok(Time::parse(a.bytes(0), a.bytes(1))
            .unwrap_or(Time::ZERO)
            .into())
    }),
    pure("mustToDate", &[Text, Text], |a| {
        let time = Time::parse(a.bytes(0), a.bytes(1));
        Ok(time.ok_or("the date does not fit the layout")?.into())
    }),
    pure("unixEpoch", &[Param::Time], |a| {
        Ok(a.time(0).unix.to_string().into())
    }),
    hosted("ago", &[Any], |host, a| {
        let then = moment(host, a.get(0), "UTC");
        Ok(duration::format(duration::round(host.chance.now().since(&then), SECOND)).into())
    }),
    // Of the numbers, these two take only an int64.
    pure("duration", &[Any], |a| {
        let seconds = match a.get(0) {
            Value::Str(text) => number::parse_decimal_or_zero(text),
            Value::Int(seconds, IntType::Int64) => *seconds,
            _ => 0,
        };
        Ok(duration::format(seconds.wrapping_mul(SECOND)).into())
    }),
    hosted("durationRound", &[Any], |host, a| {
        Ok(largest_unit(match a.get(0) {
            Value::Str(text) => duration::parse(&text.lossy()).unwrap_or_default(),
            Value::Int(nanos, IntType::Int64) => *nanos,
            Value::Time(then) => host.chance.now().since(then),
            _ => 0,
        }))
    }),
];

pub const TIME: &[Function] = &[
    pure("Format", &[Text], |a| format(&a.time(0), a.bytes(1))),
    pure("UTC", &[], |a| Ok(a.time(0).in_zone(Zone::Utc).into())),
    pure("Local", &[], |a| Ok(a.time(0).in_zone(Zone::Local).into())),
    pure("Unix", &[], |a| Ok(since_epoch(a, SECOND))),
    pure("UnixMilli", &[], |a| Ok(since_epoch(a, 1_000_000))),
    pure("UnixMicro", &[], |a| Ok(since_epoch(a, 1_000))),
    pure("UnixNano", &[], |a| Ok(since_epoch(a, 1))),
    pure("Year", &[], |a| Ok(Value::int(a.time(0).civil().year))),
    pure("Month", &[], |a| {
        Ok(Value::Int(a.time(0).civil().month, IntType::Month))
    }),
    pure("Day", &[], |a| Ok(Value::int(a.time(0).civil().day))),
    pure("Hour", &[], |a| Ok(Value::int(a.time(0).civil().hour))),
    pure("Minute", &[], |a| Ok(Value::int(a.time(0).civil().minute))),
    pure("Second", &[], |a| Ok(Value::int(a.time(0).civil().second))),
    pure("Nanosecond", &[], |a| Ok(Value::int(a.time(0).nanos))),
    pure("YearDay", &[], |a| {
        Ok(Value::int(a.time(0).civil().day_of_year()))
    }),
    pure("Weekday", &[], |a| {
        Ok(Value::Int(a.time(0).civil().weekday(), IntType::Weekday))
    }),
    pure("IsZero", &[], |a| Ok((a.time(0).instant() == 0).into())),
    pure("Add", &[Duration], |a| Ok(a.time(0).add(a.int(1)).into())),
    pure("AddDate", &[Int, Int, Int], |a| {
        let amount = |at| i32::try_from(a.int(at)).map_err(|_| "the change is too large");
        Ok(a.time(0)
            .add_date(amount(1)?, amount(2)?, amount(3)?)
            .into())
    }),
    pure("Sub", &[Param::Time], |a| Ok(span(gap(a)))),
    pure("Before", &[Param::Time], |a| Ok((gap(a) < 0).into())),
    pure("After", &[Param::Time], |a| Ok((gap(a) > 0).into())),
    pure("Equal", &[Param::Time], |a| Ok((gap(a) == 0).into())),
    pure("Compare", &[Param::Time], |a| {
        Ok(Value::int(gap(a).signum()))
    }),
    pure("Truncate", &[Duration], |a| Ok(floor(&a.time(0), a.int(1)))),
    pure("Round", &[Duration], |a| {
        Ok(floor(&a.time(0).add(a.int(1).max(0) / 2), a.int(1)))
    }),
];

pub const DURATION: &[Function] = &[
    pure("Hours", &[], |a| Ok(fraction(a.int(0), HOUR))),
    pure("Minutes", &[], |a| Ok(fraction(a.int(0), MINUTE))),
    pure("Seconds", &[], |a| Ok(fraction(a.int(0), SECOND))),
    pure("Milliseconds", &[], |a| {
        Ok(Value::int64(a.int(0) / 1_000_000))
    }),
    pure("Microseconds", &[], |a| Ok(Value::int64(a.int(0) / 1_000))),
    pure("Nanoseconds", &[], |a| Ok(Value::int64(a.int(0)))),
    pure("Abs", &[], |a| Ok(span(a.int(0).saturating_abs()))),
    pure("Round", &[Duration], |a| {
        Ok(span(duration::round(a.int(0), a.int(1))))
    }),
    pure("Truncate", &[Duration], |a| {
        Ok(span(a.int(0) - a.int(0) % a.int(1).max(1)))
    }),
];

/// Sprig takes all but a time and an integer for the present, even a float from a values file.
fn moment(host: &mut Host, value: &Value, zone: &str) -> Time {
    let time = match value {
        Value::Time(time) => Time::clone(time),
        Value::Int(seconds, IntType::Int | IntType::Int64) => Time::from_unix(*seconds),
        _ => host.chance.now(),
    };
    time.in_zone(Zone::named(zone))
}

fn format(time: &Time, layout: &[u8]) -> Outcome {
    // No item of a layout grows to more than four times its length.
    budget::text(layout.len() * 4)?;
    Ok(time.format(layout).into())
}

fn largest_unit(nanos: i64) -> Value {
    const DAY: i64 = 24 * HOUR;
    let units = [
        (365 * DAY, "y"),
        (30 * DAY, "mo"),
        (DAY, "d"),
        (HOUR, "h"),
        (MINUTE, "m"),
        (SECOND, "s"),
    ];
    let size = nanos.saturating_abs();
    match units.into_iter().find(|(unit, _)| size > *unit) {
        Some((unit, name)) => format!("{}{name}", size / unit).into(),
        None => "0s".into(),
    }
}

fn since_epoch(args: Args, unit: i64) -> Value {
    let time = args.time(0);
    Value::int64((time.unix.wrapping_mul(SECOND / unit)).wrapping_add(time.nanos / unit))
}

fn gap(args: Args) -> i64 {
    args.time(0).since(&args.time(1))
}

fn span(nanos: i64) -> Value {
    Value::Int(nanos, IntType::Duration)
}

fn floor(time: &Time, unit: i64) -> Value {
    let excess = time.instant().rem_euclid(unit.max(1).into());
    time.add(-duration::saturate(excess)).into()
}

fn fraction(nanos: i64, unit: i64) -> Value {
    (number::float(nanos / unit) + number::float(nanos % unit) / number::float(unit)).into()
}
