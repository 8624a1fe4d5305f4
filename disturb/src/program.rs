//! All lines that can be disturbed in one test, each with an index, and how probes get into their classes.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use itertools::Itertools;
use jtfarm_model::Site;

use crate::probe::{self, MAX_PROBES};
use crate::rewrite::{Call, ProbesByLine, with_probes};
use crate::source::Statement;
use crate::source_file::{Home, Line, Origin, SourceFile};

pub struct Program {
    /// The test's own come first, and the JDK's last.
    files: Vec<Arc<SourceFile>>,
    /// The index of each file's first line, and then the number of lines.
    starts: Vec<usize>,
    /// The name and descriptor of each member that the test's own classes refer to.
    used_by_test: HashSet<String>,
}

/// Why a site is at no line of the program.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Misplaced {
    #[error(
        "{0} is not among the sources of the test, its libraries and the JDK classes that can be disturbed in it"
    )]
    NoFile(String),
    #[error("{0} may be any of {1}; give more of its path")]
    Ambiguous(String, String),
    #[error(
        "the line that was {0}:{1} has been changed or removed; give the line that stands for it now, without text="
    )]
    Changed(String, u32),
    #[error("{0}:{1} has no code")]
    NoCode(String, u32),
}

/// Where one run's rewritten classes go.
pub struct RunDirectories<'a> {
    /// Its own copy of the test's classes.
    pub classes: &'a Path,
    /// It gets a directory for each module of the JDK that is patched.
    pub modules: &'a Path,
}

impl Program {
    pub fn new(files: Vec<Arc<SourceFile>>, used_by_test: HashSet<String>) -> Self {
        let ends = files.iter().scan(0, |count, file| {
            *count += file.lines.len();
            Some(*count)
        });
        Self { starts: [0].into_iter().chain(ends).collect(), files, used_by_test }
    }

    /// Its lines keep their indexes.
    pub fn with_files(&self, more: Vec<Arc<SourceFile>>) -> Self {
        Self::new([self.files.clone(), more].concat(), self.used_by_test.clone())
    }

    /// How many lines there are from the first on, up to the last of this origin.
    pub fn lines_up_to(&self, origin: Origin) -> usize {
        self.starts[self.files.partition_point(|file| file.origin <= origin)].min(MAX_PROBES)
    }

    /// The index of the file that a line is in.
    pub fn file_index(&self, line: usize) -> usize {
        self.starts.partition_point(|&start| start <= line) - 1
    }

    pub fn file_of(&self, line: usize) -> &SourceFile {
        &self.files[self.file_index(line)]
    }

    pub fn line(&self, line: usize) -> &Line {
        let file = self.file_index(line);
        &self.files[file].lines[line - self.starts[file]]
    }

    pub fn statement(&self, line: usize) -> Option<Statement> {
        self.file_of(line).statement(self.line(line).number)
    }

    /// The nearest line at or before this one with which a method begins.
    pub fn start_of_method(&self, line: usize) -> Option<usize> {
        let mut in_file =
            (0..=line).rev().take_while(|&earlier| self.file_index(earlier) == self.file_index(line));
        in_file.find(|&earlier| self.line(earlier).code.begins.is_some())
    }

    /// Whether a method begins here that the test may call. Only names are compared, so that overriding ones count.
    pub fn is_called_by_test(&self, line: usize) -> bool {
        let method = self.line(line).code.begins.as_deref();
        method.is_some_and(|method| self.used_by_test.contains(method))
    }

    /// The index of the site's line, wherever that has moved to.
    pub fn locate(&self, site: &Site) -> Result<usize, Misplaced> {
        let named = self.files.iter().filter(|file| file.is_named(&site.file));
        // A name that fits a file of the test does not also stand for one of a library or the JDK.
        let named = named.min_set_by_key(|file| (file.name != site.file, file.origin));
        let name = match named.iter().map(|file| &file.name).unique().collect_vec()[..] {
            [name] => name,
            [] => return Err(Misplaced::NoFile(site.file.clone())),
            ref several => return Err(Misplaced::Ambiguous(site.file.clone(), several.iter().join(", "))),
        };
        // The JDK has a part of a file for each outermost class in it.
        let parts = self.files.iter().zip(&self.starts).filter(|(file, _)| file.name == *name);
        let places = parts.map(|(file, start)| {
            let number = match site.text.zip(file.texts()) {
                Some((text, texts)) => texts
                    .find(text, site.line)
                    .ok_or_else(|| Misplaced::Changed(site.file.clone(), site.line))?,
                None => site.line,
            };
            let index = file.lines.binary_search_by_key(&number, |line| line.number);
            let index = index.map_err(|_| Misplaced::NoCode(site.file.clone(), number))?;
            Ok((site.line.abs_diff(number), start + index))
        });
        let nearest = places.min_by_key(|place| place.as_ref().map_or(u32::MAX, |it| it.0));
        nearest.expect("the name is a file's").map(|(_, line)| line)
    }

    /// Has probe N called before the Nth of these lines. Gives the modules of the JDK that this has patched.
    pub fn insert_probes(
        &self,
        run: &RunDirectories,
        lines: impl Iterator<Item = usize>,
        probe_class: &[u8],
        call: Call,
    ) -> io::Result<BTreeSet<&str>> {
        let mut by_class: BTreeMap<(usize, usize), ProbesByLine> = BTreeMap::new();
        for (index, probe) in lines.zip(0..) {
            let line = self.line(index);
            let probes = by_class.entry((self.file_index(index), line.class)).or_default();
            probes.entry(line.number).or_default().push(probe);
        }
        let (mut roots, mut modules) = (BTreeSet::new(), BTreeSet::new());
        for ((file, class), probes) in by_class {
            let class = &self.files[file].classes[class];
            match &class.home {
                Home::ClassPath(own_roots) => {
                    for root in own_roots {
                        let path = class_path(&run.classes.join(root), &class.name);
                        if let Some(rewritten) = with_probes(&fs::read(&path)?, &probes, call) {
                            // The copy may be a link to the original.
                            fs::remove_file(&path)?;
                            fs::write(path, rewritten)?;
                        }
                        roots.insert(root);
                    }
                }
                Home::Jdk { module, bytes } => {
                    if let Some(rewritten) = with_probes(bytes, &probes, Call::IN_JDK) {
                        write_class(&run.modules.join(module), &class.name, &rewritten)?;
                        modules.extend([module.as_str(), probe::HOOK_MODULE]);
                    }
                }
            }
        }
        // A child JVM may have any one of the directories as its class path.
        for root in roots {
            write_class(&run.classes.join(root), probe::CLASS, probe_class)?;
            write_class(&run.classes.join(root), probe::LOCK_HOLDER_CLASS, probe::LOCK_HOLDER)?;
        }
        if !modules.is_empty() {
            write_class(&run.modules.join(probe::HOOK_MODULE), probe::HOOK_CLASS, probe::HOOK)?;
        }
        Ok(modules)
    }
}

fn class_path(root: &Path, class: &str) -> PathBuf {
    root.join(format!("{class}.class"))
}

fn write_class(root: &Path, class: &str, bytes: &[u8]) -> io::Result<()> {
    let path = class_path(root, class);
    fs::create_dir_all(path.parent().expect("the class is in a directory"))?;
    fs::write(path, bytes)
}
