//! Reads what is to be run from the words of jtreg and of `make test`, on the command line and in the campaign file.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use itertools::Itertools;
use jtfarm_jtreg::command_line::CommandLine;
use jtfarm_jtreg::install::{BuildDirectory, default_jdk};
use jtfarm_jtreg::preset::{Keywords, Variables, find_builds};

use super::builds::{Entry, named, resolve, text};
use super::file::{BuildEntry, CampaignFile};
use super::make_test::{self, NamedTests};
use super::{Arm, variables};
use crate::arguments::{Preset, RunArguments, run_options};

pub struct Request {
    /// Without its tests.
    pub command_line: CommandLine,
    pub tests: NamedTests,
    /// Where relative test names start, for a build without a test tree of its own.
    pub test_directory: PathBuf,
    /// The command line names tests other than the file's.
    pub replaces_tests: bool,
    pub builds: Vec<Entry>,
    /// The user has named a JDK, and not just a build directory or nothing.
    pub names_jdk: bool,
    /// Empty unless `make test` has a part in the campaign.
    pub variables: Variables,
    /// Only with the preset.
    pub keywords: Option<Keywords>,
    /// What was chosen for the user, and what else they should know.
    pub remarks: Vec<String>,
}

impl Request {
    pub fn read(arguments: &RunArguments, file: &CampaignFile, arm: &Arm, here: &Path) -> Result<Self> {
        let mut variables = Variables::new(variables());
        let mut written = written_line(file)?;
        let mut typed = CommandLine::parse(&arguments.jtreg_arguments, here, &run_options())?;
        let mut of_make = Vec::new();
        for (line, directory) in [(&mut written, file.directory.as_path()), (&mut typed, here)] {
            let tests = variables.take_from(&mut line.tests, line.base.as_deref().unwrap_or(directory))?;
            line.tests.extend(tests.iter().cloned());
            of_make.extend(tests);
        }
        let replaces_tests = !typed.tests.is_empty() && typed.tests != written.tests;
        let line = written.clone().followed_by(typed.clone());
        let default_directory =
            if replaces_tests || arguments.file.is_none() { here } else { &file.directory };
        let test_directory = line.base.clone().unwrap_or(default_directory.to_owned());
        let mut builds = named_builds(arguments, file, arm, &line, here)?;

        let preset = arguments.matrix.preset.or(file.preset);
        let mut speaks_make = variables.are_typed()
            || preset != Some(Preset::None)
                && make_test::is_implied_by_environment(&variables, &line, !builds.is_empty(), here);
        let mut words = line.tests;
        if words.is_empty() && (speaks_make || preset == Some(Preset::MakeTest)) {
            of_make.extend(variables.get("TEST").unwrap_or_default().split_whitespace().map(str::to_owned));
            words.clone_from(&of_make);
        }
        let own_tree = arm.tests.map(|tree| resolve(here, tree));
        let mut trees = own_tree.into_iter().chain(make_test::test_trees(&builds)).collect_vec();
        if speaks_make || here.join("spec.gmk").is_file() {
            // A build outside its tree knows where that is. A wrong choice of builds is reported below.
            let chosen = find_builds(&variables, here).unwrap_or_default();
            trees.extend(chosen.iter().filter_map(|directory| BuildDirectory::open(directory).ok()?.source));
        }
        let tests = match arm.revision {
            Some(revision) if arm.tests.is_none() => revision.tests.clone(),
            _ => NamedTests::find(&words, &of_make, &trees, &test_directory)?,
        };
        speaks_make |= tests.has_names_of_make && line.program.is_none();

        let has_preset = preset.map_or(speaks_make, |preset| preset == Preset::MakeTest);
        ensure!(
            has_preset || !variables.types_control(),
            "the keywords of `make test` need its preset; leave out --preset none, or give jtreg's own options"
        );
        let keywords = has_preset.then(|| Keywords::parse(&variables, here)).transpose()?;
        let of_keywords = keywords.as_ref().map(|it| it.command_line.clone()).unwrap_or_default();
        ensure!(
            of_keywords.tests.is_empty() && of_keywords.jdk.is_none() && of_keywords.base.is_none(),
            "OPTIONS cannot name tests, their directory or the JDK; use TEST= and JDK_UNDER_TEST="
        );
        // The file's options come first, so that those on the command line override them.
        let mut command_line = written.followed_by(of_keywords).followed_by(typed);
        command_line.tests.clear();

        let mut remarks = Vec::new();
        if speaks_make {
            builds = make_test::builds(&variables, builds, here)?;
            remarks = make_test::remarks(&variables, &builds, has_preset);
        } else if !has_preset {
            variables = Variables::default();
        }
        let names_jdk = !variables.is_exploded && builds.iter().any(|(entry, _)| entry.jdk.is_some());
        if let Some(entry) = arm.revision.and_then(|revision| revision.build.clone()) {
            builds = vec![(entry, here.to_owned())];
        }
        if builds.is_empty() {
            let jdk = text(&unnamed_jdk(&command_line)?)?;
            remarks
                .extend(speaks_make.then(|| format!("No build was found, so the JDK under test is {jdk}")));
            builds.push((BuildEntry { jdk: Some(jdk), ..BuildEntry::default() }, here.to_owned()));
        }
        Ok(Self {
            command_line,
            tests,
            test_directory,
            replaces_tests,
            builds,
            names_jdk,
            variables,
            keywords,
            remarks,
        })
    }
}

fn written_line(file: &CampaignFile) -> Result<CommandLine> {
    let lists = file
        .problem_lists
        .0
        .iter()
        .map(|list| format!("-exclude:{}", resolve(&file.directory, list).display()));
    let words: Vec<String> = file.jtreg_options.0.iter().cloned().chain(lists).collect();
    let mut line = CommandLine::parse(&words, &file.directory, &[])?;
    line.tests.extend(file.tests.0.iter().cloned());
    Ok(line)
}

/// The first of these that names any: the arm, `--jdk` and `--build`, the file, and jtreg's `-jdk`.
fn named_builds(
    arguments: &RunArguments,
    file: &CampaignFile,
    arm: &Arm,
    line: &CommandLine,
    here: &Path,
) -> Result<Vec<Entry>> {
    let (jdk, directory) = (BuildEntry::of_jdk, BuildEntry::of_directory);
    let either = |text| {
        if resolve(here, named(text).1).join("spec.gmk").exists() { directory(text) } else { jdk(text) }
    };
    let matrix = &arguments.matrix;
    let typed = matrix.jdk.iter().map(|it| jdk(it)).chain(matrix.build.iter().map(|it| directory(it)));
    let written = file.jdk.0.iter().map(|it| jdk(it)).chain(file.builds.iter().cloned());
    let of_jtreg = line.jdk.as_deref().map(text).transpose()?;
    let sources: [(Vec<BuildEntry>, &Path); 4] = [
        (Vec::from_iter(arm.build.map(either)), here),
        (typed.collect(), here),
        (written.collect(), &file.directory),
        (Vec::from_iter(of_jtreg.map(|path| BuildEntry { jdk: Some(path), ..BuildEntry::default() })), here),
    ];
    let Some((entries, start)) = sources.into_iter().find(|(entries, _)| !entries.is_empty()) else {
        return Ok(Vec::new());
    };
    Ok(entries.into_iter().map(|entry| (entry, start.to_owned())).collect())
}

/// Like jtreg, this takes `JAVA_HOME`, or else the JDK that a pasted line starts jtreg with.
fn unnamed_jdk(line: &CommandLine) -> Result<PathBuf> {
    let java = line.program.as_ref().and_then(|program| program.java.as_ref()?.canonicalize().ok());
    let home = java.as_ref().and_then(|java| java.ancestors().nth(2));
    match home.filter(|_| std::env::var_os("JAVA_HOME").is_none_or(|home| home.is_empty())) {
        Some(home) => Ok(home.to_owned()),
        None => Ok(default_jdk()?),
    }
}
