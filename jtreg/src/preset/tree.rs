//! A JDK source tree: its builds, and the tests that make's short names stand for.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use walkdir::WalkDir;

use super::{MakeError, Variables};
use crate::groups::group_names;
use crate::jtr::split_name;
use crate::selection::split_group;
use crate::suggestion;
use crate::suite::{SuiteFiles, find_root};

const SUITES: [&str; 6] =
    ["test/hotspot/jtreg", "test/jdk", "test/langtools", "test/jaxp", "test/lib-test", "test/docs"];
const MOST_NAMES_SHOWN: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceTree {
    pub top: PathBuf,
}

impl SourceTree {
    /// The one that `directory` is in.
    pub fn around(directory: &Path) -> Option<Self> {
        let directory = directory.canonicalize().ok()?;
        let mut trees = directory.ancestors().map(|top| Self { top: top.to_owned() });
        trees.find(|tree| tree.suites().next().is_some())
    }

    fn suites(&self) -> impl Iterator<Item = &'static str> {
        SUITES.into_iter().filter(|suite| self.top.join(suite).join("TEST.ROOT").is_file())
    }

    /// What one word of `TEST` stands for, in jtreg's own spelling and from the top of the tree.
    pub fn selectors(&self, word: &str) -> Result<Vec<String>, MakeError> {
        let name = word.strip_prefix("jtreg:").unwrap_or(word);
        let is_bare = !name.contains([':', '/', '.', '*']);
        let mut found = match split_group(name) {
            Some((suite, group)) => self.groups(suite, group)?,
            None if is_bare => self.groups("", name)?,
            None => Vec::new(),
        };
        if found.is_empty() {
            check_harness(word)?;
        }
        if found.is_empty() && split_group(name).is_none() {
            let (path, _) = split_name(name);
            let mut paths = self.paths(path);
            if paths.is_empty() && !is_bare {
                paths.extend(self.path_ending_with(path)?);
            }
            found.extend(paths.iter().map(|found| format!("{}{}", found.display(), &name[path.len()..])));
        }
        if !found.is_empty() {
            return Ok(found);
        }
        let groups: Vec<_> = self.suites().map(|suite| self.group_names(suite)).flatten_ok().try_collect()?;
        let group = split_group(name).map_or(name, |(_, group)| group);
        let hint =
            if groups.iter().any(|it| it == group) { String::new() } else { suggestion(group, groups) };
        Err(MakeError::UnknownSelection { word: word.to_owned(), top: self.top.clone(), hint })
    }

    fn group_names(&self, suite: &str) -> Result<Vec<String>, MakeError> {
        Ok(group_names(&SuiteFiles::open(&self.top.join(suite))?)?)
    }

    /// The suites whose path ends so, where `hotspot` is short for `hotspot/jtreg`.
    fn suites_named<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'static str> + 'a {
        let ends = [PathBuf::from(name), Path::new(name).join("jtreg")];
        self.suites().filter(move |suite| ends.iter().any(|end| self.top.join(suite).ends_with(end)))
    }

    fn groups(&self, suite_name: &str, group: &str) -> Result<Vec<String>, MakeError> {
        let mut found = Vec::new();
        for suite in self.suites_named(suite_name) {
            let known = self.group_names(suite)?;
            let here = group.split(',').filter(|group| known.iter().any(|it| it == group)).collect_vec();
            if here.len() == group.split(',').count() {
                found.push(format!("{suite}:{group}"));
            }
        }
        Ok(found)
    }

    /// A path starts at a suite, at `test` or at the top, and may have wildcards.
    fn paths(&self, path: &str) -> Vec<PathBuf> {
        let suites = self.suites_named(path).map(PathBuf::from).collect_vec();
        if !suites.is_empty() {
            return suites;
        }
        let in_full = ["", "test/"].into_iter().filter_map(|start| {
            Some(format!("test/hotspot/jtreg/{}", path.strip_prefix(start)?.strip_prefix("hotspot/")?))
        });
        let bases = self.suites().chain(["test", "."]);
        let patterns = bases.map(|base| Path::new(base).join(path)).chain(in_full.map(PathBuf::from));
        let top = PathBuf::from(glob::Pattern::escape(&self.top.to_string_lossy()));
        let matches = patterns.filter_map(|pattern| glob::glob(top.join(pattern).to_str()?).ok()).flatten();
        let in_suites = matches.flatten().filter(|path| find_root(path).is_some());
        in_suites.map(|path| self.relative(&path)).unique().collect()
    }

    /// Such as `jfr/event/allocation`, which is further down than a suite's root.
    fn path_ending_with(&self, end: &str) -> Result<Option<PathBuf>, MakeError> {
        let entries = self.suites().flat_map(|suite| WalkDir::new(self.top.join(suite))).flatten();
        let found =
            entries.filter(|entry| entry.path().ends_with(end)).map(|entry| self.relative(entry.path()));
        found.at_most_one().map_err(|several| {
            let paths = several.sorted().collect_vec();
            let shown = paths.iter().take(MOST_NAMES_SHOWN).map(|path| path.display()).join(", ");
            MakeError::AmbiguousSelection { word: end.to_owned(), count: paths.len(), shown }
        })
    }

    fn relative(&self, path: &Path) -> PathBuf {
        path.strip_prefix(&self.top).unwrap_or(path).components().collect()
    }

    fn configurations(&self) -> Vec<String> {
        let entries = self.top.join("build").read_dir().into_iter().flatten().flatten();
        let configured = entries.filter(|entry| entry.path().join("spec.gmk").is_file());
        configured.filter_map(|entry| entry.file_name().into_string().ok()).sorted().collect()
    }
}

/// Refuses the selections that are for `make test`'s other harnesses.
pub fn check_harness(word: &str) -> Result<(), MakeError> {
    let (harness, rest) = word.split_once(':').unwrap_or((word, ""));
    let mend = match harness {
        "gtest" | "gtest/server" | "gtest/client" => {
            let filter = rest.split('/').next().filter(|filter| !["", "all"].contains(filter));
            let filter = filter.map(|filter| format!(" '-e:GTEST_FILTER={filter}*'")).unwrap_or_default();
            format!(
                "jtfarm runs jtreg tests only; gtest runs as one of those with TEST=gtest/GTestWrapper.java{filter}"
            )
        }
        "micro" | "special" | "make" | "failure-handler" => {
            "jtfarm runs jtreg tests only, so use make".to_owned()
        }
        _ if harness.starts_with("make-") => "jtfarm runs jtreg tests only, so use make".to_owned(),
        _ => return Ok(()),
    };
    Err(MakeError::Refused { what: word.to_owned(), mend })
}

/// The build directories that make would test if it were started in `here`. None if the tree has not been configured.
pub fn find_builds(variables: &Variables, here: &Path) -> Result<Vec<PathBuf>, MakeError> {
    let choice = match variables.configuration()[..] {
        [] if here.join("spec.gmk").is_file() => return Ok(vec![here.to_owned()]),
        [] => None,
        [("SPEC", file)] => {
            let spec = here.join(file);
            let directory = spec.parent().filter(|_| spec.is_file() && spec.ends_with("spec.gmk"));
            let cause = "it needs the path of a build's spec.gmk".to_owned();
            let error = MakeError::BadValue { name: "SPEC", value: file.to_owned(), cause };
            return Ok(vec![directory.ok_or(error)?.to_owned()]);
        }
        [choice] => Some(choice),
        [(one, _), (other, _), ..] => return Err(MakeError::Both(one, other)),
    };
    let Some(tree) = SourceTree::around(here) else {
        return choice.map_or(Ok(Vec::new()), |(name, _)| Err(MakeError::NoTree(name)));
    };
    let (directory, all) = (tree.top.join("build"), tree.configurations());
    let known = if all.is_empty() { "none".to_owned() } else { all.join(", ") };
    let Some((name, value)) = choice else {
        return match all.len() {
            0 | 1 => Ok(all.iter().map(|name| directory.join(name)).collect()),
            _ => Err(MakeError::SeveralConfigurations { directory, known }),
        };
    };
    let is_exact = name == "CONF_NAME" || all.iter().any(|it| it == value);
    let matches = |configuration: &&String| match value.strip_prefix('!') {
        _ if is_exact => *configuration == value,
        Some(unwanted) => !configuration.contains(unwanted),
        None => configuration.contains(value),
    };
    let found = all.iter().filter(matches).map(|name| directory.join(name)).collect_vec();
    if found.is_empty() {
        return Err(MakeError::NoConfiguration { choice: format!("{name}={value}"), directory, known });
    }
    Ok(found)
}
