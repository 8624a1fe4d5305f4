//! What replayed actions have in common, whether they run in an agent or in a JVM of their own.

use jtfarm_jtreg::jtr::Section;
use jtfarm_jtreg::recipe::Step;
use jtfarm_jtreg::status::Status;
use jtfarm_model::{Job, Test};

use super::Task;
use crate::keeper::Command;

/// jtreg's default.
const OUTPUT_LIMIT: usize = 100_000;
const MAX_OUTPUT_LIMIT: usize = 16 << 20;

pub struct ActionEnd {
    pub status: Status,
    /// Lines that say how it was run.
    pub messages: String,
    /// `Some` if it timed out.
    pub thread_dumps: Option<String>,
    pub streams: Vec<(String, String)>,
    /// Of a `java` of its own.
    pub exit_code: Option<i32>,
}

impl ActionEnd {
    pub fn into_section(self, step: &Step, scratch: &str) -> Section {
        let mut messages = format!("reason: {}\n{}", step.reason, self.messages);
        if let Some(dumps) = self.thread_dumps {
            messages += &format!("Timeout information:\n{dumps}\n--- Timeout information end.\n");
        }
        let mut streams = vec![("messages".to_owned(), messages)];
        streams.extend(self.streams);
        streams.push(("rerun".to_owned(), step.shell_command(scratch)));
        Section { name: step.action.clone(), streams, status: Some(self.status) }
    }
}

/// How many bytes of each stream are kept.
pub fn output_limit(job: &Job, test: &Test) -> usize {
    let mut launcher = job.options.launcher_options.iter().rev();
    let given = launcher.find_map(|option| option.strip_prefix("-Djavatest.maxOutputSize=")?.parse().ok());
    test.max_output_size.map(|size| size as usize).or(given).unwrap_or(OUTPUT_LIMIT).min(MAX_OUTPUT_LIMIT)
}

/// The step's command under the task's conditions.
pub fn command_for(task: &Task, step: &Step, scratch: &str, output_limit: usize) -> Command {
    task.conditions.adjust(Command {
        words: step.words.clone(),
        environment: step.environment.clone(),
        directory: scratch.to_owned(),
        cpus: Vec::new(),
        output_limit,
        announce: None,
    })
}
