//! Gets a commit's JDK and tests, from those that are kept or else by making them.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;

use itertools::Itertools;
use jtfarm_model::Digest;

use crate::Result;
use crate::git::{ObjectId, Repository};
use crate::inputs::{Inputs, Layout};
use crate::kept::{Kept, KeptDirectory};
use crate::method::Method;
use crate::worktree::{BuildFailure, Worktree};

/// So many failures in a row may be the fault of what earlier builds have left, and not of the commits.
const FAILURES_BEFORE_CLEAN_BUILD: u32 = 4;

pub struct Builder {
    pub repository: Repository,
    pub layout: Layout,
    /// `None` if only the tests change.
    method: Option<Method>,
    kept: Kept,
    failures: Mutex<Failures>,
}

#[derive(Default)]
struct Failures {
    /// By the inputs of the build.
    known: HashMap<Digest, BuildFailure>,
    in_a_row: u32,
}

pub enum Prepared {
    Built(Built),
    Failed(BuildFailure),
}

pub struct Built {
    directory: KeptDirectory,
    pub effort: Effort,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effort {
    Kept,
    Incremental,
    First,
    /// It failed incrementally and not from scratch, so earlier failures say nothing of their commits.
    Clean,
}

impl Built {
    pub fn jdk(&self) -> PathBuf {
        self.directory.path.join("jdk")
    }

    pub fn test_image(&self) -> Option<PathBuf> {
        Some(self.directory.path.join("test-image")).filter(|it| it.is_dir())
    }
}

impl Builder {
    pub fn new(repository: Repository, layout: Layout, method: Option<Method>, kept: Kept) -> Self {
        Self { repository, layout, method, kept, failures: Mutex::default() }
    }

    pub fn builds(&self) -> bool {
        self.method.is_some()
    }

    pub fn inputs(&self, commits: &[ObjectId]) -> Result<Vec<Inputs>> {
        let mut inputs = self.layout.inputs(&self.repository, commits)?;
        let method = self.method.as_ref().map(|it| (it.configuration(), it.makes_test_image()));
        for Inputs { of_build, .. } in &mut inputs {
            *of_build = Digest::of(format!("{:?}", method.as_ref().map(|it| (it, &of_build))).as_bytes());
        }
        Ok(inputs)
    }

    pub fn is_kept(&self, inputs: &Inputs) -> bool {
        !self.builds() || self.kept.has(inputs.of_build)
    }

    /// Where the output of a build goes. It stays only if the build fails.
    pub fn log(&self, commit: &ObjectId) -> PathBuf {
        self.repository.home.join("logs").join(format!("{}.log", commit.short()))
    }

    /// A commit that `is_needed` is tried from scratch if no source file is blamed. `None` if there is nothing to build.
    pub fn jdk(
        &self,
        commit: &ObjectId,
        inputs: &Inputs,
        is_needed: bool,
        stop: &AtomicBool,
    ) -> Result<Option<Prepared>> {
        let Some(method) = &self.method else { return Ok(None) };
        let built = |directory, effort| Some(Prepared::Built(Built { directory, effort }));
        if let Some(directory) = self.kept.get(inputs.of_build) {
            return Ok(built(directory, Effort::Kept));
        }
        let worktree = Worktree::take(&self.repository, method, stop)?;
        let mut failures = self.failures.lock().expect("no build panics");
        if let Some(failure) = failures.known.get(&inputs.of_build) {
            return Ok(Some(Prepared::Failed(failure.clone())));
        }
        let (log, mut effort) =
            (self.log(commit), if worktree.is_new() { Effort::First } else { Effort::Incremental });
        let mut failure = worktree.build(commit, &log)?;
        let is_unexplained = failure.as_ref().is_some_and(|it| !it.is_in_source);
        let is_suspect = is_needed && is_unexplained || failures.in_a_row + 1 == FAILURES_BEFORE_CLEAN_BUILD;
        if failure.is_some() && effort == Effort::Incremental && is_suspect {
            worktree.clear();
            (failure, effort) = (worktree.build(commit, &log)?, Effort::Clean);
        }
        if let Some(failure) = failure {
            failures.in_a_row += 1;
            failures.known.insert(inputs.of_build, failure.clone());
            return Ok(Some(Prepared::Failed(failure)));
        }
        failures.in_a_row = 0;
        if effort == Effort::Clean {
            failures.known.clear();
        }
        let directory = self.kept.put(inputs.of_build, |directory| worktree.copy_outputs(directory))?;
        let _ = std::fs::remove_file(log);
        Ok(built(directory, effort))
    }

    /// A directory with the commit's suites and their libraries, at their places in the repository.
    pub fn tests(&self, commit: &ObjectId, inputs: &Inputs) -> Result<KeptDirectory> {
        if let Some(directory) = self.kept.get(inputs.of_tests) {
            return Ok(directory);
        }
        let trees = &self.layout.test_trees;
        let found = self.repository.read(trees.iter().map(|path| (commit, path.as_path())), false)?;
        let trees =
            trees.iter().zip(found).filter_map(|(path, found)| found.map(|_| path.clone())).collect_vec();
        self.kept.put(inputs.of_tests, |directory| self.repository.export(commit, &trees, directory))
    }

    /// Brings what is kept within its limit, now that less may be in use.
    pub fn trim(&self) -> Result<()> {
        self.kept.trim()
    }
}
