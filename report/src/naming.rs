//! Naming cells by what tells them apart.

use itertools::Itertools;
use jtfarm_jtreg::recipe::quote;
use jtfarm_model::text::printable;
use jtfarm_model::{CellLabel, Disturbance, NotRun, NotRunKind, SetupLabel};

/// What all cells of a matrix have in common is said once, and left out of each cell's name.
pub struct Naming {
    first: Option<CellLabel>,
    /// How many flags all cells start with.
    common_flags: usize,
    pub suites_differ: bool,
    pub tests_differ: bool,
    builds_differ: bool,
    platforms_differ: bool,
    flags_differ: bool,
    conditions_differ: bool,
}

impl Naming {
    pub fn of<'a>(labels: impl Iterator<Item = &'a CellLabel> + Clone) -> Self {
        let first = labels.clone().next().cloned();
        let setups =
            labels.clone().map(|label| &*label.setup).dedup_by(|a, b| std::ptr::eq(*a, *b)).collect_vec();
        let shared = |setup: &&SetupLabel| {
            setup.flags.iter().zip(&setups[0].flags).take_while(|(a, b)| a == b).count()
        };
        let suites_differ = !setups.iter().map(|setup| &setup.suite).all_equal();
        Self {
            first,
            common_flags: setups.iter().map(shared).min().unwrap_or(0),
            suites_differ,
            tests_differ: suites_differ || !labels.map(|label| &label.test).all_equal(),
            builds_differ: !setups.iter().map(|setup| &setup.jdk).all_equal(),
            platforms_differ: !setups.iter().map(|setup| setup.platform).all_equal(),
            flags_differ: !setups.iter().map(|setup| &setup.flags).all_equal(),
            conditions_differ: !setups
                .iter()
                .map(|setup| (setup.conditions, &setup.disturbances, &setup.after))
                .all_equal(),
        }
    }

    /// The lines that hold for every cell.
    pub fn heading(&self) -> String {
        let Some(common) = &self.first else { return String::new() };
        let parts = [
            (!self.builds_differ).then(|| format!("JDK {}", common.jdk)),
            (!self.platforms_differ).then(|| common.platform.to_string()),
            Some(common.mode.to_string()),
            Some(flags(&common.flags[..self.common_flags])),
            (!self.conditions_differ).then(|| common.condition_words().join(" ")),
        ];
        let test = if self.tests_differ { String::new() } else { format!("{}\n", printable(&common.test)) };
        format!(
            "{test}{}\n",
            printable(&parts.into_iter().flatten().filter(|part| !part.is_empty()).join(", "))
        )
    }

    /// Test, build, platform, and flags with conditions, each empty if it is the same for all.
    pub fn columns(&self, label: &CellLabel) -> [String; 4] {
        let conditions = if self.conditions_differ {
            [
                label.conditions.words(),
                Disturbance::summary(&label.disturbances),
                crate::polluters::summary(&label.after),
            ]
            .concat()
        } else {
            Vec::new()
        };
        let own = &[&label.flags[self.common_flags..], &conditions].concat();
        let test =
            if self.suites_differ { format!("{}: {}", label.suite, label.test) } else { label.test.clone() };
        let columns = [
            (self.tests_differ, test),
            (self.builds_differ, label.jdk.clone()),
            (self.platforms_differ, label.platform.to_string()),
            (
                self.flags_differ || self.conditions_differ,
                if own.is_empty() { "(none)".to_owned() } else { flags(own) },
            ),
        ];
        columns.map(|(differs, text)| if differs { text } else { String::new() })
    }

    /// What tells its setup from the others.
    pub fn setup(&self, label: &CellLabel) -> String {
        let [_, jdk, platform, flags] = self.columns(label);
        let suite = if self.suites_differ { label.suite.clone() } else { String::new() };
        let name = [suite, jdk, platform, flags].into_iter().filter(|part| !part.is_empty()).join(", ");
        printable(if name.is_empty() { &label.jdk } else { &name })
    }

    pub fn name(&self, label: &CellLabel) -> String {
        let name = self.columns(label).into_iter().filter(|column| !column.is_empty()).join(", ");
        printable(if name.is_empty() { &label.test } else { &name })
    }
}

pub fn flags(flags: &[String]) -> String {
    flags.iter().map(|flag| quote(flag)).join(" ")
}

/// Its flags and conditions.
pub fn variation(setup: &SetupLabel) -> String {
    flags(
        &[
            setup.flags.clone(),
            setup.conditions.words(),
            Disturbance::summary(&setup.disturbances),
            jtfarm_model::after_words(&setup.after),
        ]
        .concat(),
    )
}

pub fn setup_in_full(setup: &SetupLabel) -> String {
    let parts = [format!("JDK {}", setup.jdk), setup.platform.to_string(), variation(setup)];
    parts.into_iter().filter(|part| !part.is_empty()).join(", ")
}

pub fn reason(not_run: &NotRun) -> String {
    let kind = match not_run.kind {
        NotRunKind::FailsUnderJfr => "cannot run with --jfr".to_owned(),
        NotRunKind::Unserved => "no worker".to_owned(),
        NotRunKind::NotReached => "never started".to_owned(),
        kind => kind.to_string().replace('_', " "),
    };
    format!("{kind}: {}", not_run.detail)
}

/// What became of a cell whose test fails beside a second copy of itself.
pub fn collision(cell: &jtfarm_model::CellReport) -> Option<String> {
    Some(format!(
        "{} failed only because a second copy of the test ran at the same time, and {} not counted and done again ({})",
        jtfarm_model::text::counted(cell.tally.collisions, "run"),
        if cell.tally.collisions == 1 { "was" } else { "were" },
        cell.collision.as_ref()?,
    ))
}
