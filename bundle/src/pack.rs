//! Pieces compressed together.

use std::ops::Range;

use jtfarm_model::Digest;
use rayon::prelude::*;

use crate::manifest::PIECE_BYTES;
use crate::{BundleError, Piece};

/// Bounds what a pack from anyone can expand to.
const MAX_CONTENT_BYTES: usize = 16 << 20;
const MAX_PIECES: usize = 2048;
/// The digests and lengths that start a pack fit within this.
pub const MAX_HEADER_BYTES: usize = MAX_PIECES * 40;

/// Reads, checks and compresses pieces on all processors, and gives each pack to `send`.
pub fn pack_pieces<E: From<BundleError> + Send>(
    pieces: &[&Piece],
    send: impl Fn(Vec<u8>) -> Result<(), E> + Sync,
) -> Result<(), E> {
    let mut groups: Vec<Vec<&Piece>> = Vec::new();
    let mut bytes = 0;
    for &piece in pieces {
        match groups.last_mut().filter(|group| bytes < PIECE_BYTES && group.len() < MAX_PIECES) {
            Some(group) => group.push(piece),
            None => {
                groups.push(vec![piece]);
                bytes = 0;
            }
        }
        bytes += piece.length;
    }
    groups.par_iter().try_for_each(|group| {
        let mut content = Vec::with_capacity(2 * PIECE_BYTES);
        for piece in group {
            piece.append_to(&mut content)?;
        }
        let header: Vec<(Digest, usize)> = group.iter().map(|piece| (piece.digest, piece.length)).collect();
        let mut pack = postcard::to_stdvec(&header).expect("a header can be encoded");
        pack.extend(zstd::bulk::compress(&content, 1).expect("memory can be compressed"));
        send(pack)
    })
}

/// Where each piece lies in the pack's content.
pub type Header = Vec<(Digest, Range<usize>)>;

/// The header, and the bytes after it.
pub fn read_header(pack: &[u8]) -> Result<(Header, &[u8]), BundleError> {
    let damaged = || BundleError::Damaged("a pack's header cannot be read");
    let (lengths, rest): (Vec<(Digest, usize)>, _) =
        postcard::take_from_bytes(pack).map_err(|_| damaged())?;
    if lengths.len() > MAX_PIECES {
        return Err(damaged());
    }
    let mut end = 0_usize;
    let mut header = Vec::new();
    for (digest, length) in lengths {
        let start = end;
        end = start.checked_add(length).filter(|&end| end <= MAX_CONTENT_BYTES).ok_or_else(damaged)?;
        header.push((digest, start..end));
    }
    Ok((header, rest))
}

/// The header and the content, with every piece checked against its digest.
pub fn unpack(pack: &[u8]) -> Result<(Header, Vec<u8>), BundleError> {
    let (header, compressed) = read_header(pack)?;
    let size = header.last().map_or(0, |(_, range)| range.end);
    let content = zstd::bulk::decompress(compressed, size).unwrap_or_default();
    if content.len() != size
        || header.iter().any(|(digest, range)| Digest::of(&content[range.clone()]) != *digest)
    {
        return Err(BundleError::Damaged("a pack does not hold what it says"));
    }
    Ok((header, content))
}
