//! The ways to write a report.

pub mod causes;
mod csv;
pub mod json;
pub mod jtreg;
mod junit;
pub mod markdown;
mod problem_list;
mod retries;
pub mod runs;
pub mod text;

use std::collections::BTreeMap;
use std::io::{self, Write};

use jtfarm_jtreg::jtr::Jtr;
use jtfarm_model::{Build, CellId, Format, Report, RunId};

use crate::answer::{self, Statement};
use crate::baseline::Changes;
use crate::gate::Gate;
use crate::hints::CoordinatorOption;
use crate::recheck::Recheck;
use crate::rerun::Rerun;

/// A report with what its formats need besides.
pub struct Document<'a> {
    pub report: &'a Report,
    pub builds: &'a [Build],
    /// The command of what a hunt or a minimization has found.
    pub reproducer: Option<String>,
    pub changes: Option<&'a Changes>,
    pub rerun: Option<&'a Rerun>,
    /// For the commands that it suggests.
    pub coordinator: &'a CoordinatorOption,
    /// By signature, the command of its example run. Only the formats that are read elsewhere need these two.
    pub commands: BTreeMap<String, String>,
    /// By host, its system and size.
    pub machines: BTreeMap<String, String>,
    /// Only JUnit XML needs it.
    pub failed_runs: Option<&'a dyn FailedRuns>,
    /// Show every cell of a large matrix.
    pub all: bool,
}

/// Reads what failed runs have printed, one at a time, since all of it might not fit in memory.
pub trait FailedRuns {
    /// A failed run of the cell, if the output of one is kept.
    fn result_of(&self, cell: CellId) -> Option<(RunId, Jtr)>;
}

impl Document<'_> {
    /// The answer to what the campaign asks, if it asks anything.
    pub(crate) fn answer(&self) -> Option<Statement> {
        let recheck = Recheck::of(self.report).filter(|_| self.report.campaign.answer.is_none());
        let statement = recheck.map(|it| it.statement()).or_else(|| answer::statement(self.report));
        let statement = statement.or_else(|| Some(self.rerun?.statement(self.all)));
        let mut statement = statement.or_else(|| retries::statement(self.report))?;
        statement.details.iter_mut().for_each(|line| *line = self.coordinator.add_to(line));
        Some(statement)
    }

    pub(crate) fn gate(&self) -> Option<Gate<'_>> {
        Gate::of(self.report, self.changes)
    }

    pub fn write(&self, format: Format, out: &mut impl Write) -> io::Result<()> {
        match format {
            Format::Text => out.write_all(text::render(self).as_bytes()),
            Format::Json => json::write(out, &json::Json::of(self)),
            Format::Junit => junit::write(self, out),
            Format::Csv => csv::write(self.report, out),
            Format::Html => crate::html::write_file(self, out),
            Format::Markdown => out.write_all(markdown::render(self).as_bytes()),
            Format::ProblemList => problem_list::write(self.report, self.builds, out),
        }
    }
}
