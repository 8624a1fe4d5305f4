//! One run whose classes have been rewritten, from its first JVM to what it was worth.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fs, io};

use itertools::Itertools;
use jtfarm_model::{Disturbance, Disturbed};

use crate::frame_check::{LockPlace, Trial};
use crate::instrument::Disturbances;
use crate::jdk_classes::read_lists;
use crate::observation::Observation;
use crate::patch::patch;
use crate::probe::{self, Hit, MOST_LOGGED};
use crate::scope::{Reach, Scope};
use crate::stall::{Staller, Watched};
use crate::ticker::Ticker;

/// No patch is made for more, as nobody would read it.
const MOST_PATCHED_SITES: usize = 8;

pub struct Armed {
    scope: Arc<Scope>,
    reach: Reach,
    purpose: Purpose,
    files: RunFiles,
    options: Vec<String>,
    /// The paths in a patch start here.
    top: PathBuf,
    staller: Mutex<Option<Staller>>,
    _ticker: Option<Ticker>,
}

pub enum Purpose {
    Observe,
    Disturb(Disturbances),
    CheckFrames(Trial),
}

impl Purpose {
    pub fn disturbances(&self) -> Option<&Disturbances> {
        match self {
            Self::Observe => None,
            Self::Disturb(disturbances) | Self::CheckFrames(Trial { disturbances, .. }) => Some(disturbances),
        }
    }

    pub fn lock(&self) -> Option<LockPlace> {
        if let Self::CheckFrames(trial) = self { Some(trial.place) } else { None }
    }
}

/// The directories of one run.
pub struct RunFiles {
    /// What the probes log, and the pipes at which they wait.
    pub hits: PathBuf,
    pub class_lists: PathBuf,
    pub modules: PathBuf,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RunEnd<'a> {
    Passed,
    Failed { signature: &'a str },
    TimedOut,
}

/// What a run is worth.
#[derive(Debug, PartialEq)]
pub enum Effect {
    /// It only observed or checked the test, and says nothing of the disturbances.
    Observed,
    /// It passed without reaching any of its sites, or its pauses alone used up its time.
    Void,
    Disturbed(Disturbed),
}

impl RunFiles {
    pub fn create(directory: &Path) -> io::Result<Self> {
        let [hits, class_lists, modules] = ["hits", "lists", "modules"].map(|name| directory.join(name));
        fs::create_dir_all(&hits).map(|()| Self { hits, class_lists, modules })
    }
}

impl Armed {
    pub(crate) fn new(
        scope: Arc<Scope>,
        reach: Reach,
        purpose: Purpose,
        files: RunFiles,
        options: Vec<String>,
        top: PathBuf,
    ) -> io::Result<Self> {
        let has_pauses = matches!(&purpose, Purpose::Disturb(it) if it.has_pauses());
        let _ticker = has_pauses.then(|| Ticker::start(&files.hits)).transpose()?;
        Ok(Self { scope, reach, purpose, files, options, top, staller: Mutex::default(), _ticker })
    }

    /// What its JVMs need. That is nothing for a run that disturbs only the test's own lines.
    pub fn jvm_options(&self) -> &[String] {
        &self.options
    }

    /// Whether those belong among the options that the test passes on to its child JVMs.
    pub fn passes_options_on(&self) -> bool {
        self.reach.children
    }

    /// The time limit for an action that has this one of its own.
    pub fn limit(&self, own: Option<Duration>) -> Option<Duration> {
        let Some(disturbances) = self.purpose.disturbances() else { return own };
        own.into_iter()
            .chain(disturbances.timeout_seconds.map(|seconds| Duration::from_secs(seconds.into())))
            .min()
    }

    /// Call this before a JVM of the test starts. `parent` is the process that starts those, and no others.
    pub fn watch(&self, parent: i32) -> io::Result<()> {
        let stalls = match self.purpose.disturbances() {
            None => Vec::new(),
            Some(disturbances) if disturbances.stalls.is_empty() => return Ok(()),
            Some(disturbances) => disturbances.stalls.clone(),
        };
        let mut staller = self.staller.lock().expect("no holder of the lock panics");
        if staller.is_none() {
            *staller = Some(Staller::start(parent, stalls)?);
        }
        Ok(())
    }

    /// This blocks.
    pub fn finish(&self, end: RunEnd, duration: Duration) -> Effect {
        let staller = self.staller.lock().expect("no holder of the lock panics").take();
        let watched = staller.map(Staller::finish).unwrap_or_default();
        match &self.purpose {
            Purpose::Disturb(disturbances) => {
                if let RunEnd::Failed { signature } = end
                    && disturbances.could_show_frames(&self.scope.program)
                {
                    self.scope.frame_check().suspect(signature, disturbances);
                }
                self.effect(disturbances, end, &watched)
            }
            Purpose::CheckFrames(trial) => {
                tracing::debug!(place = ?trial.place, has_passed = end == RunEnd::Passed, "checked the probe's frames");
                self.scope.frame_check().learn(trial, end == RunEnd::Passed);
                Effect::Observed
            }
            Purpose::Observe => {
                let has_passed = end == RunEnd::Passed;
                tracing::debug!(reach = ?self.reach, has_passed, ?duration, "observed a run");
                self.scope.learn(self.reach, has_passed.then(|| self.observation(duration, watched)));
                Effect::Observed
            }
        }
    }

    fn observation(&self, duration: Duration, Watched { threads, children, .. }: Watched) -> Observation {
        let hits = probe::read_hits(&self.files.hits, self.scope.lines_in(self.reach));
        let millis = u32::try_from(duration.as_millis()).unwrap_or(u32::MAX);
        let loaded_classes = read_lists(&self.files.class_lists);
        Observation {
            threads,
            children,
            millis,
            loaded_classes,
            ..Observation::of_lines(&self.scope.program, &hits)
        }
    }

    fn effect(&self, wanted: &Disturbances, end: RunEnd, watched: &Watched) -> Effect {
        let hits = probe::read_hits(&self.files.hits, wanted.sites.len());
        let reached: BTreeSet<usize> = hits.iter().map(|hit| hit.probe).collect();
        let sites =
            reached.iter().map(|&probe| (wanted.sites[probe].0, &wanted.sites[probe].1)).collect_vec();
        let stalls = watched.effective.iter().map(|&stall| Disturbance::Stall(wanted.stalls[stall].clone()));
        let mut disturbances =
            sites.iter().map(|it| Disturbance::Site(it.1.clone())).chain(stalls).collect_vec();

        let has_targets = !wanted.sites.is_empty() || !wanted.stalls.is_empty();
        let timeout = wanted.timeout_seconds.filter(|_| end == RunEnd::TimedOut);
        if end == RunEnd::Passed && disturbances.is_empty() && has_targets && !wanted.is_random
            || timeout.is_some_and(|seconds| was_only_slowed(wanted, &hits, seconds))
        {
            return Effect::Void;
        }
        let can_patch =
            end != RunEnd::Passed && watched.effective.is_empty() && sites.len() <= MOST_PATCHED_SITES;
        let observed = self.scope.observed().filter(|_| can_patch);
        let patch = observed.and_then(|(_, seen)| patch(&self.scope.program, seen, &sites, &self.top));
        disturbances.extend(timeout.map(|seconds| Disturbance::Timeout { seconds }));
        let held_millis = held_millis(wanted, &hits);
        Effect::Disturbed(Disturbed { disturbances, patch: patch.unwrap_or_default(), held_millis })
    }
}

/// Pauses in different threads add up too where one thread waits for the other, so each site counts at least once.
fn held_millis(wanted: &Disturbances, hits: &[Hit]) -> u32 {
    let millis = |hit: &Hit| u64::from(wanted.pause_millis(hit.probe));
    let by_thread = hits.iter().map(|hit| ((hit.jvm, hit.thread), millis(hit))).into_grouping_map().sum();
    let once_each = hits.iter().unique_by(|hit| hit.probe).map(millis).sum();
    by_thread.into_values().fold(once_each, u64::max).try_into().unwrap_or(u32::MAX)
}

/// Whether the test may not have hung at all, since it has had less than half of its time since the last disturbance.
fn was_only_slowed(wanted: &Disturbances, hits: &[Hit], limit_seconds: u32) -> bool {
    let end = |hit: &Hit| hit.millis + i64::from(wanted.pause_millis(hit.probe));
    let half_time = probe::now_millis() - i64::from(limit_seconds) * 500;
    let is_uncounted = |count: usize| count >= MOST_LOGGED as usize;
    hits.iter().any(|hit| end(hit) > half_time)
        || hits.iter().counts_by(|hit| (hit.jvm, hit.probe)).into_values().any(is_uncounted)
}
