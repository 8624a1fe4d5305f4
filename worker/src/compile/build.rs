//! What jtreg compiles for a test, and where it puts the classes, from the test's description.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use jtfarm_jtreg::description::{Action, Description, class_description, descriptions};
use jtfarm_jtreg::jtr::{result_stem, split_name};
use jtfarm_jtreg::read_text;
use jtfarm_jtreg::suite::{SuiteFiles, read_properties};
use serde::Serialize;

use super::sources::{SOURCE_ENDINGS, Sources};

/// The options of `java` whose value jtreg takes from the next word.
const JVM_OPTIONS_WITH_VALUE: &str = "--add-exports --add-modules --add-opens --add-reads --class-path -classpath \
    -cp --limit-modules --module-path -p --module-source-path --patch-module --source-path -sourcepath";
/// The options of javac that name no file and load no code: those with a value, and the starts of the others.
const JAVAC_OPTIONS_WITH_VALUE: &str =
    "--add-exports --add-modules --add-opens -encoding --release -source --source -target --target";
const JAVAC_OPTION_STARTS: &str = "-g -XD -Xlint -Werror -nowarn -deprecation -parameters --enable-preview \
    --add-exports= --add-modules= --release= -proc:none";
/// The suite's settings that bear on compiling.
const SETTINGS: [&str; 6] =
    ["requiredVersion", "enablePreview", "shareLibraries", "lib.build", "TestNG.dirs", "JUnit.dirs"];

pub struct Build {
    /// The test's own directory, and then its libraries of sources.
    pub locations: Vec<Location>,
    pub jars: Vec<PathBuf>,
    /// All that jtreg may give to javac or to an assembler by name.
    pub files: Vec<PathBuf>,
    pub settings: Settings,
    /// The actions as text. Tests under one `TestNG.dirs` have the same, and so share their classes.
    pub actions: String,
    /// `None` unless it is known just how jtreg calls javac.
    pub requests: Option<Vec<Request>>,
}

pub struct Location {
    pub sources: PathBuf,
    /// Relative to jtreg's `classes` directory.
    pub classes: PathBuf,
}

/// What jtreg adds to each of a test's calls of javac.
#[derive(Serialize)]
pub struct Settings {
    /// The words of `@modules`.
    pub modules: Vec<String>,
    pub enable_preview: bool,
    pub uses_testng: bool,
    pub uses_junit: bool,
}

pub enum Request {
    /// From `@build`, or before a class is run: compiles those whose class file is missing.
    Build(Vec<NamedClass>),
    Compile {
        options: Vec<String>,
        files: Vec<PathBuf>,
    },
}

pub struct NamedClass {
    /// An index of [`Build::locations`].
    pub location: usize,
    pub source: PathBuf,
    /// Relative to jtreg's `classes` directory.
    pub class_file: PathBuf,
}

/// Each of [`SETTINGS`] as the nearest file gives it, with that file's directory.
type SuiteSettings = BTreeMap<&'static str, (PathBuf, String)>;

impl Build {
    /// `None` if the test may make javac read files that its description does not lead to. `jtreg_shares` is
    /// whether this jtreg compiles a library into one place for all tests, as those before version 8 do.
    pub fn of(root: &Path, test: &str, jtreg_shares: bool, sources: &Sources) -> Option<Self> {
        let (relative, id) = split_name(test);
        let file = root.join(relative);
        let (directory, file_name) = (file.parent()?, file.file_name()?.to_str()?);
        let inherited = SuiteFiles::open(root).ok()?.settings(directory).ok()?;
        let (suite, text) = (suite_settings(root, directory)?, read_text(&file).ok()?);
        let setting = |name| suite.get(name).map(|(_, value)| value.trim());
        let framework = inherited.framework(&file);
        let mut description = match framework {
            Some(framework) => class_description(file_name, &text, framework)?,
            None => descriptions(file_name, &text).into_iter().find(|it| it.id.as_deref() == id)?,
        };
        let own_sources =
            if framework.is_some() { framework_directory(&suite, &file)? } else { directory.into() };
        let within_suite = own_sources.strip_prefix(root).ok()?.to_owned();
        let has_own_classes = framework.is_none() && setting("requiredVersion").is_some_and(separates_tests);
        let own_classes =
            if has_own_classes { format!("{}.d", result_stem(test)).into() } else { within_suite.clone() };
        let shares = jtreg_shares || setting("shareLibraries") == Some("true");
        let library_classes = if shares { PathBuf::new() } else { own_classes.clone() };
        if framework.is_some() && !inherited.libraries.is_empty() {
            description.libraries = inherited.libraries.clone();
        }

        let runs = |kind: &str| description.actions.iter().any(|action| action.kind == kind);
        let modules = if description.modules.is_empty() { &inherited.modules } else { &description.modules };
        let mut build = Self {
            locations: vec![Location { sources: own_sources.clone(), classes: own_classes }],
            jars: Vec::new(),
            files: Vec::new(),
            settings: Settings {
                modules: modules.clone(),
                enable_preview: description
                    .enable_preview
                    .unwrap_or(setting("enablePreview") == Some("true")),
                uses_testng: runs("testng"),
                uses_junit: runs("junit"),
            },
            actions: format!("{:?}", description.actions),
            requests: has_own_classes.then(Vec::new),
        };
        for library in &description.libraries {
            let (path, place) = match (Path::new(library).strip_prefix(root), library.strip_prefix('/')) {
                (Ok(resolved), _) => (root.join(resolved), resolved.to_owned()),
                (_, Some(tail)) => {
                    let tops = [root].into_iter().chain(inherited.library_roots.iter().map(PathBuf::as_path));
                    (tops.map(|top| top.join(tail)).find(|path| path.exists())?, tail.into())
                }
                _ => (own_sources.join(library), within_suite.join(library)),
            };
            build.add_library(normalized(&path)?, library_classes.join(normalized(&place)?), sources)?;
        }
        let has_surprise = |location: &Location| {
            let processors = location.sources.join("META-INF/services/javax.annotation.processing.Processor");
            sources.has_file(&processors) || sources.has_file(&location.sources.join("module-info.java"))
        };
        if build.locations.iter().any(has_surprise) {
            return None;
        }
        match framework {
            Some(_) => build.add_whole_directories(setting("lib.build"), sources)?,
            None => build.add_actions(&description, test, sources)?,
        }
        Some(build)
    }

    fn add_library(&mut self, path: PathBuf, classes: PathBuf, sources: &Sources) -> Option<()> {
        if path.is_dir() {
            self.add_modules(&path, sources)?;
            self.locations.push(Location { sources: path, classes });
        } else {
            self.jars.push(path);
        }
        Some(())
    }

    /// Takes all of each directory that may be a module or a patch for one. All of the JDK's have a dot.
    fn add_modules(&mut self, parent: &Path, sources: &Sources) -> Option<()> {
        for directory in sources.subdirectories(parent) {
            if directory.extension().is_some() || sources.has_file(&directory.join("module-info.java")) {
                self.files.extend(sources.files_under(&directory)?);
                self.requests = None;
            }
        }
        Some(())
    }

    /// Under `TestNG.dirs` or `JUnit.dirs`, jtreg compiles all tests, and all libraries unless some are named.
    fn add_whole_directories(&mut self, library_classes: Option<&str>, sources: &Sources) -> Option<()> {
        let whole = if library_classes.is_some() { &self.locations[..1] } else { &self.locations[..] };
        for location in whole {
            self.files.extend(sources.files_under(&location.sources)?);
        }
        library_classes
            .into_iter()
            .flat_map(str::split_whitespace)
            .try_for_each(|it| self.add_build([it], sources))
    }

    fn add_actions(&mut self, description: &Description, test: &str, sources: &Sources) -> Option<()> {
        let mut has_run = false;
        for action in &description.actions {
            let has_compiled = !self.files.is_empty();
            let is_understood = match action.kind.as_str() {
                "build" => {
                    self.add_build(action.arguments.iter().map(String::as_str), sources)?;
                    action.option("implicit").is_none()
                }
                "compile" => {
                    self.add_compile(action, sources)? && !has_run && !test.starts_with("tools/javac/")
                }
                kind if Action::is_java_kind(kind) => {
                    // A test without actions runs the class that its file is named for.
                    let file = Path::new(split_name(test).0).file_stem()?.to_str()?;
                    let class = if action.arguments.is_empty() { file } else { main_class(action)? };
                    self.add_build([class], sources)?;
                    has_run = true;
                    true
                }
                "clean" => !has_compiled,
                "shell" | "ignore" => false,
                _ => return None,
            };
            self.requests.take_if(|_| !is_understood);
        }
        self.requests.take_if(|_| !has_run);
        Some(())
    }

    fn add_build<'a>(&mut self, names: impl IntoIterator<Item = &'a str>, sources: &Sources) -> Option<()> {
        let mut classes = Vec::new();
        for name in names {
            if name.contains('/') {
                self.add_own_modules(sources)?;
            } else {
                classes.extend(Some(self.locate(name, sources)).filter(|found| !found.is_empty())?);
            }
        }
        self.files.extend(classes.iter().map(|class| class.source.clone()));
        if let Some(requests) = &mut self.requests {
            requests.push(Request::Build(classes));
        }
        Some(())
    }

    fn add_own_modules(&mut self, sources: &Sources) -> Option<()> {
        self.requests = None;
        self.add_modules(&self.locations[0].sources.clone(), sources)
    }

    /// Says whether jtreg does no more for it than call javac.
    fn add_compile(&mut self, action: &Action, sources: &Sources) -> Option<bool> {
        let (files, options): (Vec<String>, Vec<String>) = action
            .arguments
            .iter()
            .cloned()
            .partition(|word| SOURCE_ENDINGS.iter().any(|ending| word.ends_with(ending)));
        if !are_plain_options(&options) || action.option("process").is_some() {
            return None;
        }
        if action.option("module").or(action.option("modules")).is_some() {
            return self.add_own_modules(sources).map(|()| false);
        }
        let files: Vec<PathBuf> = files
            .iter()
            .map(|file| normalized(&self.locations[0].sources.join(file)))
            .collect::<Option<_>>()?;
        self.files.extend(files.iter().cloned());
        let is_checked = action.option("fail").or(action.option("ref")).is_some();
        // jtreg expands `${...}`, and mixes a test's own choice of version with its options for previews.
        let is_as_written = !options.iter().any(|option| option.contains("${"))
            && (options.is_empty() || !self.settings.enable_preview);
        if let Some(requests) = &mut self.requests {
            requests.push(Request::Compile { options, files });
        }
        Some(!is_checked && is_as_written)
    }

    /// A class from the first location that has it, or a package's `*` from all of them.
    fn locate(&self, name: &str, sources: &Sources) -> Vec<NamedClass> {
        let path = name.replace('.', "/");
        let (package, class) = path.rsplit_once('/').unwrap_or(("", &path));
        let mut found = Vec::new();
        for (index, location) in self.locations.iter().enumerate() {
            let named = |source: PathBuf| NamedClass {
                location: index,
                class_file: location
                    .classes
                    .join(package)
                    .join(source.file_name().unwrap_or_default())
                    .with_extension("class"),
                source,
            };
            let directory = location.sources.join(package);
            if class == "*" {
                found.extend(sources.files_in(&directory).into_iter().map(named));
                continue;
            }
            // A class of any package may lie directly in the test's own directory.
            let directories = if index == 0 { vec![&directory, &location.sources] } else { vec![&directory] };
            let mut candidates = SOURCE_ENDINGS
                .iter()
                .flat_map(|ending| directories.iter().map(move |it| it.join(format!("{class}{ending}"))));
            if let Some(source) = candidates.find(|candidate| sources.has_file(candidate)) {
                return vec![named(source)];
            }
        }
        found
    }
}

/// Whether these options of javac leave it reading its source path and class path only.
pub fn are_plain_options(options: &[String]) -> bool {
    let mut options = options.iter();
    while let Some(option) = options.next() {
        if JAVAC_OPTIONS_WITH_VALUE.split(' ').any(|known| known == option) {
            options.next();
        } else if !JAVAC_OPTION_STARTS.split(' ').any(|start| option.starts_with(start)) {
            return false;
        }
    }
    true
}

/// `None` also where a `${...}` before it leaves that open.
fn main_class(action: &Action) -> Option<&str> {
    let mut words = action.arguments.iter();
    loop {
        let word = words.next()?;
        if JVM_OPTIONS_WITH_VALUE.split(' ').any(|known| known == word) {
            words.next();
        } else if !word.starts_with('-') {
            return Some(word.as_str()).filter(|word| !word.contains("${"));
        }
    }
}

fn suite_settings(root: &Path, directory: &Path) -> Option<SuiteSettings> {
    let mut settings = SuiteSettings::new();
    for directory in directory.ancestors().take_while(|it| it.starts_with(root)) {
        let file = directory.join(if directory == root { "TEST.ROOT" } else { "TEST.properties" });
        if file.is_file() {
            let mut properties = read_properties(&file).ok()?;
            for (name, value) in
                SETTINGS.into_iter().filter_map(|name| Some((name, properties.remove(name)?)))
            {
                settings.entry(name).or_insert((directory.to_owned(), value));
            }
        }
    }
    Some(settings)
}

/// The outermost of the nearest `TestNG.dirs` and `JUnit.dirs` that holds the file.
fn framework_directory(suite: &SuiteSettings, file: &Path) -> Option<PathBuf> {
    let lists = ["TestNG.dirs", "JUnit.dirs"].into_iter().filter_map(|name| suite.get(name));
    let named = lists
        .flat_map(|(base, list)| list.split_whitespace().map(|it| base.join(it.trim_start_matches('/'))));
    named.filter_map(|directory| normalized(&directory)).filter(|directory| file.starts_with(directory)).min()
}

/// Whether a suite that requires this version of jtreg gives each test a class directory of its own.
fn separates_tests(version: &str) -> bool {
    let numbers = version.split(|it: char| !it.is_ascii_digit()).filter_map(|number| number.parse().ok());
    numbers.collect::<Vec<u32>>() >= vec![4, 2, 8]
}

/// Without `.` and `..`, as jtreg has it. `None` if it leads above its start.
fn normalized(path: &Path) -> Option<PathBuf> {
    let mut normal = PathBuf::new();
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir => normal.pop().then_some(())?,
            _ => normal.push(part),
        }
    }
    Some(normal)
}
