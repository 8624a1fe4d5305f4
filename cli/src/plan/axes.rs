//! Flag axes and their combinations.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use jtfarm_jtreg::named_files::absolute_flag;
use jtfarm_model::{ARM, MAX_SETUPS, TRIED, Variation};

use super::file::{Strings, split};

/// The axis of `--flags`.
pub const UNNAMED: &str = "flags";
const CONDITION: &str = "condition";
/// What an exclusion can name besides the axes.
pub const OTHER_KEYS: [&str; 5] = ["build", "platform", "debug-level", "suite", "test"];
const MAX_AXES: usize = 100;

#[derive(Default)]
pub struct Axes(Vec<Axis>);

struct Axis {
    name: String,
    values: Vec<Value>,
    variations: BTreeSet<Variation>,
}

pub struct Value {
    /// The flags with one space between them.
    label: String,
    variation: Variation,
}

impl Value {
    pub fn of_flags(name: &str, flags: &str, directory: &Path) -> Result<Self> {
        ensure!(
            !OTHER_KEYS.contains(&name) && ![CONDITION, ARM, TRIED].contains(&name),
            "an axis cannot be called `{name}`; choose another name"
        );
        let words = split(flags)?;
        let variation = Variation { flags: flag_words(&words, directory)?, ..Variation::default() };
        Ok(Self { label: words.join(" "), variation })
    }
}

/// One value of each axis.
pub struct Combination {
    pub labels: BTreeMap<String, String>,
    pub variation: Variation,
}

impl Axes {
    pub fn add(&mut self, name: &str, flags: &str, directory: &Path) -> Result<()> {
        self.insert(name, Value::of_flags(name, flags, directory)?)
    }

    pub fn add_condition(&mut self, text: &str) -> Result<()> {
        let value =
            Value { label: text.split_whitespace().join(" "), variation: Variation::of_conditions(text)? };
        self.insert(CONDITION, value)
    }

    /// A value that the axis has already is not added again: it would be the same cell.
    pub fn insert(&mut self, name: &str, value: Value) -> Result<()> {
        let index = self.0.iter().position(|axis| axis.name == name).unwrap_or(self.0.len());
        if index == self.0.len() {
            ensure!(
                index < MAX_AXES,
                "there are more than the limit of {MAX_AXES} axes; put flags that do not vary on one"
            );
            self.0.push(Axis { name: name.to_owned(), values: Vec::new(), variations: BTreeSet::new() });
        }
        let axis = &mut self.0[index];
        if axis.variations.insert(value.variation.clone()) {
            axis.values.push(value);
        }
        ensure!(
            axis.values.len() <= MAX_SETUPS,
            "`{name}` has more than the limit of {MAX_SETUPS} values; split the campaign"
        );
        Ok(())
    }

    /// The labels of each axis's values.
    pub fn labels(&self) -> impl Iterator<Item = (&str, impl Iterator<Item = &str>)> {
        self.0.iter().map(|axis| (axis.name.as_str(), axis.values.iter().map(|value| value.label.as_str())))
    }

    /// The size of a combination's names and flags, on average.
    pub fn mean_bytes(&self) -> usize {
        let total = |axis: &Axis| axis.values.iter().map(|value| value.label.len()).sum::<usize>();
        self.0.iter().map(|axis| axis.name.len() + total(axis) / axis.values.len()).sum()
    }

    /// Adds the axes of `other` that are not here.
    pub fn fill_from(&mut self, other: Self) {
        let overriding = std::mem::replace(&mut self.0, other.0);
        for axis in overriding {
            match self.0.iter_mut().find(|known| known.name == axis.name) {
                Some(known) => *known = axis,
                None => self.0.push(axis),
            }
        }
    }

    pub fn count(&self) -> usize {
        self.0.iter().map(|axis| axis.values.len()).fold(1, usize::saturating_mul)
    }

    pub fn combinations(&self) -> Vec<Combination> {
        let combine = |values: Vec<&Value>| Combination {
            labels: self
                .0
                .iter()
                .zip(&values)
                .map(|(axis, value)| (axis.name.clone(), value.label.clone()))
                .collect(),
            variation: values.iter().map(|value| &value.variation).collect(),
        };
        self.0.iter().map(|axis| &axis.values).multi_cartesian_product().map(combine).collect()
    }
}

/// The words as JVM flags, with the files that they name found from `directory`.
pub fn flag_words(words: &[String], directory: &Path) -> Result<Vec<String>> {
    let is_stray =
        |(before, word): &(&String, &String)| !word.starts_with(['-', '@']) && !before.starts_with("--");
    if let Some((_, word)) = [&String::new()].into_iter().chain(words).tuple_windows().find(is_stray) {
        bail!(
            "`{word}` in `{}` is no JVM flag; a flag starts with `-`, and one with a space needs quotes around it",
            words.join(" ")
        );
    }
    Ok(words.iter().map(|flag| absolute_flag(flag, directory)).collect())
}

pub fn strings(key: &str, value: &toml::Value) -> Result<Vec<String>> {
    let Strings(strings) = value
        .clone()
        .try_into()
        .ok()
        .with_context(|| format!("`{key}` needs a string or a list of strings"))?;
    ensure!(!strings.is_empty(), "`{key}` is an empty list; use [\"\"] for no flags");
    Ok(strings)
}
