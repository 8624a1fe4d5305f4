//! The lines of a test and its libraries that have code, and the classes and sources that they are in.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{fs, io};

use itertools::Itertools;
use jtfarm_model::Site;
use walkdir::WalkDir;

use crate::class_file::ClassFile;
use crate::probe;
use crate::rewrite::{ProbesByLine, with_probes};
use crate::source::{Source, Statement};

/// Tests copy these classes to the boot class path, from where the probe cannot be seen.
const BOOT_PACKAGES: [&str; 2] = ["sun/hotspot/", "jdk/test/whitebox/"];

/// Where a test's sources are.
#[derive(Clone, Debug, Default)]
pub struct SourcePath {
    /// The test's own directory.
    pub test: PathBuf,
    pub libraries: Vec<PathBuf>,
    /// The paths in a patch start here.
    pub top: PathBuf,
}

pub struct Program {
    pub files: Vec<SourceFile>,
    /// The test's own come first.
    pub lines: Vec<Line>,
}

pub struct SourceFile {
    /// With its package.
    pub name: String,
    /// It is the test's own, and not a library's that many tests share.
    pub is_own: bool,
    pub source: Option<(PathBuf, Source)>,
}

pub struct Line {
    /// An index into the program's files.
    pub file: usize,
    pub number: u32,
    /// The time that it sleeps or waits for, in milliseconds.
    pub timeout: Option<u64>,
    /// With slashes.
    class: String,
    /// The directories of the class path that have that class, relative to that of all classes.
    roots: Vec<PathBuf>,
}

/// Why a site is at no line of the program.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Misplaced {
    #[error("neither the test nor its libraries have a class from {0}")]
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

impl SourcePath {
    fn find(&self, name: &str) -> Option<PathBuf> {
        let in_package = [&self.test].into_iter().chain(&self.libraries).map(|root| root.join(name));
        let beside_test = self.test.join(Path::new(name).file_name()?);
        in_package.chain([beside_test]).find(|path| path.is_file())
    }

    /// Some suites keep a test's description in a directory below its code.
    fn is_own(&self, source: &Path) -> bool {
        source.starts_with(&self.test) || source.parent() == self.test.parent()
    }
}

impl Program {
    /// What cannot be read is left out, since some tests have broken classes on purpose.
    pub fn read(classes: &Path, sources: &SourcePath) -> Self {
        let mut by_file: BTreeMap<String, BTreeMap<u32, Line>> = BTreeMap::new();
        let paths = WalkDir::new(classes).into_iter().flatten().map(walkdir::DirEntry::into_path);
        let paths = paths.filter(|path| path.extension().is_some_and(|it| it == "class") && path.is_file());
        // An outer class has the shorter name, and keeps a line that it shares with an anonymous one.
        for path in paths.sorted_by_key(|path| (path.file_name().map(|name| name.len()), path.clone())) {
            let bytes = fs::read(&path).unwrap_or_default();
            let Ok(class) = ClassFile::read(&bytes) else { continue };
            let Some((source, root)) = class.source.clone().zip(class_path_root(classes, &path, &class.name))
            else {
                continue;
            };
            let (lines, timeouts) =
                (by_file.entry(source).or_default(), class.timeouts().unwrap_or_default());
            for number in class.line_starts().into_keys() {
                let timeout = timeouts.get(&number).copied();
                let new = || Line { file: 0, number, timeout, class: class.name.clone(), roots: Vec::new() };
                let line = lines.entry(number).or_insert_with(new);
                if line.class == class.name {
                    line.roots.push(root.clone());
                }
            }
        }
        let with_source = |(name, lines): (String, _)| {
            let path = sources.find(&name);
            let is_own = path.as_ref().is_none_or(|path| sources.is_own(path));
            let text = path.as_ref().and_then(|path| fs::read(path).ok());
            let source = path.zip(text.map(|text| Source::parse(&String::from_utf8_lossy(&text))));
            (SourceFile { name, is_own, source }, lines)
        };
        let mut program = Self { files: Vec::new(), lines: Vec::new() };
        for (file, lines) in by_file.into_iter().map(with_source).sorted_by_key(|(file, _)| !file.is_own) {
            program.lines.extend(lines.into_values().map(|line| Line { file: program.files.len(), ..line }));
            program.files.push(file);
        }
        program
    }

    pub fn file_of(&self, line: usize) -> &SourceFile {
        &self.files[self.lines[line].file]
    }

    /// `None` if no patch could put a statement before it. Without a source, any line will do.
    pub fn statement(&self, line: usize) -> Option<Statement> {
        match &self.file_of(line).source {
            Some((_, source)) => source.statements.get(&self.lines[line].number).copied(),
            None => Some(Statement::Plain),
        }
    }

    /// The index of the site's line, wherever that has moved to.
    pub fn locate(&self, site: &Site) -> Result<usize, Misplaced> {
        let is_named = |file: &SourceFile| {
            Path::new(&file.name).ends_with(&site.file)
                || file.source.as_ref().is_some_and(|(path, _)| path.ends_with(&site.file))
        };
        let exact = self.files.iter().position(|file| file.name == site.file);
        let file = match (exact, &self.files.iter().positions(is_named).collect_vec()[..]) {
            (Some(file), _) | (None, &[file]) => file,
            (None, []) => return Err(Misplaced::NoFile(site.file.clone())),
            (None, several) => {
                let names = several.iter().map(|&file| &self.files[file].name).join(", ");
                return Err(Misplaced::Ambiguous(site.file.clone(), names));
            }
        };
        let number = match site.text.zip(self.files[file].source.as_ref()) {
            Some((text, (_, source))) => source
                .find(text, site.line)
                .ok_or_else(|| Misplaced::Changed(site.file.clone(), site.line))?,
            None => site.line,
        };
        let line = self.lines.iter().position(|line| (line.file, line.number) == (file, number));
        line.ok_or_else(|| Misplaced::NoCode(site.file.clone(), number))
    }

    /// Rewrites a copy of the classes so that probe N is called before the Nth of these lines.
    pub fn insert_probes(&self, classes: &Path, lines: &[usize], probe_class: &[u8]) -> io::Result<()> {
        let mut by_class: BTreeMap<PathBuf, ProbesByLine> = BTreeMap::new();
        let mut roots = BTreeSet::new();
        for (&line, probe) in lines.iter().zip(0..=i16::MAX) {
            let line = &self.lines[line];
            for root in &line.roots {
                let path = classes.join(root).join(format!("{}.class", line.class));
                by_class.entry(path).or_default().entry(line.number).or_default().push(probe);
                roots.insert(root);
            }
        }
        for (path, probes) in by_class {
            if let Some(rewritten) = with_probes(&fs::read(&path)?, &probes) {
                // The copy may be a link to the original.
                fs::remove_file(&path)?;
                fs::write(path, rewritten)?;
            }
        }
        // A child JVM may have any one of the directories as its class path.
        for root in roots {
            let path = classes.join(root).join(format!("{}.class", probe::CLASS));
            fs::create_dir_all(path.parent().expect("the class is in a package"))?;
            fs::write(path, probe_class)?;
        }
        Ok(())
    }
}

/// The directory of the class path that a class is in. `None` for one that could not see the probe there.
fn class_path_root(classes: &Path, path: &Path, class: &str) -> Option<PathBuf> {
    let relative = path.strip_prefix(classes).ok()?;
    let root = relative.ancestors().nth(class.split('/').count())?;
    let is_in_module = classes.join(root).join("module-info.class").exists()
        || root.parent().is_some_and(|parent| parent.ends_with("patches"));
    let is_on_class_path = root.join(format!("{class}.class")) == relative
        && !is_in_module
        && !BOOT_PACKAGES.iter().any(|package| class.starts_with(package));
    is_on_class_path.then(|| root.to_owned())
}
