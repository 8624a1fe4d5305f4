//! The fast way through events of one type: the first field of all of them, then the second...
//!
//! Within one event each field must wait for the length of the one before it, and between events
//! the type changes unpredictably. Taking the same field of many events has neither stall.

use super::batch::Row;
use super::bytes::{Bytes, CONTINUATION_BITS, encoding};
use super::schema::{Encoding, Field, Schema, TypeIndex};
use super::value::Key;

/// Any 16-bit offset has a short string's worth of bytes after it, so none needs a bounds check.
const PADDED_SIZE: usize = (1 << 16) + 256;

const SEEN_BITS: u32 = 12;

type Data = [u8; PADDED_SIZE];
type Seen = [u64; 1 << SEEN_BITS];

/// Serves one chunk.
pub(super) struct Columns {
    /// A copy of the batch. What lies after it is stale, and reading that only makes a row fail.
    data: Box<Data>,
    /// References already reported, as their pool and undecoded bytes. Events name the same few
    /// entries over and over.
    seen: Box<Seen>,
}

impl Columns {
    pub fn new() -> Self {
        Columns { data: Box::new([0; _]), seen: Box::new([u64::MAX; _]) }
    }

    pub fn load(&mut self, batch: &[u8]) {
        self.data[..batch.len()].copy_from_slice(batch);
    }

    /// Does what [`Schema::scan`] would for each row, but may leave out a reference that it has
    /// reported before. Returns whether all rows are sound; if not, it may have stopped early.
    pub fn scan(
        &mut self,
        schema: &Schema,
        type_index: TypeIndex,
        rows: &mut [Row],
        on_reference: &mut impl FnMut(Key),
    ) -> bool {
        let Columns { data, seen } = self;
        let (data, seen) = (&**data, &mut **seen);
        let mut fields = schema.types[type_index.get()].fields.iter().peekable();
        while let Some(field) = fields.next() {
            let seen = &mut *seen;
            let mut general = |row: &Row| general_size(schema, field, data, row, on_reference);
            let is_varint = |field: &&Field| !field.is_array && matches!(field.encoding, Encoding::Varint);
            let sound = match field.encoding {
                _ if field.is_array => column(rows, general),
                // Most events begin with two, a time and a duration.
                Encoding::Varint if fields.next_if(is_varint).is_some() => column(rows, move |row| {
                    let first = varint_size(word(data, row.next_field, 0));
                    first + varint_size(word(data, row.next_field, first))
                }),
                Encoding::Varint => column(rows, move |row| varint_size(word(data, row.next_field, 0))),
                Encoding::Byte => column(rows, |_| 1),
                Encoding::Float => column(rows, |_| 4),
                Encoding::Double => column(rows, |_| 8),
                Encoding::Reference(pool) => column(rows, move |row| {
                    repeated_reference_size(data, seen, pool, row, 0).unwrap_or_else(|| general(row))
                }),
                Encoding::Text => {
                    let pool = schema.string_pool;
                    column(rows, move |row| {
                        common_text_size(data, seen, pool, row).unwrap_or_else(|| general(row))
                    })
                }
                Encoding::Inline(_) | Encoding::Undefined => column(rows, general),
            };
            if !sound {
                return false;
            }
        }
        true
    }
}

/// Moves each row past one field, up to the first row that does not have room for it.
#[inline(never)]
fn column(rows: &mut [Row], mut field_size: impl FnMut(&Row) -> usize) -> bool {
    for row in rows {
        let next = usize::from(row.next_field) + field_size(row);
        if next > row.end.into() {
            return false;
        }
        row.next_field = next as u16;
    }
    true
}

/// The size of any field; if it is malformed, more than a row can hold.
#[cold]
fn general_size(
    schema: &Schema,
    field: &Field,
    data: &Data,
    row: &Row,
    on_reference: &mut impl FnMut(Key),
) -> usize {
    let start = Bytes(&data[row.next_field.into()..row.end.into()]);
    let mut bytes = start;
    match schema.scan_fields(std::slice::from_ref(field), &mut bytes, on_reference, 0) {
        Ok(()) => bytes.since(start).len(),
        Err(_) => PADDED_SIZE,
    }
}

#[inline(always)]
fn word(data: &Data, field: u16, offset: usize) -> u64 {
    data[usize::from(field) + offset..].first_chunk().map_or(0, |word| u64::from_le_bytes(*word))
}

/// Of the varint that `word` begins with. If none of its bytes is the last, a ninth one is.
#[inline(always)]
fn varint_size(word: u64) -> usize {
    (!word & CONTINUATION_BITS).trailing_zeros() as usize / 8 + 1
}

/// `None` if the reference at `offset` in the field is new, and so must be decoded and reported.
#[inline(always)]
fn repeated_reference_size(
    data: &Data,
    seen: &mut Seen,
    pool: TypeIndex,
    row: &Row,
    offset: usize,
) -> Option<usize> {
    let word = word(data, row.next_field, offset);
    // Six bytes of id and two of pool fill a slot.
    let last_bytes = !word & (CONTINUATION_BITS >> 16);
    if last_bytes == 0 {
        return None;
    }
    let size = last_bytes.trailing_zeros() as usize / 8 + 1;
    let key = (word & (last_bytes ^ (last_bytes - 1))) | u64::from(pool.0) << 48;
    let slot = &mut seen[(key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - SEEN_BITS)) as usize];
    if *slot == key {
        return Some(size);
    }
    // A reference that does not fit in its row will not be reported.
    if offset + size <= usize::from(row.end - row.next_field) {
        *slot = key;
    }
    None
}

/// `None` unless the string is empty, short and plain, or a repeated reference to the pool.
#[inline(always)]
fn common_text_size(
    data: &Data,
    seen: &mut Seen,
    string_pool: Option<TypeIndex>,
    row: &Row,
) -> Option<usize> {
    let at = usize::from(row.next_field);
    let (kind, length) = (data[at], usize::from(data[at + 1]));
    if kind == encoding::UTF16 {
        (length < 0x80 && is_ascii(data, row.next_field, length)).then_some(2 + length)
    } else if kind == encoding::POOLED {
        Some(1 + repeated_reference_size(data, seen, string_pool?, row, 1)?)
    } else if kind == encoding::UTF8 || kind == encoding::LATIN1 {
        (length < 0x80).then_some(2 + length)
    } else {
        (kind <= encoding::EMPTY).then_some(1)
    }
}

/// Tests the `length` bytes, fewer than 128, that follow a string's encoding and length.
#[inline(always)]
fn is_ascii(data: &Data, field: u16, length: usize) -> bool {
    // Sixteen bytes at a time, so that most strings take one turn whatever their length.
    let mut offset = 0;
    loop {
        let block =
            u128::from(word(data, field, 2 + offset)) | u128::from(word(data, field, 10 + offset)) << 64;
        let left = length - offset;
        if block & HIGH_BITS_OF_FIRST[left.min(16)] != 0 {
            return false;
        } else if left <= 16 {
            return true;
        }
        offset = (offset + 16) & 0x7f;
    }
}

/// For each count up to sixteen, the top bit of that many bytes.
const HIGH_BITS_OF_FIRST: [u128; 17] = {
    let mut masks = [0; 17];
    let mut count = 0;
    while count < 16 {
        masks[count + 1] = masks[count] | 0x80 << (8 * count);
        count += 1;
    }
    masks
};
