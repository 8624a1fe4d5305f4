//! Names for JUnit XML that stay the same from one night to the next.
//!
//! Jenkins finds a case's earlier results by the names of its suite, its class and itself. So a name has no more
//! of the flags than it takes to tell its cell from the campaign's others.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use itertools::Itertools;
use jtfarm_jtreg::jtr::split_name;
use jtfarm_model::SetupLabel;

use crate::rerun::FIRST_BUILD;

/// A name for each setup, such as `jdk 17 x86_64 -Xcomp`. No two are alike.
pub fn of_setups(setups: &[&SetupLabel]) -> Vec<String> {
    let value = |setup: &'_ SetupLabel, axis: &String| setup.axes.get(axis).cloned().unwrap_or_default();
    let axes: BTreeSet<&String> = setups.iter().flat_map(|setup| setup.axes.keys()).collect();
    let axes = axes.into_iter().filter(|axis| *axis != FIRST_BUILD);
    let short_names: BTreeMap<&String, _> = axes
        .map(|axis| (axis, of_values(&setups.iter().map(|setup| value(setup, axis)).unique().collect_vec())))
        .collect();
    let mut uses: HashMap<String, usize> = HashMap::new();
    let name = |setup: &&SetupLabel| {
        let flags = short_names.iter().map(|(axis, names)| names[&value(setup, axis)].clone());
        let parts = [setup.suite.clone(), setup.jdk.clone(), setup.platform.to_string()];
        // A dot would start another package.
        let name = parts.into_iter().chain(flags).filter(|part| !part.is_empty()).join(" ").replace('.', "_");
        match uses.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1) {
            1 => name,
            count => format!("{name} ({count})"),
        }
    };
    setups.iter().map(name).collect()
}

/// The class of a test, which Jenkins shows in a package for its setup and directory.
pub fn of_class(setup: &str, test: &str) -> String {
    let file = split_name(test).0;
    format!("{setup}.{}", file.rsplit_once('.').map_or(file, |(stem, _)| stem).replace('/', "."))
}

/// For each value of an axis, what tells it from the others. That is its first flag that no other has, if possible
/// without that flag's number. Failing that, it is all of its flags but those that every value has.
fn of_values(values: &[String]) -> HashMap<String, String> {
    let flags = |value| str::split_whitespace(value).filter(|flag| !flag.starts_with("-XX:+Unlock"));
    let with_flag = values.iter().flat_map(|value| flags(value).unique()).counts();
    let with_name = values.iter().flat_map(|value| flags(value).map(without_value).unique()).counts();
    let name = |value| {
        let own = flags(value).filter(|flag| with_flag[flag] < values.len()).collect_vec();
        let by_name = own.iter().map(|flag| without_value(flag)).find(|name| with_name[name] == 1);
        let by_flag = own.iter().copied().find(|flag| with_flag[flag] == 1);
        by_name.or(by_flag).map_or_else(|| own.join(" "), str::to_owned)
    };
    values.iter().map(|value| (value.clone(), name(value))).collect()
}

/// `-XX:TieredStopAtLevel` for `-XX:TieredStopAtLevel=1`, and `-Xmx` for `-Xmx2g`.
fn without_value(flag: &str) -> &str {
    let size = ["-Xmx", "-Xms", "-Xmn", "-Xss"].into_iter().find(|name| flag.starts_with(name));
    size.unwrap_or_else(|| flag.split_once('=').map_or(flag, |(name, _)| name))
}
