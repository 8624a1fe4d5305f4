//! Compiled classes and recipes, kept between runs and between campaigns.
//!
//! There is a directory for each combination of JDK, sources and compiler options, named by their
//! stamps, so nothing in it can be stale. Within it each test has its classes, which all flag sets
//! share, and a recipe for each flag set.

mod snapshot;

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};
use std::time::SystemTime;

use jtfarm_bundle::write_whole;
use jtfarm_jtreg::invocation::RunOptions;
use jtfarm_jtreg::recipe::{NotReplayable, Recipe};
use jtfarm_jtreg::recording::Recording;
use jtfarm_jtreg::status::Verdict;
use jtfarm_model::{Digest, Job, Test};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use self::snapshot::{Snapshot, copy_tree, fingerprint};
use self::snapshot::{Survey, seed};
use crate::workspace::remove_tree;

/// How many combinations are kept beyond those in use.
const KEPT_COMBINATIONS: usize = 24;
/// Where jtreg compiles a suite's probe.
const PROBE: &str = "extraPropDefns";

pub struct Cache {
    root: PathBuf,
    /// `@requires` may come out differently on another kind of machine.
    machine_kind: String,
    in_use: Mutex<HashMap<PathBuf, Weak<PathBuf>>>,
}

pub struct JobCache {
    directory: Arc<PathBuf>,
    options_key: String,
}

/// What is known of how a cell can be run.
#[derive(Clone)]
pub enum Knowledge {
    Replayable(Arc<Recorded>),
    NotReplayable(NotReplayable),
}

pub struct Recorded {
    pub recipe: Recipe,
    pub classes: Snapshot,
}

#[derive(Default, Serialize, Deserialize)]
struct Compiled {
    classes: Option<Snapshot>,
    /// The run that left these classes reached the test's last action.
    complete: bool,
    /// The test's own classes are not kept, because it changes them.
    writes_classes: bool,
}

fn key(parts: &impl Serialize) -> String {
    Digest::of(&serde_json::to_vec(parts).expect("a key can be encoded")).to_string()[..24].to_owned()
}

fn read<T: DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

fn write(path: &Path, value: &impl Serialize) -> io::Result<()> {
    write_whole(path, &serde_json::to_vec(value)?)
}

impl Cache {
    pub fn new(root: PathBuf, machine_kind: String) -> Self {
        Self { root, machine_kind, in_use: Mutex::default() }
    }

    /// `stamps` are those of all files that the job uses in place.
    pub fn for_job(&self, job: &Job, stamps: &BTreeSet<String>) -> io::Result<JobCache> {
        let compiles = ["-javacoption", "-compilejdk", "-cpa", "-Xbootclasspath", "--"];
        let options = job.options.vm_options.iter().chain(&job.options.other);
        let options: Vec<_> =
            options.filter(|option| compiles.iter().any(|prefix| option.starts_with(prefix))).collect();
        let inputs =
            (env!("CARGO_PKG_VERSION"), &job.build.jdk, &job.build.jtreg, &job.suite_root, stamps, options);
        let path = self.root.join(key(&inputs));

        let mut in_use = self.in_use.lock().expect("no holder of the lock panics");
        in_use.retain(|_, directory| directory.strong_count() > 0);
        let directory = in_use.get(&path).and_then(Weak::upgrade).unwrap_or_else(|| Arc::new(path.clone()));
        in_use.insert(path.clone(), Arc::downgrade(&directory));
        fs::create_dir_all(&path)?;
        File::open(&path)?.set_modified(SystemTime::now())?;
        let mut others: Vec<PathBuf> = self.root.read_dir()?.flatten().map(|entry| entry.path()).collect();
        others.retain(|other| !in_use.contains_key(other));
        others.sort_by_cached_key(|other| {
            std::cmp::Reverse(other.metadata().and_then(|it| it.modified()).ok())
        });
        others.iter().skip(KEPT_COMBINATIONS).for_each(|old| remove_tree(old));
        Ok(JobCache { directory, options_key: key(&(&job.options, &self.machine_kind)) })
    }
}

impl JobCache {
    /// The same for jobs that can use the same classes of this test.
    pub fn test_directory(&self, test: &Test) -> PathBuf {
        self.directory.join(key(&(&test.name, &test.stamp)))
    }

    /// A file with this text, which stays for as long as the recipes that may name it.
    pub fn keep_text(&self, text: &str) -> io::Result<PathBuf> {
        let path = self.directory.join(format!("{}.txt", key(&text)));
        write_whole(&path, text.as_bytes()).map(|()| path)
    }

    fn compiled_file(&self, test: &Test) -> PathBuf {
        self.test_directory(test).join("compiled.json")
    }

    fn recipe_file(&self, test: &Test, without_run_options: bool) -> PathBuf {
        self.test_directory(test).join(format!("{}-{without_run_options}.json", self.options_key))
    }

    pub fn is_compiled(&self, test: &Test) -> bool {
        self.compiled_file(test).exists()
    }

    /// `without_run_options` is [`RunOptions::are_none`].
    pub fn knowledge(&self, test: &Test, without_run_options: bool) -> Option<Knowledge> {
        let recipe = match read(&self.recipe_file(test, without_run_options))? {
            Ok(recipe) => recipe,
            Err(reason) => return Some(Knowledge::NotReplayable(reason)),
        };
        match read(&self.compiled_file(test))? {
            Compiled { writes_classes: true, .. } => {
                Some(Knowledge::NotReplayable(NotReplayable::WritesClasses))
            }
            Compiled { classes: Some(classes), complete: true, .. } => {
                Some(Knowledge::Replayable(Arc::new(Recorded { recipe, classes })))
            }
            _ => None,
        }
    }

    /// Forgets a test's classes, which are no longer as they were compiled.
    pub fn discard_classes(&self, test: &Test, writes_classes: bool) {
        if let Err(error) =
            write(&self.compiled_file(test), &Compiled { writes_classes, ..Compiled::default() })
        {
            tracing::warn!(%error, test = test.name, "cannot update the cache");
        }
    }

    /// Warms a fresh work directory with what has been compiled for these tests.
    pub fn seed<'a>(
        &self,
        work: &Path,
        concurrency: u32,
        tests: impl Iterator<Item = &'a Test>,
    ) -> io::Result<()> {
        let probe = self.directory.join(PROBE);
        if probe.exists() {
            copy_tree(&probe, &work.join(PROBE))?;
        }
        let mut snapshots = Vec::new();
        for test in tests {
            let Some(Compiled { classes: Some(classes), writes_classes, .. }) =
                read(&self.compiled_file(test))
            else {
                continue;
            };
            if classes.is_intact() {
                snapshots.push(classes)
            } else {
                self.discard_classes(test, writes_classes)
            }
        }
        let classes = work.join("classes");
        let threads = (0..concurrency)
            .map(|thread| if concurrency == 1 { classes.clone() } else { classes.join(thread.to_string()) });
        seed(&snapshots, &threads.collect::<Vec<_>>())
    }

    /// Keeps what a finished jtreg run of one test shows. `ended` is when jtreg wrote its result.
    pub fn learn(&self, recording: &Recording, concurrent: bool, ended: SystemTime) -> io::Result<Knowledge> {
        let Recording { jtr, test, work, job, run_options } = *recording;
        let without_run_options = RunOptions::are_none(&job.options, run_options.seed());
        if let Some(known) = self.knowledge(test, without_run_options) {
            return Ok(known);
        }
        self.keep_probe(Path::new(work))?;
        let directories = recording.class_directories(concurrent);
        let recipe = match &directories {
            Some(directories) => recording.recipe(&directories.base),
            None => recording.java_actions().and(Err(NotReplayable::Incomplete)),
        };

        let known: Compiled = read(&self.compiled_file(test)).unwrap_or_default();
        let complete = recipe.is_ok() || jtr.status.verdict == Verdict::Passed;
        // A compiler that was stopped may have left half a class file.
        let compiled =
            jtr.failed_section().is_none_or(|section| !["compile", "build"].contains(&section.name.as_str()));
        if let Some(directories) =
            directories.filter(|_| compiled && !known.complete && (complete || known.classes.is_none()))
            && let Some(survey) = Survey::take(&directories, ended)?
        {
            let writes_classes = known.writes_classes || survey.shows_writes;
            let classes = Some(survey.keep(&self.test_directory(test), writes_classes)?);
            write(&self.compiled_file(test), &Compiled { classes, complete, writes_classes })?;
        }
        if recipe != Err(NotReplayable::Incomplete) {
            write(&self.recipe_file(test, without_run_options), &recipe)?;
        }
        Ok(self
            .knowledge(test, without_run_options)
            .unwrap_or(Knowledge::NotReplayable(NotReplayable::Incomplete)))
    }

    fn keep_probe(&self, work: &Path) -> io::Result<()> {
        let (compiled, kept) = (work.join(PROBE), self.directory.join(PROBE));
        if compiled.exists() && !kept.exists() {
            let partial = tempfile::tempdir_in(&*self.directory)?;
            copy_tree(&compiled, partial.path())?;
            // Another run may have been quicker.
            let _ = fs::rename(partial.path(), kept);
        }
        Ok(())
    }
}
