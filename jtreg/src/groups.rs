//! Named sets of tests, from the files that `TEST.ROOT` lists under `groups`.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;

use crate::selection::{SelectionError, test_files};
use crate::suggestion;
use crate::suite::{SuiteFiles, read_properties, words};

pub struct Groups {
    root: PathBuf,
    members: HashMap<String, Vec<String>>,
    resolved: HashMap<String, BTreeSet<PathBuf>>,
}

impl Groups {
    pub fn read(suite: &SuiteFiles) -> Result<Self, SelectionError> {
        let mut members: HashMap<String, Vec<String>> = HashMap::new();
        for name in words(&suite.properties, "groups") {
            let file = suite.root.join(name.trim_matches(['[', ']']));
            if name.starts_with('[') && !file.exists() {
                continue;
            }
            for (group, items) in read_properties(&file)? {
                members.entry(group).or_default().extend(items.split_whitespace().map(str::to_owned));
            }
        }
        Ok(Self { root: suite.root.clone(), members, resolved: HashMap::new() })
    }

    /// The files of a group that may hold tests.
    pub fn files(&mut self, group: &str) -> Result<BTreeSet<PathBuf>, SelectionError> {
        self.resolve(group, &mut Vec::new())
    }

    fn resolve(&mut self, group: &str, open: &mut Vec<String>) -> Result<BTreeSet<PathBuf>, SelectionError> {
        if let Some(files) = self.resolved.get(group) {
            return Ok(files.clone());
        }
        if open.iter().any(|outer| outer == group) {
            return Err(SelectionError::GroupCycle(group.to_owned()));
        }
        let Some(items) = self.members.get(group).cloned() else {
            let hint = suggestion(group, self.members.keys());
            return Err(SelectionError::NoGroup { group: group.to_owned(), root: self.root.clone(), hint });
        };
        open.push(group.to_owned());
        let (mut included, mut excluded) = (BTreeSet::new(), BTreeSet::new());
        for item in &items {
            let (item, files) = match item.strip_prefix('-') {
                Some(item) => (item, &mut excluded),
                None => (item.as_str(), &mut included),
            };
            match item.strip_prefix(':') {
                Some(inner) => files.extend(self.resolve(inner, open)?),
                None => files.extend(test_files(&self.root.join(item.trim_matches('/')))?),
            }
        }
        open.pop();
        included.retain(|file| !excluded.contains(file));
        self.resolved.insert(group.to_owned(), included.clone());
        Ok(included)
    }
}
