//! Every source file that javac may read when it is given some, found by following their names.
//!
//! A name is followed to each file that it could mean, in every directory of the source path. So the graph
//! may have a file that javac passes over, and it gains one as soon as a new file would hide another.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::class_files::Class;
use super::names::Names;
use super::sources::{Kind, Source, Sources};

/// Files are known by their index in `nodes`.
#[derive(Default)]
pub struct Graph {
    pub nodes: Vec<Node>,
    by_path: HashMap<PathBuf, usize>,
    /// By package and file name, which is all that a class says of its source.
    by_name: HashMap<(String, String), usize>,
}

pub struct Node {
    pub source: Arc<Source>,
    pub may_read: BTreeSet<usize>,
    /// Those that javac is sure to read.
    pub imports: BTreeSet<usize>,
    /// Those of its wildcards that have sources, since to import from an empty package is an error.
    pub packages: Vec<String>,
}

struct SourcePath<'a> {
    directories: &'a [&'a Path],
    sources: &'a Sources,
}

impl Graph {
    /// `None` if a file cannot be followed, or if a name leads to a class file among the sources.
    pub fn from(files: &[PathBuf], directories: &[&Path], sources: &Sources) -> Option<Self> {
        let (mut graph, path) = (Self::default(), SourcePath { directories, sources });
        graph.add(files.to_vec(), sources)?;
        let mut next = 0;
        while let Some(source) = graph.nodes.get(next).map(|node| node.source.clone()) {
            let Names { imports, wildcards, .. } = &source.names;
            let mut files = path.by_simple_names(&source.names)?;
            files.extend(path.by_dotted_names(source.names.mentioned())?);
            let may_read = graph.add(files, sources)?;
            let imports = graph.add(path.by_dotted_names(imports.iter().map(String::as_str))?, sources)?;
            let has_sources = |it: &&String| path.of_package(it).any(|it| !sources.files_in(&it).is_empty());
            let packages = wildcards.iter().filter(has_sources).cloned().collect();
            graph.nodes[next] = Node { source, may_read, imports, packages };
            next += 1;
        }
        Some(graph)
    }

    fn add(&mut self, files: Vec<PathBuf>, sources: &Sources) -> Option<BTreeSet<usize>> {
        let mut indexes = BTreeSet::new();
        for file in files {
            let index = *self.by_path.entry(file.clone()).or_insert(self.nodes.len());
            if index == self.nodes.len() {
                let source = sources.file(&file)?;
                self.by_name.insert((source.names.package.clone(), source.file_name().to_owned()), index);
                let (may_read, imports, packages) = Default::default();
                self.nodes.push(Node { source, may_read, imports, packages });
            }
            indexes.insert(index);
        }
        Some(indexes)
    }

    /// It must be one of the files that the graph was made from.
    pub fn index_of(&self, file: &Path) -> usize {
        self.by_path[file]
    }

    pub fn source_of(&self, class: &Class) -> Option<usize> {
        self.by_name.get(&(class.package(), class.source_file.clone())).copied()
    }

    /// Whether no file hides another, so that [`Self::source_of`] is right.
    pub fn names_are_unique(&self) -> bool {
        self.by_name.len() == self.nodes.len()
    }
}

/// `start` and all that it leads to.
pub fn reach<Next: IntoIterator<Item = usize>>(
    start: impl IntoIterator<Item = usize>,
    next: impl Fn(usize) -> Next,
) -> BTreeSet<usize> {
    let (mut reached, mut open) = (BTreeSet::new(), Vec::from_iter(start));
    while let Some(index) = open.pop() {
        if reached.insert(index) {
            open.extend(next(index));
        }
    }
    reached
}

impl SourcePath<'_> {
    fn of_package(&self, package: &str) -> impl Iterator<Item = PathBuf> {
        self.directories
            .iter()
            .map(|top| package.split_terminator('.').fold(top.to_path_buf(), |a, b| a.join(b)))
    }

    /// A name's first part may be a class of the file's own package, or of one that it imports whole.
    fn by_simple_names(&self, names: &Names) -> Option<Vec<PathBuf>> {
        let first_parts: BTreeSet<&str> =
            names.mentioned().filter_map(|name| name.split('.').next()).collect();
        let mut files = Vec::new();
        for directory in names.wildcards.iter().chain([&names.package]).flat_map(|it| self.of_package(it)) {
            for name in self.sources.listing(&directory).keys() {
                match name.rsplit_once('.').filter(|(class, _)| first_parts.contains(class)) {
                    Some((_, "java")) => files.push(directory.join(name)),
                    Some((_, "class")) => return None,
                    _ => {}
                }
            }
        }
        Some(files)
    }

    /// Any later part of a name may be a class of the package that the parts before it spell.
    fn by_dotted_names<'a>(&self, names: impl Iterator<Item = &'a str>) -> Option<Vec<PathBuf>> {
        let tops: Vec<_> = self.directories.iter().map(|top| (top, self.sources.listing(top))).collect();
        let mut files = Vec::new();
        for (first, rest) in names.filter_map(|name| name.split_once('.')) {
            for (top, _) in tops.iter().filter(|(_, listing)| listing.get(first) == Some(&Kind::Directory)) {
                let mut directory = top.join(first);
                for part in rest.split('.') {
                    let (listing, file) = (self.sources.listing(&directory), format!("{part}.java"));
                    if listing.contains_key(&format!("{part}.class")) {
                        return None;
                    }
                    files.extend(listing.contains_key(&file).then(|| directory.join(file)));
                    if listing.get(part) != Some(&Kind::Directory) {
                        break;
                    }
                    directory.push(part);
                }
            }
        }
        Some(files)
    }
}
