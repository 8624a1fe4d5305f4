//! The candidates of a hunt, from files and from the command line.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use jtfarm_model::{Candidate, Variation};
use serde::Deserialize;

use super::axes::flag_words;
use super::file::{Words, parse_toml, read_toml};
use crate::arguments::HuntArguments;

pub const DEFAULTS: &str = include_str!("candidates.toml");
/// The group of the default candidates that disturb the test itself.
pub const DISTURBANCES: &str = "disturbance";
/// Of the candidates that name none.
const OWN_GROUP: &str = "own";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    candidates: Vec<Entry>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Entry {
    group: Option<String>,
    flags: Words,
    condition: String,
}

impl Entry {
    fn resolve(self, directory: &Path) -> Result<Candidate> {
        let flags = Variation { flags: flag_words(&self.flags.0, directory)?, ..Variation::default() };
        let variation: Variation =
            [&flags, &Variation::of_conditions(&self.condition)?].into_iter().collect();
        ensure!(variation != Variation::default(), "it needs `flags` or a `condition`");
        Ok(Candidate { group: self.group.unwrap_or_else(|| OWN_GROUP.to_owned()), variation })
    }
}

fn resolve_all(file: File, directory: &Path) -> Result<Vec<Candidate>> {
    let resolve = |(entry, number): (Entry, u32)| {
        entry.resolve(directory).with_context(|| format!("candidate {number}"))
    };
    file.candidates.into_iter().zip(1..).map(resolve).collect()
}

/// The user's own come first.
pub fn candidates(arguments: &HuntArguments, here: &Path) -> Result<Vec<Candidate>> {
    let mut all = Vec::new();
    for flags in &arguments.tries {
        let entry = Entry { flags: Words(super::file::split(flags)?), ..Entry::default() };
        all.push(entry.resolve(here).with_context(|| format!("--try '{flags}'"))?);
    }
    for path in &arguments.candidates {
        let (file, directory) = read_toml(path)?;
        all.extend(resolve_all(file, &directory).with_context(|| path.display().to_string())?);
    }
    if !arguments.no_default_candidates {
        let mut defaults = resolve_all(parse_toml(DEFAULTS)?, here)?;
        let groups = defaults.iter().map(|it| &it.group).unique().collect_vec();
        for group in &arguments.groups {
            ensure!(
                groups.contains(&group),
                "there is no group `{group}`; they are {}",
                groups.iter().join(", ")
            );
        }
        defaults.retain(|it| arguments.groups.is_empty() || arguments.groups.contains(&it.group));
        all.extend(defaults);
    }
    Ok(all.into_iter().unique_by(|candidate| candidate.variation.to_string()).collect())
}
