//! A summary as text.

use std::fmt;

use bytesize::ByteSize;

use super::{Summary, Timings};
use crate::tally::Tally;
use crate::text::{Counted, Printable};

const SHOWN_METHODS: usize = 10;

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Summary { contents, gc, compilation, safepoints, .. } = self;
        write!(f, "{contents}")?;
        if let Some(version) = &self.jvm_version {
            write!(f, "\n{}", Printable(version))?;
        }
        if self.lost_bytes > 0 {
            write!(f, "\nnote: the JVM dropped {} of events", ByteSize(self.lost_bytes))?;
        }

        write!(f, "\n\nGarbage collection")?;
        row(f, "collections and pauses", gc.collections)?;
        if gc.peak_heap_bytes > 0 {
            row(f, "peak heap in use", ByteSize(gc.peak_heap_bytes))?;
        }
        breakdown(f, "by collector", &gc.by_collector)?;
        breakdown(f, "by cause", &gc.by_cause)?;

        write!(f, "\n\nCompilation")?;
        if let Some(totals) = compilation.totals {
            let bailouts = Counted(totals.bailouts, "bailout");
            row(
                f,
                "since JVM start",
                format_args!("{} in {} ms, {bailouts}", totals.compilations, totals.time_ms),
            )?;
        }
        row(f, "recorded one by one", compilation.recorded)?;
        row(f, "failures", compilation.failures)?;
        row(f, "deoptimizations", compilation.deoptimizations)?;

        write!(f, "\n\nSafepoints")?;
        row(f, "begun", safepoints.begun)?;
        row(f, "VM operations", safepoints.operations)?;
        breakdown(f, "by operation", &safepoints.by_operation)?;

        let samples = self.hot_methods.total();
        write!(f, "\n\nHot methods ({})", Counted(samples, "sample"))?;
        for (method, count) in self.hot_methods.ranked().into_iter().take(SHOWN_METHODS) {
            write!(
                f,
                "\n  {count:>9}  {:>5.1}%  {}",
                100.0 * count as f64 / samples as f64,
                Printable(method)
            )?;
        }

        write!(f, "\n\nEvents")?;
        for (name, count) in contents.event_counts.ranked() {
            write!(f, "\n  {count:>9}  {}", Printable(name))?;
        }
        Ok(())
    }
}

fn row(f: &mut fmt::Formatter, label: &str, value: impl fmt::Display) -> fmt::Result {
    write!(f, "\n  {label:<24}{value}")
}

fn breakdown(f: &mut fmt::Formatter, label: &str, tally: &Tally) -> fmt::Result {
    let parts: Vec<_> =
        tally.ranked().iter().map(|(name, count)| format!("{} {count}", Printable(name))).collect();
    if parts.is_empty() { Ok(()) } else { row(f, label, parts.join(", ")) }
}

impl fmt::Display for Timings {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.count {
            0 => write!(f, "none recorded"),
            count => write!(f, "{count}, {:.1} ms in all, longest {:.1} ms", self.total_ms, self.longest_ms),
        }
    }
}
