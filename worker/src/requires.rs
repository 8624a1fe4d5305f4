//! Says whether jtreg would select a test by its `@requires` and `@modules` tags, without starting jtreg.
//!
//! The answer comes from an earlier run under jtreg, from the properties of an earlier probe, or from a new
//! probe. The first two are kept on disk for each JDK, set of options and kind of machine.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{fs, io};

use jtfarm_bundle::stamp;
use jtfarm_jtreg::derivation::{may_change_modules, names_file_of_flags};
use jtfarm_jtreg::invocation::{RecipeShape, RunOptions};
use jtfarm_jtreg::jtr::Jtr;
use jtfarm_jtreg::requires::probe::{self, ANSWER_FILE, JdkProperties};
use jtfarm_jtreg::requires::{Harness, Requirements, system_modules};
use jtfarm_jtreg::suite::{Properties, SuiteFiles};
use jtfarm_model::{Conditions, Job, JtregOptions, LeasedCell, Machine, Test};
use jtfarm_worker_core::{Cached, CellMode};
use tokio::runtime::Handle;
use tokio::sync::Semaphore;

use crate::cache::{key, read, touch, write};
use crate::context::Context;
use crate::execute::console::filtered;
use crate::flags;
use crate::jobs::ReadyJob;
use crate::keeper::Ended;

/// What a worker's probes have in common.
pub struct Probes {
    /// A JVM may answer differently on another kind of machine.
    pub machine_kind: String,
    /// A wide matrix has many flag sets to ask about at once.
    turns: Semaphore,
}

impl Probes {
    pub fn new(machine: &Machine) -> Self {
        Self { machine_kind: machine.kind(), turns: Semaphore::new(machine.slots.max(1) as usize) }
    }
}

/// What is known of the selection of one job's tests.
pub struct Selection {
    directory: PathBuf,
    /// The suite's `TEST.ROOT`.
    suite: Properties,
    /// Empty if the job's flags may change them.
    modules: BTreeSet<String>,
    cpus: u32,
    harness_key: String,
    answers_key: String,
    /// The same less the `-X` flags and the conditions, for the values that only the JDK's build decides.
    build_key: String,
    /// Flags that are read from a file can change while the key stays the same.
    reads_flags_from_file: bool,
    of_build: OnceLock<Option<JdkProperties>>,
    stored: OnceLock<Option<JdkProperties>>,
    probed: OnceLock<Option<JdkProperties>>,
}

/// What the job's cache holds for a cell, with no replay unless jtreg would select it. This blocks.
pub fn look_up(context: &Context, ready: &ReadyJob, cell: &LeasedCell) -> Cached {
    let recipe = ready.cache.recipes.get(&cell.test, RecipeShape::WithRunOptions);
    // This comes first, since another cell's capture may end while the probe runs.
    let is_selected = match recipe {
        _ if cell.no_replay => return ready.cache.look_up(&cell.test),
        Some(Err(reason)) if !reason.is_met_by_compiling() => None,
        _ => ready.selection.selects(context, ready, &cell.test),
    };
    let is_sure = is_selected == Some(true)
        && ready
            .job
            .predecessors
            .iter()
            .all(|test| ready.selection.selects(context, ready, test) == Some(true));
    let mut cached = ready.cache.look_up(&cell.test);
    for mode in [&mut cached.modes.with_run_options, &mut cached.modes.without_run_options] {
        if *mode == CellMode::Replayable && !is_sure {
            *mode = CellMode::Capturing;
        }
    }
    cached.refused = (is_selected == Some(false)).then(|| filtered(&cell.test));
    // One capture of the test may be all that its other cells need, so they should wait for it.
    cached.is_compiled &= cached.modes.with_run_options != CellMode::Capturing;
    cached
}

impl Selection {
    /// `jdk_identity` changes whenever any of the JDK's files does.
    pub fn open(context: &Context, job: &Job, jdk_identity: &str) -> io::Result<Self> {
        let Job { build, options, suite_root, .. } = job;
        // jtreg will say what is wrong with a `TEST.ROOT` that cannot be read.
        let suite = SuiteFiles::open(Path::new(suite_root)).ok();
        let probe_sources = stamp::of_sources(suite.iter().flat_map(SuiteFiles::probe_sources));
        let suite = suite.map(|suite| suite.properties).unwrap_or_default();

        let os_flags: Vec<&String> = options.flags().filter(|flag| flag.starts_with("-Dos.")).collect();
        let harness_key = key(&(
            (env!("CARGO_PKG_VERSION"), &context.probes.machine_kind, build.platform),
            stamp::of_files([&build.jtreg], |_| true),
            (&options.launcher_options, os_flags),
        ));
        let cpus = options.conditions.cpus;
        let options = JtregOptions { conditions: pinning(cpus), after: Vec::new(), ..options.clone() };
        let root = (suite_root, BTreeMap::from_iter(&suite), probe_sources);
        let jdk = (&harness_key, &build.jdk, jdk_identity, root);
        let is_tuning = |flag: &&String| flag.starts_with("-X") && !flag.starts_with("-XXaltjvm");
        let other_flags: Vec<&String> = options.flags().filter(|flag| !is_tuning(flag)).collect();
        let has_plain_modules = !options.flags().any(|flag| may_change_modules(flag));
        Ok(Self {
            directory: context.cache.directory("selection")?,
            modules: if has_plain_modules { system_modules(Path::new(&build.jdk)) } else { BTreeSet::new() },
            cpus,
            answers_key: key(&(&jdk, &options)),
            build_key: key(&(&jdk, other_flags, &options.environment)),
            harness_key,
            reads_flags_from_file: options.flags().any(|flag| names_file_of_flags(flag)),
            suite,
            of_build: OnceLock::new(),
            stored: OnceLock::new(),
            probed: OnceLock::new(),
        })
    }

    /// Keeps what a run under jtreg shows of the selection. `false` if jtreg took the test only to report
    /// an error in its tags, and so it must not be replayed.
    pub fn note(&self, test: &Test, jtr: &Jtr) -> bool {
        if !jtr.sections.iter().any(|section| section.message("command: ").is_some()) {
            return false;
        }
        let file = self.harness_file(self.cpus);
        if let Some(harness) = Harness::of(jtr).filter(|harness| read(&file).as_ref() != Some(harness)) {
            keep(&file, &harness);
        }
        if let Some(file) = self.selected_file(test).filter(|file| read::<()>(file).is_none()) {
            keep(&file, &());
        }
        true
    }

    /// `None` if only jtreg can tell.
    fn selects(&self, context: &Context, ready: &ReadyJob, test: &Test) -> Option<bool> {
        let has_modules = test.modules.split_whitespace().all(|module| self.modules.contains(module));
        if test.requires.is_empty() && has_modules
            || self.selected_file(test).is_some_and(|file| load::<()>(&file).is_some())
        {
            return Some(true);
        }
        let (requirements, harness) = (Requirements::of(test)?, self.harness()?);
        if !requirements.names().all(|name| harness.knows(name, &self.suite)) {
            return None;
        }
        let value_of = |name: &str| {
            let of_jdk = || self.properties(context, ready, &harness, name)?.value(name);
            harness.value(name, &ready.job.options).or_else(of_jdk)
        };
        match requirements.hold(&value_of)? {
            false => Some(false),
            // What seems to be a missing module may be a mistake in the tag, which jtreg reports.
            true => has_modules.then_some(true),
        }
    }

    /// Whether the value stays for as long as the key does. Whether Docker is installed, say, does not.
    fn is_lasting(&self, name: &str) -> bool {
        let families = ["null", "vm", "os", "jdk", "java", "sun", "test", "release"];
        let is_machine_setting = name.ends_with("Pages") || name == "os.maxSwap";
        families.contains(&name.split('.').next().unwrap_or(name))
            && !is_machine_setting
            && !self.reads_flags_from_file
    }

    /// It exists once jtreg has run a test with the same tags. `None` if that would say nothing of later runs.
    fn selected_file(&self, test: &Test) -> Option<PathBuf> {
        let has_tags = !(test.requires.is_empty() && test.modules.is_empty());
        let is_lasting = Requirements::of(test)?.names().all(|name| self.is_lasting(name));
        let name = key(&(&self.answers_key, &test.requires, &test.modules));
        (has_tags && is_lasting).then(|| self.directory.join(name))
    }

    fn harness_file(&self, cpus: u32) -> PathBuf {
        self.directory.join(key(&(&self.harness_key, cpus)))
    }

    /// It lacks the `os.` names whose values may not be the ones that jtreg saw.
    fn harness(&self) -> Option<Harness> {
        let mut harness = match load::<Harness>(&self.harness_file(self.cpus)) {
            Some(harness) => harness,
            None => {
                let mut unpinned: Harness = load(&self.harness_file(0))?;
                unpinned.os.remove("os.processors");
                unpinned
            }
        };
        harness.os.retain(|name, _| self.is_lasting(name));
        Some(harness)
    }

    /// Properties that have the right value for `name`. This starts the probe at most once for the job.
    fn properties(
        &self,
        context: &Context,
        ready: &ReadyJob,
        harness: &Harness,
        name: &str,
    ) -> Option<&JdkProperties> {
        let [file, build_file] = [&self.answers_key, &self.build_key].map(|key| self.directory.join(key));
        let (stored, stored_in) = match probe::is_decided_by_build(name, &self.suite) {
            true => (&self.of_build, &build_file),
            false => (&self.stored, &file),
        };
        if self.is_lasting(name)
            && let Some(properties) = stored.get_or_init(|| load(stored_in))
        {
            return Some(properties);
        }
        if let Some(probed) = self.probed.get() {
            return probed.as_ref();
        }
        let sandbox = context.workspace.sandbox().ok()?;
        let job = &ready.job;
        let run_options = RunOptions::new(&job.options, Some(&sandbox.temporary), None);
        let classes = ready.cache.classes.probe();
        let words = probe::command(job, &run_options, &self.suite, harness, classes.as_deref())?;
        let probe = || {
            let _turn = Handle::current().block_on(context.probes.turns.acquire());
            let pinning = context.conditions.apply(pinning(self.cpus)).ok()?;
            let command = pinning.adjust(flags::command(job, words, &sandbox.directory));
            let Ok(Some(Ended { code: 0, stdout, .. })) = flags::run(context, &sandbox, command) else {
                return None;
            };
            let answer = fs::read_to_string(Path::new(&sandbox.directory).join(ANSWER_FILE));
            let own = run_options.words();
            let flags = job.options.vm_options.iter().chain(&own).chain(&job.options.java_options);
            let mut properties = JdkProperties::parse(&answer.unwrap_or(stdout), flags)?;
            properties.retain(|name| harness.knows(name, &self.suite));
            keep(&file, &properties);
            keep(&build_file, &properties);
            Some(properties)
        };
        self.probed.get_or_init(probe).as_ref()
    }
}

/// Of all conditions, only the number of processors shows in a JVM's properties.
fn pinning(cpus: u32) -> Conditions {
    Conditions { cpus, ..Conditions::default() }
}

fn load<T: serde::de::DeserializeOwned>(file: &Path) -> Option<T> {
    read(file).inspect(|_| touch(file))
}

/// An answer that is not kept is asked for again.
fn keep(file: &Path, answer: &impl serde::Serialize) {
    if let Err(error) = write(file, answer) {
        tracing::warn!(%error, "cannot keep an answer about @requires in the cache");
    }
}
