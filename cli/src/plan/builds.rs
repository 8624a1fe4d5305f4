//! From the JDKs and build directories that the user names to the builds of a plan.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use jtfarm_bundle::stamp;
use jtfarm_jtreg::install::{BuildDirectory, Jdk, find_jtreg, version, version_in_release_file};
use jtfarm_jtreg::preset::Spec;
use jtfarm_model::{Build, Platform};

use super::file::BuildEntry;

/// Marks a JDK that is not on this machine.
pub const ON_WORKER: &str = "worker:";
/// The files of each are looked at before the matrix is known.
const MAX_BUILDS: usize = 2000;

/// A build as the user has named it, with the directory at which its relative paths start.
pub type Entry = (BuildEntry, PathBuf);

/// A build with what belongs to it.
pub struct Candidate {
    pub build: Build,
    pub is_on_worker: bool,
    pub has_compiler: bool,
    pub spec: Spec,
    pub test_tree: Option<PathBuf>,
    pub compile_jdk: Option<PathBuf>,
    pub timeout_factor: Option<f32>,
}

impl BuildEntry {
    /// From `[NAME=]PATH`.
    pub fn of_jdk(text: &str) -> Self {
        let (name, path) = named(text);
        Self { name, jdk: Some(path.to_owned()), ..Self::default() }
    }

    /// From `[NAME=]DIR`.
    pub fn of_directory(text: &str) -> Self {
        let (name, path) = named(text);
        Self { name, dir: Some(path.into()), ..Self::default() }
    }
}

/// Splits `[NAME=]PATH`. A `=` after a `/` is part of the path.
pub fn named(text: &str) -> (Option<String>, &str) {
    match text.split_once('=').filter(|(name, _)| !name.is_empty() && !name.contains('/')) {
        Some((name, path)) => (Some(name.to_owned()), path),
        None => (None, text),
    }
}

/// The two parts of `[NAME=]REVISION`, unless the text names a JDK or a build directory.
pub fn unless_build<'a>(text: &'a str, here: &Path) -> Option<(Option<String>, &'a str)> {
    let (name, value) = named(text);
    let is_build = ["bin/java", "spec.gmk"].iter().any(|file| resolve(here, value).join(file).exists());
    // No revision's name starts like a path.
    let is_path =
        value.starts_with(['/', '~']) || value.starts_with('.') && value != super::revisions::WORKING_TREE;
    (!is_build && !is_path && !value.starts_with(ON_WORKER)).then_some((name, value))
}

/// The shell leaves a `~` alone after `NAME=` in an option, and there is no shell for a file.
pub fn resolve(directory: &Path, path: impl AsRef<Path>) -> PathBuf {
    match (path.as_ref().strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => directory.join(path),
    }
}

pub fn text(path: &Path) -> Result<String> {
    path.to_str()
        .map(str::to_owned)
        .with_context(|| format!("the path {} is not UTF-8; rename it", path.display()))
}

pub fn candidates(entries: &[Entry], platforms: &[Platform], jtreg: Option<&Path>) -> Result<Vec<Candidate>> {
    ensure!(entries.len() <= MAX_BUILDS, "{} builds are named and the limit is {MAX_BUILDS}", entries.len());
    let platforms = platforms.iter().copied().unique().collect_vec();
    let mut candidates = Vec::new();
    for (entry, directory) in entries {
        match entry.jdk.as_deref().and_then(|jdk| jdk.strip_prefix(ON_WORKER)) {
            Some(path) => {
                let platforms = entry.platform.map_or(platforms.clone(), |platform| vec![platform]);
                ensure!(
                    !platforms.is_empty(),
                    "the platform of `{ON_WORKER}{path}` cannot be seen from here; give it with --platform"
                );
                ensure!(path.starts_with('/'), "`{ON_WORKER}{path}` needs an absolute path");
                for platform in platforms {
                    let jdk = Jdk { home: path.into(), platform };
                    candidates.push((entry.name.is_some(), candidate(entry, directory, Some(jdk), jtreg)?));
                }
            }
            None => candidates.push((entry.name.is_some(), candidate(entry, directory, None, jtreg)?)),
        }
    }
    if let Some(platform) =
        platforms.iter().find(|platform| candidates.iter().all(|(_, it)| it.build.platform != **platform))
    {
        bail!("no build is for {platform}; add one with --jdk or --build");
    }
    candidates.retain(|(_, it)| platforms.is_empty() || platforms.contains(&it.build.platform));

    // A report tells builds apart by name and platform.
    let label = |candidate: &Candidate| (candidate.build.name.clone(), candidate.build.platform);
    let counts = candidates.iter().map(|(_, candidate)| label(candidate)).counts();
    for (_, candidate) in candidates.iter_mut().filter(|(is_named, it)| !is_named && counts[&label(it)] > 1) {
        candidate.build.name.clone_from(&candidate.build.jdk);
    }
    if let Some((name, platform)) =
        candidates.iter().map(|(_, candidate)| label(candidate)).duplicates().next()
    {
        bail!("two builds for {platform} are called `{name}`; leave one out, or name each as NAME=PATH");
    }
    Ok(candidates.into_iter().map(|(_, candidate)| candidate).collect())
}

fn candidate(
    entry: &BuildEntry,
    directory: &Path,
    on_worker: Option<Jdk>,
    jtreg: Option<&Path>,
) -> Result<Candidate> {
    let existing = |path: &Option<PathBuf>| {
        let resolved = path.as_ref().map(|path| resolve(directory, path));
        resolved
            .map(|path| path.canonicalize().with_context(|| format!("cannot find {}", path.display())))
            .transpose()
    };
    let found = entry.dir.as_ref().map(|dir| BuildDirectory::open(&resolve(directory, dir))).transpose()?;
    let is_on_worker = on_worker.is_some();
    let jdk = match (on_worker, &entry.jdk, &found) {
        (Some(jdk), ..) => jdk,
        (None, Some(path), _) => Jdk::open(&resolve(directory, path))?,
        (None, None, Some(found)) => Jdk::open(&found.jdk)?,
        (None, None, None) => bail!("each of `builds` needs `jdk` or `dir`"),
    };
    if let Some(platform) = entry.platform.filter(|platform| *platform != jdk.platform) {
        bail!("{} is a JDK for {}, not for {platform}", jdk.home.display(), jdk.platform);
    }
    let from_build =
        |part: fn(&BuildDirectory) -> &Option<PathBuf>| found.as_ref().and_then(|found| part(found).clone());
    let named_jtreg =
        existing(&entry.jtreg)?.or(jtreg.map(Path::to_owned)).or(from_build(|found| &found.jtreg));
    let debug_level = entry
        .debug_level
        .clone()
        .or(found.as_ref().map(|found| found.debug_level.clone()))
        .unwrap_or_default();
    let mut spec = found.as_ref().map(|found| found.spec.clone()).unwrap_or_default();
    spec.test_image = existing(&entry.test_image)?.or(spec.test_image);
    let is_here = !is_on_worker;
    // Baselines and history find a build by its name, so a JDK without a `release` file keeps that of its directory.
    let stated = is_here.then(|| version_in_release_file(&jdk.home)).flatten();
    let default_name = match stated.as_deref().and_then(jtfarm_model::feature_of) {
        _ if !debug_level.is_empty() => debug_level.clone(),
        Some(version) => version.to_string(),
        None => {
            let says_nothing =
                |name: &&std::ffi::OsStr| ["jdk", "jvm", "lib", "images"].iter().any(|word| name == word);
            jdk.home
                .iter()
                .rfind(|name| !says_nothing(name))
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned()
        }
    };
    Ok(Candidate {
        build: Build {
            name: entry.name.clone().unwrap_or(default_name),
            platform: jdk.platform,
            debug_level,
            jdk: text(&jdk.home)?,
            version: is_here.then(|| version(&jdk.home)).flatten().unwrap_or_default(),
            jtreg: text(&find_jtreg(named_jtreg.as_deref())?)?,
            stamp: if is_on_worker { String::new() } else { stamp::of_jdk(&jdk.home) },
        },
        is_on_worker,
        has_compiler: is_on_worker || jdk.has_compiler(),
        spec,
        test_tree: existing(&entry.test_tree)?.or(from_build(|found| &found.source)),
        compile_jdk: existing(&entry.compile_jdk)?,
        timeout_factor: entry.timeout_factor,
    })
}
