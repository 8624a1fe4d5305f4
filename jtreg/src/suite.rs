//! A test suite's configuration: `TEST.ROOT` and the `TEST.properties` files below it.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use jtfarm_model::ExecutionMode;

use crate::{Unreadable, read_text};

pub type Properties = HashMap<String, String>;

pub struct SuiteFiles {
    /// Canonical, as jtreg makes it.
    pub root: PathBuf,
    pub properties: Properties,
    directories: HashMap<PathBuf, Rc<DirectorySettings>>,
}

/// What holds for the tests of one directory.
#[derive(Clone, Debug, Default)]
pub struct DirectorySettings {
    exclusive_directories: Vec<PathBuf>,
    /// With the action that runs their classes.
    framework_directories: Vec<(PathBuf, &'static str)>,
    pub library_roots: Vec<PathBuf>,
    /// `lib.dirs`: from the suite's root if they start with a slash, else already resolved.
    pub libraries: Vec<String>,
    pub modules: Vec<String>,
    pub keys: BTreeSet<String>,
    pub default_timeout: Option<u32>,
    pub max_output_size: Option<u32>,
}

impl DirectorySettings {
    pub fn is_exclusive(&self, file: &Path) -> bool {
        self.exclusive_directories.iter().any(|directory| file.starts_with(directory))
    }

    pub fn framework(&self, file: &Path) -> Option<&'static str> {
        self.framework_directories
            .iter()
            .find(|(directory, _)| file.starts_with(directory))
            .map(|&(_, kind)| kind)
    }
}

pub fn find_root(path: &Path) -> Option<&Path> {
    path.ancestors().find(|directory| directory.join("TEST.ROOT").is_file())
}

pub fn read_properties(path: &Path) -> Result<Properties, Unreadable> {
    let mut properties = Properties::new();
    let text = read_text(path)?;
    java_properties::PropertiesIter::new_with_encoding(text.as_bytes(), encoding_rs::UTF_8)
        .read_into(|name, value| drop(properties.insert(name, value)))
        .map_err(|error| Unreadable::at(path)(std::io::Error::other(error)))?;
    Ok(properties)
}

pub fn words<'a>(properties: &'a Properties, name: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    properties.get(name).into_iter().flat_map(|value| value.split_whitespace())
}

impl SuiteFiles {
    pub fn open(root: &Path) -> Result<Self, Unreadable> {
        let properties = read_properties(&root.join("TEST.ROOT"))?;
        Ok(Self { root: root.to_owned(), properties, directories: HashMap::new() })
    }

    /// OpenJDK keeps HotSpot's tests in `hotspot/jtreg`.
    pub fn name(&self) -> String {
        let mut names = self.root.iter().rev().map(|name| name.to_string_lossy());
        names.find(|name| name != "jtreg").unwrap_or_default().into_owned()
    }

    /// The mode that jtreg takes for this suite unless it is told another.
    pub fn default_mode(&self) -> Option<ExecutionMode> {
        match words(&self.properties, "defaultExecMode").next()?.to_lowercase().as_str() {
            "agentvm" => Some(ExecutionMode::AgentVm),
            "othervm" => Some(ExecutionMode::OtherVm),
            _ => None,
        }
    }

    /// The sources of the probe that gives `@requires` its properties.
    pub fn probe_sources(&self) -> impl Iterator<Item = PathBuf> {
        let names =
            ["requires.extraPropDefns", "requires.extraPropDefns.libs", "requires.extraPropDefns.bootlibs"];
        let paths = names.into_iter().flat_map(|name| words(&self.properties, name));
        paths.filter_map(|path| self.root.join(path.trim_matches(['[', ']'])).canonicalize().ok())
    }

    pub fn settings(&mut self, directory: &Path) -> Result<Rc<DirectorySettings>, Unreadable> {
        if let Some(settings) = self.directories.get(directory) {
            return Ok(settings.clone());
        }
        let file = directory.join("TEST.properties");
        let settings = match directory.parent().filter(|_| directory != self.root) {
            None => self.extended(&DirectorySettings::default(), directory, &self.properties),
            Some(parent) if file.is_file() => {
                let inherited = self.settings(parent)?;
                self.extended(&inherited, directory, &read_properties(&file)?)
            }
            Some(parent) => self.settings(parent)?,
        };
        self.directories.insert(directory.to_owned(), settings.clone());
        Ok(settings)
    }

    fn extended(
        &self,
        inherited: &DirectorySettings,
        directory: &Path,
        properties: &Properties,
    ) -> Rc<DirectorySettings> {
        let resolve = |path: &str| match path.strip_prefix('/') {
            Some(from_root) => self.root.join(from_root).canonicalize().ok(),
            None => [directory, &self.root].iter().find_map(|base| base.join(path).canonicalize().ok()),
        };
        let paths = |name| words(properties, name).filter_map(resolve);
        let mut settings = inherited.clone();
        settings.exclusive_directories.extend(paths("exclusiveAccess.dirs"));
        settings.framework_directories.extend(paths("TestNG.dirs").map(|path| (path, "testng")));
        settings.framework_directories.extend(paths("JUnit.dirs").map(|path| (path, "junit")));
        settings.library_roots.extend(paths("external.lib.roots"));
        let library = |path: &str| match path.starts_with('/') {
            true => Some(path.to_owned()),
            false => resolve(path).map(|path| path.display().to_string()),
        };
        settings.libraries.extend(words(properties, "lib.dirs").filter_map(library));
        settings.modules.extend(words(properties, "modules").map(str::to_owned));
        settings.keys.extend(words(properties, "keys").map(|key| key.to_lowercase().replace('-', "_")));
        let timeout = words(properties, "timeout.default.seconds").find_map(|seconds| seconds.parse().ok());
        settings.default_timeout = timeout.or(inherited.default_timeout);
        if let Some(size) = words(properties, "maxOutputSize").next() {
            settings.max_output_size = size.parse().ok().filter(|&size| size > 0);
        }
        Rc::new(settings)
    }
}
