//! Takes a test from its first, observed runs to its disturbed ones.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::{fs, io};

use itertools::Itertools;
use jtfarm_model::{Disturbance, MAX_DISTURBANCES, RandomKind, Site, SiteAction, Stall};

use crate::armed::{Armed, Purpose, RunFiles};
use crate::draw::draw;
use crate::jdk_classes::{JdkClasses, listing_option};
use crate::observation::Observation;
use crate::probe::{self, Probes};
use crate::program::{Misplaced, Program, RunDirectories};
use crate::rewrite::Call;
use crate::scope::{Reach, Scope, TRIES_IN_JDK, TRIES_IN_TEST};
use crate::source_file::Origin;
use crate::test_classes::{self, SourcePath};

/// A run with random disturbances has hung if it takes this many times as long as it should, and the grace.
const HANG_FACTOR: u32 = 3;
const HANG_GRACE_SECONDS: u32 = 5;

/// What is known of one test under one set of flags and conditions.
pub struct Instrument {
    top: PathBuf,
    test: Arc<Scope>,
    jdk: Option<Arc<JdkClasses>>,
    /// It has the lines of the test too. It is made when a run first needs it, since patching the JDK slows its start.
    with_jdk: OnceLock<Arc<Scope>>,
}

#[derive(Debug, thiserror::Error)]
pub enum CannotDisturb {
    #[error("it fails {} times in a row with nothing disturbed", TRIES_IN_TEST.len())]
    AlwaysFails,
    #[error("it fails as soon as {0} is rewritten, with nothing disturbed")]
    Harmed(&'static str),
    #[error(
        "it looks at the stack of a running thread, and fails because a paused one has jtfarm's frames on top"
    )]
    SeesFrames,
    #[error("none of its lines was seen to run, as happens under a security manager or in a module")]
    NoLines,
    #[error("no line of the JDK was seen to run where such a disturbance could matter")]
    NoJdkLines,
    #[error("the JDK's own lines can be disturbed only in an image of JDK 9 or later")]
    NoImage,
    #[error("{0}")]
    Misplaced(#[from] Misplaced),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// The disturbances of one run, none of them random.
#[derive(Clone, Default)]
pub struct Disturbances {
    /// In the order of their probes, each with the index of its line.
    pub sites: Vec<(usize, Site)>,
    pub stalls: Vec<Stall>,
    pub timeout_seconds: Option<u32>,
    /// The run's seed has chosen some of them.
    pub is_random: bool,
}

impl Disturbances {
    /// 0 for a collection.
    pub fn pause_millis(&self, probe: usize) -> u32 {
        self.sites[probe].1.action.pause_millis()
    }

    pub fn has_pauses(&self) -> bool {
        self.sites.iter().any(|(_, site)| site.action != SiteAction::Gc)
    }

    pub fn reaches_jdk(&self, program: &Program) -> bool {
        self.sites.iter().any(|&(line, _)| program.file_of(line).origin == Origin::Jdk)
    }

    /// A thread that is paused in the JDK is below the test's own frames in any case.
    pub fn could_show_frames(&self, program: &Program) -> bool {
        self.has_pauses() && !self.reaches_jdk(program)
    }

    fn add(&mut self, program: &Program, disturbance: Disturbance) -> Result<(), Misplaced> {
        match disturbance {
            Disturbance::Site(site) => self.sites.push((program.locate(&site)?, site)),
            Disturbance::Stall(stall) => self.stalls.push(stall),
            Disturbance::Timeout { seconds } => self.timeout_seconds = Some(seconds),
            Disturbance::Random(_) => self.is_random = true,
        }
        Ok(())
    }
}

fn harmed(reach: Reach) -> CannotDisturb {
    CannotDisturb::Harmed(if reach.lines == Some(Origin::Test) { "a library" } else { "its code" })
}

impl Instrument {
    /// This blocks.
    pub fn new(classes: &Path, sources: &SourcePath, jdk: Option<Arc<JdkClasses>>) -> Self {
        let test = Arc::new(Scope::new(test_classes::read(classes, sources), &TRIES_IN_TEST));
        Self { top: sources.top.clone(), test, jdk, with_jdk: OnceLock::new() }
    }

    /// Rewrites `classes`, which is the run's own copy. `directory` is made for its other files. This blocks.
    pub fn arm(
        &self,
        wanted: &[Disturbance],
        seed: u64,
        classes: &Path,
        directory: &Path,
    ) -> Result<Armed, CannotDisturb> {
        let (scope, files) = (self.scope_for(wanted)?, RunFiles::create(directory)?);
        let (reach, purpose) = match scope.observed() {
            Some((reach, observation)) => {
                (*reach, purpose_for(&scope, choose(&scope, *reach, observation, wanted, seed)?)?)
            }
            None if Arc::ptr_eq(&scope, &self.test) => {
                (scope.next_try().ok_or(CannotDisturb::AlwaysFails)?, Purpose::Observe)
            }
            None => (scope.next_try().ok_or(CannotDisturb::Harmed("the JDK"))?, Purpose::Observe),
        };
        let (program, run) = (&scope.program, RunDirectories { classes, modules: &files.modules });
        let modules = match purpose.disturbances().zip(scope.observed()) {
            Some((disturbances, (_, observation))) => {
                let (lines, sites): (Vec<usize>, Vec<Site>) = disturbances.sites.iter().cloned().unzip();
                let (reaches_jdk, lock) = (disturbances.reaches_jdk(program), purpose.lock());
                // Neither the JDK's probes nor the locks are ready until a probe in the test has been called.
                let idle = if reaches_jdk || lock.is_some() { &observation.first_lines[..] } else { &[] };
                let probes = Probes::Disturbing { sites: &sites, idle: idle.len(), lock };
                let class = probe::class(&files.hits, &probes, reaches_jdk)?;
                let call = if lock.is_some() { Call::WITH_LOCK } else { Call::IN_TEST };
                program.insert_probes(&run, lines.iter().chain(idle).copied(), &class, call)?
            }
            None => {
                let count = scope.lines_in(reach);
                let class =
                    probe::class(&files.hits, &Probes::Observing(count), reach.lines == Some(Origin::Jdk))?;
                program.insert_probes(&run, 0..count, &class, Call::IN_TEST)?
            }
        };
        let patch = |module| format!("--patch-module={module}={}", files.modules.join(module).display());
        let mut options = modules.into_iter().map(patch).collect_vec();
        if reach.lists_classes && self.jdk.is_some() && matches!(purpose, Purpose::Observe) {
            fs::create_dir(&files.class_lists)?;
            options.push(listing_option(&files.class_lists));
        }
        Ok(Armed::new(scope.clone(), reach, purpose, files, options, self.top.clone())?)
    }

    /// A site that is nowhere is refused here, before any run is spent on it.
    fn scope_for(&self, wanted: &[Disturbance]) -> Result<Arc<Scope>, CannotDisturb> {
        let mut needs_jdk = wanted.iter().filter_map(Disturbance::random_kind).any(RandomKind::is_in_jdk);
        for disturbance in wanted {
            let Disturbance::Site(site) = disturbance else { continue };
            let is_in_jdk = || self.jdk.as_ref().is_some_and(|jdk| jdk.has_file(&site.file));
            match self.test.program.locate(site) {
                Err(Misplaced::NoFile(_)) if needs_jdk || is_in_jdk() => needs_jdk = true,
                found => _ = found?,
            }
        }
        if !needs_jdk {
            return Ok(self.test.clone());
        }
        let jdk = self.jdk.as_ref().ok_or(CannotDisturb::NoImage)?;
        match self.test.observed() {
            None => Ok(self.test.clone()),
            Some((reach, _)) if reach.lines != Some(Origin::Library) => Err(harmed(*reach)),
            Some((_, observation)) if observation.first_lines.is_empty() => Err(CannotDisturb::NoLines),
            Some((_, observation)) => {
                let program = || self.test.program.with_files(jdk.files(&observation.loaded_classes));
                Ok(self.with_jdk.get_or_init(|| Arc::new(Scope::new(program(), &TRIES_IN_JDK))).clone())
            }
        }
    }
}

fn purpose_for(scope: &Scope, chosen: Disturbances) -> Result<Purpose, CannotDisturb> {
    let mut check = scope.frame_check();
    if !chosen.could_show_frames(&scope.program) {
        Ok(Purpose::Disturb(chosen))
    } else if check.blames_frames() {
        Err(CannotDisturb::SeesFrames)
    } else {
        Ok(check.next_trial().map_or(Purpose::Disturb(chosen), Purpose::CheckFrames))
    }
}

fn choose(
    scope: &Scope,
    reach: Reach,
    observation: &Observation,
    wanted: &[Disturbance],
    seed: u64,
) -> Result<Disturbances, CannotDisturb> {
    let mut chosen = Disturbances::default();
    wanted.iter().try_for_each(|disturbance| chosen.add(&scope.program, disturbance.clone()))?;
    let mut millis = observation.millis.saturating_mul(HANG_FACTOR);
    for kind in wanted.iter().filter_map(Disturbance::random_kind) {
        let mut tried = scope.tried.lock().expect("no holder of the lock panics");
        let drawn = draw(kind, &scope.program, observation, &mut tried, seed);
        if drawn.disturbances.is_empty() && kind != RandomKind::Stalls {
            return Err(match reach.lines {
                None => harmed(reach),
                Some(_) if kind.is_in_jdk() => CannotDisturb::NoJdkLines,
                Some(_) => CannotDisturb::NoLines,
            });
        }
        millis = millis.saturating_add(drawn.millis.saturating_mul(2));
        let room = (MAX_DISTURBANCES - 1).saturating_sub(chosen.sites.len() + chosen.stalls.len());
        let drawn = drawn.disturbances.into_iter().take(room).collect_vec();
        drawn.into_iter().try_for_each(|disturbance| chosen.add(&scope.program, disturbance))?;
    }
    if chosen.is_random {
        chosen.timeout_seconds.get_or_insert((millis.div_ceil(1000) + HANG_GRACE_SECONDS).min(3600));
    }
    if chosen.sites.iter().any(|&(line, _)| line >= scope.lines_in(reach)) {
        return Err(harmed(reach));
    }
    Ok(chosen)
}
