//! Named sets of tests, from the files that `TEST.ROOT` lists under `groups`.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::rc::Rc;

use itertools::Itertools;

use crate::selection::{FileBudget, SelectionError, test_files};
use crate::suite::{SuiteFiles, read_properties, words};
use crate::{Unreadable, suggestion};

pub const MAX_GROUP_DEPTH: usize = 100;

/// Indexes of `Groups::files`, since one file may be in very many groups.
type FileSet = Rc<HashSet<usize>>;

pub struct Groups {
    root: PathBuf,
    members: HashMap<String, Vec<String>>,
    files: Vec<PathBuf>,
    indexes: HashMap<PathBuf, usize>,
    of_group: HashMap<String, FileSet>,
    of_path: HashMap<PathBuf, FileSet>,
}

pub fn group_names(suite: &SuiteFiles) -> Result<Vec<String>, Unreadable> {
    Ok(members(suite)?.into_keys().sorted().collect())
}

fn members(suite: &SuiteFiles) -> Result<HashMap<String, Vec<String>>, Unreadable> {
    let mut members: HashMap<String, Vec<String>> = HashMap::new();
    for name in words(&suite.properties, "groups").unique() {
        let file = suite.root.join(name.trim_matches(['[', ']']));
        if name.starts_with('[') && !file.exists() {
            continue;
        }
        for (group, items) in read_properties(&file)? {
            members.entry(group).or_default().extend(items.split_whitespace().map(str::to_owned));
        }
    }
    Ok(members)
}

impl Groups {
    pub fn read(suite: &SuiteFiles) -> Result<Self, SelectionError> {
        let members = members(suite)?;
        let (files, indexes, of_group, of_path) = Default::default();
        Ok(Self { root: suite.root.clone(), members, files, indexes, of_group, of_path })
    }

    /// The files of these groups that may hold tests.
    pub fn files<'a>(
        &mut self,
        groups: impl Iterator<Item = &'a str>,
        budget: &mut FileBudget,
    ) -> Result<Vec<PathBuf>, SelectionError> {
        let mut indexes = HashSet::<usize>::new();
        for group in groups {
            let files = self.resolve(group, &mut Vec::new(), budget)?;
            budget.spend(files.len())?;
            indexes.extend(files.iter());
        }
        Ok(indexes.into_iter().sorted().map(|index| self.files[index].clone()).collect())
    }

    fn resolve(
        &mut self,
        group: &str,
        open: &mut Vec<String>,
        budget: &mut FileBudget,
    ) -> Result<FileSet, SelectionError> {
        if let Some(files) = self.of_group.get(group) {
            return Ok(files.clone());
        }
        if open.iter().any(|outer| outer == group) {
            return Err(SelectionError::GroupCycle(group.to_owned()));
        }
        if open.len() == MAX_GROUP_DEPTH {
            return Err(SelectionError::GroupsTooDeep(open[0].clone()));
        }
        let Some(items) = self.members.get(group).cloned() else {
            let hint = suggestion(group, self.members.keys());
            return Err(SelectionError::NoGroup { group: group.to_owned(), root: self.root.clone(), hint });
        };
        open.push(group.to_owned());
        let (mut included, mut excluded) = (HashSet::<usize>::new(), HashSet::new());
        for item in &items {
            let (item, files) = match item.strip_prefix('-') {
                Some(item) => (item, &mut excluded),
                None => (item.as_str(), &mut included),
            };
            let of_item = match item.strip_prefix(':') {
                Some(inner) => self.resolve(inner, open, budget)?,
                None => self.under(self.root.join(item.trim_matches('/')))?,
            };
            budget.spend(of_item.len())?;
            files.extend(of_item.iter());
        }
        open.pop();
        let files = Rc::new(&included - &excluded);
        self.of_group.insert(group.to_owned(), files.clone());
        Ok(files)
    }

    fn under(&mut self, path: PathBuf) -> Result<FileSet, SelectionError> {
        if let Some(files) = self.of_path.get(&path) {
            return Ok(files.clone());
        }
        let index = |file| {
            *self.indexes.entry(file).or_insert_with_key(|file| {
                self.files.push(file.clone());
                self.files.len() - 1
            })
        };
        let files: FileSet = Rc::new(test_files(&path)?.into_iter().map(index).collect());
        self.of_path.insert(path, files.clone());
        Ok(files)
    }
}
