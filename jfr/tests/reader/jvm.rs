//! A recording made by the `java` on the path, and the JDK's own reading of it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use jtfarm_jfr::{DamageKind, Tally, check, check_bytes, summarize, summarize_bytes};

use crate::{damage_kinds, gzip};

pub struct Recorded {
    pub finished: Vec<u8>,
    live: Vec<u8>,
    jdk: JdkReading,
}

pub static RECORDED: LazyLock<Recorded> = LazyLock::new(|| {
    let directory = tempfile::tempdir().unwrap();
    let jdk = JdkReading::of("record", directory.path());
    let read = |name| fs::read(directory.path().join(name)).unwrap();
    Recorded { finished: read("finished.jfr"), live: read("live.jfr"), jdk }
});

struct JdkReading {
    figures: BTreeMap<String, u64>,
    /// The pools and ids that the JDK's parser logs as missing.
    missing: BTreeSet<(String, u64)>,
}

impl JdkReading {
    fn of(command: &str, path: &Path) -> Self {
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/reader/Workload.java");
        let options = ["-XX:TieredStopAtLevel=1", "-Xlog:jfr+system+parser=info"];
        let output = Command::new("java").args(options).args([source, command]).arg(path).output();
        let output = output.expect("these tests need a JDK, 17 or later, on the path");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let mut reading = JdkReading { figures: BTreeMap::new(), missing: BTreeSet::new() };
        for line in String::from_utf8_lossy(&output.stdout).lines() {
            if let ["figure", name, value] = line.split('\t').collect::<Vec<_>>()[..] {
                reading.figures.insert(name.into(), value.parse().unwrap_or(0));
            } else if let Some((_, rest)) = line.split_once("Missing object ") {
                // "id=7 in pool a.B. All ..." or "ID 7 in pool a.B. All ..."
                let (id, rest) = rest[3..].split_once(" in pool ").unwrap();
                reading.missing.insert((rest.split_once(". ").unwrap().0.into(), id.parse().unwrap()));
            }
        }
        reading
    }

    fn tally(&self, prefix: &str) -> Tally {
        let mut tally = Tally::default();
        for (name, &count) in &self.figures {
            if let Some(name) = name.strip_prefix(prefix) {
                tally.add(name, count);
            }
        }
        tally
    }
}

fn faults(recording: &[u8]) -> BTreeSet<(String, u64)> {
    check_bytes(recording).unwrap().faults.into_iter().map(|fault| (fault.pool, fault.id)).collect()
}

#[test]
fn event_counts_and_faults_are_the_jdks() {
    let Recorded { finished, jdk, .. } = &*RECORDED;
    let contents = check_bytes(finished).unwrap().contents;
    assert_eq!(contents.damage, []);
    assert_eq!(contents.chunks, 3);
    assert_eq!(contents.event_counts, jdk.tally("event "));
    assert_eq!(contents.events, jdk.tally("event ").total());
    assert_eq!(contents.event_counts.get("Workload$Marker"), 3000);
    assert_eq!(faults(finished), jdk.missing);
}

#[test]
fn summary_figures_are_the_jdks() {
    let Recorded { finished, jdk, .. } = &*RECORDED;
    let summary = summarize_bytes(finished).unwrap();
    assert_eq!(summary.gc.by_cause.get("System.gc()"), 2);
    assert_eq!(summary.gc.by_cause, jdk.tally("cause "));
    assert_eq!(summary.gc.by_collector, jdk.tally("collector "));
    assert_eq!(summary.gc.peak_heap_bytes, jdk.figures["peak heap"]);
    assert_eq!(summary.safepoints.by_operation, jdk.tally("operation "));
    assert_eq!(summary.compilation.totals.unwrap().compilations, jdk.figures["compilations"]);
    assert_eq!(summary.hot_methods.get("Workload.spin"), jdk.figures["method Workload.spin"]);
    assert_eq!(summary.hot_methods.total(), jdk.figures["event jdk.ExecutionSample"]);
    for (timings, event, nanos) in [
        (summary.gc.collections, "jdk.GarbageCollection", "pause nanos"),
        (summary.compilation.recorded, "jdk.Compilation", "nanos jdk.Compilation"),
        (summary.safepoints.begun, "jdk.SafepointBegin", "nanos jdk.SafepointBegin"),
    ] {
        assert_eq!(timings.count, jdk.figures[&format!("event {event}")]);
        assert!((timings.total_ms - jdk.figures[nanos] as f64 / 1e6).abs() < 0.01, "{event}: {timings}");
    }
    assert!(summary.jvm_version.as_ref().unwrap().contains("VM"));
    assert!(summary.to_string().contains("%  Workload.spin\n"));
}

#[test]
fn an_entry_edited_out_of_a_pool_is_the_fault_that_the_jdk_logs() {
    // In the pool of symbols, the last byte of an entry's id comes just before its string.
    let mut edited = RECORDED.finished.clone();
    for found in memchr::memmem::find_iter(&RECORDED.finished, &crate::writer::utf8("emitMarkers")) {
        edited[found - 1] ^= 0x40;
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, &edited).unwrap();

    let audit = check(&file).unwrap();
    assert!(!audit.is_sound());
    assert_eq!(faults(&edited), JdkReading::of("read", file.path()).missing);
    let fault = audit.faults.iter().find(|fault| fault.pool == "jdk.types.Symbol").unwrap();
    assert_eq!(fault.referrer.as_deref(), Some("jdk.types.Method"));
    assert!(audit.to_string().contains(&format!("id {} is absent from pool jdk.types.Symbol", fault.id)));
}

#[test]
fn a_gzipped_file_reads_like_the_plain_one() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, gzip(&RECORDED.finished)).unwrap();
    assert_eq!(check(&file).unwrap(), check_bytes(&RECORDED.finished).unwrap());
    assert_eq!(
        summarize(&file).unwrap().hot_methods,
        summarize_bytes(&RECORDED.finished).unwrap().hot_methods
    );
}

#[test]
fn a_chunk_still_being_written_is_unfinished_and_read_to_its_last_flush() {
    let audit = check_bytes(&RECORDED.live).unwrap();
    assert_eq!(damage_kinds(&audit), [DamageKind::Unfinished]);
    assert!(audit.contents.event_counts.get("jdk.ActiveSetting") > 0);
    assert_eq!((audit.faults.len(), audit.audited_chunks), (0, 0));
}

#[test]
fn a_file_cut_in_its_last_chunk_keeps_what_came_before() {
    let audit = check_bytes(&RECORDED.finished[..RECORDED.finished.len() - 1000]).unwrap();
    assert_eq!(damage_kinds(&audit), [DamageKind::Truncated]);
    assert_eq!((audit.contents.chunks, audit.audited_chunks), (3, 2));
    assert_eq!(audit.contents.event_counts.get("Workload$Marker"), 3000);
    assert_eq!(
        audit.contents.event_counts.get("jdk.GarbageCollection"),
        RECORDED.jdk.tally("cause ").total()
    );
}
