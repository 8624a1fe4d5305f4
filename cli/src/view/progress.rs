//! A campaign's progress on stderr: a bar on a terminal, and plain lines anywhere else.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use jtfarm_model::text::{counted, printable, printable_lines};
use jtfarm_model::{Campaign, FailureReport, RunOutput, Wait};
use jtfarm_report::hints::CoordinatorOption;
use jtfarm_report::status;

/// Later failures of a signature only move the count.
const LINES_PER_SIGNATURE: u32 = 5;
const LINE_INTERVAL: Duration = Duration::from_secs(10);

/// Is told what happens in a campaign.
pub trait Follower {
    fn update(&mut self, campaign: &Campaign, failures: &[FailureReport]);
    fn show_output(&mut self, output: &RunOutput);
    fn show_missed_output(&self);
    fn show_notices(&mut self, notices: &[String]);
}

pub struct ProgressDisplay {
    bar: ProgressBar,
    began: Instant,
    /// When the first run was seen to end, and how many there were then. The start-up before it is no guide.
    first_result: Option<(Instant, u64)>,
    runs_before: u64,
    last_line: Instant,
    shown: HashMap<String, u32>,
    notices: Vec<String>,
    /// Those that hold and have been shown, without their countdowns.
    waits: Vec<Wait>,
    coordinator: CoordinatorOption,
    /// The campaign has only one run, so its output needs no name.
    is_one_run: bool,
    /// The run whose output was shown last.
    last_printer: Option<jtfarm_model::Run>,
}

impl ProgressDisplay {
    pub fn new(campaign: &Campaign, coordinator: &CoordinatorOption) -> Self {
        let style =
            ProgressStyle::with_template("{spinner} [{bar:24}] {wide_msg}").expect("the template is valid");
        let bar = ProgressBar::new(1000).with_style(style.progress_chars("=> "));
        bar.enable_steady_tick(Duration::from_millis(250));
        let (now, runs_before) = (Instant::now(), campaign.progress.tally.runs());
        Self {
            bar,
            began: now,
            first_result: None,
            runs_before,
            last_line: now,
            shown: HashMap::new(),
            notices: Vec::new(),
            waits: Vec::new(),
            coordinator: coordinator.clone(),
            is_one_run: campaign.progress.remaining == Some(1) && runs_before == 0,
            last_printer: None,
        }
    }

    fn show_waits(&mut self, waits: &[Wait]) {
        for wait in waits.iter().filter(|wait| !self.waits.contains(&wait.without_time())) {
            // Campaigns that take turns are queued again and again, which the progress line shows well enough.
            if !matches!(wait, Wait::Queued(_)) || self.first_result.is_none() {
                self.say(&printable(&self.coordinator.add_to(&super::campaigns::explain(wait))));
            }
        }
        self.waits = waits.iter().map(Wait::without_time).collect();
    }

    fn say(&self, line: &str) {
        self.bar.suspend(|| super::note(line));
    }
}

impl Follower for ProgressDisplay {
    fn update(&mut self, campaign: &Campaign, failures: &[FailureReport]) {
        for (report, signature) in failures
            .iter()
            .flat_map(|report| report.failure.evidence.signatures.iter().map(move |it| (report, it)))
        {
            let shown = self.shown.entry(signature.id.clone()).or_default();
            *shown += 1;
            let end = match *shown {
                ..LINES_PER_SIGNATURE => "",
                LINES_PER_SIGNATURE => {
                    " (later failures with this signature are counted, but not printed here)"
                }
                _ => continue,
            };
            self.say(&format!("{}{end}", super::failures::line(report, signature)));
        }
        self.show_waits(&campaign.progress.waits);
        self.show_notices(&campaign.progress.notices);

        let (tally, stop) = (campaign.progress.tally, campaign.settings.stop);
        let done = tally.runs();
        if done > self.runs_before {
            self.first_result.get_or_insert((Instant::now(), done));
        }
        let rate = match self.first_result {
            Some((since, runs)) if done > runs && since.elapsed() > Duration::from_secs(1) => {
                (done - runs) as f64 / since.elapsed().as_secs_f64()
            }
            _ => done.saturating_sub(self.runs_before) as f64 / self.began.elapsed().as_secs_f64(),
        };
        let of_runs = campaign
            .progress
            .remaining
            .map_or(0.0, |remaining| done as f64 / (done + remaining).max(1) as f64);
        let of_runs = stop.budget.map_or(of_runs, |budget| of_runs.max(done as f64 / budget as f64));
        let of_time = stop.duration.map_or(0.0, |limit| campaign.elapsed.div_duration_f64(limit));

        let runs = campaign
            .progress
            .remaining
            .map_or_else(|| counted(done, "run"), |remaining| format!("{done}/{} runs", done + remaining));
        let speed =
            if rate >= 1.0 { format!("{rate:.1} runs/s") } else { format!("{:.1} runs/min", rate * 60.0) };
        let left = status::time_left(campaign).map(|left| format!(", {left} left")).unwrap_or_default();
        let pace = match campaign.progress.waits.first().filter(|_| status::is_waiting(campaign)) {
            Some(wait) => printable(&status::describe_wait(wait)),
            None => format!("{speed}{left}"),
        };
        let answer =
            campaign.answer.as_ref().map(|it| format!("; {}", printable(&jtfarm_report::answer::brief(it))));
        let message =
            format!("{runs}, {}, {pace}{}", counted(tally.failures(), "failure"), answer.unwrap_or_default());
        if self.bar.is_hidden() && self.last_line.elapsed() >= LINE_INTERVAL {
            self.last_line = Instant::now();
            super::note(&message);
        }
        self.bar.set_position((of_runs.max(of_time) * 1000.0) as u64);
        self.bar.set_message(message);
    }

    /// Lines from another run than the last come under a heading, as they do from `tail -f` of several files.
    fn show_output(&mut self, RunOutput { campaign, run, test, stream, text }: &RunOutput) {
        if self.last_printer.replace(*run) != Some(*run) && !self.is_one_run {
            self.say(&printable(&format!("==> {} {test} <==", run.id(*campaign).short())));
        }
        let mark = if stream == "jtfarm" { "jtfarm: " } else { "" };
        self.say(&format!("{mark}{}", printable_lines(text)));
    }

    fn show_missed_output(&self) {
        self.say("jtfarm: some output came faster than it was read here, and is not shown");
    }

    /// Each is shown once for as long as it holds.
    fn show_notices(&mut self, notices: &[String]) {
        notices
            .iter()
            .filter(|notice| !self.notices.contains(notice))
            .for_each(|notice| self.say(&printable(&self.coordinator.add_to(notice))));
        self.notices = notices.to_vec();
    }
}

impl Drop for ProgressDisplay {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
