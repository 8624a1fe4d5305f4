//! The two ends of `java/jtfarm/Probe.java`: the settings that go into its class, and the logs that it writes.

use std::fs;
use std::io::{self, Read};
use std::path::Path;

use itertools::Itertools;
use jtfarm_model::{Hits, Site};
use noak::MString;
use rustix::time::{ClockId, clock_gettime};

use crate::frame_check::LockPlace;

pub const CLASS: &str = "jtfarm/Probe";
pub const LOCK_HOLDER_CLASS: &str = "jtfarm/LockHolder";
pub const LOCK_HOLDER: &[u8] = include_bytes!("../java/jtfarm/LockHolder.class");
/// What the JDK's classes call, and the module that it must be patched into.
pub const HOOK_CLASS: &str = "java/lang/JtfarmHook";
pub const HOOK_MODULE: &str = "java.base";
pub const HOOK: &[u8] = include_bytes!("../java/java/lang/JtfarmHook.class");
/// A probe's number is made of the operands of a `bipush` and a `sipush`.
pub const MAX_PROBES: usize = 1 << 22;
/// As in the Java class.
pub const MOST_LOGGED: u32 = 200;
const MOST_COUNTED_IN_JDK: u32 = 64;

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
    /// How often an observed line of the JDK had run by then. Not all of those hits are logged.
    count_in_jdk: u32,
}

/// On the clock of the hits, which is that of `System.nanoTime`.
pub fn now_millis() -> i64 {
    let now = clock_gettime(ClockId::Monotonic);
    now.tv_sec * 1000 + now.tv_nsec / 1_000_000
}

/// How often a line of the JDK has run at most in any JVM, going by its logged hits. `None` if it ran too often.
pub fn most_hits_in_jdk<'a>(hits: impl Iterator<Item = &'a Hit>) -> Option<u32> {
    let count = hits.map(|hit| hit.count_in_jdk).max()?;
    [4, 16, MOST_COUNTED_IN_JDK].into_iter().find(|&next_logged| count < next_logged).map(|it| it - 1)
}

/// What the probes of one run do.
pub enum Probes<'a> {
    /// So many of them only log their hits.
    Observing(usize),
    /// One for each site, and then so many that do nothing but load the class.
    Disturbing { sites: &'a [Site], idle: usize, lock: Option<LockPlace> },
}

/// The class that the test's own lines call. Once it is loaded, it also serves those of the JDK if it `reaches_jdk`.
pub fn class(logs: &Path, probes: &Probes, reaches_jdk: bool) -> io::Result<Vec<u8>> {
    let line = |site: &Site| {
        let millis = site.action.pause_millis();
        let Hits { first, last } = site.hits.unwrap_or(Hits { first: 1, last: i32::MAX as u32 });
        format!("{millis} {first} {last} {}", site.thread.as_ref().map_or("*", |it| it.as_str()))
    };
    let (count, lines) = match *probes {
        Probes::Observing(count) => (count, Vec::new()),
        Probes::Disturbing { sites, idle, .. } => {
            let never_due = std::iter::repeat_n("0 0 0 *".to_owned(), idle);
            (sites.len() + idle, sites.iter().map(line).chain(never_due).collect())
        }
    };
    let locks_in_probe = matches!(probes, Probes::Disturbing { lock: Some(LockPlace::InProbe), .. });
    let head =
        [logs.display().to_string(), count.to_string(), reaches_jdk.to_string(), locks_in_probe.to_string()];
    let settings = head.into_iter().chain(lines).join("\n");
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
            let (probe, count, nanos, thread, name) = line.splitn(5, ' ').collect_tuple()?;
            Some(Hit {
                probe: probe.parse().ok().filter(|&probe| probe < probes)?,
                jvm,
                thread: thread.parse().ok()?,
                thread_name: name.to_owned(),
                millis: nanos.parse::<i64>().ok()? / 1_000_000,
                count_in_jdk: count.parse().ok()?,
            })
        };
        hits.extend(String::from_utf8_lossy(&bytes).lines().filter_map(parse));
    }
    hits.sort_by_key(|hit| hit.millis);
    hits
}
