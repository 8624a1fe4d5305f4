//! Turns the files, directories, ids and groups of a command line into tests.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use jtfarm_model::Test;
use walkdir::WalkDir;

use crate::description::{Description, class_description, descriptions, may_hold_tests};
use crate::groups::{Groups, MAX_GROUP_DEPTH};
use crate::jtr::split_name;
use crate::recipe::DEFAULT_TIMEOUT_SECONDS;
use crate::suite::{DirectorySettings, SuiteFiles, find_root};
use crate::{Unreadable, read_text, suggestion};

/// All of OpenJDK has under 100,000 files that may hold tests.
const MAX_FILE_MENTIONS: usize = 3_000_000;

#[derive(Debug, thiserror::Error)]
pub enum SelectionError {
    #[error("there is no test file or directory {}{}", path.display(), similar_sibling(path))]
    Missing { path: PathBuf },
    #[error("{} is in no test suite: put a TEST.ROOT file, which may be empty, in its directory or one above", .0.display())]
    NoRoot(PathBuf),
    #[error("{} has no tests: a test is a .java, .sh or .html file with a comment that starts with @test", .0.display())]
    NoTests(PathBuf),
    #[error("{} has no test `#{id}`; it has: {known}", path.display())]
    NoId { path: PathBuf, id: String, known: String },
    #[error("the suite {} has no group `{group}`{hint}", root.display())]
    NoGroup { group: String, root: PathBuf, hint: String },
    #[error("the group `{0}` includes itself")]
    GroupCycle(String),
    #[error(
        "the group `{0}` has groups inside groups beyond the limit of {MAX_GROUP_DEPTH} levels; flatten it"
    )]
    GroupsTooDeep(String),
    #[error(
        "the named tests and groups cover more than the limit of {MAX_FILE_MENTIONS} files, counting a file each time that it is covered; name each only once"
    )]
    TooManyFiles,
    #[error(transparent)]
    Unreadable(#[from] Unreadable),
}

/// The selected tests of one suite.
pub struct SelectedSuite {
    pub files: SuiteFiles,
    /// By name. A test that is named twice is here once.
    pub tests: BTreeMap<String, SelectedTest>,
    /// The libraries and probe sources outside the suite's root.
    pub outside: BTreeSet<PathBuf>,
    /// The keywords that the suite declares.
    pub keys: BTreeSet<String>,
    resolved_libraries: HashMap<PathBuf, Option<PathBuf>>,
    groups: Option<Groups>,
    /// The files whose tests are all selected, and whether they have any.
    taken_whole: HashMap<OsString, bool>,
}

/// Selectors and groups can cover the same files again and again, so the work on them has a limit.
pub(crate) struct FileBudget(usize);

impl FileBudget {
    pub fn spend(&mut self, files: usize) -> Result<(), SelectionError> {
        self.0 = self.0.checked_sub(files).ok_or(SelectionError::TooManyFiles)?;
        Ok(())
    }
}

pub struct SelectedTest {
    pub test: Test,
    pub description: Description,
}

/// A relative selector is looked for under each of `bases` in turn.
pub fn select(selectors: &[String], bases: &[PathBuf]) -> Result<Vec<SelectedSuite>, SelectionError> {
    select_sets(selectors.iter().map(std::slice::from_ref), bases)
}

/// The same for sets of selectors, such as one group's name in every suite. Some of a set may have no tests.
pub fn select_sets<'a>(
    sets: impl Iterator<Item = &'a [String]>,
    bases: &[PathBuf],
) -> Result<Vec<SelectedSuite>, SelectionError> {
    let mut selection = Selection {
        bases,
        suites: BTreeMap::new(),
        seen: HashSet::new(),
        budget: FileBudget(MAX_FILE_MENTIONS),
    };
    for set in sets.unique() {
        let mut lacks = Vec::new();
        for selector in set {
            match selection.add(selector) {
                Err(error) if error.is_lack_of_tests() => lacks.push(error),
                added => added?,
            }
        }
        if lacks.len() == set.len() {
            lacks.into_iter().next().map_or(Ok(()), Err)?;
        }
    }
    Ok(selection.suites.into_values().filter(|suite| !suite.tests.is_empty()).collect())
}

/// Whether jtreg would find the selector's file, directory or suite from one of `bases`.
pub fn is_in_suite(selector: &str, bases: &[PathBuf]) -> bool {
    locate_selector(selector, bases).is_ok_and(|(path, _)| find_root(&path).is_some())
}

/// The selector's file, directory or suite, and the id or groups that follow it.
pub fn locate_selector<'a>(
    selector: &'a str,
    bases: &[PathBuf],
) -> Result<(PathBuf, &'a str), SelectionError> {
    let file = split_group(selector).map_or_else(|| split_name(selector).0, |(root, _)| root);
    Ok((locate(file, bases)?, &selector[file.len()..]))
}

impl SelectionError {
    fn is_lack_of_tests(&self) -> bool {
        matches!(self, Self::Missing { .. } | Self::NoTests(_) | Self::NoId { .. } | Self::NoGroup { .. })
    }
}

struct Selection<'a> {
    bases: &'a [PathBuf],
    suites: BTreeMap<PathBuf, SelectedSuite>,
    /// The selectors that have been added, each as its real path and what follows that.
    seen: HashSet<(PathBuf, &'a str)>,
    budget: FileBudget,
}

impl<'a> Selection<'a> {
    fn add(&mut self, selector: &'a str) -> Result<(), SelectionError> {
        let group = split_group(selector);
        let (file, id) = group.map_or_else(|| split_name(selector), |(root, _)| (root, None));
        let path = locate(file, self.bases)?;
        let key = (path.clone(), &selector[file.len()..]);
        if self.seen.contains(&key) {
            return Ok(());
        }
        let root = find_root(&path).ok_or_else(|| SelectionError::NoRoot(path.clone()))?;
        let suite = match self.suites.entry(root.to_owned()) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(SelectedSuite::new(SuiteFiles::open(root)?)),
        };
        let files = match group {
            Some((_, names)) => {
                let groups = suite.groups.take().map_or_else(|| Groups::read(&suite.files), Ok)?;
                suite.groups.insert(groups).files(names.split(','), &mut self.budget)?
            }
            None => test_files(&path)?,
        };
        self.budget.spend(files.len())?;
        let is_whole = id.is_none() && !selector.contains('?');
        let (mut found, mut has_tests) = (Vec::new(), false);
        for file in files {
            if let Some(taken) = suite.taken_whole.get(file.as_os_str()).filter(|_| is_whole) {
                has_tests |= taken;
                continue;
            }
            let tests = suite.read(&file)?;
            has_tests |= !tests.is_empty();
            suite.taken_whole.extend(is_whole.then(|| (file.into(), !tests.is_empty())));
            found.extend(tests);
        }
        if !has_tests {
            return Err(SelectionError::NoTests(group.map_or(path, |_| selector.into())));
        }
        if let Some(id) = id {
            let known = found.iter().map(|found| &found.test.name).join(", ");
            found.retain(|found| found.description.id.as_deref() == Some(id));
            if found.is_empty() {
                return Err(SelectionError::NoId { path, id: id.to_owned(), known });
            }
        }
        for mut selected in found {
            if let Some((_, query)) = selector.split_once('?') {
                selected.test.name += &format!("?{query}");
            }
            suite.tests.insert(selected.test.name.clone(), selected);
        }
        self.seen.insert(key);
        Ok(())
    }
}

/// The suite and the list of groups in `root:group`. A colon in a query, such as `?junit-select:class:J`, starts none.
pub(crate) fn split_group(selector: &str) -> Option<(&str, &str)> {
    let (root, groups) = selector.rsplit_once(':')?;
    let is_list =
        !groups.is_empty() && groups.chars().all(|it| it.is_ascii_alphanumeric() || "_,".contains(it));
    (is_list && !root.contains('?')).then_some((root, groups))
}

fn locate(file: &str, bases: &[PathBuf]) -> Result<PathBuf, SelectionError> {
    bases.iter().find_map(|base| base.join(file).canonicalize().ok()).ok_or_else(|| SelectionError::Missing {
        path: bases.first().map_or_else(|| file.into(), |base| base.join(file)),
    })
}

/// Looked for only when the error is shown, since a problem list may name very many tests that are gone.
fn similar_sibling(path: &Path) -> String {
    let siblings = path.parent().and_then(|parent| parent.read_dir().ok()).into_iter().flatten().flatten();
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    suggestion(&name, siblings.map(|entry| entry.file_name().to_string_lossy().into_owned()))
}

/// The files at or under `path` in which jtreg looks for tests.
pub(crate) fn test_files(path: &Path) -> Result<Vec<PathBuf>, Unreadable> {
    let passed_over = ["SCCS", "deleted_files", ".svn", ".git", ".hg"];
    let entries = WalkDir::new(path).follow_links(true).into_iter();
    let mut files = Vec::new();
    for entry in entries.filter_entry(|entry| !passed_over.iter().any(|name| entry.file_name() == *name)) {
        match entry {
            Ok(entry)
                if entry.file_type().is_file() && may_hold_tests(&entry.file_name().to_string_lossy()) =>
            {
                files.push(entry.into_path());
            }
            // A link that dangles or loops holds no tests.
            Err(error) if !error.path().is_some_and(Path::is_symlink) => {
                return Err(Unreadable {
                    path: error.path().unwrap_or(path).to_owned(),
                    cause: error.into(),
                });
            }
            _ => {}
        }
    }
    Ok(files)
}

impl SelectedSuite {
    fn new(files: SuiteFiles) -> Self {
        let outside = files.probe_sources().filter(|path| !path.starts_with(&files.root)).collect();
        Self {
            files,
            tests: BTreeMap::new(),
            outside,
            keys: BTreeSet::new(),
            resolved_libraries: HashMap::new(),
            groups: None,
            taken_whole: HashMap::new(),
        }
    }

    fn read(&mut self, file: &Path) -> Result<Vec<SelectedTest>, Unreadable> {
        let directory = file.parent().unwrap_or(file);
        let settings = self.files.settings(directory)?;
        let file_name = file.file_name().unwrap_or_default().to_string_lossy();
        let text = read_text(file)?;
        let found = match settings.framework(file) {
            Some(framework) => Vec::from_iter(class_description(&file_name, &text, framework)),
            None => descriptions(&file_name, &text),
        };
        if !found.is_empty() {
            self.keys.extend(settings.keys.iter().cloned());
        }
        let relative = file.strip_prefix(&self.files.root).unwrap_or(file).display().to_string();
        let describe = |description: Description| {
            self.note_outside(&description, &settings, directory);
            let limits =
                description.actions.iter().map(|action| action.timeout().or(settings.default_timeout));
            // Each action may have to compile first, which has a limit of its own.
            let limit = |limit: Option<u32>| {
                limit.unwrap_or(DEFAULT_TIMEOUT_SECONDS).saturating_add(DEFAULT_TIMEOUT_SECONDS)
            };
            let unlimited =
                description.actions.iter().any(|it| it.timeout() == Some(0) || it.option("manual").is_some());
            // A build can time out too, but its limit says nothing of the test unless the test sets it.
            let timed = description.actions.iter().filter(|action| {
                action.timeout().is_some()
                    || !["build", "clean", "compile", "ignore"].contains(&&*action.kind)
            });
            let timeouts = timed.filter(|action| action.option("manual").is_none()).map(|action| {
                action.timeout().or(settings.default_timeout).unwrap_or(DEFAULT_TIMEOUT_SECONDS)
            });
            let modules =
                if description.modules.is_empty() { &settings.modules } else { &description.modules };
            let test = Test {
                name: description
                    .id
                    .as_ref()
                    .map_or_else(|| relative.clone(), |id| format!("{relative}#{id}")),
                requires: description.requires.iter().map(|it| format!("@requires {it}")).join(" "),
                modules: modules.iter().filter_map(|module| module.split('/').next()).unique().join(" "),
                time_limit: if unlimited { 0 } else { limits.map(limit).fold(0, u32::saturating_add) },
                timeouts: timeouts.filter(|&seconds| seconds > 0).sorted().dedup().collect(),
                default_timeout: settings.default_timeout,
                max_output_size: settings.max_output_size,
                exclusive: settings.is_exclusive(file),
                cleans_shared_classes: description.actions.iter().any(|action| action.kind == "clean")
                    && !(description.libraries.is_empty()
                        && self.files.properties.contains_key("requiredVersion")),
                stamp: file_stamp(text.as_bytes()),
            };
            SelectedTest { test, description }
        };
        Ok(found.into_iter().map(describe).collect())
    }

    fn note_outside(&mut self, description: &Description, settings: &DirectorySettings, directory: &Path) {
        let arguments = description.actions.iter().flat_map(|action| &action.arguments);
        let reaching_out = arguments.filter(|argument| argument.starts_with("../"));
        for library in description.libraries.iter().chain(&settings.libraries).chain(reaching_out) {
            let root = self.files.root.as_path();
            let candidates = match library.strip_prefix('/').filter(|_| !Path::new(library).starts_with(root))
            {
                Some(tail) => [root]
                    .into_iter()
                    .chain(settings.library_roots.iter().map(PathBuf::as_path))
                    .map(|it| it.join(tail))
                    .collect(),
                None => vec![directory.join(library)],
            };
            let mut resolved = candidates.into_iter().filter_map(|candidate| {
                self.resolved_libraries
                    .entry(candidate)
                    .or_insert_with_key(|path| path.canonicalize().ok())
                    .clone()
            });
            self.outside
                .extend(resolved.next().filter(|path| !path.starts_with(root) && !root.starts_with(path)));
        }
    }
}

fn file_stamp(text: &[u8]) -> String {
    jtfarm_model::Digest::of(text).to_string()[..16].to_owned()
}

/// Whether a test's own file differs from the one that was selected.
pub fn has_changed(root: &str, test: &Test) -> bool {
    let text = read_text(&Path::new(root).join(split_name(&test.name).0));
    !test.stamp.is_empty() && !text.is_ok_and(|text| file_stamp(text.as_bytes()) == test.stamp)
}
