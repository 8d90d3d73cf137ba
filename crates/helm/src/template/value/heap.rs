//! The types of values, which contain each other. Strings, lists and maps are shared as Go shares
//! them, and counted against the render's memory.

use std::{
    borrow::{Borrow, Cow},
    cell::{Cell, Ref, RefCell},
    collections::BTreeMap,
    ops::Deref,
    rc::{Rc, Weak},
};

use crate::template::{
    budget,
    go::{text, time::Time},
};

/// Roughly what the allocator spends on one allocation, one list item and one map entry.
const HEADER: usize = 48;
const ITEM: usize = size_of::<Value>();
const ENTRY: usize = 64;
/// A B-tree allocates room for eleven entries at once.
const MAP: usize = 512;

#[derive(Debug, Clone)]
pub enum Value {
    /// No value at all: what a pipeline makes of `Nil`. Its fields are absent too, which is why
    /// `(.a).b` works where `.a.b` fails. It is never stored, and no function sees it.
    Absent,
    /// Null, or a missing key.
    Nil,
    Bool(bool),
    Int(i64, IntType),
    Uint(u64, UintType),
    Float(f64),
    Complex(f64, f64),
    Str(Str),
    Bytes(Str),
    List(List),
    Map(Map),
    Time(Rc<Time>),
    Struct(Rc<Struct>, Access),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum IntType {
    Int,
    Int64,
    Duration,
    Month,
    Weekday,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum UintType {
    Uint8,
    Uint64,
}

#[derive(Debug)]
pub struct Struct {
    pub shape: Shape,
    /// One for each of the shape's fields.
    pub values: Vec<Value>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    Capabilities,
    KubeVersion,
    HelmVersion,
    Certificate,
    Semver,
}

/// How a struct was reached, which decides the methods that Go finds on it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Pointer,
    /// A field behind a pointer. Passing it to a function makes it a `Copy`.
    Field,
    Copy,
}

/// A Go string: any bytes, usually UTF-8.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Str(Rc<[u8]>);

impl Str {
    pub fn lossy(&self) -> Cow<'_, str> {
        text::lossy(self)
    }
}

impl From<&[u8]> for Str {
    fn from(bytes: &[u8]) -> Self {
        budget::hold(HEADER + bytes.len());
        Self(bytes.into())
    }
}

impl From<&str> for Str {
    fn from(text: &str) -> Self {
        text.as_bytes().into()
    }
}

impl Drop for Str {
    fn drop(&mut self) {
        if Rc::strong_count(&self.0) == 1 {
            budget::release(HEADER + self.0.len());
        }
    }
}

impl Deref for Str {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl Borrow<[u8]> for Str {
    fn borrow(&self) -> &[u8] {
        &self.0
    }
}

/// The Go type of a list.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ListType {
    Any,
    Strings,
    Ints,
    Lists,
    Maps,
    /// `.Capabilities.APIVersions`.
    Versions,
}

/// A Go slice. Its length never changes, but `sortAlpha` reorders it in place.
#[derive(Debug, Clone)]
pub struct List {
    pub of: ListType,
    items: Rc<Items>,
}

#[derive(Debug)]
struct Items {
    values: RefCell<Box<[Value]>>,
    /// A nil slice is empty, but is written as `null`.
    nil: bool,
}

impl List {
    pub fn new(of: ListType, values: impl IntoIterator<Item = Value>) -> Self {
        Self::build(of, values.into_iter().collect(), false)
    }

    pub fn nil(of: ListType) -> Self {
        Self::build(of, Box::default(), true)
    }

    fn build(of: ListType, values: Box<[Value]>, nil: bool) -> Self {
        budget::hold(2 * HEADER + values.len() * ITEM);
        let values = RefCell::new(values);
        let items = Rc::new(Items { values, nil });
        Self { of, items }
    }

    pub fn is_nil(&self) -> bool {
        self.items.nil
    }

    pub fn items(&self) -> Ref<'_, [Value]> {
        Ref::map(self.items.values.borrow(), |values| &**values)
    }

    pub fn get(&self, index: usize) -> Option<Value> {
        self.items().get(index).cloned()
    }

    pub fn sort_strings(&self) {
        let mut values = self.items.values.borrow_mut();
        values.sort_by(|a, b| a.as_bytes().cmp(&b.as_bytes()));
    }
}

impl Drop for Items {
    fn drop(&mut self) {
        let values = std::mem::take(self.values.get_mut());
        budget::release(2 * HEADER + values.len() * ITEM);
        dispose(values);
    }
}

/// The Go type of a map. It belongs to the handle: one map can be seen as two types.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MapType {
    Any,
    /// `.Values` and the root context.
    Values,
    Strings,
    /// `.Files`.
    Files,
}

/// A Go map with string keys. Clones share their entries, which iterate in key order.
#[derive(Debug, Clone)]
pub struct Map {
    pub of: MapType,
    table: Rc<Table>,
}

#[derive(Debug)]
struct Table {
    entries: RefCell<BTreeMap<Str, Value>>,
    /// A nil map reads as empty, and cannot be written.
    nil: bool,
    watched: Cell<bool>,
}

impl Map {
    pub fn new<K: Into<Str>>(of: MapType, entries: impl IntoIterator<Item = (K, Value)>) -> Self {
        let entries = entries.into_iter().map(|(key, value)| (key.into(), value));
        Self::build(of, entries.collect(), false)
    }

    pub fn empty(of: MapType) -> Self {
        Self::build(of, BTreeMap::new(), false)
    }

    pub fn nil(of: MapType) -> Self {
        Self::build(of, BTreeMap::new(), true)
    }

    fn build(of: MapType, entries: BTreeMap<Str, Value>, nil: bool) -> Self {
        budget::hold(MAP + entries.len() * ENTRY);
        let table = Rc::new(Table {
            entries: RefCell::new(entries),
            nil,
            watched: Cell::new(false),
        });
        Self { of, table }
    }

    pub fn seen_as(&self, of: MapType) -> Self {
        let table = Rc::clone(&self.table);
        Self { of, table }
    }

    pub fn is_nil(&self) -> bool {
        self.table.nil
    }

    pub fn is(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.table, &other.table)
    }

    pub fn entries(&self) -> Ref<'_, BTreeMap<Str, Value>> {
        self.table.entries.borrow()
    }

    /// The entries as they are now, for a loop that may change the map.
    pub fn snapshot(&self) -> Vec<(Str, Value)> {
        let entries = self.entries();
        let pairs = entries.iter();
        pairs.map(|(k, v)| (k.clone(), v.clone())).collect()
    }

    pub fn get(&self, key: &[u8]) -> Option<Value> {
        self.entries().get(key).cloned()
    }

    /// The entry, or else the zero value of the map's element type.
    pub fn get_or_zero(&self, key: &[u8]) -> Value {
        self.get(key).unwrap_or_else(|| match self.of {
            MapType::Any | MapType::Values => Value::Nil,
            MapType::Strings => "".into(),
            MapType::Files => Value::Bytes("".into()),
        })
    }

    pub fn insert(&self, key: Str, value: Value) {
        if matches!(value, Value::Map(_) | Value::List(_)) && !self.table.watched.replace(true) {
            watch(&self.table);
        }
        let replaced = self.table.entries.borrow_mut().insert(key, value);
        if replaced.is_none() {
            budget::hold(ENTRY);
        }
    }

    pub fn remove(&self, key: &[u8]) {
        let removed = self.table.entries.borrow_mut().remove(key);
        if removed.is_some() {
            budget::release(ENTRY);
        }
    }
}

impl Drop for Table {
    fn drop(&mut self) {
        let entries = std::mem::take(self.entries.get_mut());
        budget::release(MAP + entries.len() * ENTRY);
        dispose(entries.into_values());
    }
}

// `Drop` is given no context, and a pointer to one in each list and map would cost every clone. A render
// has its thread to itself, so these begin and end with it.
thread_local! {
    static WATCHED: RefCell<Vec<Weak<Table>>> = const { RefCell::new(Vec::new()) };
    static DROP_DEPTH: Cell<usize> = const { Cell::new(0) };
    static POSTPONED: RefCell<Vec<Value>> = const { RefCell::new(Vec::new()) };
}

/// Remembers a map that took in a collection after it was made: every cycle runs through one.
fn watch(table: &Rc<Table>) {
    WATCHED.with_borrow_mut(|watched| {
        if watched.len() == watched.capacity() {
            watched.retain(|table| table.strong_count() > 0);
            watched.reserve(watched.len());
        }
        watched.push(Rc::downgrade(table));
    });
}

/// Frees maps that contain themselves (`set $ "root" $`), which counting references never would.
pub fn break_cycles() {
    for table in WATCHED.take().iter().filter_map(Weak::upgrade) {
        drop(table.entries.take());
    }
}

/// Drops values with bounded recursion, because a loop can nest a list a million deep.
fn dispose(values: impl IntoIterator<Item = Value>) {
    let depth = DROP_DEPTH.get();
    if depth > 100 {
        POSTPONED.with_borrow_mut(|postponed| postponed.extend(values));
        return;
    }
    DROP_DEPTH.set(depth + 1);
    drop(values);
    if depth == 0 {
        while let Some(value) = POSTPONED.with_borrow_mut(Vec::pop) {
            drop(value);
        }
    }
    DROP_DEPTH.set(depth);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_map_that_contains_itself_is_freed() {
        let map = Map::empty(MapType::Any);
        let inner = List::new(ListType::Any, [Value::Map(map.clone())]);
        map.insert("self".into(), Value::List(inner));
        let table = Rc::downgrade(&map.table);
        drop(map);
        assert!(table.upgrade().is_some());
        break_cycles();
        assert!(table.upgrade().is_none());
    }

    #[test]
    fn a_very_deep_list_is_freed_on_a_small_stack() {
        let innermost = List::nil(ListType::Any);
        let items = Rc::downgrade(&innermost.items);
        let wrap = |list, _| List::new(ListType::Any, [Value::List(list)]);
        drop((0..200_000).fold(innermost, wrap));
        assert!(items.upgrade().is_none());
    }
}
