//! What `hunt` and `minimize` have found, in words.

use itertools::Itertools;
use jtfarm_jtreg::recipe::quote;
use jtfarm_model::stats::IntervalMethod;
use jtfarm_model::{
    Disturbance, Hits, Report, Reproducer, Search, Site, SiteAction, Stage, Stall, StallTarget, Variation,
};

use super::{Statement, rate, title};

/// A sentence with more could not be read.
const MOST_DESCRIBED: usize = 3;

pub fn statement(report: &Report, Search { stage, reproducer, side_effects, others }: &Search) -> Statement {
    let aside = side_effects.iter().map(|id| {
        format!("Not reported, since the added flag or condition causes it by itself: {}", title(report, id))
    });
    let Some(reproducer) = reproducer else {
        return Statement { headline: "No reproducer has been found.".to_owned(), details: aside.collect() };
    };
    let has_several_tests = !report.cells.iter().map(|cell| &cell.label.test).all_equal();
    let headline = |found: &Reproducer| {
        let is_shrinking = *stage == Stage::Shrinking;
        let polluted = crate::polluters::headline(report, found).filter(|_| !is_shrinking);
        let sentence = polluted.unwrap_or_else(|| describe(found, is_shrinking));
        let test = &report.cells[found.control_cell.0 as usize].label.test;
        if has_several_tests { format!("{test}: {sentence}") } else { sentence }
    };
    let method = if *stage == Stage::Measuring {
        IntervalMethod::ConfidenceSequence
    } else {
        IntervalMethod::ClopperPearson
    };
    let mut details = evidence(report, reproducer, method);
    for other in others {
        details.push(format!("Also: {}", headline(other)));
        details.extend(evidence(report, other, method).iter().map(|line| format!("  {line}")));
    }
    details.extend(aside);
    Statement { headline: headline(reproducer), details }
}

fn evidence(report: &Report, found: &Reproducer, method: IntervalMethod) -> Vec<String> {
    let Reproducer { signature, variation, fresh, control, .. } = found;
    let timeout = variation.disturbances.iter().find_map(|disturbance| match disturbance {
        Disturbance::Timeout { seconds } => Some(seconds),
        _ => None,
    });
    let lines = [
        Some(format!("Failure: {}", title(report, signature))),
        (fresh.trials > 0).then(|| format!("On new runs, made after the search: {}", rate(*fresh, method))),
        (control.trials > 0).then(|| format!("Unchanged: {}", rate(*control, method))),
        timeout.map(|seconds| {
            format!("These runs were taken to hang after {seconds} s, before the test's own timeout.")
        }),
        (fresh.trials > 0 && !variation.disturbances.is_empty())
            .then(|| format!("For run and compare: --condition {}", quote(&condition(variation)))),
    ];
    lines.into_iter().flatten().collect()
}

/// All but its flags, as `--condition` takes it.
pub fn condition(variation: &Variation) -> String {
    Variation { flags: Vec::new(), ..variation.clone() }.to_string()
}

/// Few enough words for a progress line.
pub fn brief(variation: &Variation) -> String {
    let plain = Variation { disturbances: Vec::new(), ..variation.clone() }.to_string();
    [plain].into_iter().chain(Disturbance::summary(&variation.disturbances)).join(" ").trim_start().to_owned()
}

fn describe(found: &Reproducer, is_shrinking: bool) -> String {
    let variation = &found.variation;
    let events = variation.disturbances.iter().filter_map(event).collect_vec();
    if *variation == Variation::default() {
        return "It fails with nothing added.".to_owned();
    } else if is_shrinking {
        return format!("The smallest reproducer so far is {}", brief(variation));
    } else if events.is_empty() || events.len() > MOST_DESCRIBED {
        return format!("The smallest reproducer is {}", brief(variation));
    }
    let plain = Variation { disturbances: Vec::new(), ..variation.clone() };
    let with = if plain == Variation::default() { String::new() } else { format!(" with {plain}") };
    let events = events.join(" and ");
    let has_one_pause = variation.disturbances.iter().filter_map(Disturbance::millis).count() == 1;
    match found.long_delay() {
        None => format!("Fails{with} when {events}"),
        Some(_) if variation.has_long_pause() && has_one_pause => {
            format!(
                "Assumes that a step takes under {}: fails{with} when {events}",
                time(variation.longest_pause())
            )
        }
        Some(millis) => {
            format!("Assumes that some steps take under {} in all: fails{with} when {events}", time(millis))
        }
    }
}

fn time(millis: u32) -> String {
    if millis < 1000 { format!("{millis} ms") } else { format!("{} s", f64::from(millis) / 1000.0) }
}

fn event(disturbance: &Disturbance) -> Option<String> {
    let which =
        |noun: &str, hits: &Option<Hits>| hits.map(|hits| format!(" ({noun} {hits})")).unwrap_or_default();
    Some(match disturbance {
        Disturbance::Site(Site { file, line, action, thread, hits, .. }) => {
            let thread =
                thread.as_ref().map_or("any thread".to_owned(), |it| format!("thread \"{}\"", it.as_str()));
            let (file, hits) = (file.rsplit('/').next().unwrap_or(file), which("hit", hits));
            match action {
                SiteAction::Pause { millis } => {
                    format!("{thread} is held for {} before {file}:{line}{hits}", time(*millis))
                }
                SiteAction::Gc => format!("a collection comes before {file}:{line}{hits} in {thread}"),
            }
        }
        Disturbance::Stall(Stall { target, millis, after_millis, hits }) => {
            let target = match target {
                StallTarget::Threads(pattern) => format!("thread \"{}\"", pattern.as_str()),
                StallTarget::Children => "a child process".to_owned(),
            };
            let when =
                if *after_millis == 0 { "as".to_owned() } else { format!("{} after", time(*after_millis)) };
            format!("{target}{} is stopped for {} {when} it starts", which("number", hits), time(*millis))
        }
        Disturbance::Random(_) | Disturbance::Timeout { .. } => return None,
    })
}
