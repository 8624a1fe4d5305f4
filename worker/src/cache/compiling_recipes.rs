//! Recipes that hold a test's compilations too, each with the classes that were there when the test began.
//!
//! They serve tests whose classes cannot be kept ready: those of the compiler, and those that compile, clean or
//! write classes as they go. Which compilations jtreg adds on demand depends on the sources, so such a recipe
//! lasts only until any of them, or the compiler, changes.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};
use std::{fs, io};

use jtfarm_bundle::stamp;
use jtfarm_jtreg::capture::{Capture, ClassDirectories};
use jtfarm_jtreg::derivation::inputs;
use jtfarm_jtreg::invocation::RecipeShape;
use jtfarm_jtreg::recipe::{NotReplayable, Recipe};
use jtfarm_jtreg::selection::has_changed;
use jtfarm_model::{Digest, Job, JtregOptions, Test};
use serde::Serialize;

use super::digest_of;
use super::survey::class_entries;
use crate::compile::{ClassFiles, is_own};
use crate::context::Context;

/// jtreg writes this when it opens its work directory.
const WORK_DIRECTORY_INFO: &str = "jtData/wdinfo";

pub struct CompilingRecipes {
    context: Arc<Context>,
    suite_root: String,
    jdk: String,
    job_key: Digest,
}

impl CompilingRecipes {
    /// `stamps` change whenever any of the job's sources does, or its compiler.
    pub fn open(context: &Arc<Context>, job: &Job, stamps: &impl Serialize) -> Self {
        let Job { build, suite_root, options, .. } = job;
        // Neither of these shows in a test's commands.
        let options = super::key(&JtregOptions {
            after: Vec::new(),
            conditions: Default::default(),
            ..options.clone()
        });
        let job_key =
            digest_of(&(env!("CARGO_PKG_VERSION"), &build.jdk, &build.jtreg, suite_root, stamps, options));
        Self { context: context.clone(), suite_root: suite_root.clone(), jdk: build.jdk.clone(), job_key }
    }

    /// The recipe and the classes are apart, since many more recipes are looked up than played at a time.
    fn keys(&self, test: &Test, shape: RecipeShape) -> [Digest; 2] {
        let depends_on_jvm = inputs::of(Path::new(&self.suite_root), test).is_none_or(|it| it.depends_on_jvm);
        let jvm = depends_on_jvm.then(|| stamp::of_jdk(Path::new(&self.jdk)));
        let test = (&test.name, &test.stamp, format!("{shape:?}"), jvm);
        ["recipe", "classes"].map(|part| digest_of(&(self.job_key, &test, part)))
    }

    /// `None` if the test must be captured.
    pub fn get(&self, test: &Test, shape: RecipeShape) -> Option<Result<Recipe, NotReplayable>> {
        let [recipe, classes] = self.keys(test, shape);
        let cache = &self.context.cache;
        cache.load(recipe).filter(|known: &Result<_, _>| known.is_err() || cache.classes.has(classes))
    }

    /// `None` also if the test has been edited, since a replay would compile what was not submitted.
    pub fn initial_classes(&self, test: &Test, shape: RecipeShape) -> Option<ClassFiles> {
        let [_, classes] = self.keys(test, shape);
        self.context.cache.load(classes).filter(|_| !has_changed(&self.suite_root, test))
    }

    /// `ended` is when jtreg wrote the test's result.
    pub fn keep(
        &self,
        capture: &Capture,
        shape: RecipeShape,
        directories: &ClassDirectories,
        ended: SystemTime,
    ) -> io::Result<()> {
        let ([recipe_key, classes_key], cache) = (self.keys(capture.test, shape), &self.context.cache);
        if self.get(capture.test, shape).is_some() && self.initial_classes(capture.test, shape).is_some() {
            return Ok(());
        }
        let recipe = capture.recipe_with_compilations(&directories.base);
        match &recipe {
            Err(NotReplayable::Incomplete) => return Ok(()),
            Err(_) => {}
            Ok(_) => match classes_at_start(capture, directories, ended)? {
                Some(classes) => _ = cache.save(classes_key, &classes),
                None => return Ok(()),
            },
        }
        cache.save(recipe_key, &recipe);
        Ok(())
    }
}

/// The files that the test had from the cache or from earlier tests. `None` if jtreg is removing some by now.
fn classes_at_start(
    capture: &Capture,
    directories: &ClassDirectories,
    ended: SystemTime,
) -> io::Result<Option<ClassFiles>> {
    let jtreg_started = Path::new(capture.work).join(WORK_DIRECTORY_INFO).metadata()?.modified()?;
    let test_started = ended - Duration::from_millis(capture.jtr.elapsed_millis().unwrap_or(0));
    let mut classes = ClassFiles::default();
    for entry in class_entries(directories) {
        let Ok((relative, entry)) = entry else { return Ok(None) };
        // No earlier test writes to this test's own directory, so the earlier and surer time serves for that.
        let start = if is_own(&relative) { jtreg_started } else { test_started };
        if entry.file_type().is_file() && entry.metadata()?.modified()? < start {
            classes.files.insert(relative, fs::read(entry.path())?);
        }
    }
    Ok(Some(classes))
}
