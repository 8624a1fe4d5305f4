//! Runs the steps of one captured test, and writes down what jtreg would have.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use jtfarm_jtreg::agent::AgentUse;
use jtfarm_jtreg::invocation::RunOptions;
use jtfarm_jtreg::jtr::Jtr;
use jtfarm_jtreg::recipe::{Places, StepKind};
use jtfarm_jtreg::status::{Status, StatusKind};
use jtfarm_model::{OptionName, Test};
use jtfarm_worker_core::Attempt;
use rustix::fs::FlockOperation;

use super::work_directory::WorkDirectory;
use super::{compiling, own_jvm};
use crate::cache::Captured;
use crate::compile::ClassFiles;
use crate::execute::Task;
use crate::execute::action::{command_for, output_limit};
use crate::execute::agent::AgentAction;
use crate::execute::disturbance::DisturbedRun;
use crate::execute::supervision::Supervision;
use crate::execute::verdict::LastJvm;
use crate::workspace::exclusive_lock_file;

/// A test with all that its replay needs.
pub struct Playable {
    pub test: Test,
    pub captured: Arc<Captured>,
    /// Laid out as jtreg's `classes` directory is.
    pub classes: PathBuf,
    pub disturbed: Option<DisturbedRun>,
}

impl Playable {
    /// The same with the task's disturbances, in a copy of its classes. The inner error is why it cannot have them.
    pub fn disturb(self, task: &Task, copy: PathBuf) -> io::Result<Result<Self, Attempt>> {
        ClassFiles::read(&self.classes)?.write(&copy)?;
        let disturbed = DisturbedRun::arm(task, &self.captured.recipe, &copy)?;
        Ok(disturbed.map(|disturbed| Self { classes: copy, disturbed: Some(disturbed), ..self }))
    }
}

pub struct Played {
    pub jtr: Jtr,
    pub duration: Duration,
    pub last_jvm: Option<LastJvm>,
    pub agent_use: AgentUse,
}

pub struct Player<'a, 'context> {
    pub task: &'a Task,
    pub supervision: &'a mut Supervision<'context>,
    pub directory: &'a mut WorkDirectory,
    pub run_options: &'a RunOptions,
}

impl Player<'_, '_> {
    pub async fn play(&mut self, playable: &Playable) -> io::Result<Played> {
        let Self { task, run_options, .. } = *self;
        let (test, recipe) = (&playable.test, &playable.captured.recipe);
        let _exclusive = if recipe.exclusive { Some(wait_for_exclusive_access(task).await?) } else { None };
        let (started, output_limit) = (Instant::now(), output_limit(&task.ready.job, test));
        let (mut sections, mut last_jvm) = (Vec::new(), None);
        let mut status = Status::new(StatusKind::Error, "the recipe has no actions");
        for (index, step) in recipe.steps.iter().enumerate() {
            let WorkDirectory { sandbox, scratch, agents, .. } = &mut *self.directory;
            let mut step = step.fill(&Places {
                work: &sandbox.directory,
                classes: &playable.classes.to_string_lossy(),
                scratch,
                argument_file: &format!("{}/{}.{index}.jta", sandbox.directory, step.action),
                run_options,
            });
            // jtreg cannot start the next action either, and takes that for an error of the test's.
            if index > 0 && !Path::new(scratch).is_dir() {
                status = Status::new(StatusKind::Error, "The test has removed its scratch directory");
                break;
            }
            match &step.kind {
                StepKind::Java => {}
                StepKind::Compile { output_directory, .. } => {
                    std::fs::create_dir_all(playable.classes.join(output_directory))?
                }
                StepKind::Clean { files, directories } => {
                    let section = compiling::clean(&step, &playable.classes, files, directories);
                    status = section.status.clone().unwrap_or(status);
                    sections.push(section);
                    continue;
                }
            }
            if let Some(disturbed) = &playable.disturbed {
                disturbed.begin(&mut step, self.supervision.keeper_pid())?;
            }
            let mut end = match &step.request {
                Some(request) => {
                    let action = AgentAction { task, step: &step, request, scratch, output_limit };
                    agents.run(self.supervision, &action).await?
                }
                None => {
                    let command = command_for(task, &step, scratch, output_limit);
                    own_jvm::run(task, self.supervision, recipe, &step, command).await?
                }
            };
            if let StepKind::Compile { reference: Some(reference), .. } = &step.kind {
                compiling::compare(&mut end, reference)?;
            }
            status = end.status.clone();
            last_jvm =
                end.exit_code.map(|exit_code| LastJvm { exit_code, options: step.jvm_options().to_vec() });
            sections.push(end.into_section(&step, scratch));
            if status.verdict != StatusKind::Passed {
                break;
            }
        }
        let properties = [
            ("test", test.name.clone()),
            ("testJDK", task.ready.job.build.jdk.clone()),
            ("jtregVersion", recipe.jtreg_version.clone()),
            ("execStatus", status.to_string()),
            ("replayedBy", format!("jtfarm {}", env!("CARGO_PKG_VERSION"))),
        ];
        let properties: HashMap<String, String> =
            properties.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
        let jtr = Jtr { properties, sections, status };
        let agent_use = self.directory.users.add(&test.name, &jtr);
        Ok(Played { jtr, duration: started.elapsed(), last_jvm, agent_use })
    }
}

/// The same lock as jtreg's `-lock`.
async fn wait_for_exclusive_access(task: &Task) -> io::Result<File> {
    let given = task.ready.job.options.values(OptionName::Lock).next();
    let file = File::options()
        .create(true)
        .append(true)
        .open(given.map_or_else(exclusive_lock_file, str::to_owned))?;
    loop {
        match rustix::fs::fcntl_lock(&file, FlockOperation::NonBlockingLockExclusive) {
            Ok(()) => return Ok(file),
            Err(rustix::io::Errno::AGAIN | rustix::io::Errno::ACCESS) => {
                tokio::time::sleep(Duration::from_millis(20)).await
            }
            Err(error) => return Err(error.into()),
        }
    }
}
