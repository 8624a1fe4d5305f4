//! Finds references to constant-pool entries that are absent.

use std::{fmt, io};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::contents::{Contents, DamageKind};
use crate::format::{self, Chunk, Key, Object, Source, TypeIndex, Visitor};
use crate::tally::Tally;
use crate::text::{Counted, Printable};

/// Per chunk. It holds the id tables to about 60 MB.
const MAX_IDS: usize = 1_500_000;
const MAX_LISTED: usize = 1000;
const MAX_SHOWN_FAULTS: usize = 20;

/// The result of [`check`](crate::check). An absent entry counts once per chunk that refers to it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Audit {
    #[serde(flatten)]
    pub contents: Contents,
    /// Absent entries that another pool entry refers to: the JVM lost data. The first thousand.
    pub faults: Vec<AbsentEntry>,
    /// Absent entries that an event refers to, as happens in healthy recordings. The first thousand.
    pub notes: Vec<AbsentEntry>,
    /// All faults, by pool.
    pub fault_counts: Tally,
    /// All notes, by pool.
    pub note_counts: Tally,
    /// The chunks whose references were checked. In a damaged chunk an absent entry proves nothing.
    pub audited_chunks: u64,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct AbsentEntry {
    /// The type of the pool that lacks it, such as `jdk.types.Method`.
    pub pool: String,
    pub id: u64,
    /// Counted from 1.
    pub chunk: u64,
    /// For a fault, the first pool that refers to it.
    pub referrer: Option<String>,
}

impl Audit {
    /// Whether the recording has neither faults nor damage. Notes do not matter.
    pub fn is_sound(&self) -> bool {
        self.faults.is_empty() && self.contents.damage.is_empty()
    }

    pub(crate) fn read(source: Source) -> io::Result<Self> {
        let mut auditor = Auditor::default();
        let contents = format::read(source, &mut auditor)?;
        Ok(Audit { contents, ..auditor.audit })
    }
}

/// What one chunk has said about one id so far.
#[derive(Clone, Copy, Default)]
struct Mentions {
    defined: bool,
    by_event: bool,
    by_pool: Option<TypeIndex>,
}

#[derive(Default)]
struct Auditor {
    /// By type index.
    pools: Vec<HashMap<u64, Mentions>>,
    id_count: usize,
    audit: Audit,
}

impl Auditor {
    #[inline(always)]
    fn mention(&mut self, key: Key, update: impl FnOnce(&mut Mentions)) {
        match self.pools[key.pool.get()].get_mut(&key.id) {
            Some(mentions) => update(mentions),
            None => {
                let mut mentions = Mentions::default();
                update(&mut mentions);
                self.insert(key, mentions);
            }
        }
    }

    #[cold]
    fn insert(&mut self, key: Key, mentions: Mentions) {
        if self.id_count <= MAX_IDS {
            self.id_count += 1;
            self.pools[key.pool.get()].insert(key.id, mentions);
        }
    }
}

impl Visitor for Auditor {
    fn begin_chunk(&mut self, chunk: &Chunk) {
        self.pools.resize_with(chunk.schema.names().len(), HashMap::default);
        self.id_count = 0;
    }

    #[inline(always)]
    fn reference(&mut self, from: Option<TypeIndex>, to: Key) {
        self.mention(to, |mentions| {
            mentions.by_event |= from.is_none();
            mentions.by_pool = mentions.by_pool.or(from);
        });
    }

    fn constant(&mut self, key: Key, _entry: Object) {
        self.mention(key, |mentions| mentions.defined = true);
    }

    fn end_chunk(&mut self, chunk: &Chunk, pools_complete: bool, contents: &mut Contents) {
        let pools = std::mem::take(&mut self.pools);
        if self.id_count > MAX_IDS {
            let message = format!("the chunk has over {MAX_IDS} pool ids; its references were not checked");
            return contents.report(DamageKind::TooLarge, chunk.number, chunk.start, message);
        }
        if !pools_complete {
            return;
        }
        let Audit { faults, notes, fault_counts, note_counts, audited_chunks, .. } = &mut self.audit;
        *audited_chunks += 1;
        for (name, pool) in chunk.schema.names().zip(pools) {
            let mut absent: Vec<_> = pool.into_iter().filter(|(id, it)| *id != 0 && !it.defined).collect();
            absent.sort_unstable_by_key(|&(id, _)| id);
            for (id, mentions) in absent {
                let record = |list: &mut Vec<AbsentEntry>,
                              counts: &mut Tally,
                              referrer: Option<TypeIndex>| {
                    counts.add(name, 1);
                    if list.len() < MAX_LISTED {
                        let referrer = referrer.map(|pool| chunk.schema.name(pool).to_owned());
                        list.push(AbsentEntry { pool: name.to_owned(), id, chunk: chunk.number, referrer });
                    }
                };
                if mentions.by_pool.is_some() {
                    record(faults, fault_counts, mentions.by_pool);
                }
                if mentions.by_event {
                    record(notes, note_counts, None);
                }
            }
        }
    }
}

impl fmt::Display for Audit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "{}", self.contents)?;
        for fault in self.faults.iter().take(MAX_SHOWN_FAULTS) {
            writeln!(f, "fault: {fault}")?;
        }
        let fault_count = self.fault_counts.total();
        if fault_count > MAX_SHOWN_FAULTS as u64 {
            writeln!(f, "... and {}", Counted(fault_count - MAX_SHOWN_FAULTS as u64, "more fault"))?;
        }
        for (pool, count) in self.note_counts.iter() {
            let (ids, pool) = (Counted(count, "id"), Printable(pool));
            writeln!(
                f,
                "note: events refer to {ids} absent from pool {pool}, as in many healthy recordings"
            )?;
        }
        let unaudited = self.contents.chunks.saturating_sub(self.audited_chunks);
        if unaudited > 0 {
            writeln!(f, "note: references were not checked in {}", Counted(unaudited, "damaged chunk"))?;
        }
        match (fault_count, self.contents.damage.is_empty()) {
            (0, true) => write!(f, "No faults."),
            (0, false) => write!(f, "The recording is damaged."),
            (_, true) => write!(f, "{}.", Counted(fault_count, "fault")),
            (_, false) => write!(f, "{}, and the recording is damaged.", Counted(fault_count, "fault")),
        }
    }
}

impl fmt::Display for AbsentEntry {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "chunk {}: id {} is absent from pool {}", self.chunk, self.id, Printable(&self.pool))?;
        match &self.referrer {
            Some(referrer) => write!(f, ", but an entry of {} refers to it", Printable(referrer)),
            None => Ok(()),
        }
    }
}
