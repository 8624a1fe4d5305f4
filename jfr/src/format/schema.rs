//! The types of one chunk, in the form that decoding needs.

use std::rc::Rc;

use foldhash::HashMap;

/// A type's place in its chunk's [`Schema`]. It also names that type's constant pool.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct TypeIndex(pub u16);

impl TypeIndex {
    pub fn get(self) -> usize {
        usize::from(self.0)
    }
}

#[derive(Default)]
pub(crate) struct Schema {
    pub(super) types: Vec<Type>,
    pub(super) by_id: HashMap<u64, TypeIndex>,
    /// The event types of `by_id` that have low ids, as nearly all do, for looking up without hashing.
    pub(super) events_by_id: Vec<Option<TypeIndex>>,
    /// The pool that strings may be kept in.
    pub(super) string_pool: Option<TypeIndex>,
}

pub(super) struct Type {
    pub name: Rc<str>,
    pub is_event: bool,
    /// Never empty, so that decoding any value uses up input. A primitive has one nameless field.
    pub fields: Vec<Field>,
}

pub(super) struct Field {
    pub name: Rc<str>,
    pub encoding: Encoding,
    pub is_array: bool,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Encoding {
    Varint,
    Byte,
    Float,
    Double,
    Text,
    /// The id of an entry in that type's pool.
    Reference(TypeIndex),
    /// That type's fields, in place.
    Inline(TypeIndex),
    /// An error only if a value of it turns up.
    Undefined,
}

impl Schema {
    pub fn name(&self, index: TypeIndex) -> &str {
        &self.types[index.get()].name
    }

    /// The names of all types, in the order of their indexes.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.types.iter().map(|declared| &*declared.name)
    }

    #[inline]
    pub(super) fn event_type(&self, id: u64) -> Option<TypeIndex> {
        match usize::try_from(id).ok().and_then(|id| self.events_by_id.get(id)) {
            Some(&found) => found,
            None => self.by_id.get(&id).copied().filter(|index| self.types[index.get()].is_event),
        }
    }
}
