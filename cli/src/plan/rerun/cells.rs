//! The cells of a rerun, while their builds and tests are still being chosen.

use std::collections::{BTreeSet, HashSet};

use anyhow::{Result, ensure};
use itertools::Itertools;
use jtfarm_jtreg::selection::{SelectionError, select};
use jtfarm_model::text::printable;
use jtfarm_model::{CellId, Plan, Setup};
use jtfarm_report::rerun::FIRST_BUILD;

use crate::plan::builds::text;
use crate::plan::suite_stamp;
use crate::view;

pub struct FailedCells {
    /// That of the first campaign, without its setups.
    pub plan: Plan,
    pub setups: Vec<FailedSetup>,
}

#[derive(Clone)]
pub struct FailedSetup {
    pub setup: Setup,
    /// The names of the tests that failed with it.
    pub tests: BTreeSet<String>,
}

impl FailedCells {
    pub fn of(mut plan: Plan, failed: &HashSet<CellId>) -> Self {
        let cells = plan.cells().filter(|cell| failed.contains(&cell.id)).collect_vec();
        let setups = cells.chunk_by(|a, b| a.setup == b.setup).map(|cells| FailedSetup {
            setup: Setup { filtered: Vec::new(), flag_effects: Vec::new(), ..plan.setup(cells[0]).clone() },
            tests: cells.iter().map(|&cell| plan.test(cell).name.clone()).collect(),
        });
        let setups = setups.collect_vec();
        plan.setups.clear();
        for (suite, index) in plan.suites.iter_mut().zip(0..) {
            let own = setups.iter().filter(|it| it.setup.suite == index);
            let needed: HashSet<&String> =
                own.flat_map(|it| it.tests.iter().chain(&it.setup.options.after)).collect();
            suite.tests.retain(|test| needed.contains(&test.name));
        }
        Self { plan, setups }
    }

    /// The indexes of the builds that have cells.
    pub fn builds(&self) -> Vec<u32> {
        self.setups.iter().map(|it| it.setup.build).unique().collect()
    }

    /// The name that a build had in the campaign in which its cells first failed.
    pub fn first_name(&self, build: u32) -> &String {
        let own = self.setups.iter().find(|it| it.setup.build == build);
        own.and_then(|it| it.setup.axes.get(FIRST_BUILD)).unwrap_or(&self.plan.builds[build as usize].name)
    }

    /// The local farm keeps no copy of a suite, so tests that have been edited are read again.
    pub fn use_tests_as_they_are(&mut self) -> Result<()> {
        for (suite, index) in self.plan.suites.iter_mut().zip(0..) {
            if suite.tests.is_empty() || suite_stamp(suite) == suite.stamp {
                continue;
            }
            view::note(&printable(&format!(
                "The sources in {} have changed since that campaign. This uses them as they are now.",
                suite.root
            )));
            for name in std::mem::take(&mut suite.tests).into_iter().map(|test| test.name) {
                let mut found = match select(std::slice::from_ref(&name), &[suite.root.clone().into()]) {
                    Err(
                        SelectionError::Missing { .. }
                        | SelectionError::NoTests(_)
                        | SelectionError::NoId { .. },
                    ) => None,
                    selected => selected?.pop(),
                };
                for path in found.iter().flat_map(|found| &found.outside) {
                    suite.outside.push(text(path)?);
                }
                match found.as_mut().and_then(|found| found.tests.remove(&name)) {
                    Some(selected) => suite.tests.push(selected.test),
                    None => {
                        view::note(&printable(&format!("{name} is no longer there, and is left out.")));
                        let own = self.setups.iter_mut().filter(|it| it.setup.suite == index);
                        own.for_each(|it| it.tests.retain(|test| *test != name));
                    }
                }
            }
            suite.outside = suite.outside.drain(..).unique().collect();
            suite.stamp = suite_stamp(suite);
        }
        self.setups.retain(|it| !it.tests.is_empty());
        ensure!(!self.setups.is_empty(), "none of the tests that failed is there any more");
        Ok(())
    }

    /// It has only the builds and suites that the cells use.
    pub fn into_plan(self) -> Plan {
        let (builds, suites) =
            (self.builds(), self.setups.iter().map(|it| it.setup.suite).unique().collect_vec());
        let place = |all: &[u32], index| all.iter().position(|&it| it == index).expect("it is in use") as u32;
        let setup = |FailedSetup { setup, tests }| {
            let others = self.plan.suite(&setup).tests.iter().positions(|test| !tests.contains(&test.name));
            let omitted = others.map(|index| index as u32).collect();
            Setup { build: place(&builds, setup.build), suite: place(&suites, setup.suite), omitted, ..setup }
        };
        Plan {
            setups: self.setups.into_iter().map(setup).collect(),
            builds: builds.iter().map(|&index| self.plan.builds[index as usize].clone()).collect(),
            suites: suites.iter().map(|&index| self.plan.suites[index as usize].clone()).collect(),
            ..self.plan
        }
    }
}
