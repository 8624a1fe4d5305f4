//! How a run ended, and counts of that.

use std::iter::Sum;
use std::ops::{AddAssign, Index, IndexMut};

use serde::{Deserialize, Serialize};
use strum::{Display, VariantArray};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "lowercase")]
pub enum Outcome {
    Passed,
    Failed,
    Crashed,
    #[strum(serialize = "timed out")]
    TimedOut,
    Skipped,
    /// The machine was at fault. Another run takes this one's place.
    #[strum(serialize = "host fault")]
    HostFault,
    /// It failed only because a second copy of the test ran beside it, which jtreg would not have
    /// allowed. Another run takes this one's place.
    Collision,
}

impl Outcome {
    pub fn is_failure(self) -> bool {
        matches!(self, Self::Failed | Self::Crashed | Self::TimedOut)
    }

    /// Whether a run with this outcome is one of the runs that were asked for. This is the one place
    /// that says so.
    pub fn is_counted(self, way: Way, replays_set_aside: bool) -> bool {
        !matches!(self, Self::HostFault | Self::Collision) && way.is_trusted(replays_set_aside)
    }
}

/// How a run was executed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, Display, VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Way {
    Jtreg,
    /// Without jtreg, in JVMs that no other test has used.
    Replay,
    /// A replay in an agent JVM that other tests of the same pass had used.
    SharedAgent,
}

/// A run's place among the tests that one agent JVM ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AgentTurn {
    /// Tells the agents of one pass apart.
    pub agent: u32,
    /// How many tests had used the agent before.
    pub turn: u32,
}

impl Way {
    /// jtreg's own runs always are. The others are not, once they have been found to differ from those.
    pub fn is_trusted(self, replays_set_aside: bool) -> bool {
        self == Self::Jtreg || !replays_set_aside
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    pub passed: u64,
    pub failed: u64,
    pub crashed: u64,
    pub timed_out: u64,
    pub skipped: u64,
    pub host_faults: u64,
    #[serde(default)]
    pub collisions: u64,
}

impl Tally {
    pub fn count(&mut self, outcome: Outcome) {
        *match outcome {
            Outcome::Passed => &mut self.passed,
            Outcome::Failed => &mut self.failed,
            Outcome::Crashed => &mut self.crashed,
            Outcome::TimedOut => &mut self.timed_out,
            Outcome::Skipped => &mut self.skipped,
            Outcome::HostFault => &mut self.host_faults,
            Outcome::Collision => &mut self.collisions,
        } += 1;
    }

    pub fn failures(&self) -> u64 {
        self.failed + self.crashed + self.timed_out
    }

    /// The runs that a rate is taken over.
    pub fn trials(&self) -> u64 {
        self.passed + self.failures()
    }

    /// The runs that count towards the number asked for.
    pub fn runs(&self) -> u64 {
        self.trials() + self.skipped
    }

    /// Those, and the runs that others had to make up for.
    pub fn attempts(&self) -> u64 {
        self.runs() + self.host_faults + self.collisions
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.passed += other.passed;
        self.failed += other.failed;
        self.crashed += other.crashed;
        self.timed_out += other.timed_out;
        self.skipped += other.skipped;
        self.host_faults += other.host_faults;
        self.collisions += other.collisions;
    }
}

impl Sum for Tally {
    fn sum<I: Iterator<Item = Self>>(tallies: I) -> Self {
        let mut sum = Self::default();
        tallies.for_each(|tally| sum += tally);
        sum
    }
}

/// A count for each way of executing a run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ByWay<T>([T; Way::VARIANTS.len()]);

pub type TallyByWay = ByWay<Tally>;
pub type CountByWay = ByWay<u64>;

impl<T: Copy + Sum> ByWay<T> {
    pub fn iter(&self) -> impl Iterator<Item = (Way, T)> {
        Way::VARIANTS.iter().copied().zip(self.0)
    }

    /// The sum over the ways that are trusted.
    pub fn counted(&self, replays_set_aside: bool) -> T {
        self.iter().filter(|(way, _)| way.is_trusted(replays_set_aside)).map(|(_, count)| count).sum()
    }

    /// The sum over all ways but jtreg's own.
    pub fn replayed(&self) -> T {
        self.iter().filter(|(way, _)| *way != Way::Jtreg).map(|(_, count)| count).sum()
    }
}

impl<T> Index<Way> for ByWay<T> {
    type Output = T;

    fn index(&self, way: Way) -> &T {
        &self.0[way as usize]
    }
}

impl<T> IndexMut<Way> for ByWay<T> {
    fn index_mut(&mut self, way: Way) -> &mut T {
        &mut self.0[way as usize]
    }
}

/// Why a cell did not run, or did not get all of its runs.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct NotRun {
    pub kind: NotRunKind,
    pub detail: String,
    /// The flags that the JVM rejects or ignores, where it has shown which they are.
    #[serde(default)]
    pub unusable_flags: Vec<String>,
}

impl NotRun {
    pub fn new(kind: NotRunKind, detail: impl Into<String>) -> Self {
        Self { kind, detail: detail.into(), unusable_flags: Vec::new() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum NotRunKind {
    Requires,
    Modules,
    ProblemList,
    Keyword,
    TimeLimit,
    Ignored,
    InvalidFlags,
    /// jtreg refused the command line or the suite, or the JDK does not start.
    SetupFailed,
    InputsChanged,
    FailsUnderJfr,
    HostFaults,
    KillsWorkers,
    Unserved,
    /// The campaign ended before the cell's first run.
    NotReached,
    /// Its disturbances cannot be brought about in this test.
    CannotDisturb,
}

impl NotRunKind {
    /// Whether another kind of machine might run the cell all the same.
    pub fn depends_on_host(self) -> bool {
        matches!(self, Self::Requires | Self::InvalidFlags | Self::SetupFailed)
    }

    /// Whether the cell should have run, so that its campaign is incomplete without it.
    pub fn is_shortfall(self) -> bool {
        matches!(
            self,
            Self::SetupFailed
                | Self::InputsChanged
                | Self::FailsUnderJfr
                | Self::HostFaults
                | Self::KillsWorkers
                | Self::Unserved
                | Self::NotReached
        )
    }
}
