//! What every reading of a recording finds out, whatever its purpose.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::tally::Tally;
use crate::text::{Counted, Printable};

const MAX_LISTED_DAMAGE: usize = 20;

/// How much of a recording could be read, and what stood in the way.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Contents {
    pub chunks: u64,
    /// The events that were read: in a sound file, as many as the JDK's `RecordingFile` returns.
    pub events: u64,
    /// Records of types that the metadata does not describe. The JDK skips these too.
    pub unknown_events: u64,
    /// The sum of the chunks' durations.
    pub duration_ms: f64,
    /// Events by type name.
    pub event_counts: Tally,
    /// The first twenty. Where there is any, all counts may be too low.
    pub damage: Vec<Damage>,
    pub damage_count: u64,
}

/// A part of a recording that is missing or cannot be read.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Damage {
    pub kind: DamageKind,
    /// The chunk in or after which it lies, counted from 1.
    pub chunk: u64,
    /// In the uncompressed file.
    pub offset: u64,
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum DamageKind {
    /// The file ends too soon.
    Truncated,
    /// The JVM did not close a chunk: it was killed, or is still running.
    Unfinished,
    /// The bytes break the format's rules.
    Corrupt,
    /// Reading it all would take more memory than the reader allows itself.
    TooLarge,
}

impl Contents {
    pub(crate) fn report(&mut self, kind: DamageKind, chunk: u64, offset: u64, message: String) {
        self.damage_count += 1;
        if self.damage.len() < MAX_LISTED_DAMAGE {
            self.damage.push(Damage { kind, chunk, offset, message });
        }
    }
}

impl fmt::Display for Contents {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (events, chunks) = (Counted(self.events, "event"), Counted(self.chunks, "chunk"));
        write!(f, "{events} in {chunks}, over {:.1} s", self.duration_ms / 1e3)?;
        for damage in &self.damage {
            write!(f, "\n{damage}")?;
        }
        let unlisted = self.damage_count.saturating_sub(self.damage.len() as u64);
        if unlisted > 0 {
            write!(f, "\n... and damage in {}", Counted(unlisted, "more place"))?;
        }
        if self.unknown_events > 0 {
            write!(f, "\nnote: skipped {} of unknown type", Counted(self.unknown_events, "record"))?;
        }
        Ok(())
    }
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: chunk {}, byte {}: {}", self.kind, self.chunk, self.offset, Printable(&self.message))
    }
}
