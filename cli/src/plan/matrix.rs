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
use jtfarm_jtreg::preset::{Keywords, MakeTest, TELLING_FLAGS, add_from_test_image};
use jtfarm_jtreg::selection::{SelectedSuite, select_sets};
use jtfarm_model::{
    ExecutionMode, Filtered, FlagEffect, InvalidPlan, JtregOptions, MAX_CELLS, MAX_SETUPS, NotRun,
    OptionName, Plan, Setup, Suite,
};
use jtfarm_proto::MAX_MESSAGE_BYTES;

use super::aot::AotCaches;
use super::axes::{Axes, Combination};
use super::builds::{Candidate, text};
use super::exclusions::{self, Exclusion};
use super::last_status;
use super::make_test::NamedTests;
use crate::arguments::Common;

pub struct Matrix<'a> {
    pub candidates: Vec<Candidate>,
    pub axes: Axes,
    pub exclusions: Vec<Exclusion>,
    /// Not if the command line has narrowed what the file's exclusions were written for.
    pub checks_exclusions: bool,
    pub command_line: CommandLine,
    pub tests: NamedTests,
    /// Where relative test names start, for a build without a test tree of its own.
    pub test_directory: PathBuf,
    /// Only with the preset.
    pub keywords: Option<Keywords>,
    pub aot: Option<AotCaches>,
    pub flags_may_be_added: bool,
    pub slots: u32,
    pub common: &'a Common,
}

/// The indexes of a build and a suite.
type Pair = (u32, usize);

pub fn suite_stamp(suite: &Suite) -> String {
    stamp::of_sources(suite.outside.iter().chain([&suite.root]))
}

/// This process's environment.
pub fn variables() -> impl Iterator<Item = (String, String)> {
    std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
}

impl Matrix<'_> {
    pub fn expand(&self) -> Result<Plan> {
        let mut plan = Plan {
            builds: self.candidates.iter().map(|candidate| candidate.build.clone()).collect(),
            ..Plan::default()
        };
        let (selected, pairs) = self.select()?;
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
            let preset =
                self.keywords.as_ref().map(|it| MakeTest::new(&suite.files, &candidate.spec, it, self.slots));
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
                let filtered = filtered(&options, candidate, suite, &mut lists)?;
                let flag_effects = match preset.as_ref().filter(|_| self.flags_may_be_added) {
                    Some(preset) => self.flag_effects(preset, &options, candidate, suite, &mut lists)?,
                    None => Vec::new(),
                };
                plan.setups.push(Setup {
                    build,
                    suite: index as u32,
                    axes: combination.labels.clone(),
                    options,
                    omitted,
                    filtered,
                    flag_effects,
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
            if !self.is_remote() {
                suite.stamp = suite_stamp(&suite);
            }
            plan.suites.push(suite);
        }
        super::predecessors::add(&mut plan, &[])?;
        plan.validate()?;
        Ok(plan)
    }

    fn is_remote(&self) -> bool {
        self.common.remote().is_some()
    }

    /// The suites of all test trees, and the indexes of each build and suite that go together.
    fn select(&self) -> Result<(Vec<SelectedSuite>, Vec<Pair>)> {
        let mut selected: Vec<SelectedSuite> = Vec::new();
        let mut suites_of_tree: BTreeMap<&Option<PathBuf>, Vec<usize>> = BTreeMap::new();
        for candidate in &self.candidates {
            let Entry::Vacant(entry) = suites_of_tree.entry(&candidate.test_tree) else { continue };
            let own = candidate.test_tree.iter().flat_map(|tree| [tree.clone(), tree.join("test")]);
            let bases = own.chain([self.test_directory.clone()]).chain(self.tests.top.clone()).collect_vec();
            let found = select_sets(self.tests.sets.iter().map(Vec::as_slice), &bases)?;
            entry.insert((selected.len()..selected.len() + found.len()).collect());
            selected.extend(found);
        }
        let CommandLine { statuses, output, .. } = &self.command_line;
        if !statuses.is_empty() {
            last_status::narrow(&mut selected, statuses, output.work_directory.as_deref(), self.common)?;
        }
        if let Some(keywords) = &self.keywords {
            keywords.check_problem_lists(
                &selected.iter().map(|suite| suite.files.root.as_path()).collect_vec(),
            )?;
        }
        let pairs = self.candidates.iter().zip(0..).flat_map(|(candidate, build)| {
            suites_of_tree[&candidate.test_tree].iter().map(move |&suite| (build, suite))
        });
        Ok((selected, pairs.collect()))
    }

    /// What the preset would have added to `options`, had the flags that a search adds been there from the start.
    fn flag_effects(
        &self,
        preset: &MakeTest,
        options: &JtregOptions,
        candidate: &Candidate,
        suite: &SelectedSuite,
        lists: &mut ProblemLists,
    ) -> Result<Vec<FlagEffect>> {
        let has_own_factor = candidate.timeout_factor.or(self.command_line.options.timeout_factor).is_some();
        let mut effects = Vec::new();
        for (flags, unless) in TELLING_FLAGS {
            let [flags, unless] =
                [flags, unless].map(|flags| flags.iter().map(|&it| it.to_owned()).collect_vec());
            let all = options.flags().chain(&flags).cloned().collect_vec();
            let mut excluding = JtregOptions::default();
            // Whoever runs the listed tests wants none left out for being listed.
            if !options.has(OptionName::Match) {
                excluding.other.extend(
                    preset.lists_for(&all).iter().map(|list| OptionName::Exclude.with(list.display())),
                );
            }
            let factor = Some(preset.timeout_factor(&all));
            let effect = FlagEffect {
                flags,
                unless,
                timeout_factor: factor.filter(|_| !has_own_factor && factor != options.timeout_factor),
                filtered: filtered(&excluding, candidate, suite, lists)?,
            };
            if !effect.applies_to(options) && (effect.timeout_factor.is_some() || !effect.filtered.is_empty())
            {
                effects.push(effect);
            }
        }
        Ok(effects)
    }

    /// Limits are applied before exclusions, so that a huge matrix is refused without being built.
    fn check(&self, pairs: &[Pair], suites: &[SelectedSuite]) -> Result<()> {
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
        add_from_test_image(&mut options, &candidate.spec, &suite.files)?;
        if let Some(path) = candidate.compile_jdk.as_ref().filter(|_| !options.has(OptionName::CompileJdk)) {
            options.other.push(OptionName::CompileJdk.with(text(path)?));
        }
        let jdk = &candidate.build.jdk;
        ensure!(
            candidate.has_compiler || options.has(OptionName::CompileJdk),
            "{jdk} has no bin/javac; install a whole JDK, or name one with -compilejdk:"
        );
        ensure!(
            self.is_remote() || !candidate.is_on_worker,
            "`worker:{jdk}` is for a shared farm; name it with --coordinator"
        );
        let is_old = candidate.build.feature().is_some_and(|version| version < 11);
        ensure!(
            options.recording.is_none() || !is_old,
            "--jfr needs JDK 11 or later; for {jdk}, start a recording with --flags"
        );
        if let (Some(aot), Some(keywords)) = (&self.aot, &self.keywords) {
            let trainer = candidate.spec.in_test_image("setup_aot/TestSetupAOT.jar", "AOT_JDK")?;
            let flags = keywords.vm_options.iter().chain(options.flags()).cloned().collect_vec();
            let cache = aot.get(&candidate.build, &trainer, &flags)?;
            options.vm_options.push(format!("-XX:AOTCache={}", text(&cache)?));
        }
        if let Some(preset) = preset {
            preset.apply(&mut options)?;
        }
        let pasted_java = self.command_line.program.as_ref().and_then(|program| program.java.as_ref());
        let harness =
            pasted_java.or(preset.and(candidate.spec.jtreg_jdk.as_ref())).filter(|_| !self.is_remote());
        let mut environment = travelling_variables(&options, variables(), !self.is_remote());
        if let Some(java) = harness {
            environment.insert("JTREG_JAVA".to_owned(), text(java)?);
        }
        environment.append(&mut options.environment);
        Ok(JtregOptions { environment, ..options })
    }
}

/// The tests of the suite that these options leave out, by reason.
fn filtered(
    options: &JtregOptions,
    candidate: &Candidate,
    suite: &SelectedSuite,
    lists: &mut ProblemLists,
) -> Result<Vec<Filtered>> {
    let filter = Filter::new(options, candidate.build.platform, suite, lists)?;
    let mut by_reason: BTreeMap<NotRun, Vec<u32>> = BTreeMap::new();
    for (test, index) in suite.tests.values().zip(0..) {
        if let Some(reason) = filter.rejects(test) {
            by_reason.entry(reason).or_default().push(index);
        }
    }
    Ok(by_reason.into_iter().map(|(reason, tests)| Filtered { reason, tests }).collect())
}
