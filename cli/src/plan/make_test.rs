//! Decides whether a command speaks `make test`'s language, and if so finds its builds and tests.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use itertools::Itertools;
use jtfarm_jtreg::command_line::CommandLine;
use jtfarm_jtreg::install::BuildDirectory;
use jtfarm_jtreg::preset::{MakeError, SourceTree, Variables, check_harness, find_builds};
use jtfarm_jtreg::selection::is_in_suite;

use super::builds::{Entry, resolve, text};
use super::file::BuildEntry;

/// The tests of a command, which may be named in jtreg's way or in make's.
#[derive(Clone, Default)]
pub struct NamedTests {
    /// For each word, the selectors that it stands for.
    pub sets: Vec<Vec<String>>,
    /// The top of the tree in which make's names were found, at which their selectors start.
    pub top: Option<PathBuf>,
    /// Some word is one that jtreg would not understand.
    pub has_names_of_make: bool,
}

/// The source trees that the builds have of their own.
pub fn test_trees(entries: &[Entry]) -> impl Iterator<Item = PathBuf> {
    let of_entry = |(entry, directory): &Entry| {
        let of_build = || BuildDirectory::open(&resolve(directory, entry.dir.as_ref()?)).ok()?.source;
        entry.test_tree.as_ref().map(|tree| resolve(directory, tree)).or_else(of_build)
    };
    entries.iter().filter_map(of_entry).unique()
}

impl NamedTests {
    /// Words are looked for in `trees`, and then in `directory`. jtreg's meaning of one comes first, except for those
    /// in `of_make`, which were given as `TEST`.
    pub fn find(words: &[String], of_make: &[String], trees: &[PathBuf], directory: &Path) -> Result<Self> {
        let bases = trees.iter().flat_map(|tree| [tree.clone(), tree.join("test")]);
        let bases = bases.chain([directory.to_owned()]).collect_vec();
        let tree = bases.iter().find_map(|base| SourceTree::around(base));
        let of_make: HashSet<&String> = of_make.iter().collect();
        let mut named = Self::default();
        for word in words.iter().unique() {
            let plain = word.strip_prefix("jtreg:").filter(|_| !is_in_suite(word, &bases)).unwrap_or(word);
            let is_makes = of_make.contains(word) || plain != word;
            named.has_names_of_make |= is_makes;
            let is_plain = is_in_suite(plain, &bases);
            let is_looked_up =
                if plain.starts_with(['/', '.']) { is_makes && !is_plain } else { is_makes || !is_plain };
            let set = match tree.as_ref().filter(|_| is_looked_up).map(|tree| (tree, tree.selectors(word))) {
                Some((tree, Ok(selectors))) => {
                    (named.top, named.has_names_of_make) = (Some(tree.top.clone()), true);
                    selectors
                }
                // Of a path whose directory is there, the error that names the nearest file says more.
                Some((_, Err(MakeError::UnknownSelection { .. }))) if has_directory(plain, &bases) => {
                    vec![plain.to_owned()]
                }
                Some((_, Err(error))) if !is_plain => return Err(error.into()),
                _ if is_plain => vec![plain.to_owned()],
                _ => check_harness(word).map(|()| vec![plain.to_owned()])?,
            };
            named.sets.push(set);
        }
        Ok(named)
    }
}

fn has_directory(path: &str, bases: &[PathBuf]) -> bool {
    let directory = Path::new(path).parent().filter(|directory| !directory.as_os_str().is_empty());
    directory.is_some_and(|directory| bases.iter().any(|base| base.join(directory).is_dir()))
}

/// The environment counts only in a source tree, and never against a pasted jtreg line or a JDK that is named.
pub fn is_implied_by_environment(
    variables: &Variables,
    line: &CommandLine,
    names_builds: bool,
    here: &Path,
) -> bool {
    let names_tests = line.tests.is_empty() && variables.get("TEST").is_some();
    let chooses_build = variables.inherits_configuration() && !names_builds;
    line.program.is_none()
        && (names_tests || chooses_build || variables.inherits_control())
        && SourceTree::around(here).is_some()
}

/// The builds that make's variables choose, given those that options have named.
pub fn builds(variables: &Variables, mut named: Vec<Entry>, here: &Path) -> Result<Vec<Entry>> {
    let jdk = variables.path("JDK_UNDER_TEST", here)?.or(variables.path("JDK_IMAGE_DIR", here)?);
    if let Some(jdk) = jdk {
        ensure!(named.is_empty(), "the JDK is named twice; leave out JDK_UNDER_TEST= or JDK_IMAGE_DIR=");
        let entry = BuildEntry { jdk: Some(text(&jdk)?), ..BuildEntry::default() };
        named.push((entry, here.to_owned()));
        // As under make, the tests' native code still comes from the build, unless the variables name that too.
        if variables.get("TEST_IMAGE_DIR").is_some() && !variables.types_configuration() {
            return Ok(named);
        }
    } else if !named.is_empty() && !variables.types_configuration() {
        return Ok(named);
    }
    let directories = find_builds(variables, here)?;
    if named.is_empty() {
        let entry = |directory: PathBuf| {
            let jdk = variables.is_exploded.then(|| text(&directory.join("jdk"))).transpose()?;
            Ok((BuildEntry { jdk, dir: Some(directory), ..BuildEntry::default() }, here.to_owned()))
        };
        return directories.into_iter().map(entry).collect();
    }
    ensure!(
        directories.len() <= 1 && named.iter().all(|(entry, _)| entry.dir.is_none()),
        "builds are named twice; with a JDK of your own, CONF must match just the one build whose test image it uses"
    );
    for (entry, _) in &mut named {
        entry.dir = directories.first().cloned();
        // The build says nothing of another JDK.
        entry.debug_level.get_or_insert_default();
    }
    Ok(named)
}

/// Says what make's words have been taken to mean, since they choose much that the command line does not show.
pub fn remarks(variables: &Variables, builds: &[Entry], has_preset: bool) -> Vec<String> {
    let directories =
        builds.iter().filter_map(|(entry, start)| Some(resolve(start, entry.dir.as_ref()?))).collect_vec();
    let names =
        directories.iter().filter_map(|directory| Some(directory.file_name()?.to_string_lossy())).join(", ");
    let inherited = variables.inherited_names().join(", ");
    let parts = [
        has_preset.then(|| "the options of `make test`".to_owned()),
        (!names.is_empty())
            .then(|| format!("the build{} {names}", if directories.len() > 1 { "s" } else { "" })),
        (!inherited.is_empty()).then(|| format!("{inherited} from the environment")),
    ];
    let using = Some(parts.into_iter().flatten().join("; ")).filter(|parts| !parts.is_empty());
    let of_builds = directories.iter().filter_map(|directory| remark_on_build(directory, variables));
    using.map(|parts| format!("Using {parts}")).into_iter().chain(of_builds).collect()
}

/// `make test` would first bring the build up to date.
fn remark_on_build(directory: &Path, variables: &Variables) -> Option<String> {
    let built = |jdk: &str| directory.join(jdk).join("lib/server/libjvm.so").metadata().ok()?.modified().ok();
    let is_stale = built("images/jdk").zip(built("jdk")).is_some_and(|(image, exploded)| image < exploded);
    if is_stale && !variables.is_exploded {
        Some(format!(
            "The JVM in {} is newer than its image; run `make images` to test it",
            directory.display()
        ))
    } else if !directory.join("images/test").is_dir() && variables.get("TEST_IMAGE_DIR").is_none() {
        Some(format!(
            "{} has no test image, which native tests need; run `make test-image`",
            directory.display()
        ))
    } else {
        None
    }
}
