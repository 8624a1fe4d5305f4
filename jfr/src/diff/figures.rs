//! The numbers that are compared, taken from each summary.

use std::collections::BTreeMap;

use crate::summary::Summary;
use crate::tally::Tally;

/// Rarer methods have too few samples to show anything, and each figure makes the test stricter.
const COMPARED_METHODS: usize = 50;

/// Each figure's value in each recording, in order. It is zero where a recording lacks it.
pub(super) fn figures(summaries: &[&Summary]) -> BTreeMap<String, Vec<f64>> {
    // Chosen from both sides together: the choice must not depend on which side a recording is on.
    let mut samples = Tally::default();
    for (method, count) in summaries.iter().flat_map(|summary| summary.hot_methods.iter()) {
        samples.add(method, count);
    }
    let mut methods = samples.ranked();
    methods.truncate(COMPARED_METHODS);

    let mut table = BTreeMap::new();
    for (index, summary) in summaries.iter().enumerate() {
        let mut set = |name: String, value: f64| {
            if value > 0.0 && value.is_finite() {
                table.entry(name).or_insert_with(|| vec![0.0; summaries.len()])[index] = value;
            }
        };
        for (name, value) in totals(summary) {
            set(name.to_owned(), value);
        }
        for (label, tally) in [
            ("events", &summary.contents.event_counts),
            ("collections by", &summary.gc.by_collector),
            ("collections for", &summary.gc.by_cause),
            ("VM operations", &summary.safepoints.by_operation),
        ] {
            tally.iter().for_each(|(name, count)| set(format!("{label} {name}"), count as f64));
        }
        for (method, _) in &methods {
            set(format!("samples in {method}"), summary.hot_methods.get(method) as f64);
        }
    }
    table
}

/// Counts of collections, safepoints and the like are left out: the event counts repeat them.
fn totals(summary: &Summary) -> [(&'static str, f64); 14] {
    let Summary { contents, gc, compilation, safepoints, .. } = summary;
    let compiler = compilation.totals.unwrap_or_default();
    [
        ("duration (ms)", contents.duration_ms),
        ("dropped events (KiB)", summary.lost_bytes as f64 / 1024.0),
        ("GC pauses (ms)", gc.collections.total_ms),
        ("longest GC pause (ms)", gc.collections.longest_ms),
        ("peak heap (MiB)", gc.peak_heap_bytes as f64 / f64::from(1 << 20)),
        ("compilations", compiler.compilations as f64),
        ("compiler bailouts", compiler.bailouts as f64),
        ("compiler time (ms)", compiler.time_ms as f64),
        ("recorded compilations (ms)", compilation.recorded.total_ms),
        ("longest compilation (ms)", compilation.recorded.longest_ms),
        ("beginning safepoints (ms)", safepoints.begun.total_ms),
        ("slowest safepoint to begin (ms)", safepoints.begun.longest_ms),
        ("VM operations (ms)", safepoints.operations.total_ms),
        ("longest VM operation (ms)", safepoints.operations.longest_ms),
    ]
}
