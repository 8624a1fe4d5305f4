//! A campaign's report for a terminal.

use std::cmp::Reverse;
use std::fmt::Write;

use itertools::Itertools;
use jtfarm_model::stats::{IntervalMethod, percent};
use jtfarm_model::text::{counted, printable, printable_lines};
use jtfarm_model::{Answer, CampaignState, CellReport, FailureKind, Report, SignatureReport};

use super::Document;
use crate::answer::{Statement, patch, patch_introduction};
use crate::findings::{Finding, findings};
use crate::hints::CoordinatorOption;
use crate::naming::{Naming, reason};
use crate::table::Table;

/// A larger matrix shows only the cells that need attention, and this many of those.
const MOST_ROWS: usize = 40;
const MOST_PER_REASON: usize = 5;
const MOST_SIGNATURES: usize = 20;

pub fn render(document: &Document) -> String {
    let &Document { report, ref reproducer, changes, coordinator, all, .. } = document;
    let naming = Naming::of(report.cells.iter().map(|cell| &cell.label));
    let limit = |most: usize| if all { usize::MAX } else { most };
    let sections = [
        format!("{}\n{}", headline(report, coordinator), naming.heading()),
        cells(report, &naming, limit(MOST_ROWS)),
        not_run(report, &naming, limit(MOST_PER_REASON)),
        collisions(report, &naming, limit(MOST_PER_REASON)),
        not_replayed(report, &naming, limit(MOST_PER_REASON)),
        super::causes::summary(report, limit(MOST_SIGNATURES)),
        crate::polluters::suspects(report, limit(MOST_PER_REASON), coordinator),
        goes_with(report, &findings(report), coordinator),
        changes.map(|changes| answer(&changes.statement())).unwrap_or_default(),
        document.gate().and_then(|gate| gate.statement()).map(|it| answer(&it)).unwrap_or_default(),
        document.answer().map(|statement| answer(&statement)).unwrap_or_default(),
        patch(report)
            .map(|it| format!("{}\n\n{}\n", patch_introduction(it), printable_lines(it)))
            .unwrap_or_default(),
        reproducer.as_ref().map(|command| format!("{}\n", printable(command))).unwrap_or_default(),
        coordinator.add_to(&next_step(report)),
    ];
    sections.iter().filter(|section| !section.is_empty()).join("\n")
}

/// Neither a question nor a rerun.
fn is_plain_run(report: &Report) -> bool {
    report.campaign.answer.is_none() && report.campaign.settings.reruns.is_none()
}

fn goes_with(report: &Report, findings: &[Finding], coordinator: &CoordinatorOption) -> String {
    let line = |it: &Finding| {
        format!("  {}\n", printable(&format!("{}  {}: {}", it.signature, it.claim, it.evidence)))
    };
    let heading = findings.first().map(|_| "Where the failures happen\n".to_owned());
    let no_flake =
        findings.iter().find(|it| it.claim.always_fails_on_one_vm()).filter(|_| is_plain_run(report));
    let offer = no_flake.map(|_| {
        coordinator.add_to(&format!(
            "`jtfarm report {} --format problemlist` gives the lines that exclude such tests.\n",
            report.campaign.id.short()
        ))
    });
    heading.into_iter().chain(findings.iter().map(line)).chain(offer).collect()
}

fn answer(Statement { headline, details }: &Statement) -> String {
    let details: String = details.iter().map(|line| format!("  {}\n", printable(line))).collect();
    format!("{}\n{details}", printable(headline))
}

fn headline(report: &Report, coordinator: &CoordinatorOption) -> String {
    let campaign = &report.campaign;
    let name = Some(&campaign.settings.name)
        .filter(|name| !name.is_empty())
        .map(|name| format!(" ({})", printable(name)));
    let replayed: u64 = report.cells.iter().map(|cell| cell.replayed).sum();
    let tally = campaign.progress.tally;
    // The local farm has only one user.
    let people = coordinator.is_shared_farm().then(|| {
        let cancelled = campaign.cancelled_by.as_ref().map(|user| format!(" and cancelled by {user}"));
        printable(&format!("; submitted by {}{}", campaign.user, cancelled.unwrap_or_default()))
    });
    format!(
        "Campaign {}{} {}: {} in {}, {}, {replayed} replayed without jtreg{}",
        campaign.id.short(),
        name.unwrap_or_default(),
        campaign.state,
        counted(tally.runs(), "run"),
        crate::duration(campaign.elapsed),
        counted(tally.failures(), "failure"),
        people.unwrap_or_default(),
    )
}

fn cells(report: &Report, naming: &Naming, limit: usize) -> String {
    let mut ran = report.cells.iter().filter(|cell| cell.tally.attempts() > 0).collect_vec();
    let total = ran.len();
    if total > limit {
        ran.retain(|cell| cell.tally.failures() + cell.tally.host_faults > 0);
        ran.sort_by_key(|cell| Reverse(crate::severity(cell.tally.into())));
    }
    let headings = [
        "test",
        "jdk",
        "platform",
        "flags",
        "failures (95% interval)",
        "shown to be",
        "passed",
        "failed",
        "crashed",
        "timed out",
        "skipped",
        "host faults",
    ];
    let mut table = Table::new(headings);
    for CellReport { label, tally, rate, settled, .. } in ran.iter().take(limit) {
        let [test, jdk, platform, flags] = naming.columns(label);
        let rate =
            rate.map_or_else(|| "none passed or failed".to_owned(), |rate| rate.describe((*tally).into()));
        let counts =
            [tally.passed, tally.failed, tally.crashed, tally.timed_out, tally.skipped, tally.host_faults];
        let [passed, failed, crashed, timed_out, skipped, faults] =
            counts.map(|count| if count == 0 { String::new() } else { count.to_string() });
        let against =
            |bound| settled.map_or("undecided".to_owned(), |side| format!("{side} {}%", percent(bound)));
        let side = report.campaign.settings.stop.until_below.map(against).unwrap_or_default();
        table.row([
            test, jdk, platform, flags, rate, side, passed, failed, crashed, timed_out, skipped, faults,
        ]);
    }
    let mut text = if ran.is_empty() { String::new() } else { table.render("  ") };
    if ran.iter().filter_map(|cell| cell.rate).any(|rate| rate.method == IntervalMethod::ConfidenceSequence) {
        let _ = writeln!(text, "  {}", crate::WIDER_INTERVALS);
    }
    if total > limit {
        let (more, quiet) = (ran.len().saturating_sub(limit), (total - ran.len()) as u64);
        let more = if more > 0 { format!("{more} more cells have failures, and ") } else { String::new() };
        let skipped =
            report.cells.iter().filter(|cell| cell.tally.skipped > 0 && cell.tally.trials() == 0).count();
        let skipped = if skipped > 0 { format!(" ({skipped} of them only skipped)") } else { String::new() };
        let _ = writeln!(
            text,
            "  {more}{} had no failure{skipped}; --all shows every cell.",
            counted(quiet, "cell")
        );
    }
    text
}

/// Lists cells under a heading, a few for each kind of reason.
fn grouped<'a, K: Ord + std::hash::Hash>(
    heading: &str,
    entries: impl Iterator<Item = (K, &'a CellReport, String)>,
    naming: &Naming,
    limit: usize,
) -> String {
    let groups = entries.map(|(kind, cell, why)| (kind, (cell, why))).into_group_map();
    let total: usize = groups.values().map(Vec::len).sum();
    let mut text =
        if total == 0 { String::new() } else { format!("{heading} ({})\n", counted(total as u64, "cell")) };
    for (_, cells) in groups.iter().sorted_by_key(|(kind, _)| *kind) {
        for (cell, why) in cells.iter().take(limit) {
            let _ = writeln!(text, "  {}: {}", naming.name(&cell.label), printable(why));
        }
        if cells.len() > limit {
            let _ = writeln!(text, "  and {} more like these", cells.len() - limit);
        }
    }
    text
}

fn not_run(report: &Report, naming: &Naming, limit: usize) -> String {
    let entries = |has_runs: bool| {
        let cells = report.cells.iter().filter(move |cell| (cell.tally.runs() > 0) == has_runs);
        cells.filter_map(|cell| cell.not_run.as_ref().map(|not_run| (not_run.kind, cell, reason(not_run))))
    };
    let is_search = matches!(report.campaign.answer, Some(Answer::Hunt(_) | Answer::Minimize(_)));
    grouped(if is_search { "Not tried" } else { "Not run" }, entries(false), naming, limit)
        + &grouped("Stopped early", entries(true), naming, limit)
}

fn collisions(report: &Report, naming: &Naming, limit: usize) -> String {
    let entries = report.cells.iter().filter_map(|cell| Some(((), cell, crate::naming::collision(cell)?)));
    grouped("Fails beside a copy of itself, so each machine now runs one at a time", entries, naming, limit)
}

fn not_replayed(report: &Report, naming: &Naming, limit: usize) -> String {
    let set_aside = report.cells.iter().filter_map(|cell| {
        let tally = cell.set_aside?;
        Some((
            (),
            cell,
            format!(
                "{} of {} replayed runs failed, unlike jtreg's own runs; all were done again under jtreg",
                tally.failures(),
                tally.trials()
            ),
        ))
    });
    // With one run a cell there is nothing to replay.
    let repeated = report.cells.iter().filter(|cell| {
        cell.tally.runs() > 1 && cell.set_aside.is_none() && !report.campaign.settings.no_replay
    });
    let slow = repeated.filter_map(|cell| cell.not_replayable.as_ref().map(|why| (why, cell, why.clone())));
    grouped("Not counted, since replays and jtreg disagree", set_aside, naming, limit)
        + &grouped("Run under jtreg, not replayed", slow, naming, limit)
}

fn next_step(report: &Report) -> String {
    let campaign = &report.campaign;
    let mut text = String::new();
    if let Some(first) = report.signatures.first() {
        let _ = writeln!(
            text,
            "`jtfarm failures {} {}` shows a cause in full.",
            campaign.id.short(),
            first.signature.id
        );
    }
    let is_plain = is_plain_run(report);
    let failing = report.cells.iter().filter(|cell| cell.tally.failures() > 0).count();
    if is_plain && (1..report.cells.len()).contains(&failing) {
        let _ = writeln!(text, "`jtfarm rerun {}` runs again just what failed.", campaign.id.short());
    }
    let is_lost_entry = |group: &SignatureReport| group.signature.kind == FailureKind::TestRecording;
    if is_plain && !campaign.settings.strict_jfr && report.signatures.iter().any(is_lost_entry) {
        text += "A lost entry in a test's own recording sets the exit status only with --strict-jfr.\n";
    }
    if matches!(campaign.state, CampaignState::Interrupted | CampaignState::Incomplete) {
        let _ =
            writeln!(text, "`jtfarm extend {}` goes on with the runs that are left.", campaign.id.short());
    }
    text
}

/// `None` if a run has passed or failed, or may yet.
pub fn why_nothing_ran(report: &Report) -> Option<String> {
    let campaign = &report.campaign;
    if campaign.progress.tally.trials() > 0
        || matches!(campaign.state, CampaignState::Running | CampaignState::Interrupted)
    {
        return None;
    }
    let reasons = report.cells.iter().filter_map(|cell| cell.not_run.as_ref()).counts();
    Some(
        match (
            campaign.progress.tally.skipped,
            reasons.into_iter().max_by_key(|&(reason, count)| (count, reason)),
        ) {
            (0, Some((commonest, _))) => format!("nothing ran ({})", printable(&reason(commonest))),
            (0, None) => "nothing ran".to_owned(),
            _ => "nothing was tested: every run skipped".to_owned(),
        },
    )
}
