//! The two ends of `java/jtfarm/Probe.java`: the settings that go into its class, and the logs that it writes.

use std::fs;
use std::io::{self, Read};
use std::path::Path;

use itertools::Itertools;
use jtfarm_model::{Hits, Site, SiteAction};
use noak::MString;

pub const CLASS: &str = "jtfarm/Probe";
/// A probe's number is an operand of `sipush`.
pub const MAX_PROBES: usize = i16::MAX as usize;
/// As in the Java class.
pub const MOST_LOGGED: u32 = 200;

const COMPILED: &[u8] = include_bytes!("../java/jtfarm/Probe.class");
/// The constant with its length.
const PLACEHOLDER: &[u8] = b"\0\x0a@settings@";
/// Of all of a run's logs together.
const MAX_LOG_BYTES: u64 = 128 << 20;

/// One thread's passing of one probe.
pub struct Hit {
    pub probe: usize,
    /// Tells the run's JVMs apart.
    pub jvm: usize,
    /// Tells the JVM's threads apart.
    pub thread: i32,
    pub thread_name: String,
    /// On a clock that all of the JVMs share.
    pub millis: i64,
}

/// The class for so many probes. They are the `sites`, or only observe if there are none.
pub fn class(logs: &Path, probes: usize, sites: &[Site]) -> io::Result<Vec<u8>> {
    let line = |site: &Site| {
        let millis = match site.action {
            SiteAction::Pause { millis } => millis,
            SiteAction::Gc => 0,
        };
        let Hits { first, last } = site.hits.unwrap_or(Hits { first: 1, last: i32::MAX as u32 });
        format!("{millis} {first} {last} {}", site.thread.as_ref().map_or("*", |it| it.as_str()))
    };
    let settings =
        [logs.display().to_string(), probes.to_string()].into_iter().chain(sites.iter().map(line)).join("\n");
    let settings = MString::from(settings.as_str());
    let length = u16::try_from(settings.len()).map_err(io::Error::other)?;
    let at = COMPILED.windows(PLACEHOLDER.len()).position(|it| it == PLACEHOLDER).expect("the class has it");
    Ok([&COMPILED[..at], &length.to_be_bytes(), settings.as_bytes(), &COMPILED[at + PLACEHOLDER.len()..]]
        .concat())
}

/// In the order of their times. A test can write here too, so what makes no sense is passed over.
pub fn read_hits(logs: &Path, probes: usize) -> Vec<Hit> {
    let (mut hits, mut room) = (Vec::new(), MAX_LOG_BYTES);
    let files = fs::read_dir(logs).into_iter().flatten().flatten();
    for (jvm, file) in files.filter(|it| it.file_type().is_ok_and(|it| it.is_file())).enumerate() {
        let mut bytes = Vec::new();
        room -= fs::File::open(file.path()).and_then(|it| it.take(room).read_to_end(&mut bytes)).unwrap_or(0)
            as u64;
        let parse = |line: &str| {
            let (probe, nanos, thread, name) = line.splitn(4, ' ').collect_tuple()?;
            Some(Hit {
                probe: probe.parse().ok().filter(|&probe| probe < probes)?,
                jvm,
                thread: thread.parse().ok()?,
                thread_name: name.to_owned(),
                millis: nanos.parse::<i64>().ok()? / 1_000_000,
            })
        };
        hits.extend(String::from_utf8_lossy(&bytes).lines().filter_map(parse));
    }
    hits.sort_by_key(|hit| hit.millis);
    hits
}
