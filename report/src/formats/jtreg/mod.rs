//! A campaign in the forms that jtreg leaves, which have one result for each test.

mod text;
mod verbose;
mod xml;

use std::collections::BTreeMap;

use itertools::Itertools;
use jtfarm_jtreg::jtr::{Jtr, Section, without_query};
use jtfarm_jtreg::status::{Status, StatusKind};
use jtfarm_model::{CellReport, Failure, NotRun, Outcome, Tally};

pub use self::text::{Entry, TEXT_FILES, text_files};
pub use self::verbose::{needs_result_file, verbose};
pub use self::xml::xml;
use crate::naming::reason;

/// The cells of one test, under any flags and on any build.
pub struct TestCells<'a> {
    pub suite: &'a str,
    pub test: &'a str,
    pub cells: Vec<&'a CellReport>,
}

impl<'a> TestCells<'a> {
    pub fn group(cells: &'a [CellReport]) -> Vec<Self> {
        let mut tests: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for cell in cells {
            tests.entry((cell.label.suite.as_str(), without_query(&cell.label.test))).or_default().push(cell);
        }
        tests.into_iter().map(|((suite, test), cells)| Self { suite, test, cells }).collect()
    }

    pub fn of_one(cell: &'a CellReport) -> Self {
        Self { suite: &cell.label.suite, test: &cell.label.test, cells: vec![cell] }
    }

    pub fn tally(&self) -> Tally {
        self.cells.iter().map(|cell| cell.tally).sum()
    }

    /// Whether a run that ended so can stand for the test: a failure if there was any, and else a pass if there was any.
    pub fn is_shown_by(&self, outcome: Outcome) -> bool {
        match self.tally() {
            tally if tally.failures() > 0 => outcome.is_failure(),
            tally if tally.passed > 0 => outcome == Outcome::Passed,
            _ => outcome == Outcome::Skipped,
        }
    }

    /// `None` if any cell ran. A reason for which the test should have run comes before any other.
    pub fn not_run(&self) -> Option<&'a NotRun> {
        let reasons = self.cells.iter().filter_map(|cell| cell.not_run.as_ref());
        reasons.max_by_key(|it| it.kind.is_shortfall()).filter(|_| self.tally().runs() == 0)
    }

    /// The status of `run`, which stands for the test, with the count of failures if it was one of several.
    pub fn status(&self, run: Option<&Failure>) -> Status {
        let (tally, said) = (self.tally(), run.map_or("", |run| &run.evidence.status));
        let parsed = Status::parse(said);
        if tally.failures() > 0 {
            let status = parsed.filter(|it| it.verdict != StatusKind::Passed);
            let Status { verdict, reason } = status.unwrap_or_else(|| Status::new(StatusKind::Failed, said));
            let count =
                (tally.runs() > 1).then(|| format!("[{} of {} runs failed]", tally.failures(), tally.runs()));
            Status::new(verdict, &[reason].into_iter().chain(count).join(" "))
        } else if tally.passed > 0 {
            let reason = parsed.map_or("Execution successful".to_owned(), |status| status.reason);
            let fell_short =
                |cell: &&&CellReport| cell.not_run.as_ref().is_some_and(|it| it.kind.is_shortfall());
            let missing = match self.cells.iter().filter(fell_short).count() {
                0 => String::new(),
                count => format!(" [{count} of {} cells did not get their runs]", self.cells.len()),
            };
            Status::new(StatusKind::Passed, &(reason + &missing))
        } else if tally.skipped > 0 {
            parsed
                .filter(Status::is_skip)
                .unwrap_or_else(|| Status::new(StatusKind::Passed, "Skipped: an action skipped"))
        } else {
            Status::new(StatusKind::NotRun, &self.not_run().map(reason).unwrap_or_default())
        }
    }

    /// For a test that has run, but whose own .jtr file is not kept.
    pub fn stand_in(&self, run: Option<&Failure>) -> Jtr {
        let status = self.status(run);
        let signatures = run.iter().flat_map(|run| &run.evidence.signatures);
        let lines =
            signatures.map(|signature| signature.lines.trim_end()).chain(["jtfarm has not kept its output."]);
        let streams = vec![("messages".to_owned(), lines.map(|line| format!("{line}\n")).collect())];
        Jtr {
            properties: [("test", self.test.to_owned()), ("execStatus", status.to_string())]
                .map(|(name, value)| (name.to_owned(), value))
                .into(),
            sections: vec![Section { name: "script_messages".to_owned(), streams, status: None }],
            status,
        }
    }

    /// The mean time of one run.
    pub fn seconds(&self) -> f64 {
        let total: f64 = self.cells.iter().map(|cell| cell.mean_seconds * cell.tally.runs() as f64).sum();
        total / self.tally().runs().max(1) as f64
    }
}
