//! What a replay needs, kept between runs and between campaigns.
//!
//! A test's classes and its recipe are cached apart, each under a key made of what decides it, so nothing
//! here can be stale. A job's cache brings the two together.

mod classes;
mod compiling_recipes;
mod directory;
mod farm;
mod recipes;
mod shared_recipes;
mod snapshot;
mod survey;

use std::collections::HashMap;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

pub use jtfarm_bundle::sealed::touch;
use jtfarm_bundle::write_whole;
use jtfarm_jtreg::capture::Capture;
use jtfarm_jtreg::invocation::RecipeShape;
use jtfarm_jtreg::recipe::{NotReplayable, Recipe};
use jtfarm_jtreg::status::StatusKind;
use jtfarm_model::{CampaignId, Digest, Job, Test, WorkerFault};
use jtfarm_worker_core::{Cached, CellMode, ClassesKey, Modes};
use serde::Serialize;
use serde::de::DeserializeOwned;

use self::classes::{Availability, Classes, Left};
use self::compiling_recipes::CompilingRecipes;
pub use self::directory::Cache;
use self::directory::lock;
use self::recipes::Recipes;
use self::shared_recipes::SharedRecipes;
pub use self::snapshot::Snapshot;
use crate::compile::ClassFiles;
use crate::context::Context;

pub struct JobCache {
    context: Arc<Context>,
    pub classes: Classes,
    pub recipes: Recipes,
    compiling_recipes: CompilingRecipes,
    /// What replays have used, by test.
    captured: Mutex<HashMap<(String, RecipeShape), Arc<Captured>>>,
    texts: Mutex<Vec<Arc<Path>>>,
}

pub struct Captured {
    pub recipe: Recipe,
    pub classes: CapturedClasses,
}

pub enum CapturedClasses {
    /// All runs of the test use this directory, and must leave it as it is.
    Compiled(Arc<Snapshot>),
    /// The recipe compiles the rest, so each run starts from a copy of these.
    Initial(ClassFiles),
}

/// How a test shared its jtreg process.
#[derive(Clone, Copy)]
pub struct Company {
    pub tests: usize,
    pub threads: u32,
}

pub fn digest_of(parts: &impl Serialize) -> Digest {
    Digest::of(&postcard::to_stdvec(parts).expect("a key can be encoded"))
}

/// A name for a file.
pub fn key(parts: &impl Serialize) -> String {
    Digest::of(&serde_json::to_vec(parts).expect("a key can be encoded")).to_string()[..24].to_owned()
}

/// `None` if the file is missing or damaged, and so what it held must be made again.
pub fn read<T: DeserializeOwned>(path: &Path) -> Option<T> {
    let bytes = fs::read(path).ok()?;
    let (hash, json) = bytes.split_first_chunk()?;
    serde_json::from_slice(json).ok().filter(|_| Digest::of(json).0.as_bytes() == hash)
}

pub fn write(path: &Path, value: &impl Serialize) -> io::Result<()> {
    let json = serde_json::to_vec(value)?;
    write_whole(path, &[Digest::of(&json).0.as_bytes(), &json[..]].concat())
}

pub fn cannot_cache(error: io::Error) -> WorkerFault {
    WorkerFault::new(format!("its cache cannot be written: {error}"))
}

fn is_met_by_compiling(mode: &CellMode) -> bool {
    matches!(mode, CellMode::JtregOnly(reason) if reason.is_met_by_compiling())
}

impl JobCache {
    /// `stamps` change whenever any of the job's sources does. This blocks.
    pub fn open(
        context: &Arc<Context>,
        job: &Job,
        campaign: CampaignId,
        stamps: &impl Serialize,
    ) -> io::Result<Self> {
        let trimming = context.clone();
        tokio::task::spawn_blocking(move || trimming.cache.trim_if_due());
        let classes = Classes::open(context, job, campaign, stamps)?;
        let compiling_recipes = CompilingRecipes::open(context, job, &(stamps, classes.toolchain_digest()));
        let shared = SharedRecipes::open(context, job, classes.toolchain_digest());
        Ok(Self {
            context: context.clone(),
            classes,
            recipes: Recipes::open(&context.cache, job, shared)?,
            compiling_recipes,
            captured: Mutex::default(),
            texts: Mutex::default(),
        })
    }

    /// A file with this text, which stays for as long as the job. Its path depends on the text alone.
    pub fn keep_text(&self, text: &str) -> io::Result<PathBuf> {
        let path = self.context.cache.directory("texts")?.join(format!("{}.txt", key(&text)));
        lock(&self.texts).push(self.context.cache.hold(path.clone()));
        write_whole(&path, text.as_bytes()).map(|()| path)
    }

    pub fn look_up(&self, test: &Test) -> Cached {
        let (key, classes) = (self.classes.key(test), self.classes.availability(test));
        Cached {
            modes: Modes {
                with_run_options: self.mode(test, RecipeShape::WithRunOptions, classes),
                without_run_options: self.mode(test, RecipeShape::WithoutRunOptions, classes),
            },
            classes: ClassesKey(u64::from_le_bytes(*key.0.as_bytes().first_chunk().expect("a hash is long"))),
            is_compiled: matches!(classes, Availability::Cached | Availability::Written),
            refused: None,
        }
    }

    fn mode(&self, test: &Test, shape: RecipeShape, classes: Availability) -> CellMode {
        let mode = self.mode_without_compiling(test, shape, classes);
        if !is_met_by_compiling(&mode) {
            return mode;
        }
        match self.compiling_recipes.get(test, shape) {
            None => CellMode::Capturing,
            Some(Ok(_)) => CellMode::Replayable,
            Some(Err(reason)) => CellMode::JtregOnly(reason),
        }
    }

    /// Whether each of the test's replays must do its compilations too.
    fn must_compile(&self, test: &Test, shape: RecipeShape, classes: Availability) -> bool {
        is_met_by_compiling(&self.mode_without_compiling(test, shape, classes))
    }

    fn mode_without_compiling(&self, test: &Test, shape: RecipeShape, classes: Availability) -> CellMode {
        match (self.recipes.get(test, shape), classes) {
            (Some(Err(reason)), _) => CellMode::JtregOnly(reason),
            (None, _) | (_, Availability::Missing) => CellMode::Capturing,
            (_, Availability::Written) => CellMode::JtregOnly(NotReplayable::WritesClasses),
            (_, Availability::Cached | Availability::Compilable) => CellMode::Replayable,
        }
    }

    /// What a replay needs, for which the test is compiled if need be. `None` if it must be captured again.
    /// This blocks.
    pub fn captured(&self, test: &Test, shape: RecipeShape) -> Option<Arc<Captured>> {
        let key = (test.name.clone(), shape);
        if let Some(captured) = lock(&self.captured).get(&key) {
            return Some(captured.clone());
        }
        if self.must_compile(test, shape, self.classes.availability(test)) {
            let recipe = self.compiling_recipes.get(test, shape)?.ok()?;
            let classes = CapturedClasses::Initial(self.compiling_recipes.initial_classes(test, shape)?);
            return Some(Arc::new(Captured { recipe, classes }));
        }
        let recipe = self.recipes.get(test, shape)?.ok()?;
        // The commands show whether this jtreg lays its classes out in the way that is known.
        let commands = serde_json::to_string(&recipe).expect("a recipe can be encoded");
        let classes = self.classes.snapshot(test, |directory| {
            commands.contains(format!("classes\\u0000/{}", directory.display()).trim_end_matches('/'))
        })?;
        let classes = CapturedClasses::Compiled(classes);
        Some(lock(&self.captured).entry(key).or_insert(Arc::new(Captured { recipe, classes })).clone())
    }

    /// Removes classes that are no longer as they were compiled.
    pub fn discard_classes(&self, test: &Test, classes: &Snapshot, writes_classes: bool) {
        lock(&self.captured).retain(|(name, _), _| *name != test.name);
        self.context.cache.discard(classes);
        if writes_classes {
            self.classes.note_written(test);
            self.classes.forget_files(test);
        }
    }

    /// Keeps what a finished jtreg run of one test shows. `ended` is when jtreg wrote its result.
    pub fn capture(&self, capture: &Capture, company: Company, ended: SystemTime) -> io::Result<CellMode> {
        let Capture { jtr, test, work, job, run_options } = *capture;
        let shape = RecipeShape::of(&job.options, run_options.seed());
        self.classes.keep_probe(Path::new(work))?;
        let directories = capture.class_directories(company.threads > 1);
        let recipe = match &directories {
            Some(directories) => capture.recipe(&directories.base),
            None => capture.java_actions().and(Err(NotReplayable::Incomplete)),
        };
        // A compiler that was stopped may have left half a class file.
        let has_compiled =
            jtr.failed_section().is_none_or(|section| !["compile", "build"].contains(&section.name.as_str()));
        // What a test of the compiler compiles is its subject, so none of it is kept.
        if let Some(directories) =
            directories.as_ref().filter(|_| has_compiled && recipe != Err(NotReplayable::TestsCompiler))
        {
            let is_complete = recipe.is_ok() || jtr.status.verdict == StatusKind::Passed;
            self.classes
                .keep(test, &Left { directories, jtr, ended, is_complete, was_alone: company.tests == 1 })?;
        }
        self.recipes.keep(test, shape, &recipe)?;
        let classes = self.classes.availability(test);
        if let Some(directories) = directories.filter(|_| self.must_compile(test, shape, classes)) {
            self.compiling_recipes.keep(capture, shape, &directories, ended)?;
        }
        Ok(match self.mode(test, shape, classes) {
            CellMode::Capturing => CellMode::JtregOnly(NotReplayable::Incomplete),
            mode => mode,
        })
    }
}
