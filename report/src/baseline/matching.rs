//! Finds, for each cell of a campaign, its last results in earlier campaigns.
//!
//! Tonight's JDK has other contents than last night's, so cells are matched by their names alone.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::Hash;

use itertools::Itertools;
use jtfarm_model::{
    CampaignId, CellId, CellLabel, CellReport, FailureKind, Report, SetupLabel, SignatureReport,
};
use serde::Serialize;

use super::SignatureName;
use super::significance::{Runs, Stopping};
use crate::causes::runs_by_cell;

/// What a report is compared with. Earlier reports are added to it, the newest first, until it lacks no cell.
pub struct Baseline<'a> {
    pub(super) now: &'a Report,
    pub(super) sources: Vec<Source>,
    /// In the order of the cells of `now`.
    pub(super) cells: Vec<Option<EarlierCell>>,
    /// By [`SignatureReport::key`].
    pub(super) causes: BTreeMap<String, EarlierCause>,
}

/// A campaign that has been added to a baseline.
#[derive(Clone, Serialize)]
pub struct Source {
    pub campaign: CampaignId,
    /// How many cells are compared with it.
    pub cells: usize,
}

#[derive(Clone, Copy)]
pub(super) struct EarlierCell {
    pub campaign: CampaignId,
    pub runs: Runs,
}

pub(super) struct EarlierCause {
    pub name: SignatureName,
    /// Its earlier runs, by today's cell. This is empty if only cells that did not run today had it.
    pub counts: BTreeMap<CellId, u64>,
}

/// The cells that have verdicts today and none in the baseline so far: each test with its setups.
pub struct MissingCells<'a>(HashMap<&'a str, Vec<&'a SetupLabel>>);

impl MissingCells<'_> {
    pub fn tests(&self) -> impl ExactSizeIterator<Item = &str> {
        self.0.keys().copied()
    }

    pub fn has_test(&self, test: &str) -> bool {
        self.0.contains_key(test)
    }

    pub fn contains(&self, cell: &CellLabel) -> bool {
        let wanted = key(cell);
        self.0.get(&*cell.test).is_some_and(|setups| setups.iter().any(|setup| key(setup) == wanted))
    }
}

impl<'a> Baseline<'a> {
    pub fn new(now: &'a Report) -> Self {
        Self { now, sources: Vec::new(), cells: vec![None; now.cells.len()], causes: BTreeMap::new() }
    }

    /// Takes from `earlier` the cells that no report before it has supplied.
    pub fn add(&mut self, earlier: &Report) {
        let (campaign, stopping) = (earlier.campaign.id, Stopping::of(&earlier.campaign));
        let failing: HashSet<CellId> = causes(earlier).flat_map(runs_by_cell).map(|(cell, _)| cell).collect();
        // For each failing cell of `earlier` that has a match, today's cells that take its results.
        let mut takers: HashMap<CellId, Vec<CellId>> = HashMap::new();
        let mut cells = 0;
        for (today, same) in matches(self.now, earlier) {
            let slot = &mut self.cells[today.0 as usize];
            if failing.contains(&same.cell) {
                takers.entry(same.cell).or_default().extend(slot.is_none().then_some(today));
            }
            if slot.is_none() {
                *slot = Some(EarlierCell { campaign, runs: Runs { sample: same.tally.into(), stopping } });
                cells += 1;
            }
        }
        self.sources.push(Source { campaign, cells });
        let (of_version_1, of_later): (Vec<_>, Vec<_>) =
            causes(self.now).partition(|group| group.signature.is_of_version_1());
        for group in causes(earlier) {
            let of_other_version = if group.signature.is_of_version_1() { &of_later } else { &of_version_1 };
            let successors =
                of_other_version.iter().copied().filter(|it| it.is_same_cause(group)).collect_vec();
            for (cell, count) in runs_by_cell(group) {
                let takers = takers.get(&cell);
                let is_superseded = takers.is_some_and(Vec::is_empty);
                if is_superseded {
                    continue;
                }
                let keys = if successors.is_empty() { &[group][..] } else { &successors };
                for (index, key) in keys.iter().map(|it| it.key().to_owned()).enumerate() {
                    let new =
                        || EarlierCause { name: SignatureName::of(group, campaign), counts: BTreeMap::new() };
                    let cause = self.causes.entry(key).or_insert_with(new);
                    for &today in takers.into_iter().flatten() {
                        if let Some(share) = share(count, today, keys, index) {
                            *cause.counts.entry(today).or_default() += share;
                        }
                    }
                }
            }
        }
    }

    /// `None` if there are none.
    pub fn missing_cells(&self) -> Option<MissingCells<'a>> {
        let cells = self.now.cells.iter().zip(&self.cells);
        let missing = cells.filter(|(cell, earlier)| earlier.is_none() && cell.tally.trials() > 0);
        let by_test = missing.map(|(cell, _)| (&*cell.label.test, &*cell.label.setup)).into_group_map();
        (!by_test.is_empty()).then_some(MissingCells(by_test))
    }
}

/// What falls to one of today's `groups` of the `count` failures that a cell had under a signature of version 1.
///
/// That signature did not tell the groups apart, so each gets a share like that of its failures today.
/// If the cell has none today, the commonest group gets all.
fn share(count: u64, cell: CellId, groups: &[&SignatureReport], index: usize) -> Option<u64> {
    if groups.len() == 1 {
        return Some(count);
    }
    let today = |group| runs_by_cell(group).find(|&(it, _)| it == cell).map_or(0, |(_, runs)| runs);
    let weights = groups.iter().copied().map(today).collect_vec();
    let total: u64 = weights.iter().sum();
    if total == 0 {
        return (index == 0).then_some(count);
    }
    let up_to = |end: usize| (count * weights[..end].iter().sum::<u64>()).div_ceil(total);
    (weights[index] > 0).then(|| up_to(index + 1) - up_to(index))
}

pub(super) fn causes(report: &Report) -> impl Iterator<Item = &SignatureReport> {
    report.signatures.iter().filter(|group| group.count > 0 && group.signature.kind != FailureKind::HostFault)
}

fn key(setup: &SetupLabel) -> impl Hash + Eq {
    let values = setup.axes.values().filter(|value| !value.is_empty()).sorted().collect_vec();
    (&setup.jdk, setup.platform, &setup.debug_level, &setup.suite, values)
}

/// Each cell of `now` with the cell of `before` that has the same names, if both have verdicts.
fn matches<'a>(now: &'a Report, before: &'a Report) -> Vec<(CellId, &'a CellReport)> {
    let setups = |report| Report::setups(report).map(|cells| (key(&cells[0].label), cells));
    // Two trees of one suite have the same name.
    let earlier = setups(before).into_group_map();
    let mut found = Vec::with_capacity(now.cells.len().min(before.cells.len()));
    for (key, cells) in setups(now) {
        let earlier = earlier.get(&key).map_or(&[][..], Vec::as_slice);
        let mut by_name: Option<HashMap<&str, _>> = None;
        for (index, cell) in cells.iter().enumerate() {
            // Most nights have the same tests in the same places.
            let same = earlier
                .first()
                .and_then(|cells| cells.get(index))
                .filter(|it| it.label.test == cell.label.test)
                .or_else(|| {
                    let all = || earlier.iter().copied().flatten().map(|it| (&*it.label.test, it)).collect();
                    by_name.get_or_insert_with(all).get(&*cell.label.test).copied()
                });
            let same = same.filter(|it| it.tally.trials() > 0 && cell.tally.trials() > 0);
            found.extend(same.map(|it| (cell.cell, it)));
        }
    }
    found
}
