//! What a command that builds revisions is doing, on stderr: a spinner on a terminal, and plain lines anywhere else.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use jtfarm_model::text::{printable, printable_lines};
use jtfarm_model::{Campaign, FailureReport, RunOutput, Wait};
use jtfarm_report::hints::CoordinatorOption;

use super::progress::Follower;

const TICK: Duration = Duration::from_millis(250);
const LINE_INTERVAL: Duration = Duration::from_secs(60);

pub struct StatusLine {
    bar: ProgressBar,
    last_line: Instant,
}

/// Shows of a campaign only what holds it up, since the status line stands for its progress.
pub struct Remarks {
    bar: ProgressBar,
    coordinator: CoordinatorOption,
    shown: Vec<String>,
}

impl StatusLine {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template("{spinner} {wide_msg}").expect("the template is valid");
        Self { bar: ProgressBar::new_spinner().with_style(style), last_line: Instant::now() }
    }

    pub fn say(&self, line: &str) {
        self.bar.suspend(|| super::note(&printable(line)));
    }

    pub fn remarks(&self, coordinator: &CoordinatorOption) -> Remarks {
        Remarks { bar: self.bar.clone(), coordinator: coordinator.clone(), shown: Vec::new() }
    }

    /// Keeps the line up to date, and never returns.
    pub async fn show<T>(&mut self, status: impl Fn() -> String) -> T {
        loop {
            if self.bar.is_hidden() && self.last_line.elapsed() >= LINE_INTERVAL {
                self.last_line = Instant::now();
                self.say(&status());
            }
            self.bar.set_message(printable(&status()));
            self.bar.tick();
            tokio::time::sleep(TICK).await;
        }
    }
}

impl Drop for StatusLine {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}

impl Follower for Remarks {
    fn update(&mut self, campaign: &Campaign, _: &[FailureReport]) {
        let waits = campaign.progress.waits.iter().map(Wait::without_time);
        self.show_notices(&Vec::from_iter(waits.map(|wait| super::campaigns::explain(&wait))));
        self.show_notices(&campaign.progress.notices);
    }

    fn show_output(&mut self, output: &RunOutput) {
        self.bar.suspend(|| super::note(&printable_lines(&output.text)));
    }

    fn show_missed_output(&self) {}

    fn show_notices(&mut self, notices: &[String]) {
        for notice in notices {
            if !self.shown.contains(notice) {
                self.bar.suspend(|| super::note(&printable(&self.coordinator.add_to(notice))));
                self.shown.push(notice.clone());
            }
        }
    }
}
