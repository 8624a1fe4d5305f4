//! Runs an action in a JVM of its own, as jtreg does for `/othervm`.

use std::time::Duration;
use std::{fs, io};

use jtfarm_jtreg::recipe::{Recipe, Step, StepKind};
use jtfarm_jtreg::status::{JavaExit, Status};

use crate::execute::Task;
use crate::execute::action::ActionEnd;
use crate::execute::supervision::Supervision;
use crate::keeper::{Command, Reply, Request};

pub async fn run(
    task: &Task,
    supervision: &mut Supervision<'_>,
    recipe: &Recipe,
    step: &Step,
    command: Command,
) -> io::Result<ActionEnd> {
    step.files.iter().try_for_each(|(path, text)| fs::write(path, text))?;
    supervision.send(&Request::Run(command)).await?;
    let reply = match tokio::time::timeout(step.timeout.unwrap_or(Duration::MAX), supervision.receive()).await
    {
        Ok(reply) => reply?,
        Err(_) => {
            supervision.send(&Request::TimeOut { jstack: task.ready.jstack() }).await?;
            supervision.receive().await?
        }
    };
    let Reply::Ended(ended) = reply else { return Err(reply.into_error()) };
    let status = match step.timeout.filter(|_| ended.thread_dumps.is_some()) {
        Some(limit) => Status::timed_out(&step.words[0], limit.as_millis()),
        None if step.kind != StepKind::Java => {
            Status::of_javac_exit(ended.code).into_compile_verdict(step.expect_failure)
        }
        None => Status::of_java_exit(&JavaExit {
            code: ended.code,
            status_line: ended.status_line.as_deref(),
            expect_failure: step.expect_failure,
            code_must_agree: recipe.exit_code_must_agree,
        }),
    };
    Ok(ActionEnd {
        status,
        messages: format!("Mode: othervm [replayed]\nProcess id: {}\n", ended.pid),
        thread_dumps: ended.thread_dumps,
        streams: vec![("System.out".to_owned(), ended.stdout), ("System.err".to_owned(), ended.stderr)],
        exit_code: (step.kind == StepKind::Java).then_some(ended.code),
    })
}
