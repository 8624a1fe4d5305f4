//! The one binary: client, local farm, coordinator and worker.

mod arguments;
mod commands;
mod farm;
mod plan;
mod reports;
mod signals;
mod view;

use std::process::ExitCode;

use anyhow::Context;
use jtfarm_model::text::printable_lines;
use jtfarm_report::hints::CoordinatorOption;

/// The exit statuses that scripts depend on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Success = 0,
    Failures = 1,
    BadInput = 2,
    /// Nothing ran, not all ran, or the farm failed.
    Inconclusive = 3,
    Interrupted = 130,
}

/// An error that is the farm's and not the user's.
#[derive(Debug)]
pub struct FarmFailed(pub String);

impl std::fmt::Display for FarmFailed {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for FarmFailed {}

fn main() -> ExitCode {
    if std::env::args_os().nth(1).is_some_and(|argument| argument == jtfarm_worker::keeper::ARGUMENT) {
        let kept = jtfarm_worker::keeper::main().context("the process that supervises a run has failed");
        return ExitCode::from(
            kept.map_or_else(|error| explain(&error, &CoordinatorOption::default()), |()| Exit::Success)
                as u8,
        );
    }
    let arguments = arguments::parse();
    let coordinator = arguments.common.coordinator_option();
    let run = || {
        let runtime = tokio::runtime::Runtime::new()?;
        let exit = runtime.block_on(commands::execute(arguments));
        runtime.shutdown_background();
        exit
    };
    ExitCode::from(run().unwrap_or_else(|error| explain(&error, &coordinator)) as u8)
}

fn explain(error: &anyhow::Error, coordinator: &CoordinatorOption) -> Exit {
    let status = error.downcast_ref::<tonic::Status>();
    let (message, exit) = match status {
        Some(status) if jtfarm_proto::is_refusal(status) => (jtfarm_proto::describe(status), Exit::BadInput),
        Some(status) => (jtfarm_proto::describe(status), Exit::Inconclusive),
        None => {
            (format!("{error:#}"), if error.is::<FarmFailed>() { Exit::Inconclusive } else { Exit::BadInput })
        }
    };
    view::note(&format!("error: {}", printable_lines(&coordinator.add_to(&message))));
    if status.is_some_and(|status| status.code() == tonic::Code::NotFound)
        && let Some(address) = coordinator.address().filter(|_| coordinator.is_shared_farm())
    {
        view::note(&format!("This is the farm at {address}. For the local one, use --coordinator ''"));
    }
    exit
}
