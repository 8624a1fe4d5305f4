//! Does what jtreg's `-w`, `-r`, `-xml`, `-retain` and `-verbose` ask for, once a campaign is at rest.

mod directory;
mod report_directory;
mod work_directory;

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use itertools::Itertools;
use jtfarm_jtreg::command_line::{Detail, Output, ReportMode, Retain, Verbose};
use jtfarm_jtreg::recipe::quote;
use jtfarm_model::text::{counted, printable};
use jtfarm_model::{CampaignId, CellId, CellReport, Failure, FailureReport, Keep};
use jtfarm_report::formats::jtreg::{self, TestCells};
use jtfarm_report::naming::Naming;

use self::directory::{Directory, Purpose};
use super::kept_runs;
use crate::farm::Farm;
use crate::{FarmFailed, view};

/// The default asks for nothing.
#[derive(Default)]
pub struct Wanted {
    pub work_directory: Option<PathBuf>,
    pub report_directory: Option<PathBuf>,
    /// The report also has the results that earlier commands have left in the work directory.
    pub with_earlier: bool,
    pub xml: bool,
    pub retain: Retain,
    pub verbose: Option<Verbose>,
}

/// What a campaign's results are made from.
struct Results<'a> {
    farm: &'a Farm,
    campaign: CampaignId,
    tests: Vec<TestCells<'a>>,
    runs: HashMap<CellId, FailureReport>,
    has_several_suites: bool,
}

impl Wanted {
    /// Once any file is asked for, the directories that are not named are jtreg's defaults.
    pub fn of(output: Output) -> Self {
        let Output { work_directory, report_directory, report, xml, retain, verbose } = output;
        let wants_files = work_directory.is_some()
            || report_directory.is_some()
            || xml
            || report.is_some_and(|mode| mode != ReportMode::None)
            || retain.as_ref().is_some_and(|retain| *retain != Retain::default());
        let wants_report = wants_files && report != Some(ReportMode::None);
        Self {
            work_directory: wants_files.then(|| work_directory.unwrap_or_else(|| "JTwork".into())),
            report_directory: wants_report.then(|| report_directory.unwrap_or_else(|| "JTreport".into())),
            with_earlier: matches!(report, Some(ReportMode::AllExecuted | ReportMode::All)),
            xml,
            retain: retain.unwrap_or(Retain { failed: true, errors: true, ..Retain::default() }),
            verbose,
        }
    }

    /// Has the campaign keep what this needs of a passing run of each cell.
    pub fn add_to(&self, keep: &mut Keep) {
        let prints_passes = |verbose: Verbose| verbose.passed == Detail::Full || verbose.time;
        if self.work_directory.is_some() || self.verbose.is_some_and(prints_passes) {
            keep.passing_runs = keep.passing_runs.max(1);
        }
        let files = if self.retain.passed { vec!["*".to_owned()] } else { self.retain.patterns.clone() };
        if !files.is_empty() && (keep.small_files_only || keep.passing_files.is_empty()) {
            (keep.passing_files, keep.small_files_only) = (files, false);
        }
    }

    /// Finds a directory that cannot be used before the campaign has run for hours.
    pub fn check(&self) -> Result<()> {
        self.work_directory.as_deref().map(|root| Directory::open(root, Purpose::Work)).transpose()?;
        self.report_directory
            .iter()
            .try_for_each(|root| report_directory::check(&Directory::open(root, Purpose::Report)?))
    }

    /// For a campaign that is left to run: the commands that do the same later.
    pub fn explain_later(&self, farm: &Farm, campaign: CampaignId) {
        let directories = [("--work-dir", &self.work_directory), ("--report-dir", &self.report_directory)];
        let options = directories.iter().filter_map(|(option, path)| {
            Some(format!("{option} {}", quote(&path.as_ref()?.to_string_lossy())))
        });
        let options = options.chain(self.xml.then(|| "--xml".to_owned())).join(" ");
        let say = |command: String, effect| {
            view::note(&printable(&format!(
                "When it has ended, `{}` {effect}.",
                farm.option.command(&command)
            )));
        };
        if !options.is_empty() {
            say(format!("report {} {options}", campaign.short()), "writes jtreg's files");
        }
        if self.verbose.is_some() {
            say(format!("output {}", campaign.short()), "prints the tests' output");
        }
    }

    /// With `json`, standard output is left to the report.
    pub async fn deliver(&self, farm: &Farm, campaign: CampaignId, json: bool) -> Result<()> {
        if self.work_directory.is_none() && self.report_directory.is_none() && self.verbose.is_none() {
            return Ok(());
        }
        let cells = crate::reports::fetch(farm, campaign).await?.cells;
        let results = Results {
            farm,
            campaign,
            tests: TestCells::group(&cells),
            runs: kept_runs::of_cells(farm, campaign).await?,
            has_several_suites: !cells.iter().map(|cell| &cell.label.suite).all_equal(),
        };
        if let Some(verbose) = self.verbose {
            results.print(&cells, verbose, json).await?;
        }
        let mut obstacles = Vec::new();
        if let Some(root) = &self.work_directory {
            obstacles
                .extend(work_directory::write(&results, self, Directory::open(root, Purpose::Work)?).await?);
            view::note(&printable(&format!("Results written to {}", root.display())));
        }
        if let Some(root) = &self.report_directory {
            obstacles.extend(
                report_directory::write(&results, self, Directory::open(root, Purpose::Report)?).await?,
            );
            view::note(&printable(&format!(
                "Report written to {}",
                root.join(report_directory::PAGE).display()
            )));
        }
        ensure!(
            obstacles.is_empty(),
            FarmFailed(format!(
                "{} could not be written without replacing something that is not jtfarm's: {}. Move that away, and \
                 write the files again with `jtfarm report {} --work-dir DIR --report-dir DIR`",
                counted(obstacles.len() as u64, "file"),
                obstacles.iter().take(5).map(|path| path.display()).join(", "),
                campaign.short()
            ))
        );
        Ok(())
    }
}

impl Results<'_> {
    /// The run that stands for the test.
    fn run(&self, test: &TestCells) -> Option<&Failure> {
        let runs = test.cells.iter().filter_map(|cell| self.runs.get(&cell.cell)).map(|run| &run.failure);
        runs.filter(|run| test.is_shown_by(run.outcome)).min_by_key(|run| kept_runs::rank(run))
    }

    /// What starts the names of a suite's files. Tests of two suites may have one name.
    fn prefix(&self, suite: &str) -> String {
        if self.has_several_suites { format!("{suite}/") } else { String::new() }
    }

    async fn print(&self, cells: &[CellReport], verbose: Verbose, json: bool) -> Result<()> {
        let naming = Naming::of(cells.iter().map(|cell| &cell.label));
        let has_several_setups = self.tests.iter().any(|test| test.cells.len() > 1);
        for cell in cells {
            let test = TestCells::of_one(cell);
            let run = self.run(&test);
            let status = test.status(run);
            let file = match run.filter(|_| jtreg::needs_result_file(verbose, &status)) {
                Some(run) => kept_runs::result_file(self.farm, run).await?,
                None => None,
            };
            let name = match has_several_setups {
                true => format!("{} [{}]", cell.label.test, naming.setup(&cell.label)),
                false => cell.label.test.clone(),
            };
            match jtreg::verbose(verbose, &name, &status, test.seconds(), file.as_ref().map(|file| &file.jtr))
            {
                text if text.is_empty() => {}
                text if json => view::note(&text),
                text => view::print(&text)?,
            }
        }
        Ok(())
    }
}
