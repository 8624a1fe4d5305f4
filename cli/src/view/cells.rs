//! Naming cells by what tells them apart, and the cells of a dry run.

use anyhow::Result;
use itertools::Itertools;
use jtfarm_jtreg::invocation::{RunOptions, experiment_arguments};
use jtfarm_jtreg::recipe::quote;
use jtfarm_model::text::{counted, printable};
use jtfarm_model::{CellId, CellLabel, Job, NotRun, Submission};
use serde::Serialize;

use super::table::Table;

/// What all cells of a matrix have in common is said once, and left out of each cell's name.
pub struct Naming {
    common: Option<CellLabel>,
    suites_differ: bool,
    tests_differ: bool,
    builds_differ: bool,
    platforms_differ: bool,
    flags_differ: bool,
}

impl Naming {
    pub fn of<'a>(labels: impl Iterator<Item = &'a CellLabel> + Clone) -> Self {
        let mut common = labels.clone().next().cloned();
        for label in labels.clone() {
            if let Some(CellLabel { flags, .. }) = &mut common {
                flags.truncate(flags.iter().zip(&label.flags).take_while(|(a, b)| a == b).count());
            }
        }
        Self {
            common,
            suites_differ: !labels.clone().map(|label| &label.suite).all_equal(),
            tests_differ: !labels.clone().map(|label| (&label.suite, &label.test)).all_equal(),
            builds_differ: !labels.clone().map(|label| &label.jdk).all_equal(),
            platforms_differ: !labels.clone().map(|label| label.platform).all_equal(),
            flags_differ: !labels.map(|label| &label.flags).all_equal(),
        }
    }

    /// The lines that hold for every cell.
    pub fn heading(&self) -> String {
        let Some(common) = &self.common else { return String::new() };
        let parts = [
            (!self.builds_differ).then(|| format!("JDK {}", common.jdk)),
            (!self.platforms_differ).then(|| common.platform.to_string()),
            Some(common.mode.to_string()),
            (!common.flags.is_empty()).then(|| flags(&common.flags)),
        ];
        let test = if self.tests_differ { String::new() } else { format!("{}\n", printable(&common.test)) };
        format!("{test}{}\n", printable(&parts.into_iter().flatten().join(", ")))
    }

    /// Test, build, platform and flags, each empty if it is the same for all.
    pub fn columns(&self, label: &CellLabel) -> [String; 4] {
        let own = &label.flags[self.common.as_ref().map_or(0, |common| common.flags.len())..];
        let test =
            if self.suites_differ { format!("{}: {}", label.suite, label.test) } else { label.test.clone() };
        let columns = [
            (self.tests_differ, test),
            (self.builds_differ, label.jdk.clone()),
            (self.platforms_differ, label.platform.to_string()),
            (self.flags_differ, if own.is_empty() { "(none)".to_owned() } else { flags(own) }),
        ];
        columns.map(|(differs, text)| if differs { text } else { String::new() })
    }

    pub fn name(&self, label: &CellLabel) -> String {
        let name = self.columns(label).into_iter().filter(|column| !column.is_empty()).join(", ");
        printable(if name.is_empty() { &label.test } else { &name })
    }
}

pub fn flags(flags: &[String]) -> String {
    flags.iter().map(|flag| quote(flag)).join(" ")
}

pub fn reason(not_run: &NotRun) -> String {
    format!("{}: {}", not_run.kind.to_string().replace('_', " "), not_run.detail)
}

/// The cells that a submission would run.
pub fn print(Submission { settings, plan }: &Submission, json: bool) -> Result<()> {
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
    let planned = |cell: jtfarm_model::Cell| Planned {
        cell: cell.id,
        label: CellLabel::of(plan, cell),
        setup: cell.setup,
        not_run: filtered.get(&(cell.setup, cell.test)).copied(),
    };
    let cells = plan.cells().map(planned).collect_vec();
    if json {
        #[derive(Serialize)]
        struct DryRun<'a> {
            cells: Vec<Planned<'a>>,
            jtreg_arguments: Vec<Vec<String>>,
        }
        let jtreg_arguments = plan
            .setups
            .iter()
            .map(|setup| experiment_arguments(&Job::of(plan, setup), &RunOptions::default()))
            .collect();
        return super::print_json(&DryRun { cells, jtreg_arguments });
    }
    let mut table = Table::new(["test", "jdk", "platform", "flags", "not run"]);
    let naming = Naming { tests_differ: true, ..Naming::of(cells.iter().map(|cell| &cell.label)) };
    for cell in &cells {
        let [test, jdk, platform, flags] = naming.columns(&cell.label);
        table.row([test, jdk, platform, flags, cell.not_run.map(reason).unwrap_or_default()]);
    }
    let runnable = cells.iter().filter(|cell| cell.not_run.is_none()).count() as u64;
    let runs = match settings.stop.runs.is_some() || settings.stop.is_fixed_count() {
        true => format!(", up to {}", counted(runnable * u64::from(settings.stop.runs_per_cell()), "run")),
        false => String::new(),
    };
    let total = format!(
        "{}, {runnable} to run{runs}. @requires and the flags are checked when they run.",
        counted(cells.len() as u64, "cell")
    );
    super::print(&format!("{}\n{}\n{total}", naming.heading(), table.render("  ")))
}
