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

use jtfarm_model::{Build, Format, Report};

use crate::answer::{self, Statement};
use crate::baseline::Changes;
use crate::gate::Gate;
use crate::hints::CoordinatorOption;
use crate::recheck::Recheck;

/// A report with what its formats need besides.
pub struct Document<'a> {
    pub report: &'a Report,
    pub builds: &'a [Build],
    /// The command of what a hunt or a minimization has found.
    pub reproducer: Option<String>,
    pub changes: Option<&'a Changes>,
    /// For the commands that it suggests.
    pub coordinator: &'a CoordinatorOption,
    /// By signature, the command of its example run. Only the formats that are read elsewhere need these two.
    pub commands: BTreeMap<String, String>,
    /// By host, its system and size.
    pub machines: BTreeMap<String, String>,
    /// Show every cell of a large matrix.
    pub all: bool,
}

impl Document<'_> {
    /// The answer to what the campaign asks, if it asks anything.
    pub(crate) fn answer(&self) -> Option<Statement> {
        let recheck = Recheck::of(self.report).filter(|_| self.report.campaign.answer.is_none());
        let statement = recheck.map(|it| it.statement()).or_else(|| answer::statement(self.report));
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
            Format::Junit => junit::write(self.report, out),
            Format::Csv => csv::write(self.report, out),
            Format::Html => crate::html::write_file(self, out),
            Format::Markdown => out.write_all(markdown::render(self).as_bytes()),
            Format::ProblemList => problem_list::write(self.report, self.builds, out),
        }
    }
}
