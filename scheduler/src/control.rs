//! What operators do to campaigns.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use jtfarm_model::{
    Campaign, CampaignId, CampaignState, Change, InvalidPlan, InvalidStopRule, MAX_RUNS, Progress,
    SavedCampaign, StopRule, Submission,
};
use regex::Regex;

use crate::campaign::LiveCampaign;
use crate::{Now, Scheduler, cell};

#[derive(Clone, Debug, PartialEq)]
pub enum Control {
    /// Stop all runs now. The campaign can go on later.
    Interrupt,
    Cancel {
        user: String,
    },
    /// A client has taken hold of a tethered campaign.
    Start,
    /// Go on, with each limit raised by this much. A campaign that is over and gets no such
    /// limit is given as much again.
    Extend {
        more: StopRule,
        tethered: bool,
    },
}

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error(transparent)]
    Plan(#[from] InvalidPlan),
    #[error("the pattern to match is no regular expression: {0}")]
    Aim(#[from] regex::Error),
    #[error(transparent)]
    StopRule(#[from] InvalidStopRule),
    #[error(
        "hunt, minimize, compare and bisect need -n, --budget or --duration, and take no other stop rule"
    )]
    NoBudget,
    #[error("the campaign was cancelled, and cannot go on")]
    Cancelled,
    #[error("the campaign is already {0}")]
    Over(CampaignState),
    #[error("there is no such campaign")]
    Unknown,
}

impl Scheduler {
    /// A tethered campaign waits for [`Control::Start`].
    pub fn submit(
        &mut self,
        id: CampaignId,
        user: String,
        submission: Submission,
        now: Now,
    ) -> Result<(), Refusal> {
        let Submission { settings, plan } = submission;
        plan.validate()?;
        settings.stop.validate()?;
        let StopRule { max_failures, until_below, retries, .. } = settings.stop;
        if plan.question.is_some()
            && (!settings.stop.has_budget()
                || max_failures.or(retries).is_some()
                || until_below.is_some()
                || settings.fail_fast)
        {
            return Err(Refusal::NoBudget);
        }
        settings.aim.as_deref().map(Regex::new).transpose()?;
        let campaign = Campaign {
            id,
            user,
            submitted: SystemTime::UNIX_EPOCH + now,
            subject: plan.cells().next().map(|cell| plan.test(cell).name.clone()).unwrap_or_default(),
            state: if settings.tethered { CampaignState::Interrupted } else { CampaignState::Running },
            settings,
            cancelled_by: None,
            extended: false,
            elapsed: Duration::ZERO,
            progress: Progress::default(),
            answer: None,
        };
        self.output.changes.push(Change::Plan(id, plan.clone()));
        self.load(SavedCampaign { campaign, plan, cells: BTreeMap::new(), strategy: None }, now);
        Ok(())
    }

    /// Brings back a campaign that is at rest, so that it can be controlled.
    pub fn load(&mut self, saved: SavedCampaign, now: Now) {
        let mut campaign = LiveCampaign::new(saved, now);
        // A newcomer starts level with the least served, so that it neither waits nor takes over.
        campaign.lent_millis = self.campaigns.values().map(|other| other.lent_millis).min().unwrap_or(0);
        self.campaigns.entry(campaign.campaign.id).or_insert(campaign);
        self.fleet_changed = true;
    }

    pub fn control(&mut self, id: CampaignId, control: Control, now: Now) -> Result<(), Refusal> {
        let live = self.campaigns.get_mut(&id).ok_or(Refusal::Unknown)?;
        live.advance(now, &self.workers);
        let state = live.campaign.state;
        let is_over = matches!(state, CampaignState::Finished | CampaignState::Incomplete);
        live.campaign.state = match control {
            Control::Interrupt if state == CampaignState::Running => CampaignState::Interrupted,
            Control::Start if state == CampaignState::Interrupted => CampaignState::Running,
            Control::Interrupt | Control::Start => state,
            Control::Cancel { .. } if is_over => return Err(Refusal::Over(state)),
            Control::Cancel { .. } if state == CampaignState::Cancelled => state,
            Control::Cancel { user } => {
                live.campaign.cancelled_by = Some(user);
                CampaignState::Cancelled
            }
            Control::Extend { .. } if state == CampaignState::Cancelled => return Err(Refusal::Cancelled),
            Control::Extend { more, tethered } => {
                more.validate()?;
                if live.plan.question.is_some() && more.max_failures.is_some() {
                    return Err(Refusal::NoBudget);
                }
                extend(live, more);
                if state == CampaignState::Running {
                    state
                } else {
                    live.campaign.settings.tethered = tethered;
                    if tethered { CampaignState::Interrupted } else { CampaignState::Running }
                }
            }
        };
        (live.has_new_work, live.has_news) = (true, true);
        live.has_shrunk = true;
        self.next_explanation = now;
        Ok(())
    }

    /// Their clients' connections ended with the last coordinator.
    pub(crate) fn interrupt_tethered(&mut self, now: Now) {
        let tethered = self.campaigns.values().filter(|live| live.campaign.settings.tethered);
        for id in tethered.map(|live| live.campaign.id).collect::<Vec<_>>() {
            self.control(id, Control::Interrupt, now).expect("a loaded campaign can be interrupted");
        }
    }
}

fn extend(live: &mut LiveCampaign, mut more: StopRule) {
    let (old, elapsed) = (live.campaign.settings.stop, live.campaign.elapsed);
    let state = live.campaign.state;
    let undecided = live.cell_ids().map(|cell| live.state(cell)).filter(|state| !cell::is_settled(state));
    let has_run_out = live.campaign.has_run_out(undecided.map(|state| state.counted().runs()));
    let finished = state == CampaignState::Finished || state == CampaignState::Incomplete && has_run_out;
    if finished && more == StopRule::default() {
        more = StopRule { runs: old.runs_per_cell(), ..old };
    }
    if more != StopRule::default() {
        let most_runs =
            live.cell_ids().map(|cell| live.state(cell).counted().runs()).max().unwrap_or(0) as u32;
        let old_runs = old.runs_per_cell().filter(|_| old.is_fixed_count()).unwrap_or(most_runs);
        let raised = StopRule {
            runs: more.runs.map(|runs| old_runs.saturating_add(runs).min(MAX_RUNS)),
            duration: more
                .duration
                .map(|duration| elapsed.max(old.duration.unwrap_or_default()).saturating_add(duration)),
            max_failures: more
                .max_failures
                .map(|failures| old.max_failures.unwrap_or(0).saturating_add(failures)),
            budget: more.budget.map(|runs| {
                live.campaign
                    .progress
                    .tally
                    .runs()
                    .max(old.budget.filter(|_| !finished).unwrap_or(0))
                    .saturating_add(runs)
            }),
            until_below: old.until_below,
            retries: old.retries.filter(|_| !finished && more.runs.is_none() && more.max_failures.is_none()),
        };
        // The limits that ended it would end it again at once; one that has not been met still holds.
        let kept = if finished { StopRule::default() } else { old };
        live.campaign.settings.stop = StopRule {
            runs: raised.runs.or(kept.runs),
            duration: raised.duration.or(kept.duration),
            max_failures: raised.max_failures.or(kept.max_failures),
            budget: raised.budget.or(kept.budget),
            ..raised
        };
        live.campaign.extended = true;
    }
    // The failure that ended it would end it again at once.
    if live.has_failed_fast() {
        (live.campaign.settings.fail_fast, live.campaign.extended) = (false, true);
    }
    live.servers.forget_faults(|_| true);
    for cell in live.cell_ids() {
        if live.state(cell).not_run.as_ref().is_some_and(|reason| reason.kind.is_shortfall()) {
            live.update(cell, |state| {
                (state.not_run, state.strikes) = (None, 0);
                state.refused_by.clear();
            });
        }
    }
    live.refresh_all();
}
