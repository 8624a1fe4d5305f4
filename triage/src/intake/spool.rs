//! Holds texts that may be needed once everything has been read, without holding them in memory.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use encoding_rs_io::DecodeReaderBytes;

use super::{Input, read_start};

const MOST_BYTES: u64 = 4 << 30;

pub enum Text {
    /// The first `bytes` bytes of a file.
    OnDisk {
        path: PathBuf,
        bytes: u64,
    },
    Spooled {
        offset: u64,
        bytes: usize,
    },
    InMemory(String),
}

/// A temporary file that has no name, so that nothing is left of it however the program ends.
#[derive(Default)]
pub struct Spool {
    file: Option<File>,
    length: u64,
}

impl Spool {
    /// `text` is what `input` starts with.
    pub fn keep(&mut self, input: &Input, text: &str) -> io::Result<Text> {
        match input.is_on_disk {
            true => Ok(Text::OnDisk { path: input.path.clone(), bytes: text.len() as u64 }),
            false => self.append(text),
        }
    }

    pub fn append(&mut self, text: &str) -> io::Result<Text> {
        let (offset, bytes) = (self.length, text.len());
        if offset + bytes as u64 > MOST_BYTES {
            let limit = MOST_BYTES >> 30;
            return Err(io::Error::other(format!(
                "the failures' files are over the limit of {limit} GiB in all"
            )));
        }
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile()?),
        };
        file.write_all_at(text.as_bytes(), offset)?;
        self.length += bytes as u64;
        Ok(Text::Spooled { offset, bytes })
    }

    pub fn read(&self, text: &Text) -> io::Result<String> {
        match text {
            Text::OnDisk { path, bytes } => {
                read_start(&mut DecodeReaderBytes::new(File::open(path)?), *bytes)
            }
            Text::Spooled { offset, bytes } => {
                let mut content = vec![0; *bytes];
                self.file.iter().try_for_each(|file| file.read_exact_at(&mut content, *offset))?;
                String::from_utf8(content).map_err(io::Error::other)
            }
            Text::InMemory(text) => Ok(text.clone()),
        }
    }
}
