//! Go's time layouts, which spell the reference time `Mon Jan 2 15:04:05 MST 2006`.

use super::{Civil, Time, month_name, weekday_name};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Item {
    Literal(u8),
    Number(Field, Padding),
    MonthName {
        short: bool,
    },
    WeekdayName {
        short: bool,
    },
    Meridiem {
        upper: bool,
    },
    ZoneName,
    /// `z` writes UTC as `Z`. The parts are hours, minutes and seconds.
    Offset {
        z: bool,
        colons: bool,
        parts: usize,
    },
    /// `exact` keeps trailing zeros.
    Fraction {
        mark: u8,
        digits: usize,
        exact: bool,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Field {
    Year,
    ShortYear,
    Month,
    Day,
    DayOfYear,
    Hour,
    Hour12,
    Minute,
    Second,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Padding {
    None,
    Zeros,
    Spaces,
}

impl Field {
    pub fn width(self) -> usize {
        match self {
            Self::Year => 4,
            Self::DayOfYear => 3,
            _ => 2,
        }
    }

    fn of(self, civil: &Civil) -> i64 {
        match self {
            Self::Year => civil.year,
            Self::ShortYear => civil.year.abs() % 100,
            Self::Month => civil.month,
            Self::Day => civil.day,
            Self::DayOfYear => civil.day_of_year(),
            Self::Hour => civil.hour,
            Self::Hour12 => (civil.hour + 11) % 12 + 1,
            Self::Minute => civil.minute,
            Self::Second => civil.second,
        }
    }
}

/// In the order of trying: a longer spelling stands before its prefix.
const SPELLINGS: [(&str, Item); 22] = [
    ("January", Item::MonthName { short: false }),
    ("Jan", Item::MonthName { short: true }),
    ("Monday", Item::WeekdayName { short: false }),
    ("Mon", Item::WeekdayName { short: true }),
    ("MST", Item::ZoneName),
    ("PM", Item::Meridiem { upper: true }),
    ("pm", Item::Meridiem { upper: false }),
    ("01", Item::Number(Field::Month, Padding::Zeros)),
    ("02", Item::Number(Field::Day, Padding::Zeros)),
    ("03", Item::Number(Field::Hour12, Padding::Zeros)),
    ("04", Item::Number(Field::Minute, Padding::Zeros)),
    ("05", Item::Number(Field::Second, Padding::Zeros)),
    ("06", Item::Number(Field::ShortYear, Padding::Zeros)),
    ("002", Item::Number(Field::DayOfYear, Padding::Zeros)),
    ("15", Item::Number(Field::Hour, Padding::Zeros)),
    ("2006", Item::Number(Field::Year, Padding::Zeros)),
    ("1", Item::Number(Field::Month, Padding::None)),
    ("2", Item::Number(Field::Day, Padding::None)),
    ("3", Item::Number(Field::Hour12, Padding::None)),
    ("4", Item::Number(Field::Minute, Padding::None)),
    ("5", Item::Number(Field::Second, Padding::None)),
    ("__2", Item::Number(Field::DayOfYear, Padding::Spaces)),
];

const OFFSETS: [(&str, usize); 5] = [
    ("070000", 3),
    ("07:00:00", 3),
    ("0700", 2),
    ("07:00", 2),
    ("07", 1),
];

pub fn items(mut layout: &[u8]) -> impl Iterator<Item = Item> + Clone {
    std::iter::from_fn(move || {
        let (item, length) = special(layout).unwrap_or((Item::Literal(*layout.first()?), 1));
        layout = &layout[length..];
        Some(item)
    })
}

fn special(layout: &[u8]) -> Option<(Item, usize)> {
    match layout {
        [b'_', b'2', ..] if !layout.starts_with(b"_2006") => {
            Some((Item::Number(Field::Day, Padding::Spaces), 2))
        }
        [sign @ (b'-' | b'Z'), rest @ ..] => {
            let (spelling, parts) = *OFFSETS.iter().find(|o| rest.starts_with(o.0.as_bytes()))?;
            let (z, colons) = (*sign == b'Z', spelling.contains(':'));
            Some((Item::Offset { z, colons, parts }, 1 + spelling.len()))
        }
        &[mark @ (b'.' | b','), digit @ (b'0' | b'9'), ..] => {
            let digits = layout[1..]
                .iter()
                .take_while(|byte| **byte == digit)
                .count();
            let exact = digit == b'0';
            let ends = !layout.get(1 + digits).is_some_and(u8::is_ascii_digit);
            ends.then_some((
                Item::Fraction {
                    mark,
                    digits,
                    exact,
                },
                1 + digits,
            ))
        }
        _ => {
            let (spelling, item) = SPELLINGS
                .iter()
                .find(|s| layout.starts_with(s.0.as_bytes()))?;
            let word_goes_on = matches!(*spelling, "Jan" | "Mon")
                && layout.get(3).is_some_and(u8::is_ascii_lowercase);
            (!word_goes_on).then_some((*item, spelling.len()))
        }
    }
}

fn offset(seconds: i64, colons: bool, parts: usize) -> String {
    let sign = if seconds <= -60 { '-' } else { '+' };
    let size = seconds.abs();
    let all = [size / 3600, size / 60 % 60, size % 60].map(|part| format!("{part:02}"));
    format!("{sign}{}", all[..parts].join(if colons { ":" } else { "" }))
}

impl Time {
    pub fn format(&self, layout: &[u8]) -> Vec<u8> {
        let (civil, (zone, east)) = (self.civil(), self.zone.at(self.unix));
        let spelled = |name: &str, short| name[..if short { 3 } else { name.len() }].to_owned();
        let mut out = Vec::new();
        for item in items(layout) {
            let text = match item {
                Item::Literal(byte) => {
                    out.push(byte);
                    continue;
                }
                Item::Number(field, padding) => {
                    let value = field.of(&civil);
                    let width = field.width() + usize::from(value < 0);
                    match padding {
                        Padding::None => value.to_string(),
                        Padding::Zeros => format!("{value:0width$}"),
                        Padding::Spaces => format!("{value:width$}"),
                    }
                }
                Item::MonthName { short } => spelled(month_name(civil.month), short),
                Item::WeekdayName { short } => spelled(weekday_name(civil.weekday()), short),
                Item::Meridiem { upper } => {
                    let names = if upper { ["AM", "PM"] } else { ["am", "pm"] };
                    names[usize::from(civil.hour >= 12)].to_owned()
                }
                Item::ZoneName if zone.is_empty() => offset(east, false, 2),
                Item::ZoneName => zone.clone(),
                Item::Offset { z: true, .. } if east == 0 => "Z".to_owned(),
                Item::Offset { colons, parts, .. } => offset(east, colons, parts),
                Item::Fraction {
                    mark,
                    digits,
                    exact,
                } => {
                    let mut text = format!("{}{:09}", char::from(mark), civil.nanos);
                    text.truncate(1 + digits);
                    if !exact {
                        text.truncate(text.trim_end_matches(['0', '.', ',']).len());
                    }
                    text
                }
            };
            out.extend(text.bytes());
        }
        out
    }
}
