//! The matrix of a campaign: which tests run on which builds with which options.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{
    CellId, Digest, ExecutionMode, InvalidCondition, JtregOptions, MAX_TESTS_IN_AGENT, NotRun, Platform,
    Question, Rule, Variation,
};

/// The most cells that one campaign may have.
pub const MAX_CELLS: usize = 2_000_000;
/// The most combinations of build, suite and flags that one campaign may have.
pub const MAX_SETUPS: usize = 10_000;
/// jtreg accepts no others.
pub const TIMEOUT_FACTORS: std::ops::RangeInclusive<f32> = 0.1..=100.0;

/// The axis that says which arm of a comparison a cell is in.
pub const ARM: &str = "arm";
/// The axis on which a search varies its cells.
pub const TRIED: &str = "tried";

/// The cells are the tests of each setup's suite, setup by setup, less those that it omits.
///
/// Paths are absolute and as the submitter sees them. A worker looks each up in `mounts`, and takes
/// one that is not there as a path of its own machine.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub builds: Vec<Build>,
    pub suites: Vec<Suite>,
    pub setups: Vec<Setup>,
    pub mounts: Vec<Mount>,
    /// With one, a strategy decides which cells get runs, and may add setups.
    pub question: Option<Question>,
    /// The farm's rules when the question was asked. Its strategy takes each one's signatures for one failure.
    pub rules: Vec<Rule>,
    pub keep: crate::Keep,
}

/// A named JDK and the jtreg that tests it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Build {
    pub name: String,
    pub platform: Platform,
    /// `release`, `fastdebug` or `slowdebug`; empty if unknown.
    pub debug_level: String,
    pub jdk: String,
    /// Such as `21.0.1`; empty if unknown.
    pub version: String,
    /// The directory that holds `jtreg.jar`.
    pub jtreg: String,
    /// Changes whenever the JDK's files do; empty for a JDK that the submitter cannot see.
    pub stamp: String,
}

impl Build {
    /// `None` if its version is not known.
    pub fn feature(&self) -> Option<u32> {
        feature_of(&self.version)
    }
}

/// 17 for `17.0.2+8`, and 8 for `1.8.0_392-b08`.
pub fn feature_of(version: &str) -> Option<u32> {
    version.strip_prefix("1.").unwrap_or(version).split(|it: char| !it.is_ascii_digit()).next()?.parse().ok()
}

/// The selected tests under one `TEST.ROOT`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Suite {
    pub name: String,
    pub root: String,
    /// What the tests use outside `root`: libraries and the suite's probe.
    pub outside: Vec<String>,
    /// Changes whenever a source file in `root` or `outside` does.
    pub stamp: String,
    pub tests: Vec<Test>,
}

impl Suite {
    /// In the order of the names. One that the suite lacks is left out.
    pub fn named(&self, names: &[String]) -> impl Iterator<Item = &Test> {
        names.iter().filter_map(|name| self.tests.iter().find(|test| test.name == *name))
    }
}

/// What a worker must know of a test before jtreg has run it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Test {
    /// As jtreg names it: `java/lang/Foo.java#id0`.
    pub name: String,
    /// The `@requires` and `@modules` tags, to explain it if jtreg leaves the test out.
    pub requires: String,
    pub modules: String,
    /// The time limits of all its actions in seconds, before the timeout factor; 0 if unlimited.
    pub time_limit: u32,
    /// The distinct timeouts of the actions that run it, likewise, the shortest first. Builds are left out.
    pub timeouts: Vec<u32>,
    /// The suite's own limit for an action without `/timeout`, if it sets one.
    pub default_timeout: Option<u32>,
    /// The characters that are kept of each of its streams, if the suite says so.
    pub max_output_size: Option<u32>,
    /// It must not run beside another such test on one machine.
    pub exclusive: bool,
    /// It may delete classes that other tests in the same work directory use.
    pub cleans_shared_classes: bool,
    /// Changes whenever the test's own file does.
    pub stamp: String,
}

/// One jtreg command line, less its tests.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Setup {
    pub build: u32,
    pub suite: u32,
    /// The value that each axis has here, as the user wrote it.
    pub axes: BTreeMap<String, String>,
    pub options: JtregOptions,
    /// Indexes of the suite's tests that are no cells here, ascending.
    pub omitted: Vec<u32>,
    /// Cells that are known beforehand not to run.
    pub filtered: Vec<Filtered>,
    /// What follows from the flags that a search may add.
    #[serde(default)]
    pub flag_effects: Vec<FlagEffect>,
}

impl Setup {
    /// Whether a search has added it.
    pub fn is_added(&self) -> bool {
        self.axes.contains_key(TRIED)
    }

    pub fn filters(&self, test: u32) -> bool {
        self.filtered.iter().any(|group| group.tests.contains(&test))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Filtered {
    pub reason: NotRun,
    pub tests: Vec<u32>,
}

/// What `make test` changes when the JVM has all of `flags` and none of `unless`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FlagEffect {
    pub flags: Vec<String>,
    pub unless: Vec<String>,
    pub timeout_factor: Option<f32>,
    /// The tests in the problem list for these flags.
    pub filtered: Vec<Filtered>,
}

impl FlagEffect {
    pub fn applies_to(&self, options: &JtregOptions) -> bool {
        let has = |flag: &String| options.flags().any(|given| given == flag);
        self.flags.iter().all(has) && !self.unless.iter().any(has)
    }
}

/// Says that the submitter's `path` is `inner` within a bundle.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mount {
    pub path: String,
    pub bundle: Digest,
    pub inner: String,
}

/// One point of the matrix, as indexes into its plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cell {
    pub id: CellId,
    pub setup: u32,
    pub test: u32,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidPlan {
    #[error("the matrix has no cells")]
    Empty,
    #[error("the matrix has {0} cells and the limit is {MAX_CELLS}; select fewer tests or flag sets")]
    TooManyCells(usize),
    #[error(
        "the matrix has {0} combinations of build, suite and flags and the limit is {MAX_SETUPS}; \
         use fewer axes or values"
    )]
    TooManySetups(usize),
    #[error("setup {0} names a build, suite or test that the plan lacks, or omits tests out of order")]
    BadIndex(usize),
    #[error("a timeout factor must be from 0.1 to 100")]
    BadTimeoutFactor,
    #[error("`{0}` must be a relative path without `..`")]
    BadPath(String),
    #[error("`after={0}` must name another test of the same suite, as jtreg names it, and needs -agentvm")]
    BadPredecessor(String),
    #[error(transparent)]
    Condition(#[from] InvalidCondition),
    #[error("{0}")]
    Question(String),
}

impl Plan {
    pub fn cells(&self) -> impl Iterator<Item = Cell> {
        let pairs = self.setups.iter().zip(0..).flat_map(|(setup, index)| {
            (0..)
                .take(self.suite(setup).tests.len())
                .filter(|test| setup.omitted.binary_search(test).is_err())
                .map(move |test| (index, test))
        });
        pairs.zip(0..).map(|((setup, test), id)| Cell { id: CellId(id), setup, test })
    }

    pub fn cell(&self, id: CellId) -> Option<Cell> {
        let mut rest = id.0;
        for (setup, index) in self.setups.iter().zip(0..) {
            match rest.checked_sub((self.suite(setup).tests.len() - setup.omitted.len()) as u32) {
                Some(later) => rest = later,
                None => {
                    let test =
                        setup.omitted.iter().fold(rest, |test, &omitted| test + u32::from(omitted <= test));
                    return Some(Cell { id, setup: index, test });
                }
            }
        }
        None
    }

    pub fn setup(&self, cell: Cell) -> &Setup {
        &self.setups[cell.setup as usize]
    }

    pub fn build(&self, setup: &Setup) -> &Build {
        &self.builds[setup.build as usize]
    }

    /// The setup's options as its JDK gets them: the memory that it is to believe in has become a flag.
    pub fn options(&self, setup: &Setup) -> JtregOptions {
        let mut options = setup.options.clone();
        if let mib @ 1.. = std::mem::take(&mut options.conditions.memory_mib) {
            options.java_options.extend(crate::memory::flag(mib, self.build(setup), &setup.options));
        }
        options
    }

    pub fn suite(&self, setup: &Setup) -> &Suite {
        &self.suites[setup.suite as usize]
    }

    pub fn test(&self, cell: Cell) -> &Test {
        &self.suite(self.setup(cell)).tests[cell.test as usize]
    }

    /// Adds a setup whose one cell is `base` with the variation. Its index is returned.
    pub fn add_variation(&mut self, base: Cell, variation: &Variation) -> u32 {
        let mut setup = self.setup(base).clone();
        let is_hunt = matches!(self.question, Some(Question::Hunt(_)));
        // OpenJDK's probe fails on an `-X` flag that is given twice.
        let is_repeat = |flag: &String| {
            flag.starts_with("-X") && !flag.starts_with("-XX:") && setup.options.flags().any(|it| it == flag)
        };
        let flags: Vec<String> = variation.flags.iter().filter(|flag| !is_repeat(flag)).cloned().collect();
        // It fails on two heap limits as well, and the JVM would take only the later one.
        if flags.iter().any(|flag| flag.starts_with("-Xmx")) {
            setup.options.vm_options.retain(|flag| !flag.starts_with("-Xmx"));
            setup.options.java_options.retain(|flag| !flag.starts_with("-Xmx"));
        }
        setup.options.vary(&Variation { flags, ..variation.clone() });
        for effect in std::mem::take(&mut setup.flag_effects) {
            if effect.applies_to(&setup.options) {
                setup.options.timeout_factor = effect.timeout_factor.or(setup.options.timeout_factor);
                setup.filtered.extend(effect.filtered);
            } else {
                setup.flag_effects.push(effect);
            }
        }
        setup.options.seeds_stress |=
            is_hunt && setup.options.draws_stress_seed() && !self.setup(base).options.draws_stress_seed();
        setup.axes.insert(TRIED.to_owned(), variation.to_string());
        setup.omitted =
            (0..self.suite(&setup).tests.len() as u32).filter(|&test| test != base.test).collect();
        self.setups.push(setup);
        self.setups.len() as u32 - 1
    }

    /// The cells that are known not to run, by setup and test.
    pub fn filtered(&self) -> BTreeMap<(u32, u32), &NotRun> {
        let groups = self
            .setups
            .iter()
            .zip(0..)
            .flat_map(|(setup, index)| setup.filtered.iter().zip(std::iter::repeat(index)));
        groups
            .flat_map(|(group, setup)| group.tests.iter().map(move |&test| ((setup, test), &group.reason)))
            .collect()
    }

    /// Whether the setup's tests can run `after` those.
    pub(crate) fn check_predecessors(&self, setup: &Setup, after: &[String]) -> Result<(), InvalidPlan> {
        let is_omitted = |name: &String| {
            let index = self.suite(setup).tests.iter().position(|test| test.name == *name);
            index.is_some_and(|index| setup.omitted.binary_search(&(index as u32)).is_ok())
        };
        let can_have_any = setup.options.mode == ExecutionMode::AgentVm && after.len() <= MAX_TESTS_IN_AGENT;
        match after.iter().find(|name| !can_have_any || !is_omitted(name)) {
            Some(name) => Err(InvalidPlan::BadPredecessor(name.clone())),
            None => Ok(()),
        }
    }

    /// Every other method may assume that this has passed.
    pub fn validate(&self) -> Result<(), InvalidPlan> {
        if self.setups.len() > MAX_SETUPS {
            return Err(InvalidPlan::TooManySetups(self.setups.len()));
        }
        let mut cells = 0_usize;
        for (index, setup) in self.setups.iter().enumerate() {
            let tests =
                self.suites.get(setup.suite as usize).ok_or(InvalidPlan::BadIndex(index))?.tests.len();
            if setup.build as usize >= self.builds.len()
                || !setup.omitted.is_sorted_by(|a, b| a < b)
                || setup.omitted.last().is_some_and(|&last| last as usize >= tests)
            {
                return Err(InvalidPlan::BadIndex(index));
            }
            let later_factors = setup.flag_effects.iter().filter_map(|effect| effect.timeout_factor);
            if later_factors.chain(setup.options.timeout_factor).any(|it| !TIMEOUT_FACTORS.contains(&it)) {
                return Err(InvalidPlan::BadTimeoutFactor);
            }
            setup.options.conditions.validate()?;
            self.check_predecessors(setup, &setup.options.after)?;
            cells = cells.saturating_add(tests - setup.omitted.len());
        }
        let names = self.suites.iter().flat_map(|suite| &suite.tests).map(|test| &test.name);
        let mut relative = names.chain(self.mounts.iter().map(|mount| &mount.inner));
        if let Some(path) =
            relative.find(|path| path.starts_with('/') || path.split('/').any(|part| part == ".."))
        {
            return Err(InvalidPlan::BadPath(path.clone()));
        }
        match cells {
            0 => Err(InvalidPlan::Empty),
            1..=MAX_CELLS => self.question.iter().try_for_each(|question| question.validate(self, cells)),
            _ => Err(InvalidPlan::TooManyCells(cells)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plan(tests: usize, setups: Vec<Setup>) -> Plan {
        let suite = Suite { tests: vec![Test::default(); tests], ..Suite::default() };
        Plan { builds: vec![Build::default()], suites: vec![suite], setups, ..Plan::default() }
    }

    #[test]
    fn cells_are_numbered_without_the_omitted_ones() {
        let plan = plan(3, vec![Setup { omitted: vec![0, 2], ..Setup::default() }, Setup::default()]);
        let cells: Vec<_> = plan.cells().map(|cell| (cell.id.0, cell.setup, cell.test)).collect();
        assert_eq!(cells, [(0, 0, 1), (1, 1, 0), (2, 1, 1), (3, 1, 2)]);
        assert!((0..5).filter_map(|id| plan.cell(CellId(id))).eq(plan.cells()));
    }

    #[test]
    fn an_added_flag_brings_its_timeout_factor_and_problem_list() {
        let listed = Filtered { reason: NotRun::new(crate::NotRunKind::ProblemList, ""), tests: vec![1] };
        let flags = vec!["-Xcomp".to_owned()];
        let effect =
            FlagEffect { flags, unless: Vec::new(), timeout_factor: Some(10.0), filtered: vec![listed] };
        let options = JtregOptions { vm_options: vec!["-Xmx768m".to_owned()], ..JtregOptions::default() };
        let mut plan = plan(2, vec![Setup { options, flag_effects: vec![effect], ..Setup::default() }]);
        let mut vary = |test, flag: &str| {
            let variation = Variation { flags: vec![flag.to_owned()], ..Variation::default() };
            let index = plan.add_variation(Cell { id: CellId(test), setup: 0, test }, &variation);
            let setup = &plan.setups[index as usize];
            (setup.options.timeout_factor, setup.filters(test), setup.options.flags().count())
        };
        assert_eq!(vary(0, "-Xcomp"), (Some(10.0), false, 2));
        assert_eq!(vary(1, "-Xcomp"), (Some(10.0), true, 2));
        assert_eq!(vary(1, "-Xmx2g"), (None, false, 1));
    }

    #[test]
    fn plans_that_cannot_be_indexed_or_are_too_large_are_refused() {
        let check = |tests, setups| plan(tests, setups).validate();
        assert_eq!(check(0, vec![Setup::default()]), Err(InvalidPlan::Empty));
        assert_eq!(check(1, vec![Setup { build: 1, ..Setup::default() }]), Err(InvalidPlan::BadIndex(0)));
        assert_eq!(
            check(1, vec![Setup { omitted: vec![1], ..Setup::default() }]),
            Err(InvalidPlan::BadIndex(0))
        );
        assert_eq!(check(3000, vec![Setup::default(); 1000]), Err(InvalidPlan::TooManyCells(3_000_000)));
    }
}
