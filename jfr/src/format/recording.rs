//! Goes from chunk to chunk, and finds each one's metadata.
//!
//! Metadata may come after the records it describes, and a chunk may be too large to hold. So one
//! input scouts ahead for the metadata and a second follows with the records. Neither goes back,
//! which lets gzipped files be read in the same way as plain ones.

use std::io;

use memchr::memmem;

use super::bytes::{Bytes, Malformed};
use super::chunk::{Chunk, Visitor};
use super::header::{BadHeader, ChunkHeader, MAGIC, METADATA_TYPE, RecordHeader};
use super::input::{Input, Source};
use super::metadata;
use super::schema::Schema;
use crate::contents::{Contents, DamageKind};

/// Shows a recording to `visitor`. Fails only if the source cannot be read or is no recording.
pub(crate) fn read(source: Source, visitor: &mut impl Visitor) -> io::Result<Contents> {
    let mut recording = Recording {
        source,
        input: Input::open(source)?,
        scout: Input::open(source)?,
        previous: None,
        contents: Contents::default(),
    };
    while recording.next_chunk(visitor)? {}
    if let Some(error) = recording.input.gzip_error.take() {
        let kind = match error.kind() {
            io::ErrorKind::UnexpectedEof => DamageKind::Truncated,
            _ => DamageKind::Corrupt,
        };
        recording.report(kind, recording.input.position(), format!("the gzip stream is damaged: {error}"));
    }
    Ok(recording.contents)
}

struct Recording<'a> {
    source: Source<'a>,
    input: Input<'a>,
    scout: Input<'a>,
    previous: Option<(ChunkHeader, Schema)>,
    contents: Contents,
}

impl Recording<'_> {
    /// Returns whether anything may follow.
    fn next_chunk(&mut self, visitor: &mut impl Visitor) -> io::Result<bool> {
        let start = self.input.position();
        let bytes = self.input.peek(ChunkHeader::SIZE)?;
        if bytes.is_empty() && start > 0 {
            return Ok(false);
        }
        match ChunkHeader::parse(bytes) {
            Ok(header) => {
                self.input.consume(ChunkHeader::SIZE);
                self.chunk(start, header, visitor)
            }
            Err(error @ BadHeader::Short) => {
                self.report(DamageKind::Truncated, start, error.to_string());
                Ok(false)
            }
            Err(error) if start == 0 => Err(io::Error::new(io::ErrorKind::InvalidData, error)),
            Err(_) => {
                self.input.consume(1);
                let skipped = self.skip_to_magic()? + 1;
                self.report(DamageKind::Corrupt, start, format!("{skipped} bytes belong to no chunk"));
                Ok(true)
            }
        }
    }

    fn chunk(&mut self, start: u64, header: ChunkHeader, visitor: &mut impl Visitor) -> io::Result<bool> {
        self.contents.chunks += 1;
        self.contents.duration_ms += header.duration_nanos.cast_signed().max(0) as f64 / 1e6;
        let end = if header.was_flushed() { start.saturating_add(header.size) } else { u64::MAX };
        if end < self.input.position() {
            self.report(DamageKind::Corrupt, start, "the chunk is smaller than its header".into());
            return Ok(true);
        }
        if let Some(schema) = self.find_schema(start, end, &header)? {
            let chunk = Chunk { schema: &schema, number: self.contents.chunks, start, end, header };
            chunk.read(&mut self.input, visitor, &mut self.contents)?;
            self.previous = Some((header, schema));
        }

        let reached_end = self.input.advance_to(end)?;
        if !header.was_flushed() {
            self.report(DamageKind::Unfinished, start, "the JVM never flushed or finished this chunk".into());
        } else if !reached_end {
            let present = self.input.position() - start;
            let message = format!("the file ends after {present} of the chunk's {} bytes", header.size);
            self.report(DamageKind::Truncated, self.input.position(), message);
        } else if !header.finished {
            let message = match self.skip_to_magic()? {
                0 => "the JVM did not finish this chunk; it was read up to its last flush".into(),
                unread => format!(
                    "the JVM did not finish this chunk; {unread} bytes after its last flush were not read"
                ),
            };
            self.report(DamageKind::Unfinished, end, message);
        }
        Ok(reached_end)
    }

    fn find_schema(&mut self, start: u64, end: u64, header: &ChunkHeader) -> io::Result<Option<Schema>> {
        let previous = self.previous.take();
        if header.was_flushed() {
            let offset = start.saturating_add(header.metadata_offset).min(end);
            let parsed = match self.scout.advance_to(offset)? {
                true => self.scout.decode(end, metadata::parse)?,
                false => Err(Malformed::End),
            };
            match parsed {
                Ok(schema) => return Ok(Some(schema)),
                Err(error) if self.scout.advance_to(end)? => {
                    let message = format!("the chunk is lost because its metadata cannot be read: {error}");
                    self.report(error.into(), offset, message);
                    return Ok(None);
                }
                Err(_) => {}
            }
        }
        // The file ends within this chunk, so this second reading happens once at most.
        self.scout = Input::open(self.source)?;
        self.scout.advance_to(self.input.position())?;
        let inherited = previous.filter(|(previous, _)| header.continues(previous));
        let schema = last_metadata(&mut self.scout)?.or(inherited.map(|(_, schema)| schema));
        if schema.is_none() {
            let kind = if header.finished { DamageKind::Truncated } else { DamageKind::Unfinished };
            self.report(kind, start, "the chunk's events cannot be read without its metadata".into());
        }
        Ok(schema)
    }

    /// Moves to what may be the next chunk, or to the end, and returns how far that was.
    fn skip_to_magic(&mut self) -> io::Result<u64> {
        let start = self.input.position();
        loop {
            let window = self.input.peek(MAGIC.len())?;
            let (step, done) = match memmem::find(window, MAGIC) {
                Some(found) => (found, true),
                None if window.len() < MAGIC.len() => (window.len(), true),
                None => (window.len() + 1 - MAGIC.len(), false),
            };
            self.input.consume(step);
            if done {
                return Ok(self.input.position() - start);
            }
        }
    }

    fn report(&mut self, kind: DamageKind, offset: u64, message: String) {
        self.contents.report(kind, self.contents.chunks.max(1), offset, message);
    }
}

/// The last readable metadata among the records from here on. Each flush may have written one.
fn last_metadata(input: &mut Input) -> io::Result<Option<Schema>> {
    let mut found = None;
    loop {
        let start = input.position();
        let mut bytes = Bytes(input.peek(RecordHeader::MAX_SIZE)?);
        let Ok(header) = RecordHeader::parse(&mut bytes) else { return Ok(found) };
        let end = start.saturating_add(header.size);
        if header.type_id == METADATA_TYPE {
            found = input.decode(end, metadata::parse)?.ok().or(found);
        }
        if !input.advance_to(end)? {
            return Ok(found);
        }
    }
}
