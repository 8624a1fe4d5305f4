//! What has changed since earlier campaigns.

mod matching;
pub(crate) mod significance;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use itertools::Itertools;
use jtfarm_model::stats::Sample;
use jtfarm_model::text::{counted, shorten};
use jtfarm_model::{CampaignId, CellId, CellLabel, CellReport, SignatureReport};
use serde::Serialize;

pub use self::matching::{Baseline, MissingCells, Source};
use self::matching::{EarlierCause, causes};
use self::significance::{Excess, Runs, Stopping, is_shown_overall};
use crate::answer::Statement;
use crate::causes::runs_by_cell;
use crate::chance::sample;
use crate::naming::setup_in_full;

/// The chance that a report calls any change real that is not.
const ERROR: f64 = 0.05;
const MOST_LINES: usize = 20;

#[derive(Serialize)]
pub struct Changes {
    /// The campaign with which the most cells are compared.
    pub baseline: CampaignId,
    /// All campaigns with which cells are compared, the newest first.
    pub baselines: Vec<Source>,
    /// The cells that have verdicts both here and in the baseline.
    pub matched_cells: usize,
    /// Also those that are new or gone, even where that may be chance.
    pub signatures: Vec<Change<SignatureName>>,
    /// Only those beyond chance.
    pub cells: Vec<Change<CellName>>,
    /// The ids of the signatures that have runs with which the baseline has nothing to compare.
    #[serde(skip)]
    pub not_compared: Vec<String>,
}

#[derive(Serialize)]
pub struct Change<T> {
    #[serde(flatten)]
    pub of: T,
    pub change: Kind,
    pub beyond_chance: bool,
    pub before: Sample,
    pub now: Sample,
}

#[derive(Clone, Serialize)]
pub struct SignatureName {
    pub id: String,
    pub title: String,
    pub bug: Option<String>,
    /// Set if the signature has changed in this cell but not overall. The counts are then this cell's.
    pub in_cell: Option<CellName>,
    /// The newest campaign that has it.
    #[serde(skip)]
    pub seen_in: CampaignId,
}

#[derive(Clone, Serialize)]
pub struct CellName {
    pub cell: CellId,
    #[serde(flatten)]
    pub label: CellLabel,
    /// The last campaign that ran it.
    pub baseline: Option<CampaignId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    New,
    Worse,
    Better,
    Fixed,
}

impl SignatureName {
    fn of(group: &SignatureReport, seen_in: CampaignId) -> Self {
        let (id, title) = (group.signature.id.clone(), group.signature.title.clone());
        Self { id, title, bug: group.bug.clone(), in_cell: None, seen_in }
    }

    /// Such as ` in Foo.java [JDK 17, x86_64]`, or nothing.
    pub fn place(&self) -> String {
        self.in_cell.as_ref().map(|cell| format!(" in {}", cell.in_full())).unwrap_or_default()
    }
}

impl CellName {
    fn in_full(&self) -> String {
        format!("{} [{}]", self.label.test, setup_in_full(&self.label))
    }
}

impl<T> Change<T> {
    fn new(of: T, change: Kind, beyond_chance: bool, pairs: &[Pair]) -> Self {
        let before = pairs.iter().map(|pair| pair.before.sample).sum();
        Self { of, change, beyond_chance, before, now: pairs.iter().map(|pair| pair.now.sample).sum() }
    }

    pub fn is_regression(&self) -> bool {
        self.beyond_chance && matches!(self.change, Kind::New | Kind::Worse)
    }

    /// Such as `Fixed`.
    pub fn word(&self) -> &'static str {
        match (self.change, self.beyond_chance) {
            (Kind::New, true) => "New",
            (Kind::New, false) if self.before.trials == 0 => "New, in cells that did not run before",
            (Kind::New, false) => "New, perhaps by chance",
            (Kind::Fixed, true) => "Fixed",
            (Kind::Fixed, false) => "Not seen, perhaps by chance",
            (Kind::Worse, _) => "Worse",
            (Kind::Better, _) => "Better",
        }
    }

    pub fn counts(&self) -> String {
        let (now, before) = (self.now, self.before);
        let runs = format!("{} of {} runs", now.failures, now.trials);
        if before.trials == 0 {
            runs
        } else {
            format!("{runs}, from {} of {}", before.failures, before.trials)
        }
    }
}

/// One of today's cells, and the earlier runs with which it is compared.
#[derive(Clone, Copy)]
struct Pair {
    cell: CellId,
    before: Runs,
    now: Runs,
}

impl Pair {
    fn rise(&self) -> Excess {
        Excess { higher: self.now, lower: self.before }
    }

    fn fall(&self) -> Excess {
        Excess { higher: self.before, lower: self.now }
    }
}

/// The part of a signature's cells in which a change is beyond chance.
enum Extent {
    Overall,
    OneCell(Pair),
}

/// Asks `claim` of the `matched` cells together, and then of each of those and of the `added` ones alone.
fn extent(
    matched: &[Pair],
    added: &[Pair],
    claim: fn(&Pair) -> Excess,
    mut log_error: f64,
) -> Option<Extent> {
    if matched.len() > 1 {
        log_error -= 2_f64.ln();
        if is_shown_overall(&matched.iter().map(claim).collect_vec(), log_error) {
            return Some(Extent::Overall);
        }
    }
    let log_error = log_error - ((matched.len() + added.len()) as f64).ln();
    let pair = *matched.iter().chain(added).find(|pair| claim(pair).is_shown(log_error))?;
    let is_only_cell = matches!(matched, [only] if only.cell == pair.cell);
    Some(if is_only_cell { Extent::Overall } else { Extent::OneCell(pair) })
}

/// Half of the error is for cells and half for signatures, and each of them may change either way.
fn log_error(count: usize) -> f64 {
    (ERROR / 4.0 / count as f64).ln()
}

impl Baseline<'_> {
    fn name_of(&self, cell: CellId) -> CellName {
        let index = cell.0 as usize;
        let baseline = self.cells[index].map(|earlier| earlier.campaign);
        CellName { cell, label: self.now.cells[index].label.clone(), baseline }
    }

    fn runs_now(&self, cell: &CellReport, failures: u64) -> Runs {
        Runs { sample: sample(failures, cell.tally.trials()), stopping: Stopping::of(&self.now.campaign) }
    }

    fn changed_cells(&self) -> Vec<Change<CellName>> {
        let failing = self.now.cells.iter().zip(&self.cells).filter_map(|(cell, earlier)| {
            let (before, failures) = (earlier.as_ref()?.runs, cell.tally.failures());
            (before.sample.failures + failures > 0).then(|| Pair {
                cell: cell.cell,
                before,
                now: self.runs_now(cell, failures),
            })
        });
        let failing = failing.collect_vec();
        let log_error = log_error(failing.len());
        let changes = failing.into_iter().filter_map(|pair| {
            let kind = if pair.rise().is_shown(log_error) {
                if pair.before.sample.failures == 0 { Kind::New } else { Kind::Worse }
            } else if pair.fall().is_shown(log_error) {
                if pair.now.sample.failures == 0 { Kind::Fixed } else { Kind::Better }
            } else {
                return None;
            };
            Some(Change::new(self.name_of(pair.cell), kind, true, &[pair]))
        });
        changes.sorted_by_key(|it| it.change).collect()
    }

    /// The cells that have had a cause, today or before: those with earlier runs, and those without.
    ///
    /// One without is compared with the cell that had the cause most often. If none had it, its earlier
    /// sample is empty.
    fn pairs(
        &self,
        today: Option<&SignatureReport>,
        earlier: Option<&EarlierCause>,
    ) -> (Vec<Pair>, Vec<Pair>) {
        let mut counts: BTreeMap<CellId, (u64, u64)> = BTreeMap::new();
        counts
            .extend(earlier.iter().flat_map(|cause| &cause.counts).map(|(&cell, &count)| (cell, (count, 0))));
        for (cell, count) in today.into_iter().flat_map(runs_by_cell) {
            counts.entry(cell).or_default().1 = count;
        }
        let (mut matched, mut added) = (Vec::new(), Vec::new());
        for (cell, (count_before, count_now)) in counts {
            let now = self.runs_now(&self.now.cells[cell.0 as usize], count_now);
            match self.cells[cell.0 as usize].map(|earlier| earlier.runs) {
                Some(all) => {
                    let before = Runs { sample: sample(count_before, all.sample.trials), ..all };
                    matched.push(Pair { cell, before, now });
                }
                None => added.push((cell, now)),
            }
        }
        let failing = matched.iter().map(|pair| pair.before).filter(|runs| runs.sample.failures > 0);
        let worst = failing.max_by_key(|runs| crate::severity(runs.sample));
        let before = worst.unwrap_or(Runs { sample: Sample::default(), stopping: Stopping::Fixed });
        (matched, added.into_iter().map(|(cell, now)| Pair { cell, before, now }).collect())
    }

    /// The changes, and [`Changes::not_compared`].
    fn changed_signatures(&self) -> (Vec<Change<SignatureName>>, Vec<String>) {
        let today: BTreeMap<&str, &SignatureReport> = causes(self.now).map(|it| (it.key(), it)).collect();
        let gone = self
            .causes
            .iter()
            .filter(|(key, cause)| !cause.counts.is_empty() && !today.contains_key(key.as_str()));
        let all = today
            .iter()
            .map(|(&key, &group)| {
                (SignatureName::of(group, self.now.campaign.id), Some(group), self.causes.get(key))
            })
            .chain(gone.map(|(_, cause)| (cause.name.clone(), None, Some(cause))))
            .collect_vec();
        let log_error = log_error(all.len());
        let (mut changes, mut not_compared) = (Vec::new(), Vec::new());
        for (name, group, earlier) in all {
            let (matched, added) = self.pairs(group, earlier);
            let (comparable, incomparable): (Vec<_>, Vec<_>) =
                added.into_iter().partition(|pair| pair.before.sample.trials > 0);
            if !incomparable.is_empty() {
                not_compared.push(name.id.clone());
            }
            let rise = if earlier.is_none() { Kind::New } else { Kind::Worse };
            let fall = if group.is_none() { Kind::Fixed } else { Kind::Better };
            let shown = extent(&matched, &comparable, Pair::rise, log_error)
                .map(|extent| (rise, extent))
                .or_else(|| extent(&matched, &[], Pair::fall, log_error).map(|extent| (fall, extent)));
            changes.push(match shown {
                Some((kind, Extent::Overall)) => Change::new(name, kind, true, &matched),
                Some((kind, Extent::OneCell(pair))) => {
                    let name = SignatureName { in_cell: Some(self.name_of(pair.cell)), ..name };
                    Change::new(name, kind, true, &[pair])
                }
                None if rise == Kind::New && matched.is_empty() => {
                    Change::new(name, rise, false, &incomparable)
                }
                None if rise == Kind::New => Change::new(name, rise, false, &matched),
                None if fall == Kind::Fixed => Change::new(name, fall, false, &matched),
                None => continue,
            });
        }
        changes.sort_by_key(|it| (!it.beyond_chance, it.change));
        (changes, not_compared)
    }
}

impl Changes {
    /// `None` if no report has been added to the baseline.
    pub fn since(baseline: &Baseline) -> Option<Self> {
        let main = baseline.sources.iter().min_by_key(|source| Reverse(source.cells))?;
        let (signatures, not_compared) = baseline.changed_signatures();
        Some(Self {
            baseline: main.campaign,
            baselines: baseline.sources.iter().filter(|source| source.cells > 0).cloned().collect(),
            matched_cells: baseline.sources.iter().map(|source| source.cells).sum(),
            signatures,
            cells: baseline.changed_cells(),
            not_compared,
        })
    }

    pub fn headline(&self) -> String {
        let (main, cells) = (self.baseline.short(), counted(self.matched_cells as u64, "cell"));
        let against = match self.baselines.len() as u64 {
            0 => {
                return format!(
                    "Nothing is compared with campaign {main}, since it ran none of these tests with the same build name, platform and flags."
                );
            }
            1 => format!("Against campaign {main}, in {cells} that both have"),
            all => format!(
                "Against campaign {main} and {}, in {cells}, each as it last ran",
                counted(all - 1, "other")
            ),
        };
        if self.signatures.len() + self.cells.len() == 0 {
            against + ", nothing has changed beyond chance."
        } else {
            against + ":"
        }
    }

    pub fn statement(&self) -> Statement {
        let signatures = self.signatures.iter().map(|it| {
            let title = shorten(&it.of.title, 100);
            format!("{}: {} {title}{} ({})", it.word(), it.of.id, it.of.place(), it.counts())
        });
        let cells =
            self.cells.iter().map(|it| format!("{}: {} ({})", it.word(), it.of.in_full(), it.counts()));
        let more = |count: usize, noun| {
            (count > MOST_LINES).then(|| format!("and {} more {noun}", count - MOST_LINES))
        };
        let signatures = signatures.take(MOST_LINES).chain(more(self.signatures.len(), "signatures"));
        let cells = cells.take(MOST_LINES).chain(more(self.cells.len(), "cells"));
        Statement { headline: self.headline(), details: signatures.chain(cells).collect() }
    }
}
