//! All that javac may read for one test, and the keys that follow from it.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use itertools::Itertools;
use jtfarm_model::Digest;

use super::build::{Build, Request};
use super::class_files::{Class, ClassFiles};
use super::graph::{Graph, reach};
use super::sources::Sources;
use super::toolchain::Toolchain;
use crate::cache::digest_of;

pub struct Inputs {
    /// Tests with the same key get the same class files in the same places.
    pub key: Digest,
    /// Changes with any edit of the files, even one that is undone.
    pub stamp: Digest,
    pub(super) build: Build,
    pub(super) graph: Graph,
    /// Of what is on the class path for each of the test's files.
    compiler: Digest,
}

/// jtreg gives a test a directory `Name.d` of its own, unless its suite is very old.
pub fn is_own(relative: &Path) -> bool {
    relative.iter().any(|part| part.as_encoded_bytes().ends_with(b".d"))
}

impl Inputs {
    /// `None` if it cannot be told what javac reads for the test.
    pub fn of(root: &Path, test: &str, toolchain: &Toolchain, sources: &Sources) -> Option<Self> {
        let mut build = Build::of(root, test, toolchain.shares_libraries, sources)?;
        let source_path = build.locations.iter().map(|location| location.sources.as_path()).collect_vec();
        let graph = Graph::from(&build.files, &source_path, sources)?;
        let jars: Vec<_> = build.jars.iter().map(|jar| sources.file(jar)).collect::<Option<_>>()?;
        let (settings, jar_digests) = (&build.settings, jars.iter().map(|jar| jar.digest).collect_vec());
        let frameworks = (settings.uses_testng, settings.uses_junit);
        let compiler = digest_of(&(toolchain.digest, jar_digests, settings.enable_preview, frameworks));

        let files = graph.nodes.iter().map(|node| {
            let places = source_path.iter().map(|top| node.source.path.strip_prefix(top).ok()).collect_vec();
            (places, node.source.digest, &node.packages)
        });
        let layout = build.locations.iter().map(|location| &location.classes).collect_vec();
        let key = digest_of(&(compiler, settings, &build.actions, layout, files.collect_vec()));
        let all = graph.nodes.iter().map(|node| &node.source).chain(&jars);
        let stamp = digest_of(&all.map(|source| &source.stamp).collect_vec());

        let is_java = graph.nodes.iter().all(|node| node.source.is_java());
        build.requests.take_if(|_| toolchain.javac.is_none() || !is_java || !graph.names_are_unique());
        Some(Self { key, stamp, build, graph, compiler })
    }

    pub fn can_be_compiled_without_jtreg(&self) -> bool {
        self.build.requests.is_some()
    }

    /// The directories that javac is told to write to, relative to jtreg's `classes` directory.
    pub fn output_directories(&self) -> BTreeSet<&Path> {
        let locations = |request: &Request| match request {
            Request::Build(classes) => classes.iter().map(|class| class.location).collect(),
            Request::Compile { .. } => vec![0],
        };
        let used = self.build.requests.iter().flatten().flat_map(locations);
        used.map(|location| self.build.locations[location].classes.as_path()).collect()
    }

    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.graph.nodes.iter().map(|node| node.source.path.as_path())
    }

    /// The key of one file's classes, which is the same for all tests in which they would be the same.
    pub(super) fn key_of_file(&self, index: usize, options: &[String]) -> Digest {
        let nodes = &self.graph.nodes;
        let read = reach([index], |it| nodes[it].may_read.iter().copied());
        let read = read.iter().map(|&it| &nodes[it]);
        // `@modules` changes no class, but decides whether code that names such a package compiles.
        let modules = &self.build.settings.modules;
        let packages =
            modules.iter().filter_map(|word| word.split(':').next()?.rsplit('/').next()).collect_vec();
        let needs_modules = !packages.is_empty()
            && (read.clone().flat_map(|node| node.source.names.mentioned()))
                .any(|name| packages.iter().any(|package| name.starts_with(package)));
        let files: BTreeMap<_, _> = read
            .map(|node| {
                ((&node.source.names.package, node.source.file_name()), (node.source.digest, &node.packages))
            })
            .collect();
        let own = (nodes[index].source.file_name(), nodes[index].source.digest);
        digest_of(&(self.compiler, options, needs_modules.then_some(modules), own, Vec::from_iter(files)))
    }

    /// Drops the classes that other tests have left in shared directories. `None` if some of the test's
    /// classes come from a file that is not among the inputs, so that the key does not cover them.
    pub fn own_part(&self, classes: &ClassFiles) -> Option<ClassFiles> {
        let has_assembled = self.graph.nodes.iter().any(|node| !node.source.is_java());
        let (mut own, mut mentioned, mut dropped) = (classes.clone(), HashSet::new(), HashSet::new());
        for (path, bytes) in &classes.files {
            let class = Class::parse(bytes);
            match class.as_ref().map(|class| (class, self.graph.source_of(class))) {
                Some((class, Some(_))) => mentioned.extend(class.mentioned.iter().cloned()),
                // An assembler writes whatever it is told, so its classes cannot be traced.
                _ if has_assembled && is_own(path) => {}
                Some((class, None)) if !has_assembled && !is_own(path) => {
                    own.files.remove(path);
                    dropped.insert(class.name.clone());
                }
                _ => return None,
            }
        }
        mentioned.is_disjoint(&dropped).then_some(own)
    }

    /// Whether another test may have compiled this class from a file of the same name in another library.
    pub fn may_be_foreign(&self, path: &Path, bytes: &[u8]) -> bool {
        let is_at_home = |class: Class| {
            let source = &self.graph.nodes[self.graph.source_of(&class)?].source.path;
            let mut homes =
                self.build.locations.iter().filter(|location| source.starts_with(&location.sources));
            Some(homes.any(|location| location.classes.join(class.path()) == path))
        };
        !is_own(path) && Class::parse(bytes).and_then(is_at_home) != Some(true)
    }
}

/// The files that have been compiled so far, and which of them each is known to have made javac read.
#[derive(Clone, Default)]
pub(super) struct Compiled {
    /// By index in the graph. The paths are those within a directory of the class path.
    pub by_file: BTreeMap<usize, BTreeMap<PathBuf, Vec<u8>>>,
    mentioned: BTreeMap<usize, HashSet<String>>,
    file_of_class: BTreeMap<String, usize>,
}

impl Compiled {
    /// Gives the class's file. `None` if that is not in the graph.
    pub fn add(&mut self, graph: &Graph, bytes: &[u8]) -> Option<usize> {
        let class = Class::parse(bytes)?;
        let file = graph.source_of(&class)?;
        self.by_file.entry(file).or_default().insert(class.path(), bytes.to_vec());
        self.mentioned.entry(file).or_default().extend(class.mentioned);
        self.file_of_class.insert(class.name, file);
        Some(file)
    }

    /// Files that javac is sure to have read for this one.
    pub fn read_for(&self, graph: &Graph, file: usize) -> BTreeSet<usize> {
        let mentioned = self.mentioned.get(&file).into_iter().flatten();
        let files = mentioned.filter_map(|class| self.file_of_class.get(class));
        files.chain(&graph.nodes[file].imports).copied().collect()
    }

    /// Whether the file names a class that is there only because it was compiled along, such as a second
    /// class in another file. The file's own key does not cover that.
    pub fn leans_on_others(&self, graph: &Graph, file: usize) -> bool {
        let covered = reach([file], |it| graph.nodes[it].may_read.iter().copied());
        let names = &graph.nodes[file].source.names;
        let prefix: String = names.package.split_terminator('.').flat_map(|part| [part, "/"]).collect();
        let in_package = names.mentioned().filter_map(|name| name.split('.').next());
        let hiding =
            in_package.filter_map(|name| self.file_of_class.get(&format!("{prefix}{name}")).copied());
        !self.read_for(graph, file).into_iter().chain(hiding).all(|other| covered.contains(&other))
    }
}
