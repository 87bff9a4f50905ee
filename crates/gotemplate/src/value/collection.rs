//! Go slices and maps: shared storage, seen through a Go type.

use std::cell::{Cell, Ref, RefCell};
use std::collections::BTreeMap;
use std::rc::{Rc, Weak};
use std::{fmt, mem};

use super::{Str, Value};
use crate::{Function, limits};

/// The Go type of a slice, or of a map with string keys.
#[derive(Debug)]
pub struct CollectionType {
    /// As `typeOf` prints it.
    pub name: &'static str,
    /// The type of the slice's items, or of the map's values.
    pub element: Element,
    /// The methods that templates can call, such as `Get` on `.Files`.
    pub methods: &'static [Function],
}

/// The type of a collection's elements. It decides what a missing key yields.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    /// `interface {}`. A missing key yields nil.
    Any,
    /// `string`. A missing key yields the empty string.
    Str,
    /// `[]byte`. A missing key yields no bytes.
    Bytes,
    /// Any other concrete type.
    Other,
}

impl Element {
    pub(crate) fn zero(self) -> Value {
        match self {
            Self::Any | Self::Other => Value::Nil,
            Self::Str => "".into(),
            Self::Bytes => Value::bytes(""),
        }
    }
}

impl CollectionType {
    pub(crate) const fn plain(name: &'static str, element: Element) -> Self {
        Self { name, element, methods: &[] }
    }
}

pub(crate) static ANY_LIST: CollectionType = CollectionType::plain("[]interface {}", Element::Any);
pub(crate) static INT_LIST: CollectionType = CollectionType::plain("[]int", Element::Other);
/// Go's `[]string`.
pub static STRING_LIST: CollectionType = CollectionType::plain("[]string", Element::Str);
pub(crate) static ANY_MAP: CollectionType = CollectionType::plain("map[string]interface {}", Element::Any);
/// Go's `map[string]string`.
pub static STRING_MAP: CollectionType = CollectionType::plain("map[string]string", Element::Str);

/// A Go slice; `[]interface {}` unless given another type.
#[derive(Clone)]
pub struct List {
    storage: Rc<ListStorage>,
    ty: &'static CollectionType,
}

struct ListStorage {
    items: RefCell<Vec<Value>>,
    nil: bool,
}

fn list_bytes(items: &Vec<Value>) -> usize {
    80 + items.capacity() * size_of::<Value>()
}

impl List {
    /// A `[]interface {}` of these items.
    pub fn new(items: Vec<Value>) -> Self {
        Self::with_storage(items, false)
    }

    /// A nil slice, which is empty but encodes as `null`.
    pub fn nil() -> Self {
        Self::with_storage(Vec::new(), true)
    }

    /// A `[]string`.
    pub fn strings(items: impl IntoIterator<Item = impl Into<Str>>) -> Self {
        Self::new(items.into_iter().map(|item| Value::Str(item.into())).collect()).with_type(&STRING_LIST)
    }

    fn with_storage(items: Vec<Value>, nil: bool) -> Self {
        limits::reserve(list_bytes(&items));
        Self { storage: Rc::new(ListStorage { items: RefCell::new(items), nil }), ty: &ANY_LIST }
    }

    /// The same storage as another Go type.
    pub fn with_type(self, ty: &'static CollectionType) -> Self {
        Self { storage: self.storage, ty }
    }

    /// The type that `typeOf` shows, and whose methods templates can call.
    pub fn go_type(&self) -> &'static CollectionType {
        self.ty
    }

    /// Borrows the items. Drop the borrow before running a template, which may sort them in place.
    pub fn items(&self) -> Ref<'_, [Value]> {
        Ref::map(self.storage.items.borrow(), Vec::as_slice)
    }

    /// The item at `index`; `None` past the end.
    pub fn get(&self, index: usize) -> Option<Value> {
        self.items().get(index).cloned()
    }

    /// The number of items.
    pub fn len(&self) -> usize {
        self.items().len()
    }

    /// Whether there are no items, which is true of a nil slice too.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub(crate) fn is_nil(&self) -> bool {
        self.storage.nil
    }

    /// Sorts strings in place, which every holder of the slice sees.
    pub(crate) fn sort_strings(&self) {
        self.storage.items.borrow_mut().sort_unstable_by(|a, b| a.as_bytes().cmp(&b.as_bytes()));
    }
}

impl Drop for ListStorage {
    fn drop(&mut self) {
        let items = mem::take(self.items.get_mut());
        limits::free(list_bytes(&items));
        drop_children(items.into_iter());
    }
}

/// A Go map with string keys; `map[string]interface {}` unless given another type. Clones share changes.
#[derive(Clone)]
pub struct Map {
    storage: Rc<MapStorage>,
    ty: &'static CollectionType,
}

struct MapStorage {
    entries: RefCell<BTreeMap<Str, Value>>,
    nil: bool,
    watched: Cell<bool>,
}

/// Estimates for the memory limit: the bytes of a map's first B-tree node, and of each entry.
const MAP_BYTES: usize = 600;
const ENTRY_BYTES: usize = 96;

impl Map {
    /// An empty `map[string]interface {}`.
    pub fn new() -> Self {
        Self::with_storage(BTreeMap::new(), false)
    }

    /// A nil map, which is empty, encodes as `null`, and cannot be set by a template.
    pub fn nil() -> Self {
        Self::with_storage(BTreeMap::new(), true)
    }

    fn with_storage(entries: BTreeMap<Str, Value>, nil: bool) -> Self {
        limits::reserve(MAP_BYTES + entries.len() * ENTRY_BYTES);
        let storage = MapStorage { entries: RefCell::new(entries), nil, watched: Cell::new(false) };
        Self { storage: Rc::new(storage), ty: &ANY_MAP }
    }

    /// The same storage as another Go type.
    pub fn with_type(self, ty: &'static CollectionType) -> Self {
        Self { storage: self.storage, ty }
    }

    /// The type that `typeOf` shows, and whose methods templates can call.
    pub fn go_type(&self) -> &'static CollectionType {
        self.ty
    }

    /// Borrows the entries, in key order. Changing the map while they are borrowed panics.
    pub fn entries(&self) -> Ref<'_, BTreeMap<Str, Value>> {
        self.storage.entries.borrow()
    }

    /// The value of `key`; `None` if it is missing, whatever the element type.
    pub fn get(&self, key: impl AsRef<[u8]>) -> Option<Value> {
        self.entries().get(key.as_ref()).cloned()
    }

    /// Sets `key`, in every clone of this map too.
    pub fn insert(&self, key: impl Into<Str>, value: impl Into<Value>) {
        let replaced = self.storage.entries.borrow_mut().insert(key.into(), value.into());
        if replaced.is_none() {
            limits::reserve(ENTRY_BYTES);
        }
    }

    /// Removes `key`, from every clone of this map too, and returns its value.
    pub fn remove(&self, key: impl AsRef<[u8]>) -> Option<Value> {
        let removed = self.storage.entries.borrow_mut().remove(key.as_ref());
        removed.inspect(|_| limits::free(ENTRY_BYTES))
    }

    /// The number of entries.
    pub fn len(&self) -> usize {
        self.entries().len()
    }

    /// Whether there are no entries, which is true of a nil map too.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub(crate) fn is_nil(&self) -> bool {
        self.storage.nil
    }

    /// Equal for maps that share storage.
    pub(crate) fn address(&self) -> usize {
        Rc::as_ptr(&self.storage).addr()
    }

    /// A copy of the entries, for work that may change the map meanwhile.
    pub(crate) fn snapshot(&self) -> Vec<(Str, Value)> {
        self.entries().iter().map(|(key, value)| (key.clone(), value.clone())).collect()
    }

    /// Inserts for a template's `set` or `merge`. That can make a map contain itself, so the map is recorded
    /// for [`Cycles`] to empty later.
    pub(crate) fn assign(&self, key: Str, value: Value) {
        if matches!(value, Value::Map(_) | Value::List(_)) && !self.storage.watched.replace(true) {
            WATCHED.with_borrow_mut(|watched| {
                if watched.len() == watched.capacity() {
                    watched.retain(|map| map.strong_count() > 0);
                    watched.reserve(watched.len());
                }
                watched.push(Rc::downgrade(&self.storage));
            });
        }
        self.insert(key, value);
    }
}

impl Default for Map {
    fn default() -> Self {
        Self::new()
    }
}

impl<K: Into<Str>> FromIterator<(K, Value)> for Map {
    fn from_iter<I: IntoIterator<Item = (K, Value)>>(entries: I) -> Self {
        Self::with_storage(entries.into_iter().map(|(key, value)| (key.into(), value)).collect(), false)
    }
}

impl MapStorage {
    fn clear(&self) {
        let entries = self.entries.take();
        limits::free(entries.len() * ENTRY_BYTES);
        drop_children(entries.into_values());
    }
}

impl Drop for MapStorage {
    fn drop(&mut self) {
        limits::free(MAP_BYTES);
        self.clear();
    }
}

// Contents are left out: they may be secret, or cyclic.
impl fmt::Debug for List {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} of {}", self.ty.name, self.len())
    }
}

impl fmt::Debug for Map {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} of {}", self.ty.name, self.len())
    }
}

thread_local! {
    static WATCHED: RefCell<Vec<Weak<MapStorage>>> = const { RefCell::new(Vec::new()) };
    static DROP_DEPTH: Cell<usize> = const { Cell::new(0) };
    static DEFERRED: RefCell<Vec<Value>> = const { RefCell::new(Vec::new()) };
}

/// Drops values without deep recursion: a loop can nest a list a million times.
fn drop_children(children: impl Iterator<Item = Value>) {
    let depth = DROP_DEPTH.get();
    if depth == 32 {
        return DEFERRED.with_borrow_mut(|deferred| deferred.extend(children));
    }
    DROP_DEPTH.set(depth + 1);
    children.for_each(drop);
    if depth == 0 {
        while let Some(value) = DEFERRED.with_borrow_mut(Vec::pop) {
            drop(value);
        }
    }
    DROP_DEPTH.set(depth);
}

/// The maps into which templates put a collection. Every cycle passes through one, so emptying them on drop
/// frees what reference counts cannot; `set $ "root" $` would otherwise leak a chart's values on each render.
#[derive(Default)]
pub(crate) struct Cycles(Vec<Weak<MapStorage>>);

impl Cycles {
    /// Takes over the maps assigned to since the last call.
    pub(crate) fn collect(&mut self) {
        WATCHED
            .with_borrow_mut(|watched| self.0.extend(watched.drain(..).filter(|map| map.strong_count() > 0)));
    }
}

impl Drop for Cycles {
    fn drop(&mut self) {
        for map in self.0.iter().filter_map(Weak::upgrade) {
            map.watched.set(false);
            map.clear();
        }
    }
}
