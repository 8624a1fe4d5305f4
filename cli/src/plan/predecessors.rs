//! Adds to a plan the tests that `after=TEST` names. They are in their suite, but are no cells.

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use jtfarm_jtreg::selection::select;
use jtfarm_model::Plan;

use super::builds::text;

/// `more` are named by the plan's question. One that is a cell already is left for the plan's own check to refuse.
pub fn add(plan: &mut Plan, more: &[String]) -> Result<()> {
    let Plan { suites, setups, .. } = plan;
    for (suite, index) in suites.iter_mut().zip(0..) {
        let mut setups = setups.iter_mut().filter(|setup| setup.suite == index).collect_vec();
        let named = setups.iter().flat_map(|setup| &setup.options.after).chain(more).unique().cloned();
        let missing = named.filter(|name| suite.tests.iter().all(|test| test.name != *name)).collect_vec();
        for name in &missing {
            let cannot = || format!("`after={name}` must name one test by its path within {}", suite.root);
            let mut found =
                select(std::slice::from_ref(name), &[suite.root.clone().into()]).with_context(cannot)?;
            let selected = found.pop().with_context(cannot)?;
            ensure!(selected.tests.keys().eq([name]), cannot());
            let outside: Vec<String> = selected.outside.iter().map(|path| text(path)).try_collect()?;
            suite.outside = suite.outside.drain(..).chain(outside).unique().collect();
            setups.iter_mut().for_each(|setup| setup.omitted.push(suite.tests.len() as u32));
            suite.tests.extend(selected.tests.into_values().map(|selected| selected.test));
        }
        if !missing.is_empty() && !suite.stamp.is_empty() {
            suite.stamp = super::suite_stamp(suite);
        }
    }
    Ok(())
}
