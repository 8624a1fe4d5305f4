//! What a campaign's failures go with: a platform, a build, flags, a condition or a host.

mod claim;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt::Display;
use std::sync::Arc;

use itertools::Itertools;
use jtfarm_model::stats::Sample;
use jtfarm_model::{CellId, CellReport, FailureKind, Report, SetupLabel, SignatureReport, Variation};
use serde::{Serialize, Serializer};

pub use self::claim::{Claim, Counts, Trait};
use crate::causes::{cells_by_test, runs_by_cell};
use crate::chance::{log_chance_of_all, log_chance_of_more, sample, totals};

/// The chance that a report names anything that its failures do not go with.
const ERROR: f64 = 0.05;
const MOST_SIGNATURES: usize = 50;
/// With fewer runs than this, failing every time says little.
pub(crate) const RUNS_FOR_ALWAYS: u64 = 5;
/// Options of the launcher that choose another VM.
const VM_OPTIONS: [&str; 4] = ["-zero", "-client", "-minimal", "-j9"];

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    pub signature: String,
    #[serde(serialize_with = "in_words")]
    pub claim: Claim,
    #[serde(serialize_with = "in_words")]
    pub evidence: Counts,
}

fn in_words<S: Serializer>(value: &impl Display, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(value)
}

fn traits(setup: &SetupLabel) -> BTreeSet<Trait> {
    // A search tries many sites that do nothing, and its answer says which one matters.
    let has_tried_sites = setup.axes.contains_key(jtfarm_model::TRIED) && !setup.disturbances.is_empty();
    let parts = Variation {
        flags: setup.flags.clone(),
        conditions: setup.conditions,
        disturbances: if has_tried_sites { Vec::new() } else { setup.disturbances.clone() },
        after: setup.after.clone(),
    }
    .parts();
    let parts = parts.iter().filter(|part| !part.only_unlocks()).map(ToString::to_string);
    let parts = parts.chain(has_tried_sites.then(|| "disturbances".to_owned()));
    let of_part = |part: String| {
        if VM_OPTIONS.contains(&part.as_str()) { Trait::VmOption(part) } else { Trait::With(part) }
    };
    let level = (!setup.debug_level.is_empty()).then(|| Trait::DebugLevel(setup.debug_level.clone()));
    let build = [Trait::Platform(setup.platform), Trait::Jdk(setup.jdk.clone())];
    parts.map(of_part).chain(level).chain(build).collect()
}

/// Traits that always come together here, so that the data cannot tell them apart.
struct Factor {
    traits: Vec<Trait>,
    /// By setup.
    holds: Vec<bool>,
}

fn all_traits(factors: &[&Factor]) -> Vec<Trait> {
    factors.iter().flat_map(|factor| &factor.traits).cloned().sorted().collect()
}

/// One signature in the cells of the tests that have it.
struct Spread<'a> {
    /// By test: each cell's setup, and its runs with the signature.
    tests: Vec<Vec<(usize, Sample)>>,
    setups: Vec<&'a SetupLabel>,
    is_fixed_count: bool,
}

impl Spread<'_> {
    fn factors(&self) -> Vec<Factor> {
        let of_setups = self.setups.iter().map(|setup| traits(setup)).collect_vec();
        let mut alike: BTreeMap<Vec<bool>, Vec<Trait>> = BTreeMap::new();
        for one in of_setups.iter().flatten().collect::<BTreeSet<_>>() {
            let holds = of_setups.iter().map(|traits| traits.contains(one)).collect_vec();
            if let Trait::With(part) = one {
                alike
                    .entry(holds.iter().map(|it| !it).collect())
                    .or_default()
                    .push(Trait::Without(part.clone()));
            }
            alike.entry(holds).or_default().push(one.clone());
        }
        alike.retain(|holds, _| !holds.iter().all_equal());
        let factor = |(holds, mut traits): (Vec<bool>, Vec<Trait>)| {
            if traits.iter().any(|one| !matches!(one, Trait::Without(_))) {
                traits.retain(|one| !matches!(one, Trait::Without(_)));
            }
            Factor { traits, holds }
        };
        alike.into_iter().map(factor).collect()
    }

    /// For each test, the runs that have all of the factors.
    fn within(&self, factors: &[&Factor]) -> impl Iterator<Item = Sample> {
        let has_all = |setup: usize| factors.iter().all(|factor| factor.holds[setup]);
        self.tests
            .iter()
            .map(move |cells| cells.iter().filter(|cell| has_all(cell.0)).map(|cell| cell.1).sum())
    }

    /// The factors that every failure has and that matter, each given the others.
    fn only<'a>(&self, factors: &'a [Factor], log_error: f64) -> Vec<&'a Factor> {
        let failing = self.tests.iter().flatten().filter(|cell| cell.1.failures > 0);
        let mut kept =
            factors.iter().filter(|factor| failing.clone().all(|cell| factor.holds[cell.0])).collect_vec();
        while !kept.is_empty() {
            let chance = |index: usize| {
                let others = [&kept[..index], &kept[index + 1..]].concat();
                log_chance_of_all(self.within(&kept).zip(self.within(&others)), self.is_fixed_count)
            };
            let (weakest, chance) = (0..kept.len())
                .map(|index| (index, chance(index)))
                .max_by(|a, b| a.1.total_cmp(&b.1))
                .expect("there are factors");
            // Each further factor is one choice among all of them, and gets half of the error that is left.
            if chance < log_error - kept.len() as f64 * (2.0 * factors.len() as f64).ln() {
                break;
            }
            kept.remove(weakest);
        }
        kept
    }
}

/// What to say of the part of the runs that has these traits.
fn claim(traits: Vec<Trait>, (part, whole): (Sample, Sample)) -> (Claim, Counts) {
    let rest = whole - part;
    let claim = match rest.failures {
        0 if part.passes() == 0 && part.trials >= RUNS_FOR_ALWAYS => Claim::AlwaysAndOnly(traits),
        0 => Claim::Only(traits),
        _ => Claim::MoreOften(traits),
    };
    (claim, Counts { there: part, elsewhere: Some(rest) })
}

fn of_setups(spread: &Spread, log_error: f64) -> Option<(Claim, Counts)> {
    let (factors, all) = (spread.factors(), spread.within(&[]).collect_vec());
    let groups = |factors: &[&Factor]| spread.within(factors).zip(all.iter().copied()).collect_vec();
    let only = spread.only(&factors, log_error);
    if !only.is_empty() {
        return Some(claim(all_traits(&only), totals(&groups(&only))));
    }
    let whole: Sample = all.iter().copied().sum();
    if whole.passes() == 0 && whole.trials >= RUNS_FOR_ALWAYS {
        let vms_differ = factors.iter().flat_map(|factor| &factor.traits).any(Trait::is_vm);
        let claim = if vms_differ { Claim::AlwaysOnEveryVm } else { Claim::Always };
        return Some((claim, Counts { there: whole, elsewhere: None }));
    }
    let chances =
        factors.iter().map(|factor| (factor, log_chance_of_more(&groups(&[factor]), spread.is_fixed_count)));
    let (factor, chance) = chances.min_by(|a, b| a.1.total_cmp(&b.1))?;
    (chance < log_error - (factors.len() as f64).ln())
        .then(|| claim(all_traits(&[factor]), totals(&groups(&[factor]))))
}

fn of_hosts(report: &Report, group: &SignatureReport, log_error: f64) -> Vec<(Claim, Counts)> {
    let mut by_host: BTreeMap<&str, Vec<(Sample, Sample)>> = BTreeMap::new();
    for found in group.occurrences.chunk_by(|a, b| a.cell == b.cell) {
        let cell = &report.cells[found[0].cell.0 as usize];
        let counts: HashMap<&str, u64> = found.iter().map(|it| (it.host.as_str(), it.count)).collect();
        let whole = sample(counts.values().sum(), cell.tally.trials());
        for host in &cell.hosts {
            let here = sample(counts.get(host.host.as_str()).copied().unwrap_or(0), host.tally.trials());
            by_host.entry(&host.host).or_default().push((here, whole));
        }
    }
    let threshold = log_error - (by_host.len() as f64).ln();
    let all: Sample = group
        .occurrences
        .iter()
        .map(|it| it.cell)
        .dedup()
        .map(|cell| report.cells[cell.0 as usize].tally.trials())
        .map(|trials| Sample::new(0, trials))
        .sum();
    let whole = sample(group.count, all.trials);
    // No stop rule looks at hosts, so their shares of a cell's runs are as good as fixed.
    let odd = by_host.iter().filter(|(_, groups)| log_chance_of_more(groups, true) < threshold);
    odd.map(|(&host, groups)| claim(vec![Trait::Host(host.to_owned())], (totals(groups).0, whole))).collect()
}

/// At most one finding about setups for each signature, and then those about hosts.
pub fn findings(report: &Report) -> Vec<Finding> {
    let groups =
        report.signatures.iter().filter(|it| it.count > 0 && it.signature.kind != FailureKind::HostFault);
    let groups = groups.take(MOST_SIGNATURES).collect_vec();
    // Each signature is asked three things: only where, more often where, and on which host.
    let log_error = (ERROR / 3.0 / groups.len() as f64).ln();
    let mut findings = Vec::new();
    for (group, tests) in groups.iter().zip(cells_by_test(report, &groups)) {
        let counts: HashMap<CellId, u64> = runs_by_cell(group).collect();
        let (mut setups, mut indexes) = (Vec::new(), HashMap::new());
        let mut row = |cell: &&'_ CellReport| {
            let setup = *indexes.entry(Arc::as_ptr(&cell.label.setup)).or_insert_with(|| {
                setups.push(cell.cell);
                setups.len() - 1
            });
            (setup, sample(counts.get(&cell.cell).copied().unwrap_or(0), cell.tally.trials()))
        };
        let tests = tests
            .iter()
            .map(|cells| cells.iter().filter(|cell| cell.tally.trials() > 0).map(&mut row).collect())
            .collect();
        let setups = setups.iter().map(|cell| &*report.cells[cell.0 as usize].label.setup).collect();
        let spread = Spread { tests, setups, is_fixed_count: report.campaign.has_blind_counts() };
        let found = of_setups(&spread, log_error).into_iter().chain(of_hosts(report, group, log_error));
        findings.extend(found.map(|(claim, evidence)| Finding {
            signature: group.signature.id.clone(),
            claim,
            evidence,
        }));
    }
    findings
}
