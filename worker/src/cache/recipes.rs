//! Recipes on disk, named by what decides a test's commands.
//!
//! The JDK's binaries and the test's code are no part of that, and neither are most flags: the first recipe
//! that is captured for a test serves other flags by derivation. Where that fails, the other flags get a
//! recipe of their own.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::{fs, io};

use jtfarm_bundle::stamp;
use jtfarm_jtreg::derivation::{Variables, derive, fixed_options, inputs};
use jtfarm_jtreg::invocation::RecipeShape;
use jtfarm_jtreg::recipe::{NotReplayable, Recipe};
use jtfarm_jtreg::requires::system_modules;
use jtfarm_model::{Job, OptionName, Test};
use serde::{Deserialize, Serialize};

use super::shared_recipes::SharedRecipes;
use super::{Cache, key, lock, read, touch, write};

type Outcome = Result<Recipe, NotReplayable>;

/// The recipes of one job.
pub struct Recipes {
    directory: PathBuf,
    job: Job,
    shared: Option<SharedRecipes>,
    variables: Variables,
    /// Of all that the job decides, less its variables.
    job_key: String,
    /// By test, as it was first seen. `None` for one that has been edited since the campaign began.
    test_keys: Mutex<HashMap<String, Option<String>>>,
}

/// The recipe from which those for other variables are derived.
#[derive(Serialize, Deserialize)]
pub struct Original {
    variables: Variables,
    pub outcome: Outcome,
}

impl Recipes {
    pub fn open(cache: &Cache, job: &Job, shared: Option<SharedRecipes>) -> io::Result<Self> {
        let Job { build, suite_root, options, .. } = job;
        // jtreg leaves out of a path what does not exist.
        let appended = options.values(OptionName::ClassPathAppend).flat_map(|paths| paths.split(':'));
        let existing: Vec<&str> = appended.filter(|path| Path::new(path).exists()).collect();
        let jdk = (&build.jdk, build.feature(), system_modules(Path::new(&build.jdk)));
        let jtreg = (&build.jtreg, stamp::of_files([&build.jtreg], |_| true));
        Ok(Self {
            directory: cache.directory("recipes")?,
            job: job.clone(),
            shared,
            variables: Variables::of(options),
            job_key: key(&(
                env!("CARGO_PKG_VERSION"),
                jdk,
                jtreg,
                suite_root,
                fixed_options(options),
                existing,
            )),
            test_keys: Mutex::default(),
        })
    }

    /// `None` if the test must be captured.
    pub fn get(&self, test: &Test, shape: RecipeShape) -> Option<Outcome> {
        let (original, own) = self.files(&self.test_key(test)?, shape);
        if let Some(outcome) = read(&own) {
            touch(&own);
            return Some(outcome);
        }
        let Original { variables, outcome } =
            read(&original).or_else(|| self.fetch(test, shape, &original))?;
        touch(&original);
        match outcome {
            _ if variables == self.variables => Some(outcome),
            Ok(recipe) => derive(&recipe, &variables, &self.variables).map(Ok),
            Err(reason) => Some(Err(reason)),
        }
    }

    /// Keeps what a run under jtreg has shown. That outweighs what was derived.
    pub fn keep(&self, test: &Test, shape: RecipeShape, outcome: &Outcome) -> io::Result<()> {
        let known = self.get(test, shape);
        if *outcome == Err(NotReplayable::Incomplete) {
            return Ok(());
        }
        if known.as_ref() == Some(outcome) {
            tracing::debug!(
                test = test.name,
                is_replayable = outcome.is_ok(),
                "jtreg's commands are the cached ones"
            );
            return Ok(());
        }
        // If a file has been edited meanwhile, there is no telling which version jtreg read.
        let Some(test_key) = self.test_key(test).filter(|key| self.current_key(test).as_ref() == Some(key))
        else {
            return Ok(());
        };
        if known.is_some() {
            tracing::warn!(
                test = test.name,
                "jtreg's commands differ from the cached ones, and replace them"
            );
        }
        let (original, own) = self.files(&test_key, shape);
        let may_come_of_flags = matches!(outcome, Err(NotReplayable::Ambiguous | NotReplayable::TiedToRun));
        if known.is_some() || may_come_of_flags || read::<Original>(&original).is_some() {
            write(&own, outcome)
        } else {
            let captured = Original { variables: self.variables.clone(), outcome: outcome.clone() };
            self.shared.iter().for_each(|shared| shared.send(test, shape, &captured));
            write(&original, &captured)
        }
    }

    /// Gets another worker's original, and keeps it in `file`.
    fn fetch(&self, test: &Test, shape: RecipeShape, file: &Path) -> Option<Original> {
        let original = self.shared.as_ref()?.fetch(test, shape)?;
        write(file, &original).ok().map(|()| original)
    }

    /// Where the original is, and the recipe for this job's variables alone.
    fn files(&self, test_key: &str, shape: RecipeShape) -> (PathBuf, PathBuf) {
        let original = key(&(&self.job_key, test_key, format!("{shape:?}")));
        let own = key(&(&original, &self.variables));
        (self.directory.join(original), self.directory.join(own))
    }

    fn test_key(&self, test: &Test) -> Option<String> {
        let keys = || lock(&self.test_keys);
        if let Some(known) = keys().get(&test.name) {
            return known.clone();
        }
        let current = self.current_key(test);
        keys().entry(test.name.clone()).or_insert(current).clone()
    }

    fn current_key(&self, test: &Test) -> Option<String> {
        let inputs = inputs::of(Path::new(&self.job.suite_root), test)?;
        let files: Vec<_> = inputs.files.iter().map(|file| (file, fs::read(file).ok())).collect();
        let modules = stamp::of_sources(&inputs.modules);
        let jvm =
            inputs.depends_on_jvm.then(|| (stamp::of_jdk(Path::new(&self.job.build.jdk)), &self.job.options));
        Some(key(&(&test.name, &inputs.tags, &inputs.directories, files, modules, jvm)))
    }
}
