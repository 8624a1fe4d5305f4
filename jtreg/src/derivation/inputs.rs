//! What jtreg reads of a test suite to build one test's commands. The test's code is no part of it.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use jtfarm_model::Test;
use regex::Regex;

use crate::description::{class_description, descriptions};
use crate::jtr::split_name;
use crate::read_text;
use crate::selection::has_changed;
use crate::suite::SuiteFiles;

/// The comments with tags, and the package, of which jtreg makes `test.main.class`.
static TAGS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?s)@test.*?(\*/|\z)|package\s+[\w.]+\s*;").expect("the pattern is valid"));

/// The `${names}` in an action whose values neither flags nor a rebuild can change.
const CONSTANT_NAMES: [&str; 13] = [
    "compile.jdk",
    "jdk.version",
    "jdk.version.major",
    "test.class.path",
    "test.classes",
    "test.file",
    "test.jdk",
    "test.main.class",
    "test.name",
    "test.nativepath",
    "test.root",
    "test.src",
    "test.src.path",
];

#[derive(Default)]
pub struct Inputs {
    /// The parts of the test's own file that matter.
    pub tags: Vec<String>,
    /// Their content matters, and so does whether they exist.
    pub files: Vec<PathBuf>,
    /// Each place where the test or a library of its may be.
    pub directories: Vec<(PathBuf, Layout)>,
    /// The modules in those. Which of them jtreg adds to a command depends on what their sources use.
    pub modules: Vec<PathBuf>,
    /// An action has a `${name}` that stands for flags, or for a property of the JVM.
    pub depends_on_jvm: bool,
}

/// It decides on which path jtreg puts a directory's classes.
#[derive(Clone, Copy, serde::Serialize)]
pub enum Layout {
    Missing,
    Jar,
    Packages,
    Modules,
    Mixed,
}

/// `None` if the test's file is no longer the one that was selected, or if the suite cannot be read.
pub fn of(root: &Path, test: &Test) -> Option<Inputs> {
    let (relative, id) = split_name(&test.name);
    let file = root.join(relative);
    let (directory, name) = (file.parent()?, file.file_name()?.to_str()?);
    let text = read_text(&file).ok().filter(|_| !has_changed(&root.to_string_lossy(), test))?;
    let settings = SuiteFiles::open(root).ok()?.settings(directory).ok()?;
    let framework = settings.framework(&file);
    let description = match framework {
        Some(framework) => class_description(name, &text, framework)?,
        None => descriptions(name, &text).into_iter().find(|it| it.id.as_deref() == id)?,
    };

    let mut inputs = Inputs::default();
    inputs.tags.push(format!("{description:?}"));
    inputs.tags.extend(TAGS.find_iter(&text).map(|found| found.as_str().to_owned()));
    if framework == Some("testng") {
        // Such a test gets JUnit on its class path if it imports any of it.
        inputs.tags.extend(text.lines().filter(|line| line.contains("org.junit")).map(str::to_owned));
    }
    let directories = || directory.ancestors().take_while(|outer| outer.starts_with(root));
    inputs.files.push(root.join("TEST.ROOT"));
    inputs.files.extend(directories().map(|outer| outer.join("TEST.properties")));
    for action in &description.actions {
        let policies = ["policy", "java.security.policy"].into_iter().filter_map(|name| action.option(name));
        inputs.files.extend(policies.map(|policy| directory.join(policy.trim_start_matches('='))));
        let mut names = action.arguments.iter().flat_map(|argument| argument.split("${").skip(1));
        inputs.depends_on_jvm |=
            names.any(|rest| rest.split_once('}').is_some_and(|(name, _)| !CONSTANT_NAMES.contains(&name)));
    }

    // The sources of a test under `TestNG.dirs` or `JUnit.dirs` start at one of the directories above it.
    let own = directories().take(if framework.is_some() { usize::MAX } else { 1 });
    own.for_each(|directory| inputs.add_directory(directory.to_owned()));
    for library in description.libraries.iter().chain(&settings.libraries) {
        let mut places = vec![directory.join(library)];
        if let Some(tail) = library.strip_prefix('/').filter(|_| !Path::new(library).starts_with(root)) {
            let roots = [root].into_iter().chain(settings.library_roots.iter().map(PathBuf::as_path));
            places = roots.map(|root| root.join(tail)).collect();
        }
        for place in places {
            inputs.files.push(place.join("LIBRARY.properties"));
            inputs.add_directory(place);
        }
    }
    Some(inputs)
}

impl Inputs {
    fn add_directory(&mut self, path: PathBuf) {
        let entries = path.read_dir().into_iter().flatten().flatten();
        let inner = entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_file()));
        let (modules, packages): (Vec<_>, Vec<_>) = inner
            .map(|entry| entry.path())
            .filter(|inner| inner.is_dir())
            .partition(|inner| is_module(inner));
        let layout = match (modules.is_empty(), packages.is_empty()) {
            _ if !path.exists() => Layout::Missing,
            _ if path.is_file() => Layout::Jar,
            (true, _) => Layout::Packages,
            (false, true) => Layout::Modules,
            (false, false) => Layout::Mixed,
        };
        self.modules.extend(modules);
        self.directories.push((path, layout));
    }
}

/// A directory with the name of one of the JDK's modules holds patches for it.
fn is_module(directory: &Path) -> bool {
    let name = directory.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with("java.") || name.starts_with("jdk.") || directory.join("module-info.java").exists()
}
