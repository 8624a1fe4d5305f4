//! How tests have done across campaigns.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::SystemTime;

use itertools::Itertools;
use jtfarm_model::stats::{IntervalMethod, Rate, Sample};
use jtfarm_model::text::{counted, shorten};
use jtfarm_model::{CampaignId, CellLabel, PastCell, Rules, Sighting, Signature, SignatureReport};
use serde_json::{Value, json};

use crate::findings::RUNS_FOR_ALWAYS;
use crate::naming::variation;
use crate::table::Table;
use crate::{date, timestamp};

/// How many campaigns a line's strip shows.
pub const MOST_RECENT: usize = 20;
pub const MOST_FLAKY: usize = 50;

/// One test on one platform with one JDK and set of flags.
pub struct Line {
    /// The oldest first.
    pub cells: Vec<PastCell>,
    pub sample: Sample,
    pub rate: Option<Rate>,
}

/// Works out each rate once, since most lines have the same counts as others.
#[derive(Default)]
struct Rates(HashMap<(Sample, bool), Option<Rate>>);

impl Rates {
    /// The narrower interval holds only if outcomes had no say in the number of runs of any campaign.
    fn of<'a>(&mut self, sample: Sample, mut cells: impl Iterator<Item = &'a PastCell>) -> Option<Rate> {
        let is_fixed = cells.all(|cell| cell.campaign.has_fixed_count());
        let method =
            if is_fixed { IntervalMethod::ClopperPearson } else { IntervalMethod::ConfidenceSequence };
        *self.0.entry((sample, is_fixed)).or_insert_with(|| Rate::of(sample, method))
    }
}

fn describe(rate: Option<Rate>, sample: Sample) -> String {
    rate.map_or_else(|| "none passed or failed".to_owned(), |rate| rate.describe(sample))
}

/// What to say under a table of these rates.
fn interval_note(mut rates: impl Iterator<Item = Rate>) -> String {
    let is_wider = rates.any(|rate| rate.method == IntervalMethod::ConfidenceSequence);
    if is_wider { format!("{}\n", crate::WIDER_INTERVALS) } else { String::new() }
}

/// Tests of different suites can have the same name, so a list that has several suites must name them.
pub fn suites_differ<'a>(lines: impl Iterator<Item = &'a Line>) -> bool {
    !lines.map(|line| &line.label().suite).all_equal()
}

impl Line {
    pub fn label(&self) -> &CellLabel {
        &self.cells[0].label
    }

    pub fn describe_rate(&self) -> String {
        describe(self.rate, self.sample)
    }

    /// When the campaigns in which it failed were submitted.
    pub fn failed(&self) -> impl DoubleEndedIterator<Item = SystemTime> {
        self.cells.iter().filter(|cell| cell.tally.failures() > 0).map(|cell| cell.campaign.submitted)
    }

    /// A test that always failed for one stretch, and never at another time, was broken instead.
    fn is_flaky(&self) -> bool {
        let marks: String = self.cells.iter().map(mark).filter(|&mark| mark != '-').dedup().collect();
        let is_step =
            matches!(marks.as_str(), ".x" | "x." | ".x.") && self.sample.failures >= RUNS_FOR_ALWAYS;
        self.sample.failures > 0 && self.sample.passes() > 0 && !is_step
    }

    pub fn recent(&self) -> &[PastCell] {
        &self.cells[self.cells.len().saturating_sub(MOST_RECENT)..]
    }

    fn json(&self) -> Value {
        let campaign = |it: &PastCell| json!({ "campaign": it.campaign.id, "name": it.campaign.settings.name, "submitted": timestamp(it.campaign.submitted), "cell": it.cell, "failures": it.tally.failures(), "trials": it.tally.trials() });
        let label = self.label();
        json!({
            "test": label.test, "suite": label.suite, "jdk": label.jdk, "platform": label.platform,
            "debug_level": label.debug_level, "flags": label.flags, "conditions": label.conditions,
            "failures": self.sample.failures, "trials": self.sample.trials, "rate": self.rate,
            "first_failed": self.failed().next().map(timestamp), "last_failed": self.failed().next_back().map(timestamp),
            "campaigns": self.cells.iter().map(campaign).collect::<Value>(),
        })
    }
}

/// `x` if every run failed, `!` if some did, `.` if none did, and `-` without verdicts.
pub fn mark(cell: &PastCell) -> char {
    match (cell.tally.failures(), cell.tally.passed) {
        (0, 0) => '-',
        (0, _) => '.',
        (_, 0) => 'x',
        _ => '!',
    }
}

fn group(cells: Vec<PastCell>) -> impl Iterator<Item = Line> {
    let (mut keys, mut numbers) = (HashMap::new(), HashMap::new());
    let mut number = |label: &CellLabel| {
        *numbers.entry(Arc::as_ptr(&label.setup)).or_insert_with(|| {
            let key = (
                label.suite.clone(),
                label.jdk.clone(),
                label.platform,
                label.debug_level.clone(),
                variation(label),
                label.mode.to_string(),
            );
            let next = keys.len();
            *keys.entry(key).or_insert(next)
        })
    };
    let lines =
        cells.into_iter().map(|cell| ((cell.label.test.clone(), number(&cell.label)), cell)).into_group_map();
    let mut rates = Rates::default();
    lines.into_values().map(move |mut cells| {
        cells.sort_by_key(|cell| cell.campaign.submitted);
        let sample = cells.iter().map(|cell| Sample::from(cell.tally)).sum();
        Line { sample, rate: rates.of(sample, cells.iter()), cells }
    })
}

pub fn lines(cells: Vec<PastCell>) -> Vec<Line> {
    let key = |line: &Line| {
        (
            line.label().test.clone(),
            line.label().suite.clone(),
            line.label().platform,
            line.label().jdk.clone(),
            line.label().flags.clone(),
        )
    };
    group(cells).sorted_by_cached_key(key).collect()
}

/// A test, and the lines on which it has both passed and failed.
pub struct Flaky {
    /// The worst first.
    pub lines: Vec<Line>,
    pub sample: Sample,
    pub rate: Option<Rate>,
}

impl Flaky {
    pub fn suite(&self) -> &str {
        &self.lines[0].label().suite
    }

    pub fn test(&self) -> &str {
        &self.lines[0].label().test
    }

    pub fn describe_rate(&self) -> String {
        describe(self.rate, self.sample)
    }

    pub fn platforms(&self) -> String {
        self.lines.iter().map(|line| line.label().platform).sorted().dedup().join(", ")
    }

    /// When it first and last failed.
    pub fn span(&self) -> Option<(SystemTime, SystemTime)> {
        self.lines.iter().flat_map(Line::failed).minmax().into_option()
    }
}

/// By the low end of their rates, so that one failure in two runs does not lead.
pub fn flakiest(cells: Vec<PastCell>) -> Vec<Flaky> {
    let flaky = group(cells).filter(Line::is_flaky);
    let tests = flaky.into_group_map_by(|line| (line.label().test.clone(), line.label().suite.clone()));
    let mut rates = Rates::default();
    let tests = tests.into_values().map(|mut lines| {
        lines.sort_by(|a, b| b.sample.estimate().total_cmp(&a.sample.estimate()));
        let sample = lines.iter().map(|line| line.sample).sum();
        Flaky { rate: rates.of(sample, lines.iter().flat_map(|line| &line.cells)), lines, sample }
    });
    let low = |flaky: &Flaky| flaky.rate.map_or(0.0, |rate| rate.low);
    let by_name = |a: &Flaky, b: &Flaky| (a.test(), a.suite()).cmp(&(b.test(), b.suite()));
    tests.sorted_by(|a, b| low(b).total_cmp(&low(a)).then_with(|| by_name(a, b))).take(MOST_FLAKY).collect()
}

/// A signature across campaigns, or all that one rule makes a group of.
pub struct Seen {
    /// Of a group, the member that was seen last.
    pub signature: Signature,
    pub bug: Option<String>,
    /// The ids of a group's other members.
    pub merged: Vec<String>,
    /// The oldest first; never empty.
    pub sightings: Vec<Sighting>,
}

impl Seen {
    /// Groups the signatures as a campaign's report does.
    pub fn all(mut signatures: Vec<(Signature, Vec<Sighting>)>, rules: &Rules) -> Vec<Self> {
        signatures.sort_by_key(|(_, sightings)| Reverse(sightings.iter().map(|it| it.last).max()));
        let (mut groups, mut of_rule) = (Vec::<Self>::new(), HashMap::new());
        for (mut signature, sightings) in signatures {
            let rule = rules.find(&signature);
            let index = rule.map_or(groups.len(), |rule| *of_rule.entry(&rule.name).or_insert(groups.len()));
            if let Some(group) = groups.get_mut(index) {
                group.absorb(signature.id, sightings);
                continue;
            }
            if let Some(rule) = rule.filter(|rule| !rule.is_bug) {
                signature.title.clone_from(&rule.name);
            }
            let bug = rule.filter(|rule| rule.is_bug).map(|rule| rule.name.clone());
            groups.push(Self { signature, bug, merged: Vec::new(), sightings });
        }
        groups
    }

    fn absorb(&mut self, id: String, sightings: Vec<Sighting>) {
        self.merged.push(id);
        for new in sightings {
            match self.sightings.iter_mut().find(|known| known.campaign == new.campaign) {
                Some(known) => {
                    (known.first, known.last) = (known.first.min(new.first), known.last.max(new.last));
                    known.runs += new.runs;
                }
                None => self.sightings.push(new),
            }
        }
        self.sightings.sort_by_key(|it| it.first);
    }

    /// The history of one campaign's cause.
    pub fn of<'a>(group: &SignatureReport, all: &'a [Self]) -> Option<&'a Self> {
        let with_id =
            |id: &String| all.iter().find(|seen| seen.signature.id == *id || seen.merged.contains(id));
        group.present_and_former_ids().find_map(with_id)
    }

    pub fn first(&self) -> SystemTime {
        self.sightings.iter().map(|it| it.first).min().unwrap_or(SystemTime::UNIX_EPOCH)
    }

    pub fn last(&self) -> &Sighting {
        self.sightings.iter().max_by_key(|it| it.last).expect("it has been seen")
    }

    pub fn runs(&self) -> u64 {
        self.sightings.iter().map(|it| it.runs).sum()
    }
}

/// For how long the campaigns of one user and name have had a cause, up to one of them.
#[derive(Debug, PartialEq)]
pub struct FailingSince {
    /// The first of the unbroken row.
    pub campaign: CampaignId,
    pub submitted: SystemTime,
    pub in_a_row: u32,
    /// Set if it came and went before that.
    pub first_seen_earlier: Option<SystemTime>,
}

/// What `jtfarm history` shows.
pub enum History {
    Test(Vec<Line>),
    Flakiest(Vec<Flaky>),
    Signatures(Vec<Seen>),
}

impl History {
    pub fn of_signatures(mut seen: Vec<Seen>) -> Self {
        seen.sort_by_key(|seen| Reverse(seen.first()));
        Self::Signatures(seen)
    }

    pub fn json(&self) -> Value {
        match self {
            Self::Test(lines) => lines.iter().map(Line::json).collect(),
            Self::Flakiest(tests) => {
                let lines = |it: &Flaky| it.lines.iter().map(Line::json).collect::<Value>();
                tests.iter().map(|it| json!({ "test": it.test(), "suite": it.suite(), "failures": it.sample.failures, "trials": it.sample.trials, "rate": it.rate, "where": lines(it) })).collect()
            }
            Self::Signatures(all) => all
                .iter()
                .map(|seen| {
                    let Signature { id, kind, title, .. } = &seen.signature;
                    json!({
                        "id": id, "kind": kind, "title": title, "bug": seen.bug, "merged": seen.merged, "runs": seen.runs(),
                        "first_seen": timestamp(seen.first()), "last_seen": timestamp(seen.last().last),
                        "campaigns": seen.sightings.iter().map(|it| it.campaign).collect_vec(),
                    })
                })
                .collect(),
        }
    }

    pub fn text(&self) -> String {
        match self {
            Self::Flakiest(tests) if tests.is_empty() => {
                "No test has both passed and failed with the same JDK and flags.\n".to_owned()
            }
            Self::Signatures(all) if all.is_empty() => "No failure has been seen.\n".to_owned(),
            Self::Test(lines) => {
                let shows_suites = suites_differ(lines.iter());
                let mut table = Table::new([
                    "test",
                    "suite",
                    "platform",
                    "jdk",
                    "flags",
                    "failures (95% interval)",
                    "first failed",
                    "last failed",
                    "campaigns",
                ]);
                for line in lines {
                    let (label, [first, last]) = (
                        line.label(),
                        [line.failed().next(), line.failed().next_back()]
                            .map(|it| it.map(date).unwrap_or_default()),
                    );
                    table.row([
                        label.test.clone(),
                        if shows_suites { label.suite.clone() } else { String::new() },
                        label.platform.to_string(),
                        label.jdk.clone(),
                        variation(label),
                        line.describe_rate(),
                        first,
                        last,
                        line.recent().iter().map(mark).collect(),
                    ]);
                }
                table.render("")
                    + "\nThe last campaigns, the newest on the right: . no run failed, ! some did, x all did, - none passed or failed.\n"
                    + &interval_note(lines.iter().filter_map(|line| line.rate))
            }
            Self::Flakiest(tests) => {
                let shows_suites = suites_differ(tests.iter().flat_map(|flaky| &flaky.lines));
                let mut table = Table::new([
                    "test",
                    "suite",
                    "failures where it is flaky (95% interval)",
                    "platforms",
                    "flaky in",
                    "first failed",
                    "last failed",
                ]);
                for flaky in tests {
                    let (first, last) =
                        flaky.span().map(|(first, last)| (date(first), date(last))).unwrap_or_default();
                    table.row([
                        flaky.test().to_owned(),
                        if shows_suites { flaky.suite().to_owned() } else { String::new() },
                        flaky.describe_rate(),
                        flaky.platforms(),
                        counted(flaky.lines.len() as u64, "configuration"),
                        first,
                        last,
                    ]);
                }
                table.render("") + &interval_note(tests.iter().filter_map(|flaky| flaky.rate))
            }
            Self::Signatures(all) => {
                let mut table =
                    Table::new(["signature", "bug", "first seen", "last seen", "runs", "seen in", "cause"]);
                for seen in all {
                    let (id, bug, campaigns) = (
                        if seen.merged.is_empty() {
                            seen.signature.id.clone()
                        } else {
                            format!("{} +{}", seen.signature.id, seen.merged.len())
                        },
                        seen.bug.clone().unwrap_or_default(),
                        counted(seen.sightings.len() as u64, "campaign"),
                    );
                    table.row([
                        id,
                        bug,
                        timestamp(seen.first()),
                        timestamp(seen.last().last),
                        seen.runs().to_string(),
                        campaigns,
                        shorten(&seen.signature.title, 120),
                    ]);
                }
                table.render("")
            }
        }
    }
}
