//! Passes on what a task's runs print while they go, if their campaign asks for that.
//!
//! Text comes in through [`LiveOutput::write`], from a keeper or from any executor. It leaves in whole lines,
//! with the secrets hidden, and always ahead of its run's report.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use jtfarm_jtreg::jtr::{Jtr, PRINTED_STREAMS, without_agent_separators};
use jtfarm_jtreg::secrets::HiddenLines;
use jtfarm_model::{OptionName, RunOutput};
use jtfarm_worker_core::{Assignment, TaskProgress};

use crate::context::blocking;
use crate::execute::index_of_test;
use crate::jobs::ReadyJob;
use crate::jtreg_plugins::compile_observer;
use crate::link::OutputSender;

/// Lines wait this long at most, so that many share one message.
const INTERVAL: Duration = Duration::from_millis(50);
/// Or until there are this many bytes of them.
const MESSAGE_BYTES: usize = 64 << 10;
/// The stream of jtfarm's own remarks.
const NOTES: &str = "jtfarm";

/// It does nothing for a campaign that does not ask for live output.
#[derive(Clone, Default)]
pub struct LiveOutput(Option<Arc<Shared>>);

struct Shared {
    sender: OutputSender,
    ready: Arc<ReadyJob>,
    assignment: Assignment,
    state: Mutex<State>,
}

/// Runs are known by their index in the assignment.
#[derive(Default)]
struct State {
    /// The run that started last.
    current: usize,
    /// By run, and by place in [`PRINTED_STREAMS`], so that standard output is sent first.
    streams: BTreeMap<(usize, usize), HiddenLines>,
    /// The runs that have lost lines, and have not sent any since.
    cut: BTreeSet<usize>,
}

impl LiveOutput {
    pub fn new(sender: &OutputSender, ready: &Arc<ReadyJob>, assignment: &Assignment) -> Self {
        Self(ready.job.keep.live.then(|| {
            let (sender, ready, assignment) = (sender.clone(), ready.clone(), assignment.clone());
            Arc::new(Shared { sender, ready, assignment, state: Mutex::default() })
        }))
    }

    pub fn is_on(&self) -> bool {
        self.0.is_some()
    }

    /// Adds any amount of text to a stream of the run that started last. `stream` is its name in a .jtr file,
    /// and those that only jtreg writes to are passed over.
    pub fn write(&self, stream: &str, text: &str) {
        if let Some(shared) = &self.0 {
            let current = shared.state().current;
            shared.write(current, stream, text);
        }
    }

    /// The same where several tests run at once.
    pub fn write_for_test(&self, test: &str, stream: &str, text: &str) {
        if let Some(shared) = &self.0
            && let Some(index) = index_of_test(&shared.assignment, test)
        {
            shared.write(index, stream, text);
        }
    }

    /// Shows the output of a run that has ended, unless it was shown as it came.
    pub fn catch_up(&self, index: usize, jtr: &Jtr) {
        if let Some(shared) = &self.0
            && shared.state().streams.keys().all(|&(run, _)| run != index)
        {
            let streams = jtr.sections.iter().flat_map(|section| &section.streams);
            streams.for_each(|(stream, text)| shared.write(index, stream, text));
        }
    }

    /// Must hear of a run's end before its report is made.
    pub fn follow(&self, progress: &TaskProgress) {
        let Some(shared) = &self.0 else { return };
        match *progress {
            TaskProgress::Started(index) => shared.state().current = index,
            TaskProgress::Finished(index, _) => shared.flush(Some(index)),
            _ => {}
        }
    }

    /// Sends lines as they come, until `work` is done.
    pub async fn during(&self, work: impl Future<Output = ()>) {
        let Some(shared) = &self.0 else { return work.await };
        tokio::pin!(work);
        while tokio::time::timeout(INTERVAL, &mut work).await.is_err() {
            shared.flush(None);
        }
    }

    /// The classes of the observer that jtreg needs for this. Without them, output is shown when a run has ended.
    pub async fn observer(&self, workspace: PathBuf) -> Option<PathBuf> {
        let shared = self.0.as_ref()?;
        let ready = shared.ready.clone();
        let compiled = if ready.job.options.has(OptionName::Observer) {
            Err("jtreg takes only one -observer".to_owned())
        } else {
            let compile = move || compile_observer(&ready.java, &ready.job.build.jtreg, &workspace);
            blocking(compile).await.map_err(|error| error.to_string())
        };
        let explain = |why: &String| {
            shared.send(
                0,
                NOTES,
                format!("a run under jtreg shows its output only when it ends, since {why}\n"),
            );
        };
        compiled.inspect_err(explain).ok()
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no holder of the lock panics")
    }

    fn write(&self, index: usize, stream: &str, text: &str) {
        let Some(stream) = PRINTED_STREAMS.iter().position(|&name| name == stream) else { return };
        let waiting = self.state().streams.entry((index, stream)).or_default().push(text);
        if waiting >= MESSAGE_BYTES {
            self.flush(None);
        }
    }

    /// Sends all whole lines, and all that is left of a run that has `ended`.
    fn flush(&self, ended: Option<usize>) {
        let State { streams, cut, .. } = &mut *self.state();
        for (&(index, stream), lines) in streams {
            let text = without_agent_separators(&lines.take(&self.ready.secrets, ended == Some(index)));
            if text.is_empty() {
                continue;
            }
            if self.sender.can_afford(text.len()) {
                cut.remove(&index);
                self.send(index, PRINTED_STREAMS[stream], text);
            } else if cut.insert(index) {
                self.send(index, NOTES, "it prints too fast, so some lines are not shown\n".to_owned());
            }
        }
    }

    fn send(&self, index: usize, stream: &str, text: String) {
        let (campaign, assigned) = (self.assignment.job.campaign, &self.assignment.runs[index]);
        let (test, stream) = (assigned.cell.test.name.clone(), stream.to_owned());
        self.sender.send(RunOutput { campaign, run: assigned.run, test, stream, text });
    }
}
