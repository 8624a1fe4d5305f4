//! The commits between the two ends that the user has named.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use jtfarm_bisect::{Commit, Direction, History, Search, Suspicion};
use jtfarm_model::text::printable;
use jtfarm_revisions::ObjectId;

use crate::arguments::RangeArguments;
use crate::plan::revisions::{Revision, Revisions};
use crate::{plan, view};

pub struct Range {
    pub direction: Direction,
    /// The old end first and the new end last.
    pub commits: Vec<Revision>,
    graph: Vec<Commit>,
    /// Whose tests all commits run, unless each runs its own.
    tests: Option<Revision>,
}

impl Range {
    pub fn read(good_name: &str, arguments: &RangeArguments, revisions: &Revisions) -> Result<Self> {
        let (repository, bad_name) =
            (&revisions.builder.repository, arguments.bad.as_deref().unwrap_or("HEAD"));
        let (good, bad) = (repository.resolve(good_name)?, repository.resolve(bad_name)?);
        ensure!(
            good != bad,
            "{good_name} and {bad_name} are the same commit; name one where the test fails with --bad"
        );
        let base = repository.merge_base(&good, &bad).with_context(|| {
            format!("{good_name} and {bad_name} have no history in common; if this clone is shallow, run `git fetch --unshallow`")
        })?;
        let (direction, new) =
            if base == bad { (Direction::Fix, &good) } else { (Direction::Regression, &bad) };
        if base != good && base != bad {
            let base = base.short();
            view::note(&printable(&format!(
                "{good_name} is on another branch, so the good end is {base}, where the two part."
            )));
        }
        let listed = repository.range(&base, new, arguments.first_parent)?;
        let ids = [&base].into_iter().chain(listed.iter().map(|it| &it.id)).cloned().collect_vec();
        let inputs = revisions.builder.inputs(&ids)?;
        let places: HashMap<&ObjectId, usize> = ids.iter().zip(0..).collect();

        let bad_end = if direction == Direction::Fix { 0 } else { ids.len() - 1 };
        let tests = match &arguments.tests_from {
            Some(name) => Some(revisions.find(name)?),
            None if inputs[bad_end].has_test_files => None,
            None => {
                view::note(&printable(&format!(
                    "{bad_name} lacks the test, so every commit runs the one in your working tree."
                )));
                Some(revisions.working_tree_with_tests()?)
            }
        };
        if let Some(tests) = &tests {
            ensure!(
                tests.inputs.has_test_files,
                "{} lacks the test; give --tests-from a revision that has it",
                tests.name
            );
        }

        let touching = (!arguments.paths.is_empty())
            .then(|| {
                anyhow::Ok(repository.touching(
                    [&base, new],
                    arguments.first_parent,
                    &arguments.paths,
                    &plan::here()?,
                )?)
            })
            .transpose()?;
        ensure!(
            touching.as_ref().is_none_or(|commits| !commits.is_empty()),
            "no commit of the range changes {}; check the path, or leave out --path",
            arguments.paths.join(" or ")
        );
        let experiment =
            |commit: usize| (inputs[commit].of_build, tests.is_none().then_some(inputs[commit].of_tests));
        ensure!(
            experiment(0) != experiment(ids.len() - 1),
            "{good_name} and {bad_name} have the same JDK and test, so no commit between them can be the cause"
        );
        let mut graph = vec![Commit { parents: Vec::new(), suspicion: Suspicion::None }];
        for commit in &listed {
            let parents = commit.parents.iter().filter_map(|id| places.get(id).copied()).collect_vec();
            let suspicion = if parents.iter().any(|&parent| experiment(parent) == experiment(graph.len())) {
                Suspicion::None
            } else if touching.as_ref().is_some_and(|touching| !touching.contains(&commit.id)) {
                Suspicion::Unlikely
            } else {
                Suspicion::Normal
            };
            graph.push(Commit { parents, suspicion });
        }
        let commits = ids.into_iter().zip(inputs).map(|(id, inputs)| Revision {
            name: id.short().to_owned(),
            id,
            inputs,
        });
        Ok(Self { direction, commits: commits.collect(), graph, tests })
    }

    pub fn goal(&self) -> &'static str {
        match self.direction {
            Direction::Regression => "Looking for the first bad commit",
            Direction::Fix => "Looking for the fix",
        }
    }

    /// The revisions that give a commit its JDK and its tests.
    pub fn sources(&self, commit: usize) -> [&Revision; 2] {
        [&self.commits[commit], self.tests.as_ref().unwrap_or(&self.commits[commit])]
    }

    pub fn has_test(&self, commit: usize) -> bool {
        self.sources(commit)[1].inputs.has_test_files
    }

    /// The commits whose JDK is at hand.
    pub fn kept(&self, revisions: &Revisions) -> Vec<usize> {
        self.commits.iter().positions(|commit| revisions.builder.is_kept(&commit.inputs)).collect()
    }

    pub fn search(&self, rate: Option<f64>, revisions: &Revisions) -> Search {
        let absent = (0..self.commits.len()).filter(|&commit| !self.has_test(commit));
        let mut search = Search::new(History::new(&self.graph, self.direction), rate, absent);
        search.set_kept(self.kept(revisions));
        search
    }
}
