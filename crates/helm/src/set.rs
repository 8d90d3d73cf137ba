//! The grammar of `helm --set`: `a.b[0].c=1,d={x,y}`.
//!
//! Helm passes over a few malformed pairs in silence (`=x`, `a[0`, `a.`). Here they are errors.

use std::{iter::Peekable, str::Chars};

use serde_json::Value;

use super::values::Values;

const MAX_INDEX: usize = 65_536;
const MAX_DOTS: usize = 30;
const MAX_STEPS: usize = 100;
/// How many list items the indexes of one [`Budget`] may call for in all.
const MAX_ITEMS: usize = 16 * MAX_INDEX;

/// No error quotes the text: after a stray comma, what reads as a name is part of the value.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error(
        r"a name has no value; a comma starts a new name=value pair, so write a literal one as \,"
    )]
    NoValue,
    #[error(r"a name, or a part of one between dots, is empty; write a literal dot as \.")]
    EmptyName,
    #[error("an index has no closing ]")]
    OpenIndex,
    #[error("an index must be a whole number from 0 to {MAX_INDEX}")]
    Index,
    #[error("an index must be followed by a dot, another index or =")]
    AfterIndex,
    #[error(
        r"a value that starts with {{ is a list and must end with }}; write a literal one as \{{"
    )]
    OpenList,
    #[error("the name is nested more than {MAX_DOTS} maps or {MAX_STEPS} levels deep")]
    Depth,
    #[error("the indexes of all entries call for more than {MAX_ITEMS} list items")]
    Size,
    #[error("the name goes through a value that was set earlier and is not a map")]
    NotAMap,
    #[error("the name has an index on a value that was set earlier and is not a list")]
    NotAList,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Typing {
    /// `--set`: booleans, null and integers are recognised.
    Inferred,
    /// `--set-string`.
    String,
}

/// The list items that indexes have called for so far.
#[derive(Default)]
pub struct Budget(usize);

/// Applies each `name=value` pair in turn. After an error, `values` may hold some of them.
pub fn apply(values: &mut Values, text: &str, typing: Typing) -> Result<(), Error> {
    apply_within(values, text, typing, &mut Budget::default())
}

pub fn apply_within(
    values: &mut Values,
    text: &str,
    typing: Typing,
    budget: &mut Budget,
) -> Result<(), Error> {
    let mut parser = Parser {
        rest: text.chars().peekable(),
        typing,
    };
    while parser.rest.peek().is_some() {
        let (name, path) = parser.name()?;
        // Helm leaves a list as it is when the text ends in `[index].key=`.
        let may_grow = parser.rest.peek().is_some() || matches!(path.last(), Some(Step::Index(_)));
        let growth = may_grow.then_some(&mut *budget);
        assign_key(values, &name, &path, parser.value()?, growth)?;
    }
    Ok(())
}

enum Step {
    Key(String),
    Index(usize),
}

struct Parser<'a> {
    rest: Peekable<Chars<'a>>,
    typing: Typing,
}

impl Parser<'_> {
    /// Reads up to and including the `=`: the first key, and the steps below it.
    fn name(&mut self) -> Result<(String, Vec<Step>), Error> {
        let (first, mut mark) = self.key()?;
        let (mut path, mut dots) = (Vec::new(), 0);
        while mark != '=' {
            let step;
            if mark == '[' {
                (step, mark) = self.index()?;
            } else {
                dots += usize::from(!matches!(path.last(), Some(Step::Index(_))));
                (step, mark) = self.key().map(|(key, mark)| (Step::Key(key), mark))?;
            }
            path.push(step);
            if dots > MAX_DOTS || path.len() > MAX_STEPS {
                return Err(Error::Depth);
            }
        }
        Ok((first, path))
    }

    fn key(&mut self) -> Result<(String, char), Error> {
        match self.until("=[.,") {
            (_, None | Some(',')) => Err(Error::NoValue),
            (key, _) if key.is_empty() => Err(Error::EmptyName),
            (key, Some(mark)) => Ok((key, mark)),
        }
    }

    fn index(&mut self) -> Result<(Step, char), Error> {
        let (digits, Some(_)) = self.until("]") else {
            return Err(Error::OpenIndex);
        };
        let index = digits
            .parse::<i64>()
            .ok()
            .and_then(|index| usize::try_from(index).ok());
        let index = index
            .filter(|&index| index <= MAX_INDEX)
            .ok_or(Error::Index)?;
        match self.until("=[.") {
            (extra, _) if !extra.is_empty() => Err(Error::AfterIndex),
            (_, None) => Err(Error::NoValue),
            (_, Some(mark)) => Ok((Step::Index(index), mark)),
        }
    }

    fn value(&mut self) -> Result<Value, Error> {
        if self.rest.next_if_eq(&'{').is_none() {
            let (text, _) = self.until(",");
            return Ok(self.typed(text));
        }
        let mut items = Vec::new();
        loop {
            let (text, mark) = self.until(",}");
            items.push(self.typed(text));
            if mark.ok_or(Error::OpenList)? == '}' {
                self.rest.next_if_eq(&',');
                return Ok(Value::Array(items));
            }
        }
    }

    fn typed(&self, text: String) -> Value {
        match (self.typing, text.to_ascii_lowercase().as_str()) {
            (Typing::String, _) => Value::String(text),
            (_, "true") => Value::Bool(true),
            (_, "false") => Value::Bool(false),
            (_, "null") => Value::Null,
            (_, digits) if digits.starts_with('0') && digits != "0" => Value::String(text),
            (_, digits) => digits
                .parse::<i64>()
                .map_or(Value::String(text), Value::from),
        }
    }

    /// The text before the next unescaped mark, and that mark.
    fn until(&mut self, marks: &str) -> (String, Option<char>) {
        let mut text = String::new();
        while let Some(c) = self.rest.next() {
            match c {
                '\\' => text.extend(self.rest.next()),
                _ if marks.contains(c) => return (text, Some(c)),
                _ => text.push(c),
            }
        }
        (text, None)
    }
}

/// Without `growth`, lists keep their length.
fn assign_key(
    map: &mut Values,
    key: &str,
    path: &[Step],
    value: Value,
    growth: Option<&mut Budget>,
) -> Result<(), Error> {
    let slot = map.entry(key).or_insert_with(|| match path.first() {
        Some(Step::Index(_)) => Value::Array(Vec::new()),
        Some(Step::Key(_)) | None => Value::Object(Values::new()),
    });
    assign(slot, path, value, growth)
}

fn assign(
    slot: &mut Value,
    path: &[Step],
    value: Value,
    mut growth: Option<&mut Budget>,
) -> Result<(), Error> {
    match path {
        [] => {
            *slot = value;
            Ok(())
        }
        [Step::Key(key), below @ ..] => assign_key(
            slot.as_object_mut().ok_or(Error::NotAMap)?,
            key,
            below,
            value,
            growth,
        ),
        [Step::Index(index), below @ ..] => {
            let list = slot.as_array_mut().ok_or(Error::NotAList)?;
            if let Some(Budget(items)) = &mut growth
                && list.len() <= *index
            {
                *items += index + 1 - list.len();
                if *items > MAX_ITEMS {
                    return Err(Error::Size);
                }
                list.resize(index + 1, Value::Null);
            }
            let Some(item) = list.get_mut(*index) else {
                return Ok(());
            };
            match below.first() {
                Some(Step::Key(_)) if !item.is_object() => *item = Value::Object(Values::new()),
                Some(Step::Index(_)) if item.is_null() && growth.is_none() => return Ok(()),
                Some(Step::Index(_)) if item.is_null() => *item = Value::Array(Vec::new()),
                _ => {}
            }
            assign(item, below, value, growth)
        }
    }
}
