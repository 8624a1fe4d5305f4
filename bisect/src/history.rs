//! The commits of a range, by their indexes, and which of them contain which.

use std::ops::Range;

use rangemap::RangeSet;

use crate::posterior::ALL_ALIKE_ODDS;

/// The prior odds that the commit is one that the user has ruled out.
const UNLIKELY_ODDS: f64 = 0.01;

pub struct Commit {
    /// Those in the range. They all come earlier in the list.
    pub parents: Vec<usize>,
    pub suspicion: Suspicion,
}

/// Whether a commit can be the one that is looked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Suspicion {
    Normal,
    /// The user has ruled it out. It is still blamed if the runs insist, rather than the commit after it.
    Unlikely,
    /// It builds and tests the same as a parent.
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// The oldest commit is good, and the newest is bad.
    Regression,
    /// The oldest commit is bad, and the newest is good.
    Fix,
}

pub struct History {
    direction: Direction,
    suspicions: Vec<Suspicion>,
    /// For each commit, itself and its ancestors. A history without merges has one range for each.
    ancestors: Vec<RangeSet<usize>>,
    /// The prior weight of each commit, and of one after the last, which no commit contains.
    pub(crate) weights: Vec<f64>,
}

impl History {
    /// The first commit is the old end of the range, and the last is the new end. There must be two or more.
    pub fn new(commits: &[Commit], direction: Direction) -> Self {
        let mut ancestors: Vec<RangeSet<usize>> = Vec::new();
        for (index, commit) in commits.iter().enumerate() {
            let inherited = commit.parents.iter().flat_map(|&parent| ancestors[parent].iter().cloned());
            let own = inherited.chain([0..1, index..index + 1]).collect();
            ancestors.push(own);
        }
        let mut suspicions: Vec<Suspicion> = commits.iter().map(|commit| commit.suspicion).collect();
        suspicions[0] = Suspicion::None;
        let count = |suspicion| suspicions.iter().filter(|it| **it == suspicion).count().max(1) as f64;
        let (normal, unlikely) = (1.0 / count(Suspicion::Normal), UNLIKELY_ODDS / count(Suspicion::Unlikely));
        let weight = |suspicion: &Suspicion| match suspicion {
            Suspicion::Normal => normal,
            Suspicion::Unlikely => unlikely.min(UNLIKELY_ODDS * normal),
            Suspicion::None => 0.0,
        };
        let weights = suspicions.iter().map(weight).chain([0.0]).collect();
        let mut history = Self { direction, suspicions, ancestors, weights };
        let no_change = history.no_change();
        history.weights[no_change] = ALL_ALIKE_ODDS;
        history
    }

    pub fn bad_end(&self) -> usize {
        match self.direction {
            Direction::Regression => self.commits() - 1,
            Direction::Fix => 0,
        }
    }

    pub fn good_end(&self) -> usize {
        self.commits() - 1 - self.bad_end()
    }

    pub(crate) fn commits(&self) -> usize {
        self.ancestors.len()
    }

    /// The index that makes all commits bad if it is blamed, and so stands for no change in the range.
    pub(crate) fn no_change(&self) -> usize {
        match self.direction {
            Direction::Regression => 0,
            Direction::Fix => self.commits(),
        }
    }

    pub(crate) fn suspicion(&self, commit: usize) -> Suspicion {
        self.suspicions[commit]
    }

    pub(crate) fn ancestors(&self, commit: usize) -> impl Iterator<Item = &Range<usize>> {
        self.ancestors[commit].iter()
    }

    pub(crate) fn contains(&self, commit: usize, ancestor: usize) -> bool {
        self.ancestors[commit].contains(&ancestor)
    }

    /// Whether `commit` is bad if `blamed` made the change.
    pub(crate) fn is_bad(&self, commit: usize, blamed: usize) -> bool {
        self.contains(commit, blamed) == (self.direction == Direction::Regression)
    }
}
