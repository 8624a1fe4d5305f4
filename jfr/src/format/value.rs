//! Decodes the fields of events and pool entries, without allocating.

use super::bytes::{Bytes, Malformed, Text};
use super::schema::{Encoding, Field, Schema, TypeIndex};

/// The JDK's types nest two deep. The limit stops a type that contains itself.
const MAX_DEPTH: u8 = 8;

/// Names a pool entry within one chunk. Id 0 stands for null.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Key {
    pub pool: TypeIndex,
    pub id: u64,
}

/// An event, a pool entry or a structure within one. Its fields are decoded when asked for.
#[derive(Clone, Copy)]
pub(crate) struct Object<'a> {
    pub(super) schema: &'a Schema,
    pub(super) bytes: Bytes<'a>,
    pub(super) type_index: TypeIndex,
}

pub(crate) enum Value<'a> {
    /// As stored: a negative number appears as a large one.
    Integer(u64),
    Text(String),
    Reference(Key),
    Object(Object<'a>),
}

impl<'a> Object<'a> {
    /// The value of a field, or of its first element if it is an array. `None` if there is no such
    /// field or element, or if it is a floating-point number.
    pub fn get(self, name: &str) -> Option<Value<'a>> {
        let Object { schema, mut bytes, type_index } = self;
        let fields = &schema.types[type_index.get()].fields;
        let index = fields.iter().position(|field| &*field.name == name)?;
        schema.scan_fields(&fields[..index], &mut bytes, &mut |_| {}, 0).ok()?;
        if fields[index].is_array && bytes.varint().ok()? == 0 {
            return None;
        }
        Some(match fields[index].encoding {
            Encoding::Varint => Value::Integer(bytes.varint().ok()?),
            Encoding::Byte => Value::Integer(bytes.byte().ok()?.into()),
            Encoding::Text => match bytes.text().ok()? {
                Text::Pooled(id) => Value::Reference(Key { pool: schema.string_pool?, id }),
                text => Value::Text(text.decode()?.into_owned()),
            },
            Encoding::Reference(pool) => Value::Reference(Key { pool, id: bytes.varint().ok()? }),
            Encoding::Inline(type_index) => Value::Object(Object { schema, bytes, type_index }),
            Encoding::Float | Encoding::Double | Encoding::Undefined => return None,
        })
    }

    /// A field that holds a count, size or duration; zero if it is absent or negative.
    pub fn amount(self, name: &str) -> u64 {
        match self.get(name) {
            Some(Value::Integer(value)) if value.cast_signed() > 0 => value,
            _ => 0,
        }
    }
}

impl Schema {
    /// Moves past one value of a type, and reports each reference to a pool in it.
    #[inline(always)]
    pub(super) fn scan<'a>(
        &'a self,
        type_index: TypeIndex,
        bytes: &mut Bytes<'a>,
        mut on_reference: impl FnMut(Key),
    ) -> Result<Object<'a>, Malformed> {
        let object = Object { schema: self, bytes: *bytes, type_index };
        self.scan_fields(&self.types[type_index.get()].fields, bytes, &mut on_reference, 0)?;
        Ok(object)
    }

    #[inline(always)]
    pub(super) fn scan_fields(
        &self,
        fields: &[Field],
        bytes: &mut Bytes,
        on_reference: &mut impl FnMut(Key),
        depth: u8,
    ) -> Result<(), Malformed> {
        for field in fields {
            if field.is_array {
                let count = bytes.varint()?;
                *bytes = self.scan_array(field.encoding, count, *bytes, on_reference, depth)?;
            } else {
                self.scan_value(field.encoding, bytes, on_reference, depth)?;
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn scan_value(
        &self,
        encoding: Encoding,
        bytes: &mut Bytes,
        on_reference: &mut impl FnMut(Key),
        depth: u8,
    ) -> Result<(), Malformed> {
        match encoding {
            Encoding::Varint => _ = bytes.varint()?,
            Encoding::Byte => _ = bytes.take(1)?,
            Encoding::Float => _ = bytes.take(4)?,
            Encoding::Double => _ = bytes.take(8)?,
            Encoding::Text => {
                if let (Text::Pooled(id), Some(pool)) = (bytes.text()?, self.string_pool) {
                    on_reference(Key { pool, id });
                }
            }
            Encoding::Reference(pool) => on_reference(Key { pool, id: bytes.varint()? }),
            Encoding::Inline(inner) => *bytes = self.scan_inline(inner, *bytes, on_reference, depth)?,
            Encoding::Undefined => return Err(Malformed::UndefinedType),
        }
        Ok(())
    }

    // These two take and return the bytes by value, so that callers can keep theirs in registers.

    #[inline(never)]
    fn scan_array<'a>(
        &self,
        element: Encoding,
        count: u64,
        mut bytes: Bytes<'a>,
        on_reference: &mut impl FnMut(Key),
        depth: u8,
    ) -> Result<Bytes<'a>, Malformed> {
        for _ in 0..count {
            self.scan_value(element, &mut bytes, on_reference, depth)?;
        }
        Ok(bytes)
    }

    #[inline(never)]
    fn scan_inline<'a>(
        &self,
        inner: TypeIndex,
        mut bytes: Bytes<'a>,
        on_reference: &mut impl FnMut(Key),
        depth: u8,
    ) -> Result<Bytes<'a>, Malformed> {
        if depth == MAX_DEPTH {
            return Err(Malformed::Nesting);
        }
        self.scan_fields(&self.types[inner.get()].fields, &mut bytes, on_reference, depth + 1)?;
        Ok(bytes)
    }
}
