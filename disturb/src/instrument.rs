//! Takes a test from its first, observed run to its disturbed ones.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;
use std::{fs, io};

use itertools::Itertools;
use jtfarm_model::{Disturbance, Disturbed, MAX_DISTURBANCES, RandomKind, Site, SiteAction};

use crate::draw::draw;
use crate::observation::Observation;
use crate::patch::patch;
use crate::probe::{self, Hit, MAX_PROBES, MOST_LOGGED};
use crate::program::{Misplaced, Program, SourcePath};
use crate::stall::{Staller, Watched};

/// Which lines each try at an observed run has probes in. A test may fail by chance, or because it cannot bear them.
const TRIES: [Reach; 6] = [Reach::All, Reach::All, Reach::Own, Reach::Own, Reach::None, Reach::None];
/// A run with random disturbances has hung if it takes this many times as long as it should, and the grace.
const HANG_FACTOR: u32 = 3;
const HANG_GRACE_SECONDS: u32 = 5;
/// No patch is made for more, as nobody would read it.
const MOST_PATCHED_SITES: usize = 8;

#[derive(Clone, Copy, PartialEq)]
enum Reach {
    All,
    /// Not the libraries.
    Own,
    None,
}

/// What is known of one test under one set of flags and conditions.
pub struct Instrument {
    program: Program,
    top: PathBuf,
    /// Of the first observed run that passed. It shows that the probes in those lines do no harm by themselves.
    observed: OnceLock<(Reach, Observation)>,
    failed_tries: Mutex<usize>,
}

#[derive(Debug, thiserror::Error)]
pub enum CannotDisturb {
    #[error("it fails {} times in a row with nothing disturbed", TRIES.len())]
    AlwaysFails,
    #[error("it fails as soon as {0} is rewritten, with nothing disturbed")]
    Harmed(&'static str),
    #[error("none of its lines was seen to run, as happens under a security manager or in a module")]
    NoLines,
    #[error("{0}")]
    Misplaced(#[from] Misplaced),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// One run whose classes have been rewritten.
pub struct Armed {
    instrument: Arc<Instrument>,
    logs: PathBuf,
    /// `Some` for an observed run.
    observes: Option<Reach>,
    /// In the order of their probes, each with the index of its line.
    sites: Vec<(usize, Site)>,
    stalls: Vec<jtfarm_model::Stall>,
    timeout_seconds: Option<u32>,
    is_random: bool,
    staller: Mutex<Option<Staller>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RunEnd {
    Passed,
    Failed,
    TimedOut,
}

/// What a run is worth.
#[derive(Debug, PartialEq)]
pub enum Effect {
    /// It only observed, and says nothing of the disturbances.
    Observed,
    /// It passed without reaching any of its sites, or its pauses alone used up its time.
    Void,
    Disturbed(Disturbed),
}

impl Instrument {
    /// This blocks.
    pub fn new(classes: &Path, sources: &SourcePath) -> Self {
        let (program, top) = (Program::read(classes, sources), sources.top.clone());
        Self { program, top, observed: OnceLock::new(), failed_tries: Mutex::new(0) }
    }

    /// Rewrites `classes`, which is the run's own copy. `logs` is a directory to be made. This blocks.
    pub fn arm(
        self: &Arc<Self>,
        wanted: &[Disturbance],
        seed: u64,
        classes: &Path,
        logs: &Path,
    ) -> Result<Armed, CannotDisturb> {
        fs::create_dir(logs)?;
        let mut armed = Armed {
            instrument: self.clone(),
            logs: logs.to_owned(),
            observes: None,
            sites: Vec::new(),
            stalls: Vec::new(),
            timeout_seconds: None,
            is_random: wanted.iter().any(Disturbance::is_random),
            staller: Mutex::default(),
        };
        // A site that is nowhere is refused before any run is spent on it.
        wanted.iter().try_for_each(|disturbance| armed.add(disturbance.clone()))?;
        let Some((reach, observation)) = self.observed.get() else {
            let tries = *self.failed_tries.lock().expect("no holder of the lock panics");
            let reach = *TRIES.get(tries).ok_or(CannotDisturb::AlwaysFails)?;
            let lines =
                (0..self.program.lines.len()).take_while(|&line| self.reaches(reach, line)).collect_vec();
            self.program.insert_probes(classes, &lines, &probe::class(logs, lines.len(), &[])?)?;
            let (sites, stalls) = Default::default();
            return Ok(Armed { observes: Some(reach), sites, stalls, timeout_seconds: None, ..armed });
        };
        let harmed =
            |reach| CannotDisturb::Harmed(if reach == Reach::Own { "a library" } else { "its code" });
        let mut millis = observation.millis.saturating_mul(HANG_FACTOR);
        for disturbance in wanted {
            let &Disturbance::Random(kind) = disturbance else { continue };
            let drawn = draw(kind, &self.program, observation, seed);
            if drawn.disturbances.is_empty() && kind != RandomKind::Stalls {
                return Err(if *reach == Reach::None { harmed(*reach) } else { CannotDisturb::NoLines });
            }
            millis = millis.saturating_add(drawn.millis.saturating_mul(2));
            let room = (MAX_DISTURBANCES - 1).saturating_sub(armed.sites.len() + armed.stalls.len());
            drawn.disturbances.into_iter().take(room).try_for_each(|disturbance| armed.add(disturbance))?;
        }
        if armed.is_random {
            armed.timeout_seconds.get_or_insert((millis.div_ceil(1000) + HANG_GRACE_SECONDS).min(3600));
        }
        let (lines, sites): (Vec<usize>, Vec<Site>) = armed.sites.iter().cloned().unzip();
        if *reach != Reach::All && !lines.iter().all(|&line| self.reaches(*reach, line)) {
            return Err(harmed(*reach));
        }
        self.program.insert_probes(classes, &lines, &probe::class(logs, lines.len(), &sites)?)?;
        Ok(armed)
    }

    fn reaches(&self, reach: Reach, line: usize) -> bool {
        line < MAX_PROBES && (reach == Reach::All || reach == Reach::Own && self.program.file_of(line).is_own)
    }
}

impl Armed {
    fn add(&mut self, disturbance: Disturbance) -> Result<(), Misplaced> {
        match disturbance {
            Disturbance::Site(site) => self.sites.push((self.instrument.program.locate(&site)?, site)),
            Disturbance::Stall(stall) => self.stalls.push(stall),
            Disturbance::Timeout { seconds } => self.timeout_seconds = Some(seconds),
            Disturbance::Random(_) => {}
        }
        Ok(())
    }

    /// The time limit for an action that has this one of its own.
    pub fn limit(&self, own: Option<Duration>) -> Option<Duration> {
        own.into_iter().chain(self.timeout_seconds.map(|seconds| Duration::from_secs(seconds.into()))).min()
    }

    /// Call this before a JVM of the test starts. `parent` is the process that starts those, and no others.
    pub fn watch(&self, parent: i32) -> io::Result<()> {
        let mut staller = self.staller.lock().expect("no holder of the lock panics");
        if staller.is_none() && (self.observes.is_some() || !self.stalls.is_empty()) {
            *staller = Some(Staller::start(parent, self.stalls.clone())?);
        }
        Ok(())
    }

    /// This blocks.
    pub fn finish(&self, end: RunEnd, duration: Duration) -> Effect {
        let staller = self.staller.lock().expect("no holder of the lock panics").take();
        let watched = staller.map(Staller::finish).unwrap_or_default();
        if let Some(reach) = self.observes {
            self.learn(reach, end, duration, watched);
            return Effect::Observed;
        }
        let hits = probe::read_hits(&self.logs, self.sites.len());
        let reached: BTreeSet<usize> = hits.iter().map(|hit| hit.probe).collect();
        let sites = reached.iter().map(|&probe| (self.sites[probe].0, &self.sites[probe].1)).collect_vec();
        let stalls = watched.effective.iter().map(|&stall| Disturbance::Stall(self.stalls[stall].clone()));
        let mut disturbances =
            sites.iter().map(|it| Disturbance::Site(it.1.clone())).chain(stalls).collect_vec();

        let has_targets = !self.sites.is_empty() || !self.stalls.is_empty();
        let was_cut_short = end == RunEnd::TimedOut && self.timeout_seconds.is_some();
        if end == RunEnd::Passed && disturbances.is_empty() && has_targets && !self.is_random
            || was_cut_short && self.was_only_slowed(&hits)
        {
            return Effect::Void;
        }
        let Instrument { program, top, observed, .. } = &*self.instrument;
        let can_patch =
            end != RunEnd::Passed && watched.effective.is_empty() && sites.len() <= MOST_PATCHED_SITES;
        let patch =
            observed.get().filter(|_| can_patch).and_then(|(_, seen)| patch(program, seen, &sites, top));
        let timeout = self.timeout_seconds.filter(|_| was_cut_short);
        disturbances.extend(timeout.map(|seconds| Disturbance::Timeout { seconds }));
        Effect::Disturbed(Disturbed { disturbances, patch: patch.unwrap_or_default() })
    }

    fn learn(&self, reach: Reach, end: RunEnd, duration: Duration, watched: Watched) {
        let Instrument { program, observed, failed_tries, .. } = &*self.instrument;
        if end != RunEnd::Passed {
            *failed_tries.lock().expect("no holder of the lock panics") += 1;
            return;
        }
        let lines = Observation::of_lines(program, &probe::read_hits(&self.logs, program.lines.len()));
        let Watched { threads, children, .. } = watched;
        let millis = u32::try_from(duration.as_millis()).unwrap_or(u32::MAX);
        observed.get_or_init(|| (reach, Observation { threads, children, millis, ..lines }));
    }

    /// Whether a thread spent so much of the time in its disturbances that the test may not have hung at all.
    fn was_only_slowed(&self, hits: &[Hit]) -> bool {
        let mut paused: HashMap<(usize, i32), u64> = HashMap::new();
        for hit in hits {
            if let SiteAction::Pause { millis } = self.sites[hit.probe].1.action {
                *paused.entry((hit.jvm, hit.thread)).or_default() += u64::from(millis);
            }
        }
        let half_the_limit = self.timeout_seconds.map_or(u64::MAX, |seconds| u64::from(seconds) * 500);
        let is_uncounted = |count: usize| count >= MOST_LOGGED as usize;
        paused.into_values().any(|millis| millis > half_the_limit)
            || hits.iter().counts_by(|hit| (hit.jvm, hit.probe)).into_values().any(is_uncounted)
    }
}
