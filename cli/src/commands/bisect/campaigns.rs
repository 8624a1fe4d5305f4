//! The campaigns that run a bisection's commits, one for each, and the file that finds them again after a restart.
//!
//! The file has no counts. Those are always read from the farm, so a run counts once however the command has ended.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use jtfarm_model::{
    Admission, Campaign, CampaignId, CampaignState, Digest, FailureReport, NotRunKind, StopRule, Submission,
    WorkerStatus,
};
use jtfarm_proto::v1::control_request::Action;
use jtfarm_proto::{Wire, from_wire, v1};
use serde::{Deserialize, Serialize};
use tonic::{Code, Status};

use super::evidence::Results;
use super::range::Range;
use crate::arguments::{Common, RunArguments};
use crate::commands::{keeping, run};
use crate::farm::{Farm, Target, collect};
use crate::plan::revisions::{RevisionFiles, Revisions};
use crate::plan::{Planned, questions, sending};
use crate::{FarmFailed, reports};

/// The runs of a commit's cells are counted together, which only makes sense for variants of one test.
const MOST_CELLS: usize = 50;

pub struct Campaigns<'a> {
    pub farm: &'a Farm,
    arguments: &'a RunArguments,
    common: &'a Common,
    revisions: &'a Revisions,
    stamp_of_outside: String,
    file: PathBuf,
    saved: Vec<Saved>,
    commits: BTreeMap<usize, Runnable>,
}

#[derive(Serialize, Deserialize)]
struct Saved {
    commit: String,
    /// Runs are used again only if nothing about them would be different today.
    experiment: Digest,
    campaign: CampaignId,
}

struct Runnable {
    planned: Planned,
    experiment: Digest,
    commit: String,
    /// The latest, and whether this command has submitted it. An older one's files may have gone.
    campaign: Option<(CampaignId, bool)>,
    earlier: Results,
    latest: Results,
    files: RevisionFiles,
    /// Why it runs without the disturbances that were asked for.
    undisturbed: Option<String>,
}

impl<'a> Campaigns<'a> {
    pub fn open(
        farm: &'a Farm,
        range: &Range,
        revisions: &'a Revisions,
        arguments: &'a RunArguments,
        common: &'a Common,
    ) -> Self {
        let ends = [range.commits.first(), range.commits.last()].map(|end| end.map(|it| &it.id));
        let name = format!("{ends:?} {:?} {:?}", revisions.selectors().collect_vec(), farm.option.address());
        let name = format!("bisections/{}.json", &Digest::of(name.as_bytes()).to_string()[..12]);
        let file = revisions.builder.repository.home.join(name);
        // A file that cannot be read costs only its runs.
        let saved =
            std::fs::read(&file).ok().and_then(|it| serde_json::from_slice(&it).ok()).unwrap_or_default();
        let stamp_of_outside = revisions.stamp_of_outside();
        Self { farm, arguments, common, revisions, stamp_of_outside, file, saved, commits: BTreeMap::new() }
    }

    /// The commits that have had runs under an earlier command.
    pub fn saved_commits(&self) -> Vec<String> {
        self.saved.iter().map(|it| it.commit.clone()).unique().collect()
    }

    /// The next command is to start afresh.
    pub fn forget(&self) {
        let _ = std::fs::remove_file(&self.file);
    }

    /// Plans a commit's runs, and reads any that it has had. The inner error says why it cannot have any.
    pub async fn add(
        &mut self,
        index: usize,
        commit: &str,
        files: RevisionFiles,
    ) -> Result<Result<(), String>> {
        ensure!(
            self.revisions.stamp_of_outside() == self.stamp_of_outside,
            "the test has been edited since this bisection began; start it again"
        );
        let mut planned = match questions::of_revision(self.arguments, &files, self.common) {
            Ok(planned) => planned,
            Err(error) => return Ok(Err(format!("cannot run the test: {error:#}"))),
        };
        let Submission { settings, plan } = &planned.submission;
        let cells = plan.cells().count();
        ensure!(
            cells <= MOST_CELLS,
            "{cells} tests and flag sets are named, and the limit is {MOST_CELLS}; name the one that fails"
        );
        run::check_platforms(plan, self.common)?;
        let choices = (settings.no_replay, &settings.workers, &settings.labels, &self.stamp_of_outside);
        let experiment = Digest::of(&serde_json::to_vec(&(plan, choices))?);
        keeping::apply(&self.arguments.output, &mut planned.submission, self.farm.is_local())?;

        let (mut earlier, mut campaign) = (Results::default(), None);
        for saved in self.saved.iter().filter(|it| it.commit == commit && it.experiment == experiment) {
            match read_results(self.farm, saved.campaign).await {
                Err(error)
                    if error.downcast_ref::<Status>().is_some_and(|it| it.code() == Code::NotFound) =>
                {
                    continue;
                }
                results => earlier.add(&Results { refusal: None, ..results?.0 }),
            }
            campaign = Some((saved.campaign, false));
        }
        let (commit, latest) = (commit.to_owned(), Results::default());
        self.commits.insert(
            index,
            Runnable { planned, experiment, commit, campaign, earlier, latest, files, undisturbed: None },
        );
        Ok(Ok(()))
    }

    /// The limits that the user has set for the whole bisection.
    pub fn limits(&self) -> StopRule {
        self.commits.values().next().map(|it| it.planned.submission.settings.stop).unwrap_or_default()
    }

    /// What `--match` or the campaign file aims at.
    pub fn aim(&self) -> Option<&str> {
        self.commits.values().next()?.planned.submission.settings.aim.as_deref()
    }

    /// How many runs the farm can make at once.
    pub async fn slots(&self) -> Result<u32> {
        let Some(runnable) = self.commits.values().next() else { return Ok(1) };
        let Submission { settings, plan } = &runnable.planned.submission;
        let workers: Vec<WorkerStatus> =
            from_wire(self.farm.connection.farm().list_workers(()).await?.into_inner().workers)?;
        let active = workers.iter().filter(|it| it.connected && it.record.admission == Admission::Active);
        let serving = active.map(|it| &it.record.machine).filter(|machine| {
            settings.admits(machine) && plan.builds.iter().any(|it| machine.platforms.contains(&it.platform))
        });
        Ok(serving.map(|machine| machine.slots_for(settings.slots)).sum::<u32>().max(1))
    }

    /// Asks for about so many more runs of a commit that has been added.
    pub async fn start_runs(&mut self, index: usize, runs: u32) -> Result<CampaignId> {
        let runnable = self.commits.get_mut(&index).context("the commit has no plan")?;
        let cells = runnable.planned.submission.plan.cells().count().max(1) as u32;
        let stop = StopRule { runs: Some(runs.div_ceil(cells)), ..StopRule::default() };
        if let Some((id, true)) = runnable.campaign {
            let extension = v1::Extension { more: stop.into_wire(), tethered: false };
            return Ok(self.farm.control(&Target { id, force: false }, Action::Extend(extension)).await?.id);
        }
        let mut submission = runnable.planned.submission.clone();
        // So few runs are asked for at a time that they may as well finish if this command is killed.
        (submission.settings.stop, submission.settings.tethered) = (stop, false);
        if !self.farm.is_local() {
            sending::send_files(self.farm, &mut submission.plan, &runnable.planned.extra_files).await?;
        }
        let Campaign { id, .. } = self.farm.submit(submission).await?;
        runnable.campaign = Some((id, true));
        self.saved.push(Saved {
            commit: runnable.commit.clone(),
            experiment: runnable.experiment,
            campaign: id,
        });
        jtfarm_bundle::write_whole(&self.file, &serde_json::to_vec(&self.saved)?)
            .with_context(|| format!("cannot write {}", self.file.display()))?;
        Ok(id)
    }

    /// Reads the runs of a commit whose campaign has come to rest.
    pub async fn read(&mut self, index: usize, id: CampaignId) -> Result<()> {
        let runnable = self.commits.get_mut(&index).context("the commit has no plan")?;
        let (results, obstacle) = read_results(self.farm, id).await?;
        let is_stuck =
            results.runs() == runnable.latest.runs() && (results.refusal.is_none() || results.runs() > 0);
        runnable.latest = results;
        if let Some(obstacle) =
            obstacle.or(is_stuck.then(|| format!("`jtfarm report {}` may say why", id.short())))
        {
            let name = &runnable.files.name;
            bail!(FarmFailed(format!("{name} gets no runs: {obstacle}. The same command goes on from here")));
        }
        Ok(())
    }

    /// The commit that brings a race often brings the line that provokes it, so older ones must run without the pause.
    pub fn drop_impossible_disturbances(&mut self, index: usize) {
        let Some(runnable) = self.commits.get_mut(&index) else { return };
        let Some(refusal) = runnable.latest.refusal.take_if(|it| it.kind == NotRunKind::CannotDisturb) else {
            return;
        };
        let setups = &mut runnable.planned.submission.plan.setups;
        setups.iter_mut().for_each(|setup| setup.options.disturbances.clear());
        runnable.experiment = Digest::of(runnable.experiment.to_string().as_bytes());
        (runnable.campaign, runnable.undisturbed) = (None, Some(refusal.detail));
        (runnable.earlier, runnable.latest) = Default::default();
    }

    pub fn why_undisturbed(&self, index: usize) -> Option<String> {
        self.commits.get(&index)?.undisturbed.clone()
    }

    pub fn results(&self, index: usize) -> Results {
        let mut all = Results::default();
        self.commits.get(&index).iter().flat_map(|it| [&it.earlier, &it.latest]).for_each(|it| all.add(it));
        all
    }

    pub fn campaign(&self, index: usize) -> Option<CampaignId> {
        Some(self.commits.get(&index)?.campaign?.0)
    }

    pub fn indexes(&self) -> Vec<usize> {
        self.commits.keys().copied().collect()
    }
}

/// Also returns what has kept the campaign from its runs, if that is no fault of the commit.
async fn read_results(farm: &Farm, id: CampaignId) -> Result<(Results, Option<String>)> {
    let report = reports::fetch(farm, id).await?;
    let tally = report.campaign.progress.tally;
    let mut results = Results { passed: tally.passed, skipped: tally.skipped, ..Results::default() };
    if tally.failures() > 0 {
        let request = v1::FailuresRequest { campaign: id.to_string(), signatures: Vec::new() };
        let failures: Vec<FailureReport> =
            collect(farm.connection.campaigns().list_failures(request).await?).await?;
        let counted = failures.into_iter().filter(|it| it.counted && it.failure.outcome.is_failure());
        results.failures = counted.map(|it| it.failure.evidence.signatures).collect();
    }
    let refusals = report.cells.iter().filter_map(|cell| cell.not_run.as_ref()).collect_vec();
    let is_of_farm = |kind| {
        use NotRunKind::*;
        matches!(kind, Unserved | NotReached | HostFaults | KillsWorkers | InputsChanged)
    };
    let state = report.campaign.state;
    let obstacle = match refusals.iter().find(|it| is_of_farm(it.kind)) {
        _ if matches!(state, CampaignState::Cancelled | CampaignState::Interrupted) => {
            Some(format!("its campaign was {state}"))
        }
        refusal => refusal.map(|it| it.detail.clone()),
    };
    if obstacle.is_none() && refusals.len() == report.cells.len() {
        results.refusal = refusals.first().copied().cloned();
    }
    Ok((results, obstacle))
}
