//! Carries out what the search asks for: one build and one lot of runs at a time, side by side.

use std::collections::{BTreeMap, BTreeSet};
use std::future::pending;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use itertools::Itertools;
use jtfarm_bisect::{Building, Costs, Finding, Runs, Search};
use jtfarm_model::CampaignId;
use jtfarm_model::text::counted;
use jtfarm_proto::v1;
use jtfarm_proto::v1::control_request::Action;
use jtfarm_report::duration;
use jtfarm_revisions::Effort;
use regex::Regex;

use super::campaigns::Campaigns;
use super::evidence::Judge;
use super::range::Range;
use super::timings::Timings;
use crate::commands::building::{Build, BuildResult, describe_failure};
use crate::commands::follow::follow;
use crate::farm::Target;
use crate::plan::revisions::Revisions;
use crate::view::status_line::{Remarks, StatusLine};

/// The runs that one command makes if the user sets no limit.
const DEFAULT_BUDGET: u64 = 20_000;
/// While there is only a build to wait for, the time limit and the time left are looked at this often.
const REVIEW_INTERVAL: Duration = Duration::from_secs(5);

pub enum Ending {
    Found(Finding),
    OutOfBudget,
    Interrupted,
}

/// Runs that have been asked for.
struct Lot {
    commit: usize,
    campaign: CampaignId,
    began: Instant,
    /// A build has been loading the machine that makes them.
    is_beside_build: bool,
}

pub struct Driver<'a> {
    pub search: Search,
    pub campaigns: Campaigns<'a>,
    /// Why each commit that was tried is of no use.
    pub skipped: BTreeMap<usize, String>,
    pub builds: u64,
    pub runs: u64,
    pub began: Instant,
    range: &'a Range,
    revisions: &'a Arc<Revisions>,
    build: Option<(usize, Build)>,
    lot: Option<Lot>,
    timings: Timings,
    failed_undisturbed: BTreeSet<usize>,
    line: StatusLine,
    remarks: Remarks,
}

impl<'a> Driver<'a> {
    pub fn new(
        search: Search,
        range: &'a Range,
        revisions: &'a Arc<Revisions>,
        campaigns: Campaigns<'a>,
    ) -> Self {
        let line = StatusLine::new();
        Self {
            remarks: line.remarks(&campaigns.farm.option),
            search,
            campaigns,
            skipped: BTreeMap::new(),
            builds: 0,
            runs: 0,
            began: Instant::now(),
            range,
            revisions,
            build: None,
            lot: None,
            timings: Timings::new(revisions.builder.builds()),
            failed_undisturbed: BTreeSet::new(),
            line,
        }
    }

    pub async fn search(&mut self) -> Result<Ending> {
        self.resume().await?;
        loop {
            if let Some(finding) = self.search.finding() {
                self.campaigns.forget();
                return Ok(Ending::Found(finding));
            }
            let limits = self.campaigns.limits();
            let budget = limits.budget.or(limits.duration.is_none().then_some(DEFAULT_BUDGET));
            let runs_left = budget.map_or(u64::MAX, |budget| budget.saturating_sub(self.runs));
            let is_spent =
                runs_left == 0 || limits.duration.is_some_and(|limit| self.began.elapsed() >= limit);
            if is_spent && self.lot.is_none() {
                return Ok(Ending::OutOfBudget);
            }
            self.choose_build().await;
            if self.lot.is_none()
                && let Some((commit, runs)) = self.search.next_runs(self.costs())
            {
                let campaign =
                    self.campaigns.start_runs(commit, u64::from(runs).min(runs_left) as u32).await?;
                self.lot = Some(Lot { commit, campaign, began: Instant::now(), is_beside_build: false });
            }
            self.wait().await?;
        }
    }

    /// Ends the build and the runs that are going on.
    pub async fn stop(&mut self) {
        if let Some(Lot { campaign, .. }) = self.lot.take() {
            let _ = self
                .campaigns
                .farm
                .control(&Target { id: campaign, force: false }, Action::Interrupt(()))
                .await;
        }
        if let Some((_, build)) = self.build.take() {
            build.abandon().await;
        }
    }

    /// Takes up the commits that an earlier command has run, as far as their JDKs are still kept.
    async fn resume(&mut self) -> Result<()> {
        let place = |id: &String| self.range.commits.iter().position(|it| it.id.as_str() == id);
        let is_kept = |commit: usize| self.revisions.builder.is_kept(&self.range.commits[commit].inputs);
        let saved = self.campaigns.saved_commits();
        let commits = saved.iter().filter_map(place).filter(|&it| is_kept(it) && self.range.has_test(it));
        for commit in commits.collect_vec() {
            let result = Build::begin(self.revisions, self.range.sources(commit), false).result().await?;
            self.take_build(commit, result).await?;
        }
        let runs: u64 = self.campaigns.indexes().iter().map(|&it| self.campaigns.results(it).runs()).sum();
        if runs > 0 {
            self.line.say(&format!("Going on from the {} of an earlier bisection", counted(runs, "run")));
        }
        Ok(())
    }

    fn building(&self) -> Option<Building> {
        self.build
            .as_ref()
            .map(|(commit, build)| Building { commit: *commit, seconds: build.began.elapsed().as_secs_f64() })
    }

    fn costs(&self) -> Costs {
        self.timings.costs(self.building())
    }

    fn is_end(&self, commit: usize) -> bool {
        commit == 0 || commit + 1 == self.range.commits.len()
    }

    fn name(&self, commit: usize) -> String {
        let role = match commit {
            _ if commit == self.search.history().bad_end() => " (the bad end)",
            _ if commit == self.search.history().good_end() => " (the good end)",
            _ => "",
        };
        format!("{}{role}", self.range.commits[commit].name)
    }

    async fn choose_build(&mut self) {
        let wanted = self.search.next_build(self.costs(), self.building());
        if let Some((commit, build)) = self.build.take_if(|(commit, _)| wanted != Some(*commit)) {
            if build.compiles {
                self.line.say(&format!("The runs point elsewhere, so {} is not needed", self.name(commit)));
            }
            build.abandon().await;
        }
        if let Some(commit) = wanted.filter(|_| self.build.is_none()) {
            let build = Build::begin(self.revisions, self.range.sources(commit), self.is_end(commit));
            if build.compiles {
                let subject =
                    self.revisions.builder.repository.describe(&self.range.commits[commit].id, "%s");
                self.line.say(&format!("Building {}: {}", self.name(commit), subject.unwrap_or_default()));
            }
            self.build = Some((commit, build));
        }
    }

    /// Until the build or the lot has ended, or it is time to look again.
    async fn wait(&mut self) -> Result<()> {
        let (farm, status) = (self.campaigns.farm, self.status());
        let is_loaded = farm.is_local() && self.build.as_ref().is_some_and(|(_, build)| build.compiles);
        self.lot.iter_mut().for_each(|lot| lot.is_beside_build |= is_loaded);
        if self.lot.is_none() && self.build.is_none() {
            bail!("the search has nothing left to try, and no answer; please report this");
        }
        let built = async {
            let Some((_, build)) = &mut self.build else { return pending().await };
            build.result().await
        };
        let ran = async {
            let Some(lot) = &self.lot else { return pending().await };
            let watch = v1::WatchRequest { campaign: lot.campaign.to_string(), ..Default::default() };
            follow(farm, &watch, &mut self.remarks).await
        };
        let result = tokio::select! {
            result = built => Some(result),
            ran = ran => ran.map(|()| None)?,
            () = tokio::time::sleep(REVIEW_INTERVAL), if self.lot.is_none() => return Ok(()),
            never = self.line.show(status) => never,
        };
        match result {
            Some(result) => self.end_build(result).await,
            None => self.end_lot().await,
        }
    }

    async fn end_build(&mut self, result: Result<BuildResult>) -> Result<()> {
        let (Some((commit, build)), result) = (self.build.take(), result?) else { return Ok(()) };
        let seconds = build.began.elapsed().as_secs_f64();
        self.builds += u64::from(build.compiles);
        match result.as_ref().ok().and_then(|files| files.effort) {
            Some(Effort::Incremental) => self.timings.add_incremental_build(seconds),
            Some(Effort::Clean) => {
                for commit in self.skipped.keys().copied().collect_vec() {
                    if self.campaigns.campaign(commit).is_none() {
                        self.skipped.remove(&commit);
                        self.search.remove_broken(commit);
                    }
                }
            }
            _ => {}
        }
        self.search.set_kept(self.range.kept(self.revisions));
        self.take_build(commit, result).await
    }

    async fn take_build(&mut self, commit: usize, result: BuildResult) -> Result<()> {
        let added = match result {
            Ok(files) => self.campaigns.add(commit, self.range.commits[commit].id.as_str(), files).await?,
            Err(failure) => Err(describe_failure(&failure)),
        };
        if let Err(reason) = added {
            return self.skip(commit, reason);
        }
        self.search.add_built(commit);
        self.timings.slots = self.campaigns.slots().await?;
        self.judge()
    }

    fn skip(&mut self, commit: usize, reason: String) -> Result<()> {
        if self.is_end(commit) {
            bail!("{} {reason}", self.name(commit));
        }
        self.line.say(&format!("Skipping {}, which {reason}", self.name(commit)));
        self.search.add_broken(commit);
        self.skipped.insert(commit, reason);
        Ok(())
    }

    async fn end_lot(&mut self) -> Result<()> {
        let Some(Lot { commit, campaign, began, is_beside_build }) = self.lot.take() else { return Ok(()) };
        let (before, failures) = (self.campaigns.results(commit).runs(), self.search.sample(commit).failures);
        self.campaigns.read(commit, campaign).await?;
        if commit != self.search.history().bad_end() {
            self.campaigns.drop_impossible_disturbances(commit);
        }
        let runs = self.campaigns.results(commit).runs().saturating_sub(before);
        self.timings.add_runs(runs, began.elapsed().as_secs_f64(), before == 0);
        self.runs += runs;
        self.judge()?;
        if self.search.sample(commit).failures > failures && !is_beside_build {
            self.failed_undisturbed.insert(commit);
            self.judge()?;
        }
        if failures == 0 && self.search.sample(commit).failures > 0 {
            let sample = self.search.sample(commit);
            self.line.say(&format!(
                "{} has failed {} of {}",
                self.name(commit),
                sample.failures,
                sample.trials
            ));
        }
        Ok(())
    }

    /// Every commit is judged anew, since what counts depends on the failures that the ends have shown.
    fn judge(&mut self) -> Result<()> {
        let aim = self.campaigns.aim().map(Regex::new).transpose()?;
        let history = self.search.history();
        let [bad, good] = [history.bad_end(), history.good_end()].map(|end| self.campaigns.results(end));
        let (judge, mut all) = (Judge::new(aim.as_ref(), &bad, &good), Vec::new());
        for commit in self.campaigns.indexes() {
            match judge.sample(&self.campaigns.results(commit)) {
                _ if self.skipped.contains_key(&commit) => {}
                Ok(sample) => all.push((
                    commit,
                    Runs { sample, failed_undisturbed: self.failed_undisturbed.contains(&commit) },
                )),
                Err(reason) => self.skip(commit, reason)?,
            }
        }
        self.search.set_runs(all);
        Ok(())
    }

    /// Gives the status line as time goes by.
    fn status(&self) -> impl Fn() -> String + use<> {
        let running = self.lot.as_ref().map(|Lot { commit, .. }| {
            let sample = self.search.sample(*commit);
            format!(
                "running {} ({} of {} failed)",
                self.range.commits[*commit].name, sample.failures, sample.trials
            )
        });
        let building = self
            .build
            .as_ref()
            .map(|(commit, build)| (self.range.commits[*commit].name.clone(), build.began));
        let steps = counted(self.search.builds_left().round() as u64, "commit");
        let is_measured = self.timings.are_measured(self.building());
        let left = is_measured
            .then(|| Duration::from_secs_f64(self.search.seconds_left(self.costs(), self.building())));
        move || {
            let building = building
                .as_ref()
                .map(|(name, began)| format!("building {name} for {}", duration(began.elapsed())));
            let left = left.map(|left| format!(", {} left", duration(left)));
            let doing = building.iter().chain(&running).join(", ");
            format!("About {steps} more to try{}; {doing}", left.unwrap_or_default())
        }
    }
}
