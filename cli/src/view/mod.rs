//! What people and scripts see. Text from tests and users is made printable on its way through here.

pub mod bisection;
pub mod campaigns;
pub mod cells;
pub mod failures;
pub mod progress;
pub mod status_line;
pub mod workers;

use std::io::{self, BufWriter, IsTerminal, Write};

use anyhow::Result;
use jtfarm_model::text::printable;
use serde::Serialize;

/// A command's result, on stdout.
pub fn print(text: &str) -> Result<()> {
    unless_pipe_closed(writeln!(io::stdout(), "{}", text.trim_end_matches('\n')).map_err(Into::into))
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    let written = jtfarm_report::formats::json::write(&mut out, value).and_then(|()| out.flush());
    unless_pipe_closed(written.map_err(Into::into))
}

/// A reader such as `head` may stop early.
pub fn unless_pipe_closed(written: Result<()>) -> Result<()> {
    match written {
        Err(error)
            if error
                .downcast_ref::<io::Error>()
                .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) =>
        {
            Ok(())
        }
        written => written,
    }
}

pub fn can_ask() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// Whether the answer is yes.
pub fn ask(question: &str) -> Result<bool> {
    write!(io::stderr(), "{} [y/N] ", printable(question))?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

/// Anything else, on stderr.
pub fn note(text: &str) {
    let _ = writeln!(io::stderr(), "{text}");
}
