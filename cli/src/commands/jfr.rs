//! Reading JFR recordings.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use jtfarm_model::text::printable;
use serde::Serialize;

use crate::arguments::JfrCommand;
use crate::{Exit, view};

pub fn execute(command: &JfrCommand, json: bool) -> Result<Exit> {
    match command {
        JfrCommand::Check { files } => {
            let audits = read(files, |file| jtfarm_jfr::check(file))?;
            print_each(files, &audits, json)?;
            return Ok(if audits.iter().all(jtfarm_jfr::Audit::is_sound) {
                Exit::Success
            } else {
                Exit::Failures
            });
        }
        JfrCommand::Summary { files } => print_each(files, &summaries(files)?, json)?,
        JfrCommand::Diff { files, a, b } => {
            let (a, b) = if files.is_empty() { (&a[..], &b[..]) } else { files.split_at(1) };
            let diff = jtfarm_jfr::diff(&summaries(a)?, &summaries(b)?);
            if json { view::print_json(&diff)? } else { view::print(&diff.to_string())? }
        }
    }
    Ok(Exit::Success)
}

fn summaries(files: &[PathBuf]) -> Result<Vec<jtfarm_jfr::Summary>> {
    read(files, |file| jtfarm_jfr::summarize(file))
}

fn read<T>(files: &[PathBuf], reader: impl Fn(&Path) -> std::io::Result<T>) -> Result<Vec<T>> {
    files.iter().map(|file| reader(file).with_context(|| format!("cannot read {}", file.display()))).collect()
}

/// As JSON, one line for each file.
fn print_each<T: Display + Serialize>(files: &[PathBuf], results: &[T], json: bool) -> Result<()> {
    #[derive(Serialize)]
    struct Named<'a, T> {
        file: &'a str,
        #[serde(flatten)]
        result: &'a T,
    }
    for (file, result) in files.iter().zip(results) {
        let file = &file.to_string_lossy();
        if json {
            view::print_json(&Named { file, result })?
        } else {
            view::print(&format!("{}: {result}", printable(file)))?
        }
    }
    Ok(())
}
