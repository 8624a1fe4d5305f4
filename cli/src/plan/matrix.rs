//! Multiplies builds, suites and flags into the setups of a plan.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use itertools::Itertools;
use jtfarm_bundle::stamp;
use jtfarm_jtreg::command_line::CommandLine;
use jtfarm_jtreg::environment::travelling_variables;
use jtfarm_jtreg::filter::{Filter, ProblemLists};
use jtfarm_jtreg::preset::{MakeTest, native_path};
use jtfarm_jtreg::selection::{SelectedSuite, select};
use jtfarm_model::{
    ExecutionMode, Filtered, InvalidPlan, JtregOptions, MAX_CELLS, MAX_SETUPS, NotRun, OptionName, Plan,
    Setup, Suite,
};
use jtfarm_proto::MAX_MESSAGE_BYTES;

use super::axes::{Axes, Combination};
use super::builds::{Candidate, text};
use super::exclusions::{self, Exclusion};
use crate::arguments::Preset;

pub struct Matrix {
    pub candidates: Vec<Candidate>,
    pub axes: Axes,
    pub exclusions: Vec<Exclusion>,
    /// Not if the command line has narrowed what the file's exclusions were written for.
    pub checks_exclusions: bool,
    pub command_line: CommandLine,
    /// Where relative test names start, for a build without a test tree of its own.
    pub test_directory: PathBuf,
    pub preset: Option<Preset>,
    pub slots: u32,
    pub is_remote: bool,
}

pub fn suite_stamp(suite: &Suite) -> String {
    stamp::of_sources(suite.outside.iter().chain([&suite.root]))
}

/// This process's environment.
pub fn variables() -> impl Iterator<Item = (String, String)> {
    std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
}

impl Matrix {
    pub fn expand(&self) -> Result<Plan> {
        let mut plan = Plan {
            builds: self.candidates.iter().map(|candidate| candidate.build.clone()).collect(),
            ..Plan::default()
        };
        let mut selected: Vec<SelectedSuite> = Vec::new();
        let mut suites_of_tree: BTreeMap<&Option<PathBuf>, Vec<usize>> = BTreeMap::new();
        for candidate in &self.candidates {
            let Entry::Vacant(entry) = suites_of_tree.entry(&candidate.test_tree) else { continue };
            let own = candidate.test_tree.iter().flat_map(|tree| [tree.clone(), tree.join("test")]);
            let found =
                select(&self.command_line.tests, &own.chain([self.test_directory.clone()]).collect_vec())?;
            entry.insert((selected.len()..selected.len() + found.len()).collect());
            selected.extend(found);
        }
        let pairs = self.candidates.iter().zip(0..).flat_map(|(candidate, build)| {
            suites_of_tree[&candidate.test_tree].iter().map(move |&suite| (build, suite))
        });
        let pairs: Vec<(u32, usize)> = pairs.collect();
        self.check(&pairs, &selected)?;

        let combinations = self.axes.combinations();
        let tests_by_exclusion = |suite: &SelectedSuite| {
            let tests = suite.tests.keys().map(String::as_str).collect_vec();
            self.exclusions.iter().map(|exclusion| exclusion.tests(&tests)).collect_vec()
        };
        let excluded_tests = selected.iter().map(tests_by_exclusion).collect_vec();
        let mut lists = ProblemLists::default();
        for (build, index) in pairs {
            let (candidate, suite) = (&self.candidates[build as usize], &selected[index]);
            let preset = self.preset.map(|Preset::MakeTest| {
                let boot_jdk = candidate.boot_jdk.as_deref().filter(|_| !self.is_remote);
                MakeTest::new(&suite.files, candidate.test_image.as_deref(), boot_jdk, self.slots)
            });
            let name = suite.files.name();
            // Two axes can come to the same flags, and that is one cell.
            let mut seen = BTreeSet::new();
            for combination in &combinations {
                let mut is_omitted = vec![false; suite.tests.len()];
                for (exclusion, ranges) in self.exclusions.iter().zip(&excluded_tests[index]) {
                    if exclusion.matches(&candidate.build, &name, combination) {
                        ranges.iter().for_each(|range| is_omitted[range.clone()].fill(true));
                    }
                }
                let omitted = is_omitted.into_iter().positions(|it| it).map(|test| test as u32).collect_vec();
                if omitted.len() == suite.tests.len() || !seen.insert(&combination.variation) {
                    continue;
                }
                let options = self.options(candidate, suite, combination, preset.as_ref())?;
                let filter = Filter::new(&options, candidate.build.platform, suite, &mut lists)?;
                let mut filtered: BTreeMap<NotRun, Vec<u32>> = BTreeMap::new();
                for (reason, test) in suite
                    .tests
                    .values()
                    .zip(0..)
                    .filter_map(|(test, index)| Some((filter.rejects(test)?, index)))
                {
                    filtered.entry(reason).or_default().push(test);
                }
                let filtered =
                    filtered.into_iter().map(|(reason, tests)| Filtered { reason, tests }).collect();
                plan.setups.push(Setup {
                    build,
                    suite: index as u32,
                    axes: combination.labels.clone(),
                    options,
                    omitted,
                    filtered,
                    flag_effects: Vec::new(),
                });
            }
        }
        for suite in selected {
            let mut suite = Suite {
                name: suite.files.name(),
                root: text(&suite.files.root)?,
                outside: suite.outside.iter().map(|path| text(path)).try_collect()?,
                stamp: String::new(),
                tests: suite.tests.into_values().map(|selected| selected.test).collect(),
            };
            // On a remote farm the bundle's digest says what the sources are.
            if !self.is_remote {
                suite.stamp = suite_stamp(&suite);
            }
            plan.suites.push(suite);
        }
        plan.validate()?;
        Ok(plan)
    }

    /// Limits are applied before exclusions, so that a huge matrix is refused without being built.
    fn check(&self, pairs: &[(u32, usize)], suites: &[SelectedSuite]) -> Result<()> {
        let setups = pairs.len().saturating_mul(self.axes.count());
        ensure!(setups <= MAX_SETUPS, InvalidPlan::TooManySetups(setups));
        let cells = pairs
            .iter()
            .map(|&(_, suite)| suites[suite].tests.len())
            .sum::<usize>()
            .saturating_mul(self.axes.count());
        ensure!(cells <= MAX_CELLS, InvalidPlan::TooManyCells(cells));
        // Every setup has a copy of the options, and the whole plan is sent as one message.
        let bytes = serde_json::to_vec(&self.command_line.options)?.len() + self.axes.mean_bytes();
        ensure!(
            setups.saturating_mul(bytes) <= MAX_MESSAGE_BYTES,
            "{setups} combinations with {bytes} bytes of flags and options each are over the limit of {} MiB; \
             put flags that do not vary in a file, and name it with -XX:VMOptionsFile",
            MAX_MESSAGE_BYTES >> 20
        );
        if self.checks_exclusions && !self.exclusions.is_empty() {
            let builds = self.candidates.iter().map(|candidate| &candidate.build).collect_vec();
            let names = suites.iter().map(|suite| suite.files.name()).collect_vec();
            let tests =
                suites.iter().flat_map(|suite| suite.tests.keys()).map(String::as_str).sorted().collect_vec();
            exclusions::check(&self.exclusions, &self.axes, &builds, &names, &tests)?;
        }
        Ok(())
    }

    fn options(
        &self,
        candidate: &Candidate,
        suite: &SelectedSuite,
        combination: &Combination,
        preset: Option<&MakeTest>,
    ) -> Result<JtregOptions> {
        let mut options = self.command_line.options.clone();
        let mode = self.command_line.mode.or(preset.map(|_| ExecutionMode::AgentVm));
        options.mode = mode.or(suite.files.default_mode()).unwrap_or_default();
        options.vary(&combination.variation);
        options.timeout_factor = candidate.timeout_factor.or(options.timeout_factor);
        let native = candidate.test_image.as_deref().and_then(|image| native_path(image, &suite.files));
        for (name, path) in
            [(OptionName::NativePath, native), (OptionName::CompileJdk, candidate.compile_jdk.clone())]
        {
            if let Some(path) = path.filter(|_| !options.has(name.clone())) {
                options.other.push(name.with(text(&path)?));
            }
        }
        let jdk = &candidate.build.jdk;
        ensure!(
            candidate.has_compiler || options.has(OptionName::CompileJdk),
            "{jdk} has no bin/javac; install a whole JDK, or name one with -compilejdk:"
        );
        ensure!(
            self.is_remote || !candidate.is_on_worker,
            "`worker:{jdk}` is for a shared farm; name it with --coordinator"
        );
        let is_old = candidate.build.feature().is_some_and(|version| version < 11);
        ensure!(
            options.recording.is_none() || !is_old,
            "--jfr needs JDK 11 or later; for {jdk}, start a recording with --flags"
        );
        if let Some(preset) = preset {
            preset.apply(&mut options);
        }
        options.environment = travelling_variables(&options, variables(), !self.is_remote);
        Ok(options)
    }
}
