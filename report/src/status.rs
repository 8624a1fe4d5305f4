//! What lists and progress lines say of a campaign or a worker: why it waits, what it has found, what it runs.

use std::time::{Duration, SystemTime};

use jtfarm_model::text::{counted, shorten};
use jtfarm_model::{
    Answer, Bisection, Campaign, CampaignId, CampaignState, Claim, Comparison, Queued, RunningTest, Search,
    Shortage, SlotHolder, Stage, Stranded, Unserved, Verdict, Wait, WorkerState, WorkerStatus,
};
use serde_json::{Value, json};

use crate::answer::{brief, search};
use crate::{duration, timestamp};

/// Its state, but `waiting` for a running campaign of which nothing runs.
pub fn state(campaign: &Campaign) -> String {
    if is_waiting(campaign) { "waiting".to_owned() } else { campaign.state.to_string() }
}

pub fn is_waiting(campaign: &Campaign) -> bool {
    let stops_all = |wait: &Wait| !matches!(wait, Wait::Unserved(_)) || campaign.progress.leases == 0;
    campaign.state == CampaignState::Running && campaign.progress.waits.iter().any(stops_all)
}

/// Such as `about 3m 10s`.
pub fn time_left(campaign: &Campaign) -> Option<String> {
    let progress = &campaign.progress;
    // The estimate is made only now and then, and so can outlast the runs.
    progress
        .time_left
        .filter(|_| progress.remaining != Some(0))
        .map(|time| format!("about {}", duration(time)))
}

/// Why it waits, and then whatever else its reader should know.
pub fn notices(campaign: &Campaign) -> Vec<String> {
    let progress = &campaign.progress;
    progress.waits.iter().map(describe_wait).chain(progress.notices.iter().cloned()).collect()
}

pub fn describe_wait(wait: &Wait) -> String {
    match wait {
        Wait::Queued(Queued { place, tied, behind, starts_in }) => {
            let SlotHolder { campaign, name, user, priority } = behind;
            let holder = format!("{} ({user}, priority {priority})", campaign_label(name, *campaign));
            let shared = match tied {
                0 => String::new(),
                _ => format!(", shared with {}", counted((*tied).into(), "other campaign")),
            };
            let start =
                starts_in.map(|time| format!("; starts in about {}", duration(time))).unwrap_or_default();
            format!("waiting for a slot behind {holder}; place {place} in the queue{shared}{start}")
        }
        Wait::Unserved(Unserved { cells, shortage, gives_up_in }) => {
            let end =
                gives_up_in.map(|time| format!("; giving up in {}", duration(time))).unwrap_or_default();
            format!("no worker can serve {}: {shortage}{end}", counted((*cells).into(), "cell"))
        }
        Wait::Stranded(Stranded { worker, taken_back_in }) => format!(
            "worker {worker} is gone with some of its runs; unless it is back in {}, they are done again",
            duration(*taken_back_in)
        ),
    }
}

/// What the reader can do about it.
pub fn remedy(wait: &Wait) -> Option<&'static str> {
    match wait {
        Wait::Queued(_) | Wait::Stranded(_) => None,
        Wait::Unserved(Unserved { shortage: Shortage::Missing(_), .. }) => {
            Some("Start such a worker, or choose among those that `jtfarm workers` lists.")
        }
        Wait::Unserved(Unserved { shortage: Shortage::Unavailable(_), .. }) => Some(
            "`jtfarm workers` shows more. Start a worker that is gone, and release one that is drained or quarantined.",
        ),
    }
}

/// For scripts, with times in seconds.
pub fn wait_as_json(wait: &Wait) -> Value {
    let seconds = |time: &Option<Duration>| time.map(|time| time.as_secs());
    match wait {
        Wait::Queued(Queued { place, tied, behind, starts_in }) => {
            json!({ "reason": "queued", "place": place, "tied": tied, "behind": behind, "seconds": seconds(starts_in) })
        }
        Wait::Unserved(Unserved { cells, shortage, gives_up_in }) => {
            json!({ "reason": "unserved", "cells": cells, "shortage": shortage, "seconds": seconds(gives_up_in) })
        }
        Wait::Stranded(Stranded { worker, taken_back_in }) => {
            json!({ "reason": "stranded", "worker": worker, "seconds": taken_back_in.as_secs() })
        }
    }
}

/// The answer to its question in a few words, or how far it has come.
pub fn answer(campaign: &Campaign) -> Option<String> {
    let answer = campaign.answer.as_ref()?;
    let open = if campaign.is_at_rest() { "undecided" } else { "so far" };
    Some(match answer {
        Answer::Comparison(Comparison { verdict, a, b, .. }) => {
            let verdict = match verdict {
                Verdict::Undecided => open,
                Verdict::AFailsMore => "A fails more",
                Verdict::BFailsMore => "B fails more",
                Verdict::NoDifference => "no difference",
            };
            format!("{verdict}: A failed {} of {} and B {}", a.failures, counted(a.trials, "run"), b.failures)
        }
        Answer::Bisection(Bisection { first_bad: Some(build), samples, .. }) => {
            let by_number = || format!("number {} of {}", build + 1, samples.len());
            format!(
                "the first bad build is {}",
                campaign.progress.first_bad_build.clone().unwrap_or_else(by_number)
            )
        }
        Answer::Bisection(Bisection { is_final: true, confirmation: Some(found), samples, .. }) => {
            match found.claim {
                Claim::Rise => format!(
                    "the first bad build is among numbers {} to {} of {}",
                    found.older + 2,
                    found.newer + 1,
                    samples.len()
                ),
                Claim::NoRise => "all builds fail alike".to_owned(),
            }
        }
        Answer::Bisection(_) => format!("{open}: {}", brief(answer)),
        Answer::Hunt(Search { reproducer, others, stage, .. })
        | Answer::Minimize(Search { reproducer, others, stage, .. }) => {
            let Some(found) = reproducer else {
                return Some(format!("no reproducer{}", if campaign.is_at_rest() { "" } else { " so far" }));
            };
            let added = Some(search::brief(&found.variation)).filter(|added| !added.is_empty());
            let more = if others.is_empty() { String::new() } else { format!(", and {} more", others.len()) };
            let unfinished = if *stage == Stage::Shrinking { " (not yet the smallest)" } else { "" };
            format!(
                "fails with {}{unfinished}{more}",
                shorten(added.as_deref().unwrap_or("nothing added"), 80)
            )
        }
    })
}

/// `nightly 3524fa79`, or `campaign 3524fa79`.
pub fn campaign_label(name: &str, id: CampaignId) -> String {
    format!("{} {}", if name.is_empty() { "campaign" } else { name }, id.short())
}

pub fn connection(worker: &WorkerStatus) -> &'static str {
    if worker.connected { "connected" } else { "gone" }
}

/// Whether it is given work. Of a worker that is merely gone there is nothing to say.
pub fn worker_state(worker: &WorkerStatus) -> Option<WorkerState> {
    Some(worker.state()).filter(|&state| state != WorkerState::Away)
}

/// Such as `3 of 8`.
pub fn busy_slots(worker: &WorkerStatus) -> String {
    format!("{} of {}", worker.busy_slots(), worker.record.machine.slots)
}

/// The test's name, and how many copies run if there are several.
pub fn running_test(RunningTest { test, runs, .. }: &RunningTest) -> String {
    if *runs > 1 { format!("{runs} × {test}") } else { test.clone() }
}

pub fn last_seen(worker: &WorkerStatus) -> Option<String> {
    Some(timestamp(SystemTime::UNIX_EPOCH.checked_add(worker.record.last_seen?)?))
}

#[cfg(test)]
mod tests {
    use jtfarm_model::stats::Sample;
    use jtfarm_model::{Confirmation, Progress, Settings};

    use super::*;

    #[test]
    fn a_list_names_the_build_that_a_bisection_has_found() {
        let words = |first_bad, claim: Option<Claim>, first_bad_build: Option<&str>| {
            let (older_runs, newer_runs, is_final) = (Sample::default(), Sample::default(), claim.is_some());
            let confirmation =
                claim.map(|claim| Confirmation { claim, older: 0, newer: 2, older_runs, newer_runs });
            let (probabilities, samples) = (vec![0.25, 0.75, 0.0], vec![Sample::default(); 3]);
            answer(&Campaign {
                id: CampaignId::default(),
                user: String::new(),
                submitted: SystemTime::UNIX_EPOCH,
                settings: Settings::default(),
                subject: String::new(),
                state: CampaignState::Finished,
                cancelled_by: None,
                extended: false,
                elapsed: Duration::ZERO,
                progress: Progress {
                    first_bad_build: first_bad_build.map(str::to_owned),
                    ..Progress::default()
                },
                answer: Some(Answer::Bisection(Bisection {
                    probabilities,
                    samples,
                    first_bad,
                    is_final,
                    confirmation,
                })),
            })
            .unwrap()
        };
        assert_eq!(words(Some(2), Some(Claim::Rise), Some("b27")), "the first bad build is b27");
        assert_eq!(words(Some(2), Some(Claim::Rise), None), "the first bad build is number 3 of 3");
        assert_eq!(words(None, Some(Claim::Rise), None), "the first bad build is among numbers 2 to 3 of 3");
        assert_eq!(words(None, Some(Claim::NoRise), None), "all builds fail alike");
        assert_eq!(words(None, None, None), "undecided: 75% that it is build 2 of 3");
    }
}
