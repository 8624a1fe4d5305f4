//! Adds up the JDK's events into a [`Summary`].

use std::io;

use foldhash::HashMap;

use super::names::{Name, Names, Naming};
use super::{CompilerTotals, Summary, Timings};
use crate::contents::{Contents, DamageKind};
use crate::format::{self, Chunk, Key, Object, Source, TypeIndex, Visitor};

/// The memory that one chunk's names may take.
const NAME_BUDGET: usize = 64 << 20;

impl Summary {
    pub(crate) fn read(source: Source) -> io::Result<Self> {
        let mut collector = Collector::default();
        let contents = format::read(source, &mut collector)?;
        let mut summary = collector.summary;
        summary.compilation.failures = contents.event_counts.get("jdk.CompilationFailure");
        summary.compilation.deoptimizations = contents.event_counts.get("jdk.Deoptimization");
        Ok(Summary { contents, ..summary })
    }
}

type Handler = fn(&mut Collector, Object);

fn handler(event_type: &str) -> Option<Handler> {
    Some(match event_type {
        "jdk.ExecutionSample" => |it, event| it.count(Breakdown::HotMethod, event, "stackTrace"),
        "jdk.GarbageCollection" => Collector::collection,
        "jdk.GCHeapSummary" => |it, event| {
            let peak = &mut it.summary.gc.peak_heap_bytes;
            *peak = event.amount("heapUsed").max(*peak);
        },
        "jdk.Compilation" => |it, event| it.summary.compilation.recorded.add(event, it.tick_ms),
        "jdk.CompilerStatistics" => Collector::compiler_totals,
        "jdk.SafepointBegin" => |it, event| it.summary.safepoints.begun.add(event, it.tick_ms),
        "jdk.ExecuteVMOperation" => Collector::vm_operation,
        "jdk.JVMInformation" => |it, event| it.jvm_version = Some(Name::of_field(event, "jvmVersion")),
        "jdk.DataLoss" => |it, event| {
            it.summary.lost_bytes = it.summary.lost_bytes.saturating_add(event.amount("amount"));
        },
        _ => return None,
    })
}

/// One of the summary's counts by name.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Breakdown {
    Collector,
    Cause,
    Operation,
    HotMethod,
}

/// All but `summary` belongs to the current chunk.
#[derive(Default)]
struct Collector {
    summary: Summary,
    /// By type index, as is `namings`.
    handlers: Vec<Option<Handler>>,
    namings: Vec<Option<Naming>>,
    tick_ms: f64,
    names: Names,
    /// Counts that wait for the end of the chunk to get their names.
    pending: HashMap<(Breakdown, Name), u64>,
    jvm_version: Option<Name>,
    name_bytes: usize,
}

impl Collector {
    fn collection(&mut self, event: Object) {
        let millis = |field| event.amount(field) as f64 * self.tick_ms;
        self.summary.gc.collections.add_millis(millis("sumOfPauses"), millis("longestPause"));
        self.count(Breakdown::Collector, event, "name");
        self.count(Breakdown::Cause, event, "cause");
    }

    fn compiler_totals(&mut self, event: Object) {
        let totals = CompilerTotals {
            compilations: event.amount("compileCount"),
            bailouts: event.amount("bailoutCount"),
            time_ms: event.amount("totalTimeSpent"),
        };
        // Events are not stored in order of time, but these only grow.
        let latest = self.summary.compilation.totals.get_or_insert(totals);
        if totals.compilations >= latest.compilations {
            *latest = totals;
        }
    }

    fn vm_operation(&mut self, event: Object) {
        if event.amount("safepoint") != 0 {
            self.summary.safepoints.operations.add(event, self.tick_ms);
            self.count(Breakdown::Operation, event, "operation");
        }
    }

    fn count(&mut self, breakdown: Breakdown, event: Object, field: &str) {
        let mut key = (breakdown, Name::of_field(event, field));
        if !self.pending.contains_key(&key) && !self.has_room_for(&key.1) {
            key.1 = Name::Unknown;
        }
        *self.pending.entry(key).or_default() += 1;
    }

    fn has_room_for(&mut self, name: &Name) -> bool {
        self.name_bytes = self.name_bytes.saturating_add(name.footprint());
        self.name_bytes <= NAME_BUDGET
    }
}

impl Visitor for Collector {
    fn begin_chunk(&mut self, chunk: &Chunk) {
        self.handlers = chunk.schema.names().map(handler).collect();
        self.namings = chunk.schema.names().map(Naming::of_pool).collect();
        self.tick_ms = chunk.ticks_to_millis(1);
    }

    fn constant(&mut self, key: Key, entry: Object) {
        if let Some(naming) = self.namings[key.pool.get()]
            && !self.names.0.contains_key(&key)
        {
            let name = naming.name(entry);
            if self.has_room_for(&name) {
                self.names.0.insert(key, name);
            }
        }
    }

    fn events<'a>(&mut self, type_index: TypeIndex, events: impl Iterator<Item = Object<'a>>) {
        if let Some(handle) = self.handlers[type_index.get()] {
            events.for_each(|event| handle(self, event));
        }
    }

    fn end_chunk(&mut self, chunk: &Chunk, _pools_complete: bool, contents: &mut Contents) {
        let Collector { mut summary, names, pending, jvm_version, name_bytes, .. } = std::mem::take(self);
        // Sorted, so that a full tally keeps the same names each time.
        let mut pending: Vec<_> = pending.into_iter().collect();
        pending.sort_unstable();
        for ((breakdown, name), count) in pending {
            let tally = match breakdown {
                Breakdown::Collector => &mut summary.gc.by_collector,
                Breakdown::Cause => &mut summary.gc.by_cause,
                Breakdown::Operation => &mut summary.safepoints.by_operation,
                Breakdown::HotMethod => &mut summary.hot_methods,
            };
            tally.add(names.resolve(&name).as_deref().unwrap_or("(unknown)"), count);
        }
        summary.jvm_version = summary.jvm_version.or_else(|| names.resolve(&jvm_version?));
        self.summary = summary;
        if name_bytes > NAME_BUDGET {
            let message = "the chunk has too many names to keep; some are shown as (unknown)".into();
            contents.report(DamageKind::TooLarge, chunk.number, chunk.start, message);
        }
    }
}

impl Timings {
    fn add(&mut self, event: Object, tick_ms: f64) {
        let millis = event.amount("duration") as f64 * tick_ms;
        self.add_millis(millis, millis);
    }

    fn add_millis(&mut self, total: f64, longest: f64) {
        self.count += 1;
        self.total_ms += total;
        self.longest_ms = self.longest_ms.max(longest);
    }
}
