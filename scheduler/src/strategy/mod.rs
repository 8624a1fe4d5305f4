//! Strategies decide which cells get runs next, and say what the runs have shown.
//!
//! A strategy sees each cell's results in the order of their ordinals and in no other, so that what
//! it decides cannot depend on which runs were quick.

mod allotment;
mod arms;
mod bisect;
mod compare;
mod pairs;
mod search;
mod shorten;
mod shrink;
mod trials;

use jtfarm_model::stats::Sample;
use jtfarm_model::{Answer, CellId, Question, Seen, StrategyState, Variation};

pub trait Strategy: Send {
    /// Uses the results that are there, and says anew what is wanted of every cell.
    fn steer(&mut self, cells: &mut dyn Cells);
    fn answer(&self, cells: &dyn Cells) -> Answer;
    /// What it needs in order to go on after a restart.
    fn state(&self) -> StrategyState;
    /// Goes on from a state, or stays as it is if that does not fit. `cells` is how many the plan has now.
    fn restore(&mut self, state: StrategyState, cells: u32) -> Result<(), Misfit>;

    /// The cell whose runs are compared with this one's, pair by pair.
    fn paired_with(&self, _cell: CellId) -> Option<CellId> {
        None
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("the saved state does not fit its question, since {0}")]
pub struct Misfit(&'static str);

impl Misfit {
    const KIND: Self = Self("it is that of another kind of question");
}

fn require(holds: bool, otherwise: &'static str) -> Result<(), Misfit> {
    if holds { Ok(()) } else { Err(Misfit(otherwise)) }
}

/// Refuses counts that no campaign can have made. They would overflow, or give a rate above 100%.
fn require_possible(Sample { failures, trials }: Sample) -> Result<(), Misfit> {
    const MOST_TRIALS: u64 = 1 << 48;
    require(failures <= trials && trials <= MOST_TRIALS, "it has impossible counts")
}

/// A campaign as its strategy sees it.
pub trait Cells {
    fn supply(&self, cell: CellId) -> Supply;
    /// Whether it is refused although it should have run.
    fn fell_short(&self, cell: CellId) -> bool;
    /// The flags for which the JVM has refused it, if they are known.
    fn unusable_flags(&self, cell: CellId) -> &[String];
    fn test_name(&self, cell: CellId) -> &str;
    /// The cell's next result. Its supply must be [`Supply::Ready`].
    fn take(&mut self, cell: CellId) -> Trial;
    /// How many results are wanted beyond those that have been taken.
    fn want(&mut self, cell: CellId, runs: u32);
    fn add(&mut self, base: CellId, variation: &Variation) -> CellId;
    /// How long a run is likely to take.
    fn millis(&self, cell: CellId) -> Option<u32>;
    /// How many runs can go at once.
    fn slots(&self) -> u32;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Supply {
    Ready,
    Awaited,
    /// It has had all the runs that a cell may have.
    Spent,
    /// It does not run, or only skips.
    Refused,
}

pub struct Trial {
    pub ordinal: u32,
    /// `None` for a pass.
    pub seen: Option<Seen>,
}

/// `cells` is how many the plan had when it was submitted.
pub fn strategy(question: &Question, cells: u32, is_aimed: bool) -> Box<dyn Strategy> {
    match question {
        Question::Compare(compare) => Box::new(compare::Compare::new(cells / 2, compare, is_aimed)),
        Question::Bisect(bisect) => Box::new(bisect::Bisect::new(cells, bisect.rate)),
        Question::Hunt(hunt) => Box::new(search::Search::hunt(cells, &hunt.candidates, is_aimed)),
        Question::Minimize(variation) => Box::new(search::Search::minimize(variation, is_aimed)),
    }
}
