//! The lines of one source file that have code, and the classes that they are in.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::sync::OnceLock;

use crate::class_file::{ClassFile, LineCode};
use crate::line_texts::LineTexts;
use crate::source::{Source, Statement};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    Test,
    /// Many tests share it.
    Library,
    Jdk,
}

pub struct SourceFile {
    /// With its package.
    pub name: String,
    pub origin: Origin,
    pub classes: Vec<Class>,
    /// Ascending.
    pub lines: Vec<Line>,
    /// Where its source seems to be.
    path: Option<PathBuf>,
    /// These two are read when they are first needed, since most files never have a site.
    source: OnceLock<Option<Source>>,
    texts: OnceLock<Option<LineTexts>>,
}

pub struct Class {
    /// With slashes.
    pub name: String,
    pub home: Home,
}

pub enum Home {
    /// The directories of the class path that have it, relative to that of all classes.
    ClassPath(Vec<PathBuf>),
    Jdk {
        module: String,
        bytes: Vec<u8>,
    },
}

pub struct Line {
    pub number: u32,
    /// An index into the file's classes.
    pub class: usize,
    pub code: LineCode,
}

impl SourceFile {
    /// An outer class should come first, so that it keeps a line that it shares with an anonymous one.
    pub fn new(
        name: String,
        origin: Origin,
        path: Option<PathBuf>,
        classes: Vec<(Class, BTreeMap<u32, LineCode>)>,
    ) -> Self {
        let (classes, codes): (Vec<Class>, Vec<_>) = classes.into_iter().unzip();
        let mut lines = BTreeMap::new();
        for (class, codes) in codes.into_iter().enumerate() {
            for (number, code) in codes {
                lines.entry(number).or_insert(Line { number, class, code });
            }
        }
        let lines = lines.into_values().collect();
        Self { name, origin, classes, lines, path, source: OnceLock::new(), texts: OnceLock::new() }
    }

    pub fn is_named(&self, end_of_path: &str) -> bool {
        std::path::Path::new(&self.name).ends_with(end_of_path)
            || self.path.as_ref().is_some_and(|path| path.ends_with(end_of_path))
    }

    /// `None` if there is no source, or it is not the one that the JDK was built from.
    pub fn source_path(&self) -> Option<&PathBuf> {
        self.source().and(self.path.as_ref())
    }

    fn text(&self) -> Option<String> {
        Some(String::from_utf8_lossy(&fs::read(self.path.as_ref()?).ok()?).into_owned())
    }

    fn source(&self) -> Option<&Source> {
        let fits = |source: &Source| {
            self.origin != Origin::Jdk
                || self.lines.iter().all(|it| source.lines_with_tokens.contains(&it.number))
        };
        self.source.get_or_init(|| Some(Source::parse(&self.text()?)).filter(fits)).as_ref()
    }

    /// `None` if no patch could put a statement before the line. Without a source, any line will do.
    pub fn statement(&self, line: u32) -> Option<Statement> {
        self.source().map_or(Some(Statement::Plain), |source| source.statements.get(&line).copied())
    }

    /// Two builds of the JDK can be compared without their sources, so its lines are known by their code.
    pub fn texts(&self) -> Option<&LineTexts> {
        let read = || {
            if self.origin != Origin::Jdk {
                return Some(LineTexts::new((1..).zip(self.text()?.lines())));
            }
            let mut outlines = BTreeMap::new();
            for class in self.classes.iter().rev() {
                let Home::Jdk { bytes, .. } = &class.home else { continue };
                outlines.extend(ClassFile::read(bytes).ok()?.outlines().ok()?);
            }
            Some(LineTexts::new(outlines.iter().map(|(&number, outline)| (number, outline.as_str()))))
        };
        self.texts.get_or_init(read).as_ref()
    }
}
