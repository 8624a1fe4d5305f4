//! Directories by content: JDKs, test trees and the other files that a campaign sends to workers.
//!
//! Files are cut into pieces that are named by their hash, and travel and rest in compressed packs.
//! A bundle's manifest is made of pieces too, so that editing one file changes little else.
//! This crate knows nothing of the network.

mod checkout;
mod disk;
mod manifest;
mod pack;
mod repair;
mod scan;
pub mod sealed;
mod shelf;
pub mod stamp;
mod watch;

use std::path::{Path, PathBuf};

pub use checkout::Checkouts;
pub use disk::{disk_usage, free_bytes, remove_tree, write_whole};
use jtfarm_model::Digest;
pub use scan::{Piece, Scanned, scan};
pub use shelf::Shelf;

pub use crate::pack::pack_pieces;

#[derive(Debug, thiserror::Error)]
pub enum BundleError {
    #[error("{}: {cause}", path.display())]
    Io { path: PathBuf, cause: std::io::Error },
    #[error("{} changed while it was being sent; submit again", .0.display())]
    Changed(PathBuf),
    #[error("{} has a name that is not UTF-8; rename it", .0.display())]
    Name(PathBuf),
    #[error("the piece {0} of a bundle is missing")]
    Missing(Digest),
    #[error("a bundle is damaged: {0}")]
    Damaged(&'static str),
    #[error("{} was damaged and has been dropped; the next submission that needs it sends it again", .0.display())]
    DamagedPack(PathBuf),
    #[error("a bundle has the entry `{0}`, which could reach outside it")]
    Escapes(String),
    #[error("a bundle may hold at most {} files and {} GiB", manifest::MAX_ENTRIES, manifest::MAX_BYTES >> 30)]
    TooLarge,
    #[error("they need {} MiB more of the disk, and only {} MiB can be spared", needed.div_ceil(1 << 20), free >> 20)]
    NoRoom { needed: u64, free: u64 },
}

fn at<E: Into<std::io::Error>>(path: &Path) -> impl FnOnce(E) -> BundleError {
    move |cause| BundleError::Io { path: path.to_owned(), cause: cause.into() }
}
