//! Reads a metadata record: a table of strings, then a tree of elements like an XML document's.

use std::rc::Rc;

use super::bytes::{Bytes, Malformed};
use super::header::{CHECKPOINT_TYPE, METADATA_TYPE, RecordHeader};
use super::schema::{Encoding, Field, Schema, Type, TypeIndex};

// A JDK's own metadata has about 2,500 strings, 1,500 fields and five levels.
const MAX_STRINGS: u64 = 200_000;
const MAX_FIELDS: usize = 200_000;
const MAX_DEPTH: usize = 16;

/// Reads the whole record that `bytes` begins with.
pub(super) fn parse(bytes: &mut Bytes) -> Result<Schema, Malformed> {
    let header = RecordHeader::parse(bytes)?;
    if header.type_id != METADATA_TYPE {
        return Err(Malformed::WrongKind);
    }
    // The record is all here, so running out of bytes from now on is not a reason to fetch more.
    parse_body(Bytes(bytes.take(header.body_size)?))
        .map_err(|error| if error == Malformed::End { Malformed::Size } else { error })
}

fn parse_body(mut bytes: Bytes) -> Result<Schema, Malformed> {
    let (_start, _duration, _generation) = (bytes.varint()?, bytes.varint()?, bytes.varint()?);
    let count = bytes.varint()?;
    if count > MAX_STRINGS {
        return Err(Malformed::TooLarge);
    }
    let strings = (0..count)
        .map(|_| bytes.text()?.decode().map(Rc::from).ok_or(Malformed::Encoding))
        .collect::<Result<Vec<_>, _>>()?;
    let mut tree = Tree { bytes, strings: &strings, classes: Vec::new(), field_count: 0 };
    tree.element("", 0)?;
    Ok(link(&tree.classes))
}

/// The attributes that matter, of a `class` or a `field` element.
#[derive(Default)]
struct Declaration {
    name: Option<Rc<str>>,
    /// A class's own id, or that of a field's type.
    type_id: Option<u64>,
    is_event: bool,
    is_pooled: bool,
    is_array: bool,
}

struct Class {
    declaration: Declaration,
    fields: Vec<Declaration>,
}

struct Tree<'a> {
    bytes: Bytes<'a>,
    strings: &'a [Rc<str>],
    classes: Vec<Class>,
    field_count: usize,
}

impl<'a> Tree<'a> {
    fn element(&mut self, parent: &str, depth: usize) -> Result<(), Malformed> {
        if depth > MAX_DEPTH {
            return Err(Malformed::Nesting);
        }
        let tag = self.string()?;
        let declaration = self.attributes()?;
        match (parent, &**tag, self.classes.last_mut()) {
            ("metadata", "class", _) => self.classes.push(Class { declaration, fields: Vec::new() }),
            ("class", "field", Some(class)) => {
                class.fields.push(declaration);
                self.field_count += 1;
            }
            _ => {}
        }
        if self.classes.len() > usize::from(u16::MAX) || self.field_count > MAX_FIELDS {
            return Err(Malformed::TooLarge);
        }
        (0..self.bytes.varint()?).try_for_each(|_| self.element(tag, depth + 1))
    }

    fn attributes(&mut self) -> Result<Declaration, Malformed> {
        let mut declaration = Declaration::default();
        for _ in 0..self.bytes.varint()? {
            let (key, value) = (self.string()?, self.string()?);
            match &**key {
                "name" => declaration.name = Some(value.clone()),
                "id" | "class" => declaration.type_id = value.parse().ok().map(i64::cast_unsigned),
                "superType" => declaration.is_event = &**value == "jdk.jfr.Event",
                "constantPool" => declaration.is_pooled = true,
                "dimension" => declaration.is_array = &**value != "0",
                _ => {}
            }
        }
        Ok(declaration)
    }

    fn string(&mut self) -> Result<&'a Rc<str>, Malformed> {
        let index = usize::try_from(self.bytes.varint()?).ok();
        index.and_then(|index| self.strings.get(index)).ok_or(Malformed::UndefinedString)
    }
}

/// Turns type ids into indexes and encodings.
fn link(classes: &[Class]) -> Schema {
    let mut schema = Schema::default();
    let mut encodings = Vec::new();
    for (class, index) in classes.iter().zip((0..=u16::MAX).map(TypeIndex)) {
        let encoding = match class.declaration.name.as_deref() {
            _ if !class.fields.is_empty() => Encoding::Inline(index),
            Some("long" | "int" | "short" | "char") => Encoding::Varint,
            Some("byte" | "boolean") => Encoding::Byte,
            Some("float") => Encoding::Float,
            Some("double") => Encoding::Double,
            Some("java.lang.String") => {
                schema.string_pool = Some(index);
                Encoding::Text
            }
            _ => Encoding::Undefined,
        };
        encodings.push(encoding);
        schema.by_id.extend(class.declaration.type_id.map(|id| (id, index)));
    }

    let nameless = Rc::<str>::from("");
    let name = |declaration: &Declaration| declaration.name.as_ref().unwrap_or(&nameless).clone();
    for (class, &own_encoding) in classes.iter().zip(&encodings) {
        let link_field = |field: &Declaration| {
            let encoding = match field.type_id.and_then(|id| schema.by_id.get(&id)) {
                Some(&index) if field.is_pooled => Encoding::Reference(index),
                Some(&index) => encodings[index.get()],
                None => Encoding::Undefined,
            };
            Field { name: name(field), encoding, is_array: field.is_array }
        };
        let fields = match own_encoding {
            Encoding::Inline(_) => class.fields.iter().map(link_field).collect(),
            encoding => vec![Field { name: nameless.clone(), encoding, is_array: false }],
        };
        schema.types.push(Type {
            name: name(&class.declaration),
            is_event: class.declaration.is_event,
            fields,
        });
    }
    // Ids 0 and 1 are those of metadata and checkpoint records, whatever is declared here.
    let table_size = (32 * classes.len() as u64).clamp(2, 1 << 16);
    let event_type = |id| schema.event_type(id).filter(|_| id > CHECKPOINT_TYPE);
    schema.events_by_id = (0..table_size).map(event_type).collect();
    schema
}
