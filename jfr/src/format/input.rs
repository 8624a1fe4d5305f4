//! A window that moves forward over a recording, plain or gzipped.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};

use flate2::read::MultiGzDecoder;

use super::bytes::{Bytes, Malformed};

/// Small enough to stay in the processor's cache while it is decoded.
const READ_SIZE: usize = 256 << 10;

/// The largest event, pool entry or metadata record that can be decoded.
const MAX_WINDOW: usize = 16 << 20;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// Where a recording is. Several [`Input`]s can read one source, each at its own position.
#[derive(Clone, Copy)]
pub(crate) enum Source<'a> {
    File(&'a File),
    Memory(&'a [u8]),
}

pub(super) struct Input<'a> {
    stream: Stream<'a>,
    buffer: Vec<u8>,
    /// The unread part of `buffer`.
    start: usize,
    end: usize,
    /// The offset of `buffer[start]` in the uncompressed recording.
    position: u64,
    /// Why the gzip stream ended early, if it did.
    pub gzip_error: Option<io::Error>,
}

enum Stream<'a> {
    Plain(Cursor<'a>),
    Gzip(Box<MultiGzDecoder<Cursor<'a>>>),
}

impl<'a> Input<'a> {
    pub fn open(source: Source<'a>) -> io::Result<Self> {
        let length = match source {
            Source::File(mut file) => file.seek(SeekFrom::End(0))?,
            Source::Memory(bytes) => bytes.len() as u64,
        };
        let cursor = Cursor { source, offset: 0, length };
        let mut magic = Vec::new();
        cursor.clone().take(2).read_to_end(&mut magic)?;
        let stream = if magic == GZIP_MAGIC {
            Stream::Gzip(Box::new(MultiGzDecoder::new(cursor)))
        } else {
            Stream::Plain(cursor)
        };
        Ok(Input { stream, buffer: Vec::new(), start: 0, end: 0, position: 0, gzip_error: None })
    }

    pub fn position(&self) -> u64 {
        self.position
    }

    /// The next bytes: at least `wanted` of them, unless the recording ends sooner.
    #[inline]
    pub fn peek(&mut self, wanted: usize) -> io::Result<&[u8]> {
        if self.end - self.start < wanted {
            self.fill(wanted)?;
        }
        Ok(&self.buffer[self.start..self.end])
    }

    /// Moves forward to `target`, or to the end of the recording, and says whether it is now there.
    pub fn advance_to(&mut self, target: u64) -> io::Result<bool> {
        while self.position < target {
            if let (Stream::Plain(cursor), true) = (&mut self.stream, self.start == self.end) {
                cursor.offset = target.min(cursor.length);
                self.position = cursor.offset;
                break;
            }
            let step = (self.peek(1)?.len() as u64).min(target - self.position);
            if step == 0 {
                break;
            }
            self.consume(step as usize);
        }
        Ok(self.position == target)
    }

    /// Moves past bytes that [`Self::peek`] has returned.
    pub fn consume(&mut self, length: usize) {
        self.start += length;
        self.position += length as u64;
    }

    /// Decodes one item of unknown length that ends by offset `limit`, and moves past it.
    /// `decode` is called again with more bytes whenever it runs out of them.
    #[inline]
    pub fn decode<T>(
        &mut self,
        limit: u64,
        mut decode: impl FnMut(&mut Bytes) -> Result<T, Malformed>,
    ) -> io::Result<Result<T, Malformed>> {
        let allowed = usize::try_from(limit.saturating_sub(self.position)).unwrap_or(usize::MAX);
        let mut wanted = 1;
        loop {
            let window = self.peek(wanted)?;
            let offered = window.len().min(allowed);
            let mut bytes = Bytes(&window[..offered]);
            match decode(&mut bytes) {
                Ok(item) => {
                    let used = offered - bytes.0.len();
                    self.consume(used);
                    return Ok(Ok(item));
                }
                Err(Malformed::End) if offered >= MAX_WINDOW => return Ok(Err(Malformed::TooLarge)),
                Err(Malformed::End) if (wanted..allowed).contains(&offered) => {
                    wanted = (2 * offered).min(allowed).min(MAX_WINDOW);
                }
                Err(error) => return Ok(Err(error)),
            }
        }
    }

    #[cold]
    fn fill(&mut self, wanted: usize) -> io::Result<()> {
        self.buffer.copy_within(self.start..self.end, 0);
        (self.start, self.end) = (0, self.end - self.start);
        let size = wanted.max(READ_SIZE);
        if self.buffer.len() < size {
            self.buffer.reserve_exact(size - self.buffer.len());
            self.buffer.resize(size, 0);
        }
        while self.end < wanted && self.gzip_error.is_none() {
            let space = &mut self.buffer[self.end..size];
            let result = match &mut self.stream {
                Stream::Plain(cursor) => cursor.read(space),
                Stream::Gzip(decoder) => decoder.read(space),
            };
            match result {
                Ok(0) => break,
                Ok(length) => self.end += length,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                // An error that is not the system's is the decoder's: the file itself is damaged.
                Err(error) if error.raw_os_error().is_none() => self.gzip_error = Some(error),
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

/// Reads a source up to the length it had when opened, since a live JVM may still be adding to it.
#[derive(Clone)]
struct Cursor<'a> {
    source: Source<'a>,
    offset: u64,
    length: u64,
}

impl Read for Cursor<'_> {
    fn read(&mut self, space: &mut [u8]) -> io::Result<usize> {
        let length = match self.source {
            Source::File(mut file) => {
                file.seek(SeekFrom::Start(self.offset))?;
                file.take(self.length - self.offset).read(space)?
            }
            Source::Memory(bytes) => (&bytes[self.offset as usize..]).read(space)?,
        };
        self.offset += length as u64;
        Ok(length)
    }
}
