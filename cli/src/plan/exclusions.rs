//! The cells that a campaign file leaves out of its matrix.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use jtfarm_jtreg::suggestion;
use jtfarm_model::Build;

use super::axes::{Axes, Combination, OTHER_KEYS, strings};
use super::file::split;

/// Each is compared with every combination of build, suite and flags.
const MAX_EXCLUSIONS: usize = 1000;
const MAX_VALUES: usize = 10_000;

/// Leaves out the cells that have one of its values for every one of its keys.
pub struct Exclusion(BTreeMap<String, BTreeSet<String>>);

pub fn parse(tables: &[toml::Table]) -> Result<Vec<Exclusion>> {
    let values: usize =
        tables.iter().flat_map(|table| table.values()).map(|it| it.as_array().map_or(1, Vec::len)).sum();
    ensure!(
        tables.len() <= MAX_EXCLUSIONS && values <= MAX_VALUES,
        "`exclude` is over the limit of {MAX_EXCLUSIONS} tables and {MAX_VALUES} values; leave tests out with a problem list"
    );
    tables.iter().map(Exclusion::parse).collect()
}

/// A word that matches nothing is a mistake that would silently run what was meant to be left out.
pub fn check(
    exclusions: &[Exclusion],
    axes: &Axes,
    builds: &[&Build],
    suites: &[String],
    sorted_tests: &[&str],
) -> Result<()> {
    let mut known: BTreeMap<&str, BTreeSet<&str>> =
        axes.labels().map(|(name, labels)| (name, labels.collect())).collect();
    known.extend([
        ("build", builds.iter().map(|build| build.name.as_str()).collect()),
        ("platform", ["x86_64", "x86_32", "aarch64"].into()),
        ("debug-level", ["release", "optimized", "fastdebug", "slowdebug"].into()),
        ("suite", suites.iter().map(String::as_str).collect()),
        ("test", BTreeSet::new()),
    ]);
    for (key, values) in exclusions.iter().flat_map(|exclusion| &exclusion.0) {
        let Some(known) = known.get(key.as_str()) else {
            let keys = axes.labels().map(|(name, _)| name).chain(OTHER_KEYS).collect_vec();
            bail!("`exclude` has no key `{key}`; it takes {}{}", keys.join(", "), suggestion(key, &keys));
        };
        let is_known = |value: &str| match key.as_str() {
            "test" => covered(value, sorted_tests).next().is_some(),
            _ => known.contains(value),
        };
        if let Some(value) = values.iter().find(|value| !is_known(value)) {
            bail!("`exclude` has {key} = \"{value}\", which no cell has{}", suggestion(value, known));
        }
    }
    Ok(())
}

impl Exclusion {
    fn parse(table: &toml::Table) -> Result<Self> {
        ensure!(!table.is_empty(), "an `exclude` without keys would leave out every cell");
        let entry = |(key, value): (&String, &toml::Value)| {
            let values = strings(key, value)?
                .iter()
                .map(|value| Ok(split(value)?.join(" ")))
                .collect::<Result<_>>()?;
            Ok((key.clone(), values))
        };
        table.iter().map(entry).collect::<Result<_>>().map(Self)
    }

    /// Whether it matches this setup, apart from the test.
    pub fn matches(&self, build: &Build, suite: &str, combination: &Combination) -> bool {
        self.0.iter().all(|(key, values)| match key.as_str() {
            "test" => true,
            "build" => values.contains(&build.name),
            "platform" => values.contains(&build.platform.to_string()),
            "debug-level" => values.contains(&build.debug_level),
            "suite" => values.contains(suite),
            axis => combination.labels.get(axis).is_some_and(|label| values.contains(label)),
        })
    }

    /// The places of the tests that it matches.
    pub fn tests(&self, sorted_tests: &[&str]) -> Vec<Range<usize>> {
        match self.0.get("test") {
            Some(names) => names.iter().flat_map(|name| covered(name, sorted_tests)).collect(),
            None => Vec::from_iter(Some(0..sorted_tests.len())),
        }
    }
}

/// The places of the tests that `name` covers. It is a test, a file with all its ids, or a directory.
fn covered(name: &str, sorted_tests: &[&str]) -> impl Iterator<Item = Range<usize>> {
    let name = name.trim_end_matches('/');
    let ranges = ["", "#", "/", "?"].map(|separator| {
        let prefix = format!("{name}{separator}");
        let start = sorted_tests.partition_point(|test| **test < *prefix);
        let is_covered =
            |test: &&str| if separator.is_empty() { *test == name } else { test.starts_with(&prefix) };
        start..start + sorted_tests[start..].partition_point(is_covered)
    });
    ranges.into_iter().filter(|range| !range.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_covers_its_ids_methods_and_directory_but_no_longer_name() {
        let tests =
            ["a-b/A.java", "a/A.java", "a/A.java#id0", "a/A.java.x/B.java", "a/A.java?m", "ab/A.java"];
        let check = |name| covered(name, &tests).flatten().collect_vec();
        assert!(tests.is_sorted());
        assert_eq!(check("a/"), [1, 2, 3, 4]);
        assert_eq!(check("a/A.java"), [1, 2, 4]);
        assert_eq!(check("a/A.java#id0"), [2]);
        assert!(check("a/A").is_empty() && check("z").is_empty());
    }
}
