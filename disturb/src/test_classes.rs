//! Reads the compiled classes of a test and its libraries.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::Itertools;
use walkdir::WalkDir;

use crate::class_file::ClassFile;
use crate::program::Program;
use crate::source_file::{Class, Home, Origin, SourceFile};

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

impl SourcePath {
    fn find(&self, name: &str) -> Option<PathBuf> {
        let in_package = [&self.test].into_iter().chain(&self.libraries).map(|root| root.join(name));
        let beside_test = self.test.join(Path::new(name).file_name()?);
        in_package.chain([beside_test]).find(|path| path.is_file())
    }

    /// Some suites keep a test's description in a directory below its code.
    fn origin(&self, source: Option<&Path>) -> Origin {
        let is_own = source.is_none_or(|it| it.starts_with(&self.test) || it.parent() == self.test.parent());
        if is_own { Origin::Test } else { Origin::Library }
    }
}

/// What cannot be read is left out, since some tests have broken classes on purpose.
pub fn read(classes: &Path, sources: &SourcePath) -> Program {
    let mut by_file: BTreeMap<String, Vec<(Class, _)>> = BTreeMap::new();
    let mut members: BTreeMap<String, HashSet<String>> = BTreeMap::new();
    let paths = WalkDir::new(classes).into_iter().flatten().map(walkdir::DirEntry::into_path);
    let paths = paths.filter(|path| path.extension().is_some_and(|it| it == "class") && path.is_file());
    // An outer class has the shorter name.
    for path in paths.sorted_by_key(|path| (path.file_name().map(|name| name.len()), path.clone())) {
        let bytes = fs::read(&path).unwrap_or_default();
        let Ok(class) = ClassFile::read(&bytes) else { continue };
        let Some((source, root)) = class.source.clone().zip(class_path_root(classes, &path, &class.name))
        else {
            continue;
        };
        members.entry(source.clone()).or_default().extend(class.members_used());
        let known = by_file.entry(source).or_default();
        match known.iter_mut().find(|(known, _)| known.name == class.name) {
            Some((Class { home: Home::ClassPath(roots), .. }, _)) => roots.push(root),
            _ => {
                let lines = class.lines().unwrap_or_default();
                known.push((Class { name: class.name, home: Home::ClassPath(vec![root]) }, lines));
            }
        }
    }
    let file = |(name, classes): (String, _)| {
        let path = sources.find(&name);
        Arc::new(SourceFile::new(name, sources.origin(path.as_deref()), path, classes))
    };
    let files = by_file.into_iter().map(file).sorted_by_key(|file| file.origin).collect_vec();
    let own = files.iter().filter(|file| file.origin == Origin::Test);
    let called = own.flat_map(|file| members.remove(&file.name)).flatten().collect();
    Program::new(files, called)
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
