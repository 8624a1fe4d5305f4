//! Makes a recording of the chunk files that a killed JVM left in its repository.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use crate::format::ChunkHeader;

/// Copies each chunk up to its last flush and marks it as closed, so that the JDK's tools read it too.
/// Gives the number of chunks that had anything to copy.
pub fn salvage(chunks: &[impl AsRef<Path>], recording: &mut impl Write) -> io::Result<usize> {
    let mut saved = 0;
    for path in chunks {
        let mut file = File::open(path)?;
        let mut bytes = Vec::new();
        (&mut file).take(ChunkHeader::SIZE as u64).read_to_end(&mut bytes)?;
        let sizes = ChunkHeader::SIZE as u64..=file.metadata()?.len();
        let Some(header) =
            ChunkHeader::parse(&bytes).ok().filter(|it| it.was_flushed() && sizes.contains(&it.size))
        else {
            continue;
        };
        bytes[ChunkHeader::STATE] = 0;
        recording.write_all(&bytes)?;
        io::copy(&mut file.take(header.size - bytes.len() as u64), recording)?;
        saved += 1;
    }
    Ok(saved)
}
