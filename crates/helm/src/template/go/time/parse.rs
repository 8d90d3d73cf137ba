//! Reads a time by a Go layout. Without a zone in the text, it is local.

use super::{
    Civil, MONTHS, Time, WEEKDAYS, Zone,
    layout::{self, Field, Item, Padding},
};
use crate::template::go::{number, text};

impl Time {
    pub fn parse(layout: &[u8], text: &[u8]) -> Option<Self> {
        let mut reader = Reader {
            rest: text,
            ..Reader::default()
        };
        let mut items = layout::items(layout);
        let mut previous = None;
        while let Some(item) = items.next() {
            // A run of spaces in the layout stands for any run of spaces.
            if item != Item::Literal(b' ') || previous != Some(item) {
                reader.item(item)?;
            }
            // A fraction may follow the seconds even where the layout has none.
            if let Item::Number(Field::Second, _) = item {
                let next = items.clone().find(|i| !matches!(i, Item::Literal(_)));
                if !matches!(next, Some(Item::Fraction { .. })) {
                    reader.fraction(None);
                }
            }
            previous = Some(item);
        }
        reader.rest.is_empty().then(|| reader.finish())?
    }
}

#[derive(Default)]
struct Reader<'a> {
    rest: &'a [u8],
    civil: Civil,
    month: Option<i64>,
    day: Option<i64>,
    day_of_year: Option<i64>,
    afternoon: Option<bool>,
    utc: bool,
    offset: Option<i64>,
    zone_name: Option<String>,
}

impl Reader<'_> {
    fn eat(&mut self, prefix: &[u8]) -> bool {
        let rest = self.rest.strip_prefix(prefix);
        self.rest = rest.unwrap_or(self.rest);
        rest.is_some()
    }

    fn digits(&mut self, least: usize, most: usize) -> Option<i64> {
        let count = self
            .rest
            .iter()
            .take(most)
            .take_while(|b| b.is_ascii_digit())
            .count();
        number::parse_int(self.rest.split_off(..count)?, Some(10)).filter(|_| count >= least)
    }

    fn name(&mut self, names: &[&str], short: bool) -> Option<i64> {
        (1..).zip(names).find_map(|(number, name)| {
            let name = &name.as_bytes()[..if short { 3 } else { name.len() }];
            let (written, rest) = self.rest.split_at_checked(name.len())?;
            written
                .eq_ignore_ascii_case(name)
                .then(|| self.rest = rest)?;
            Some(number)
        })
    }

    fn item(&mut self, item: Item) -> Option<()> {
        match item {
            Item::Literal(b' ') => {
                (self.rest.is_empty() || self.eat(b" ")).then_some(())?;
                while self.eat(b" ") {}
            }
            Item::Literal(byte) => self.eat(&[byte]).then_some(())?,
            Item::Number(field, padding) => self.number(field, padding)?,
            Item::MonthName { short } => self.month = Some(self.name(&MONTHS, short)?),
            Item::WeekdayName { short } => self.name(&WEEKDAYS, short).map(drop)?,
            Item::Meridiem { upper } => {
                let names = if upper {
                    [b"AM", b"PM"]
                } else {
                    [b"am", b"pm"]
                };
                self.afternoon = Some(names.iter().position(|name| self.eat(*name))? == 1);
            }
            Item::ZoneName if self.eat(b"UTC") => self.utc = true,
            Item::ZoneName => {
                let name = self.rest.split_off(..zone_name_length(self.rest)?)?;
                self.zone_name = Some(text::lossy(name).into_owned());
            }
            Item::Offset { z: true, .. } if self.eat(b"Z") => self.utc = true,
            Item::Offset { colons, parts, .. } => self.offset(colons, parts)?,
            Item::Fraction {
                digits,
                exact: true,
                ..
            } => self.fraction(Some(digits))?,
            Item::Fraction { .. } => self.fraction(None).unwrap_or_default(),
        }
        Some(())
    }

    fn number(&mut self, field: Field, padding: Padding) -> Option<()> {
        let width = field.width();
        for _ in 1..width {
            if padding == Padding::Spaces {
                self.eat(b" ");
            }
        }
        let fixed = padding == Padding::Zeros && field != Field::Hour;
        let value = self.digits(if fixed { width } else { 1 }, width)?;
        match (field, value) {
            (Field::Year, _) => self.civil.year = value,
            (Field::ShortYear, 69..) => self.civil.year = 1900 + value,
            (Field::ShortYear, _) => self.civil.year = 2000 + value,
            (Field::Month, 1..=12) => self.month = Some(value),
            (Field::Day, _) => self.day = Some(value),
            (Field::DayOfYear, _) => self.day_of_year = Some(value),
            (Field::Hour, ..24) | (Field::Hour12, ..=12) => self.civil.hour = value,
            (Field::Minute, ..60) => self.civil.minute = value,
            (Field::Second, ..60) => self.civil.second = value,
            _ => return None,
        }
        Some(())
    }

    fn fraction(&mut self, exactly: Option<usize>) -> Option<()> {
        let [b'.' | b',', after @ ..] = self.rest else {
            return None;
        };
        let present = after.iter().take_while(|b| b.is_ascii_digit()).count();
        let count = Some(exactly.unwrap_or(present)).filter(|n| (1..=present).contains(n))?;
        let padded = after[..count].iter().chain(b"000000000").take(9);
        self.civil.nanos = padded.fold(0, |sum, digit| sum * 10 + i64::from(digit - b'0'));
        self.rest = &after[count..];
        Some(())
    }

    fn offset(&mut self, colons: bool, parts: usize) -> Option<()> {
        let west = [b"+", b"-"].iter().position(|sign| self.eat(*sign))? == 1;
        let mut seconds = 0;
        for (unit, most) in [(3600, 24), (60, 60), (1, 60)].into_iter().take(parts) {
            (unit == 3600 || !colons || self.eat(b":")).then_some(())?;
            seconds += unit * self.digits(2, 2).filter(|value| *value <= most)?;
        }
        self.offset = Some(if west { -seconds } else { seconds });
        Some(())
    }

    fn date(&self) -> Option<Civil> {
        let mut civil = self.civil;
        match self.afternoon {
            Some(true) if civil.hour < 12 => civil.hour += 12,
            Some(false) if civil.hour == 12 => civil.hour = 0,
            _ => {}
        }
        (civil.month, civil.day) = match self.day_of_year {
            Some(day) => (1, day),
            None => (self.month.unwrap_or(1), self.day.unwrap_or(1)),
        };
        // A day that does not exist carries over into another month or year.
        let found = Time::from_civil(&civil, Zone::Utc).civil();
        let exists = found.year == civil.year
            && (self.day_of_year.is_some() || found.month == civil.month)
            && self.month.is_none_or(|month| month == found.month)
            && self.day.is_none_or(|day| day == found.day);
        exists.then_some(found)
    }

    fn finish(self) -> Option<Time> {
        let civil = self.date()?;
        let at = |zone| Time::from_civil(&civil, zone);
        Some(match (self.offset, self.zone_name) {
            _ if self.utc => at(Zone::Utc),
            (Some(offset), name) => {
                let fixed = at(Zone::Fixed(name.clone().unwrap_or_default(), offset));
                let (local_name, local_offset) = Zone::Local.at(fixed.unix);
                let is_local = local_offset == offset && name.is_none_or(|n| n == local_name);
                if is_local {
                    fixed.in_zone(Zone::Local)
                } else {
                    fixed
                }
            }
            (None, Some(name)) if name != Zone::Local.at(at(Zone::Local).unix).0 => {
                // An abbreviation that is not local only labels the time, which is read as UTC.
                let hours = name
                    .strip_prefix("GMT")
                    .and_then(|hours| hours.parse().ok());
                at(Zone::Utc).in_zone(Zone::Fixed(name, hours.unwrap_or(0) * 3600))
            }
            (None, _) => at(Zone::Local),
        })
    }
}

/// How much of the text Go takes for the abbreviation of a zone.
fn zone_name_length(text: &[u8]) -> Option<usize> {
    let signed_hours = |text: &[u8]| {
        let digits = text.strip_prefix(b"+").or(text.strip_prefix(b"-"))?;
        let count = digits
            .iter()
            .take_while(|byte| byte.is_ascii_digit())
            .count();
        (number::parse_int(&digits[..count], Some(10))? < 24).then_some(1 + count)
    };
    let capitals = text.iter().take_while(|b| b.is_ascii_uppercase()).count();
    match text {
        [] | [_] | [_, _] => None,
        [b'C', b'h', b'S', b'T', ..] | [b'M', b'e', b'S', b'T', ..] => Some(4),
        [b'G', b'M', b'T', rest @ ..] => Some(3 + signed_hours(rest).unwrap_or(0)),
        [b'+' | b'-', ..] => signed_hours(text),
        _ => match &text[..capitals] {
            [_, _, _] | [_, _, _, b'T'] | [_, _, _, _, b'T'] | b"WITA" => Some(capitals),
            _ => None,
        },
    }
}
