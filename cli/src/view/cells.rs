//! The cells of a dry run.

use anyhow::Result;
use itertools::Itertools;
use jtfarm_jtreg::command_line::Output;
use jtfarm_jtreg::invocation::{RunOptions, experiment_arguments};
use jtfarm_model::text::counted;
use jtfarm_model::{CellId, CellLabel, Job, NotRun, StopRule, Submission};
use serde::Serialize;

use jtfarm_report::naming::{Naming, reason};
use jtfarm_report::table::Table;

/// The cells that a submission would run.
pub fn print(Submission { settings, plan }: &Submission, output: &Output, json: bool) -> Result<()> {
    #[derive(Serialize)]
    struct Planned<'a> {
        cell: CellId,
        #[serde(flatten)]
        label: CellLabel,
        /// An index into `jtreg_arguments`.
        setup: u32,
        not_run: Option<&'a NotRun>,
    }
    let filtered = plan.filtered();
    let planned = |(cell, label): (jtfarm_model::Cell, CellLabel)| Planned {
        cell: cell.id,
        label,
        setup: cell.setup,
        not_run: filtered.get(&(cell.setup, cell.test)).copied(),
    };
    let cells = CellLabel::all(plan).map(planned).collect_vec();
    if json {
        #[derive(Serialize)]
        struct DryRun<'a> {
            cells: Vec<Planned<'a>>,
            jtreg_arguments: Vec<Vec<String>>,
            /// For the JVM that runs jtreg, likewise by setup.
            launcher_options: Vec<&'a Vec<String>>,
            slots: Option<u32>,
            stop: StopRule,
            output: &'a Output,
        }
        let jtreg_arguments = plan
            .setups
            .iter()
            .map(|setup| experiment_arguments(&Job::of(plan, setup), &RunOptions::default()))
            .collect();
        let launcher_options = plan.setups.iter().map(|setup| &setup.options.launcher_options).collect();
        let (slots, stop) = (settings.slots, settings.stop);
        return super::print_json(&DryRun { cells, jtreg_arguments, launcher_options, slots, stop, output });
    }
    let mut table = Table::new(["test", "jdk", "platform", "flags", "not run"]);
    let mut naming = Naming::of(cells.iter().map(|cell| &cell.label));
    naming.tests_differ = true;
    for cell in &cells {
        let [test, jdk, platform, flags] = naming.columns(&cell.label);
        table.row([test, jdk, platform, flags, cell.not_run.map(reason).unwrap_or_default()]);
    }
    let runnable = cells.iter().filter(|cell| cell.not_run.is_none()).count() as u64;
    let runs = settings.stop.runs_per_cell().filter(|_| plan.question.is_none());
    let runs = runs
        .map(|runs| format!(", up to {}", counted(runnable * u64::from(runs), "run")))
        .unwrap_or_default();
    let total = format!(
        "{}, {runnable} to run{runs}. @requires and the flags are checked when they run.",
        counted(cells.len() as u64, "cell")
    );
    super::print(&format!("{}\n{}\n{total}", naming.heading(), table.render("  ")))
}
