//! Reads the records of one chunk, in one pass.

use std::io;

use super::batch::{Batch, Row};
use super::bytes::{Bytes, Malformed};
use super::columns::Columns;
use super::header::{CHECKPOINT_TYPE, ChunkHeader, METADATA_TYPE, RecordHeader};
use super::input::Input;
use super::schema::{Schema, TypeIndex};
use super::value::{Key, Object};
use crate::contents::{Contents, DamageKind};

/// Receives what a recording holds. A pool entry may come before or after the events that use it,
/// so references can be resolved only at the end of the chunk.
pub(crate) trait Visitor {
    fn begin_chunk(&mut self, chunk: &Chunk);

    /// `from` is the pool whose entry holds the reference, or `None` for an event. The same
    /// reference may be reported once or many times.
    fn reference(&mut self, _from: Option<TypeIndex>, _to: Key) {}

    fn constant(&mut self, key: Key, entry: Object);

    /// Some events of one type. Events come in no particular order.
    fn events<'a>(&mut self, _type_index: TypeIndex, _events: impl Iterator<Item = Object<'a>>) {}

    /// `pools_complete` is false if damage may have kept some pool entries from being seen.
    fn end_chunk(&mut self, chunk: &Chunk, pools_complete: bool, contents: &mut Contents);
}

pub(crate) struct Chunk<'a> {
    pub schema: &'a Schema,
    /// Counted from 1.
    pub number: u64,
    pub start: u64,
    pub(super) end: u64,
    pub(super) header: ChunkHeader,
}

impl Chunk<'_> {
    pub fn ticks_to_millis(&self, ticks: u64) -> f64 {
        match self.header.ticks_per_second {
            0 => 0.0,
            frequency => ticks as f64 * 1e3 / frequency as f64,
        }
    }

    /// Reads from just after the header, and stops early where records can no longer be told apart.
    pub(super) fn read(
        &self,
        input: &mut Input,
        visitor: &mut impl Visitor,
        contents: &mut Contents,
    ) -> io::Result<()> {
        visitor.begin_chunk(self);
        let mut reader = Reader {
            chunk: self,
            visitor,
            contents,
            counts: vec![0; self.schema.types.len()],
            columns: Columns::new(),
            last_checkpoint: None,
            pools_complete: self.header.finished,
        };
        reader.records(input)?;
        let Reader { counts, pools_complete, .. } = reader;
        for (name, count) in self.schema.names().zip(counts) {
            contents.events += count;
            contents.event_counts.add(name, count);
        }
        visitor.end_chunk(self, pools_complete, contents);
        Ok(())
    }
}

struct Reader<'a, V> {
    chunk: &'a Chunk<'a>,
    visitor: &'a mut V,
    contents: &'a mut Contents,
    /// Events by type index.
    counts: Vec<u64>,
    columns: Columns,
    last_checkpoint: Option<u64>,
    pools_complete: bool,
}

impl<V: Visitor> Reader<'_, V> {
    fn records(&mut self, input: &mut Input) -> io::Result<()> {
        let Chunk { schema, start, end, header, .. } = *self.chunk;
        let mut batch = Batch::new(schema);
        loop {
            let offset = input.position();
            let window = input.peek(1)?;
            let window = &window[..(end - offset).min(window.len() as u64) as usize];
            let window = batch.gather(schema, window);
            self.columns.load(window);
            batch.drain(|type_index, rows| self.events(type_index, rows, window, offset));
            let used = window.len();
            input.consume(used);
            if input.position() == end {
                break;
            }
            if used == 0 && !self.any_record(input)? {
                self.pools_complete = false;
                return Ok(());
            }
        }
        if self.last_checkpoint.map_or(0, |offset| offset - start) != header.last_checkpoint_offset {
            self.pools_complete = false;
            self.corrupt(start, "the header does not point to the last checkpoint".into());
        }
        Ok(())
    }

    /// `window` begins at `offset` in the file.
    fn events(&mut self, type_index: TypeIndex, rows: &mut [Row], window: &[u8], offset: u64) {
        let (schema, count) = (self.chunk.schema, rows.len() as u64);
        if self.columns.scan(schema, type_index, rows, &mut |to| self.visitor.reference(None, to)) {
            self.counts[type_index.get()] += count;
            return self.visitor.events(
                type_index,
                rows.iter().map(|row| Object { schema, bytes: row.body(window), type_index }),
            );
        }
        for row in rows {
            if let Err(error) = self.event(type_index, row.body(window)) {
                self.unreadable(schema.name(type_index), offset + u64::from(row.start), error);
            }
        }
    }

    fn event(&mut self, type_index: TypeIndex, body: Bytes) -> Result<(), Malformed> {
        let event =
            self.chunk.schema.scan(type_index, &mut Bytes(body.0), |to| self.visitor.reference(None, to))?;
        self.counts[type_index.get()] += 1;
        self.visitor.events(type_index, std::iter::once(event));
        Ok(())
    }

    /// Reads one record of any kind and size. Returns whether the next one can be found.
    fn any_record(&mut self, input: &mut Input) -> io::Result<bool> {
        let start = input.position();
        let header = match input.decode(self.chunk.end, RecordHeader::parse)? {
            Ok(header) if header.body_size <= self.chunk.end - input.position() => header,
            // The file ends here, which the caller reports.
            Err(Malformed::End) if !input.advance_to(self.chunk.end)? => return Ok(false),
            _ => {
                self.corrupt(start, "a record has an impossible size; the rest of the chunk is lost".into());
                return Ok(false);
            }
        };
        let end = input.position() + header.body_size;
        let schema = self.chunk.schema;
        let (what, result) = match (header.type_id, schema.event_type(header.type_id)) {
            (METADATA_TYPE, _) => ("metadata", Ok(())),
            (CHECKPOINT_TYPE, _) => {
                let result = self.checkpoint(input, start, end)?;
                self.pools_complete &= result.is_ok();
                ("checkpoint", result)
            }
            (_, Some(type_index)) => {
                let result =
                    input.decode(end, |bytes| self.event(type_index, Bytes(bytes.take(header.body_size)?)));
                (schema.name(type_index), result?)
            }
            (_, None) => {
                self.contents.unknown_events += 1;
                ("event", Ok(()))
            }
        };
        if !input.advance_to(end)? {
            return Ok(false);
        }
        if let Err(error) = result {
            self.unreadable(what, start, error);
        }
        Ok(true)
    }

    /// A checkpoint can be larger than the window, so its entries are decoded one at a time.
    fn checkpoint(&mut self, input: &mut Input, start: u64, end: u64) -> io::Result<Result<(), Malformed>> {
        macro_rules! decode {
            ($item:expr) => {
                match input.decode(end, $item)? {
                    Ok(item) => item,
                    Err(error) => return Ok(Err(error)),
                }
            };
        }
        let schema = self.chunk.schema;
        let previous = self.last_checkpoint.replace(start).unwrap_or(start);
        let (link, pool_count) = decode!(|bytes| {
            let (_time, _duration, link) = (bytes.varint()?, bytes.varint()?, bytes.varint()?);
            let _purpose = bytes.byte()?;
            Ok((link, bytes.varint()?))
        });
        // The JDK finds checkpoints only by following these links backwards.
        if start.wrapping_add(link) != previous {
            self.pools_complete = false;
            self.corrupt(start, "a checkpoint does not point to the one before it".into());
        }
        for _ in 0..pool_count {
            let (pool, entry_count) = decode!(|bytes| {
                let pool = schema.by_id.get(&bytes.varint()?).ok_or(Malformed::UndefinedType)?;
                Ok((*pool, bytes.varint()?))
            });
            for _ in 0..entry_count {
                decode!(|bytes| {
                    let id = bytes.varint()?;
                    let mut rest = *bytes;
                    let entry = schema.scan(pool, &mut rest, |to| self.visitor.reference(Some(pool), to))?;
                    self.visitor.constant(Key { pool, id }, entry);
                    bytes.take(rest.since(*bytes).len() as u64)?;
                    Ok(())
                });
            }
        }
        Ok(if input.position() == end { Ok(()) } else { Err(Malformed::Size) })
    }

    fn unreadable(&mut self, what: &str, offset: u64, error: Malformed) {
        let message = format!("a {what} record cannot be read: {error}");
        self.contents.report(error.into(), self.chunk.number, offset, message);
    }

    fn corrupt(&mut self, offset: u64, message: String) {
        self.contents.report(DamageKind::Corrupt, self.chunk.number, offset, message);
    }
}

impl From<Malformed> for DamageKind {
    fn from(error: Malformed) -> Self {
        if error == Malformed::TooLarge { DamageKind::TooLarge } else { DamageKind::Corrupt }
    }
}
