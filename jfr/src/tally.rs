//! Counts by name.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

const MAX_NAMES: usize = 10_000;

/// Counts by name. Names beyond the first 10,000 are counted together as `(other)`, so that memory
/// is bounded and the total stays right.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Tally(BTreeMap<String, u64>);

impl Tally {
    pub fn add(&mut self, name: &str, count: u64) {
        if count == 0 {
            return;
        }
        let has_room = self.0.len() < MAX_NAMES || self.0.contains_key(name);
        let total = self.0.entry(if has_room { name } else { "(other)" }.to_owned()).or_default();
        *total = total.saturating_add(count);
    }

    pub fn get(&self, name: &str) -> u64 {
        self.0.get(name).copied().unwrap_or(0)
    }

    pub fn total(&self) -> u64 {
        self.0.values().copied().fold(0, u64::saturating_add)
    }

    /// In order of name.
    pub fn iter(&self) -> impl Iterator<Item = (&str, u64)> {
        self.0.iter().map(|(name, &count)| (name.as_str(), count))
    }

    /// The largest count first.
    pub fn ranked(&self) -> Vec<(&str, u64)> {
        let mut entries: Vec<_> = self.iter().collect();
        entries.sort_by_key(|&(_, count)| Reverse(count));
        entries
    }
}
