//! Recipes that pass from one worker of a farm to the others, which then need neither jtreg nor javac.
//!
//! Only a suite that was sent as a bundle is the same on all of them. Its path names its content, and differs
//! between workers only in the directory of all bundles.

use std::collections::HashSet;
use std::path::Path;
use std::sync::{Arc, Mutex};

use jtfarm_bundle::sealed::Sealed;
use jtfarm_jtreg::derivation::{fixed_options, inputs};
use jtfarm_jtreg::environment::is_harmless_variable;
use jtfarm_jtreg::invocation::RecipeShape;
use jtfarm_model::{Digest, Job, Test};

use super::recipes::Original;
use super::{digest_of, lock};
use crate::context::Context;

/// Stands for a worker's directory of bundles. A path with these characters is not used for one.
const BUNDLES: &str = "<<bundles>>";

pub struct SharedRecipes {
    context: Arc<Context>,
    suite_root: String,
    bundles: String,
    job_key: Digest,
    /// The coordinator is asked only once for each.
    asked: Mutex<HashSet<Digest>>,
}

impl SharedRecipes {
    /// `toolchain` covers the content of jtreg and of the JDK's modules, which need not be bundles.
    pub fn open(context: &Arc<Context>, job: &Job, toolchain: Digest) -> Option<Self> {
        let Job { build, suite_root, options, .. } = job;
        // A recipe holds the test's environment, and the coordinator would keep it after the campaign is deleted.
        if !options.environment.keys().all(|name| is_harmless_variable(name)) {
            return None;
        }
        let bundles = context.workspace.bundles().display().to_string();
        let paths =
            serde_json::to_string(&(&build.jdk, &build.jtreg, suite_root, fixed_options(options))).ok()?;
        Path::new(suite_root).starts_with(&bundles).then(|| Self {
            context: context.clone(),
            suite_root: suite_root.clone(),
            job_key: digest_of(&("recipe", toolchain, paths.replace(&bundles, BUNDLES))),
            bundles,
            asked: Mutex::default(),
        })
    }

    /// `None` if the test's commands hold properties of the JVM, which may differ from machine to machine.
    fn key(&self, test: &Test, shape: RecipeShape) -> Option<Digest> {
        let inputs = inputs::of(Path::new(&self.suite_root), test)?;
        (!inputs.depends_on_jvm).then(|| digest_of(&(self.job_key, &test.name, format!("{shape:?}"))))
    }

    /// This blocks.
    pub fn fetch(&self, test: &Test, shape: RecipeShape) -> Option<Original> {
        let key = self.key(test, shape).filter(|&key| lock(&self.asked).insert(key))?;
        let shared = serde_json::from_slice(&self.context.cache.farm.get(key)?.content()?).ok()?;
        moved(&shared, BUNDLES, &self.bundles)
    }

    /// This blocks.
    pub fn send(&self, test: &Test, shape: RecipeShape, original: &Original) {
        let portable = moved(original, &self.bundles, BUNDLES).and_then(|it| serde_json::to_vec(&it).ok());
        if let Some((key, json)) = self.key(test, shape).zip(portable) {
            self.context.cache.farm.put(key, Sealed::new(key, &json));
        }
    }
}

/// The same with another directory of bundles. Both are plain paths, which JSON writes as they are.
fn moved(original: &Original, from: &str, to: &str) -> Option<Original> {
    let mut moved: Original =
        serde_json::from_str(&serde_json::to_string(original).ok()?.replace(from, to)).ok()?;
    for bytes in moved.outcome.iter_mut().flat_map(|recipe| recipe.agent_files.values_mut()) {
        if let Ok(text) = str::from_utf8(bytes) {
            *bytes = text.replace(from, to).into_bytes();
        }
    }
    Some(moved)
}
