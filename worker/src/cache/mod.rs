//! Compiled classes and recipes, kept between runs and between campaigns.
//!
//! There is a directory for each combination of JDK, sources and compiler options, named by their
//! stamps, so nothing in it can be stale. Within it each test has its classes, which all flag sets
//! share, and a recipe for each flag set.

mod combinations;
mod snapshot;

use std::collections::HashMap;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use jtfarm_bundle::{remove_tree, write_whole};
use jtfarm_jtreg::capture::Capture;
use jtfarm_jtreg::invocation::RecipeShape;
use jtfarm_jtreg::recipe::{NotReplayable, Recipe};
use jtfarm_jtreg::status::StatusKind;
use jtfarm_model::{Digest, Test};
use jtfarm_worker_core::{Cached, CellMode, ClassesKey, Modes};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use self::combinations::Cache;
use self::combinations::Directory;
pub use self::snapshot::{Snapshot, copy_tree, fingerprint};
use self::snapshot::{Survey, seed};

/// Where jtreg compiles a suite's probe.
const PROBE: &str = "extraPropDefns";

pub struct JobCache {
    directory: Arc<Directory>,
    options_key: String,
    /// What has been read from the disk for replays, by test.
    captured: Mutex<HashMap<(String, RecipeShape), Arc<Captured>>>,
}

pub struct Captured {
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

/// `None` if the file is missing or damaged, and so what it held must be made again.
fn read<T: DeserializeOwned>(path: &Path) -> Option<T> {
    let bytes = fs::read(path).ok()?;
    let (hash, json) = bytes.split_first_chunk()?;
    serde_json::from_slice(json).ok().filter(|_| Digest::of(json).0.as_bytes() == hash)
}

fn write(path: &Path, value: &impl Serialize) -> io::Result<()> {
    let json = serde_json::to_vec(value)?;
    write_whole(path, &[Digest::of(&json).0.as_bytes(), &json[..]].concat())
}

/// Others beside it are from a run that stopped early, or from a worker that was killed. No replay uses them.
fn remove_other_snapshots(kept: &Path) {
    let entries = kept.parent().into_iter().flat_map(|test| test.read_dir()).flatten().flatten();
    entries
        .map(|entry| entry.path())
        .filter(|path| path.is_dir() && path != kept)
        .for_each(|old| remove_tree(&old));
}

impl JobCache {
    /// The same for jobs that can use the same classes of this test.
    fn test_directory(&self, test: &Test) -> PathBuf {
        self.directory.path.join(key(&(&test.name, &test.stamp)))
    }

    /// A file with this text, which stays for as long as the recipes that may name it.
    pub fn keep_text(&self, text: &str) -> io::Result<PathBuf> {
        let path = self.directory.path.join(format!("{}.txt", key(&text)));
        write_whole(&path, text.as_bytes()).map(|()| path)
    }

    fn compiled_file(&self, test: &Test) -> PathBuf {
        self.test_directory(test).join("compiled")
    }

    fn recipe_file(&self, test: &Test, shape: RecipeShape) -> PathBuf {
        self.test_directory(test).join(format!("{}-{shape:?}", self.options_key))
    }

    fn flags_file(&self) -> PathBuf {
        self.directory.path.join(format!("{}-accepted", self.options_key))
    }

    /// Whether the JVM has been seen to take the job's flags.
    pub fn flags_are_accepted(&self) -> bool {
        self.flags_file().exists()
    }

    pub fn note_flags_accepted(&self) -> io::Result<()> {
        fs::write(self.flags_file(), "")
    }

    pub fn look_up(&self, test: &Test) -> Cached {
        let classes = Digest::of(self.test_directory(test).as_os_str().as_encoded_bytes());
        Cached {
            modes: Modes {
                with_run_options: self.mode(test, RecipeShape::WithRunOptions),
                without_run_options: self.mode(test, RecipeShape::WithoutRunOptions),
            },
            classes: ClassesKey(u64::from_le_bytes(
                *classes.0.as_bytes().first_chunk().expect("a hash is long"),
            )),
            is_compiled: self.compiled_file(test).exists(),
        }
    }

    fn mode(&self, test: &Test, shape: RecipeShape) -> CellMode {
        match self.read_captured(test, shape) {
            None => CellMode::Capturing,
            Some(Ok(_)) => CellMode::Replayable,
            Some(Err(reason)) => CellMode::JtregOnly(reason),
        }
    }

    fn read_captured(&self, test: &Test, shape: RecipeShape) -> Option<Result<Captured, NotReplayable>> {
        let recipe = match read(&self.recipe_file(test, shape))? {
            Ok(recipe) => recipe,
            Err(reason) => return Some(Err(reason)),
        };
        match read(&self.compiled_file(test))? {
            Compiled { writes_classes: true, .. } => Some(Err(NotReplayable::WritesClasses)),
            Compiled { classes: Some(classes), complete: true, .. } => Some(Ok(Captured { recipe, classes })),
            _ => None,
        }
    }

    /// What a replay needs. `None` if the test must be captured again.
    pub fn captured(&self, test: &Test, shape: RecipeShape) -> Option<Arc<Captured>> {
        let (key, memory) =
            ((test.name.clone(), shape), || self.captured.lock().expect("no holder of the lock panics"));
        if let Some(captured) = memory().get(&key) {
            return Some(captured.clone());
        }
        let captured = Arc::new(self.read_captured(test, shape)?.ok()?);
        if !captured.classes.has_its_content() {
            self.discard_classes(test, &captured.classes, false);
            return None;
        }
        memory().insert(key, captured.clone());
        Some(captured)
    }

    /// Removes classes that are no longer as they were compiled.
    pub fn discard_classes(&self, test: &Test, classes: &Snapshot, writes_classes: bool) {
        self.captured.lock().expect("no holder of the lock panics").retain(|(name, _), _| *name != test.name);
        let known: Compiled = read(&self.compiled_file(test)).unwrap_or_default();
        // Another job may have compiled the test anew, and then these were merely its old classes.
        if known.classes.is_none_or(|current| current.directory == classes.directory) {
            let writes_classes = writes_classes || known.writes_classes;
            if let Err(error) =
                write(&self.compiled_file(test), &Compiled { writes_classes, ..Compiled::default() })
            {
                tracing::warn!(%error, test = test.name, "cannot update the cache");
            }
        }
        remove_tree(&classes.directory);
    }

    /// Warms a fresh work directory with what has been compiled for these tests.
    pub fn seed<'a>(
        &self,
        work: &Path,
        concurrency: u32,
        tests: impl Iterator<Item = &'a Test>,
    ) -> io::Result<()> {
        let _reading = self.directory.writing.read().expect("no holder of the lock panics");
        if let Some(probe) = self.probe() {
            copy_tree(&probe.directory, &work.join(PROBE))?;
        }
        let mut snapshots = Vec::new();
        for test in tests {
            let Some(Compiled { classes: Some(classes), .. }) = read(&self.compiled_file(test)) else {
                continue;
            };
            if classes.is_intact() && classes.has_its_content() {
                snapshots.push(classes)
            } else {
                self.discard_classes(test, &classes, false)
            }
        }
        let classes = work.join("classes");
        let threads = (0..concurrency)
            .map(|thread| if concurrency == 1 { classes.clone() } else { classes.join(thread.to_string()) });
        seed(&snapshots, &threads.collect::<Vec<_>>())
    }

    /// Keeps what a finished jtreg run of one test shows. `ended` is when jtreg wrote its result.
    pub fn capture(&self, capture: &Capture, concurrent: bool, ended: SystemTime) -> io::Result<CellMode> {
        let Capture { jtr, test, work, job, run_options } = *capture;
        let shape = RecipeShape::of(&job.options, run_options.seed());
        match self.mode(test, shape) {
            CellMode::Capturing => {}
            known => return Ok(known),
        }
        // Two runs that each kept a snapshot would leave one that nothing refers to.
        let _writing = self.directory.writing.write().expect("no holder of the lock panics");
        self.keep_probe(Path::new(work))?;
        let directories = capture.class_directories(concurrent);
        let recipe = match &directories {
            Some(directories) => capture.recipe(&directories.base),
            None => capture.java_actions().and(Err(NotReplayable::Incomplete)),
        };

        let known: Compiled = read(&self.compiled_file(test)).unwrap_or_default();
        let complete = recipe.is_ok() || jtr.status.verdict == StatusKind::Passed;
        // A compiler that was stopped may have left half a class file.
        let compiled =
            jtr.failed_section().is_none_or(|section| !["compile", "build"].contains(&section.name.as_str()));
        if let Some(directories) =
            directories.filter(|_| compiled && !known.complete && (complete || known.classes.is_none()))
            && let Some(survey) = Survey::take(&directories, ended)?
        {
            let writes_classes = known.writes_classes || survey.shows_writes;
            let classes = survey.keep(&self.test_directory(test), writes_classes)?;
            let kept = classes.directory.clone();
            write(&self.compiled_file(test), &Compiled { classes: Some(classes), complete, writes_classes })?;
            remove_other_snapshots(&kept);
        }
        if recipe != Err(NotReplayable::Incomplete) {
            write(&self.recipe_file(test, shape), &recipe)?;
        }
        Ok(match self.mode(test, shape) {
            CellMode::Capturing => CellMode::JtregOnly(NotReplayable::Incomplete),
            mode => mode,
        })
    }

    fn probe(&self) -> Option<Snapshot> {
        read::<Snapshot>(&self.directory.path.join("probe")).filter(Snapshot::has_its_content)
    }

    fn keep_probe(&self, work: &Path) -> io::Result<()> {
        let compiled = work.join(PROBE);
        if compiled.exists() && self.probe().is_none() {
            let copy = tempfile::Builder::new().prefix("probe-").tempdir_in(&self.directory.path)?;
            copy_tree(&compiled, copy.path())?;
            let damaged: Option<Snapshot> = read(&self.directory.path.join("probe"));
            write(&self.directory.path.join("probe"), &Snapshot::of(copy.keep()))?;
            damaged.iter().for_each(|old| remove_tree(&old.directory));
        }
        Ok(())
    }
}
