//! From a command line that names tests in the user's checkout to the JDK and the tests of any revision.

use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use jtfarm_bundle::stamp;
use jtfarm_jtreg::jtr::split_name;
use jtfarm_jtreg::preset::find_builds;
use jtfarm_jtreg::read_text;
use jtfarm_jtreg::selection::{SelectedSuite, locate_selector, select_sets};
use jtfarm_model::{NotRunKind, OptionName, Plan};
use jtfarm_revisions::{
    BuildFailure, Builder, Built, Effort, Inputs, Kept, KeptDirectory, Layout, Method, ObjectId, Prepared,
    Repository,
};

use super::builds::{resolve, text};
use super::file::BuildEntry;
use super::make_test::{NamedTests, test_trees};
use super::request::Request;
use super::{Arm, campaign_file, check_options, here};
use crate::arguments::{BuildArguments, Common, RunArguments};

/// Stands for the user's files as they are now.
pub const WORKING_TREE: &str = ".";

#[derive(Clone)]
pub struct Revision {
    pub id: ObjectId,
    /// What reports call it.
    pub name: String,
    pub inputs: Inputs,
}

pub struct Revisions {
    pub builder: Builder,
    /// The user's build whose configuration is repeated.
    pub configuration: Option<PathBuf>,
    /// Each is a path, which starts at the repository's top if it is in there, and the id or group after it.
    selectors: Vec<(PathBuf, String)>,
    has_names_of_make: bool,
    names_only_files: bool,
    /// The suites and libraries that are not in the repository, and so are used where they are.
    outside: Vec<PathBuf>,
}

/// What a plan needs of a revision. The files stay for as long as this does.
pub struct RevisionFiles {
    pub name: String,
    pub name_of_tests: String,
    /// `None` if nothing is built.
    pub effort: Option<Effort>,
    pub(super) build: Option<BuildEntry>,
    pub(super) tests: NamedTests,
    ignores_problem_lists: bool,
    _kept: (Option<Built>, Option<KeptDirectory>),
}

/// The repository that the command was started in.
pub fn repository(common: &Common) -> Result<Repository> {
    // OpenJDK cannot be built under a path with a space in it.
    let homes = common.data_dir()?.join("builds");
    let homes = jtfarm_worker::plain_directory(&homes).with_context(|| homes.display().to_string())?;
    Repository::around(&here()?, &homes)
        .context("revisions are looked up in the git repository that you are in")
}

impl Revisions {
    pub fn open(
        repository: Repository,
        arguments: &RunArguments,
        building: &BuildArguments,
        common: &Common,
    ) -> Result<Self> {
        let (file, here) = (campaign_file(arguments)?, here()?);
        // A mistake in them should not have to wait for a build.
        check_options(arguments, &file, &here, common.remote().is_some())?;
        let request = Request::read(arguments, &file, &Arm::default(), &here)?;
        let NamedTests { sets, top, has_names_of_make } = &request.tests;
        ensure!(
            !sets.is_empty(),
            "no test is named; give its file as you would to jtreg, or TEST= as you would to make"
        );
        let trees = test_trees(&request.builds).flat_map(|tree| [tree.clone(), tree.join("test")]);
        let bases = trees.chain([request.test_directory.clone()]).chain(top.clone()).collect_vec();
        let suites = select_sets(sets.iter().map(Vec::as_slice), &bases)?;
        let located: Vec<_> = sets.iter().flatten().map(|it| locate_selector(it, &bases)).try_collect()?;
        let names_only_files = located.iter().all(|(path, _)| path.is_file());

        let from_top = |path: &Path| path.strip_prefix(&repository.top).unwrap_or(path).to_owned();
        let selectors = located.iter().map(|(path, rest)| (from_top(path), (*rest).to_owned())).collect_vec();
        let trees = suites.iter().flat_map(|suite| suite.outside.iter().chain([&suite.files.root]));
        let (mut test_trees, outside): (Vec<_>, Vec<_>) =
            trees.map(|it| from_top(it)).partition(|it| it.is_relative());
        // An older version of the test may use this library, though today's does not.
        let library = PathBuf::from("test/lib");
        if test_trees.iter().any(|tree| tree.starts_with("test")) && repository.top.join(&library).is_dir() {
            test_trees.push(library);
        }
        let is_in_another =
            |tree: &&PathBuf| test_trees.iter().any(|other| other != *tree && tree.starts_with(other));
        let test_trees =
            test_trees.iter().filter(|tree| !is_in_another(tree)).cloned().sorted().dedup().collect_vec();

        let (method, configuration) = method(&request, building, &suites, &here)?;
        let layout = Layout {
            not_built: method.as_ref().map(|it| it.not_built(&test_trees)).unwrap_or_default(),
            test_files: selectors
                .iter()
                .map(|(path, _)| path.clone())
                .filter(|it| it.is_relative())
                .collect(),
            test_trees,
        };
        ensure!(
            method.is_some() || !layout.test_trees.is_empty(),
            "neither the JDK nor the test would come from this repository; leave out the JDK, so that it is built"
        );
        let kept = Kept::open(repository.home.with_file_name("kept"), building.keep_builds.as_u64())?;
        let builder = Builder::new(repository, layout, method, kept);
        Ok(Self {
            builder,
            configuration,
            selectors,
            has_names_of_make: *has_names_of_make,
            names_only_files,
            outside,
        })
    }

    /// `name` is one of git's, or [`WORKING_TREE`].
    pub fn find(&self, name: &str) -> Result<Revision> {
        let repository = &self.builder.repository;
        let (id, name) = match name {
            WORKING_TREE => (repository.working_tree()?, "working-tree"),
            _ => (repository.resolve(name)?, name),
        };
        Ok(Revision { inputs: self.builder.inputs(std::slice::from_ref(&id))?[0], id, name: name.to_owned() })
    }

    /// For a test that is newer than the revisions.
    pub fn working_tree_with_tests(&self) -> Result<Revision> {
        let found = self.find(WORKING_TREE)?;
        ensure!(
            found.inputs.has_test_files,
            "git ignores the test that you have named; add it with `git add --force`, or move its suite out of the repository"
        );
        Ok(found)
    }

    /// Tells one command's tests from another's.
    pub fn selectors(&self) -> impl Iterator<Item = String> {
        self.selectors.iter().map(|(path, rest)| format!("{}{rest}", path.display()))
    }

    /// Changes whenever the tests that are not in the repository do.
    pub fn stamp_of_outside(&self) -> String {
        stamp::of_sources(&self.outside)
    }

    /// Builds `revision` unless it is kept, which can take minutes, and takes the tests from `of_tests`.
    pub fn files(
        &self,
        [revision, of_tests]: [&Revision; 2],
        is_needed: bool,
        stop: &AtomicBool,
    ) -> Result<Result<RevisionFiles, BuildFailure>> {
        let built = match self.builder.jdk(&revision.id, &revision.inputs, is_needed, stop)? {
            Some(Prepared::Failed(failure)) => return Ok(Err(failure)),
            Some(Prepared::Built(built)) => Some(built),
            None => None,
        };
        let has_trees = !self.builder.layout.test_trees.is_empty();
        let tests = has_trees.then(|| self.builder.tests(&of_tests.id, &of_tests.inputs)).transpose()?;
        let top = tests.as_ref().map_or(Path::new(""), |kept| &kept.path);
        let present =
            self.selectors.iter().map(|(path, rest)| (top.join(path), rest)).filter(|it| it.0.exists());
        let selectors = present.map(|(path, rest)| text(&path).map(|path| path + rest)).try_collect()?;
        let entry = |built: &Built| -> Result<BuildEntry> {
            Ok(BuildEntry {
                name: Some(revision.name.clone()),
                jdk: Some(text(&built.jdk())?),
                test_image: built.test_image(),
                dir: self.configuration.clone(),
                ..BuildEntry::default()
            })
        };
        Ok(Ok(RevisionFiles {
            name: revision.name.clone(),
            name_of_tests: of_tests.name.clone(),
            effort: built.as_ref().map(|built| built.effort),
            build: built.as_ref().map(entry).transpose()?,
            tests: NamedTests { sets: vec![selectors], top: None, has_names_of_make: self.has_names_of_make },
            ignores_problem_lists: self.names_only_files,
            _kept: (built, tests),
        }))
    }
}

impl RevisionFiles {
    /// A test that fails is often on a problem list, in just the revisions that are of interest.
    pub(super) fn adapt(&self, plan: &mut Plan) {
        for setup in plan.setups.iter_mut().filter(|_| self.ignores_problem_lists) {
            setup.options.other.retain(|option| option.name != OptionName::Exclude);
            setup.filtered.retain(|filtered| filtered.reason.kind != NotRunKind::ProblemList);
        }
    }
}

/// How revisions are built, which is not at all if the user names a JDK. Also the user's own build, if there is one.
fn method(
    request: &Request,
    building: &BuildArguments,
    suites: &[SelectedSuite],
    here: &Path,
) -> Result<(Option<Method>, Option<PathBuf>)> {
    let named = request.builds.iter().filter_map(|(entry, start)| Some(resolve(start, entry.dir.as_ref()?)));
    let mut directories = named.collect_vec();
    ensure!(
        directories.len() <= 1,
        "{} builds are named; choose one with CONF= or --build",
        directories.len()
    );
    if let Some((line, output)) = building.build_command.clone().zip(building.build_output.clone()) {
        ensure!(
            !request.names_jdk,
            "--build-command makes the JDK to test; leave out the one that you have named"
        );
        ensure!(
            output.is_relative(),
            "--build-output starts at the top of a checkout of jtfarm's; give a relative path"
        );
        return Ok((Some(Method::Command { line, output }), directories.pop()));
    }
    if request.names_jdk {
        return Ok((None, None));
    }
    if directories.is_empty() {
        directories = find_builds(&request.variables, here)?;
    }
    let Some(directory) = directories.pop() else {
        bail!(
            "there is no build here whose configuration could be repeated. Run `bash configure`, say how to build with \
             --build-command, or name a JDK with --jdk if only the tests change"
        );
    };
    let is_native = |suite: &SelectedSuite| {
        let files = suite.tests.keys().map(|name| split_name(name).0).dedup();
        files
            .map(|file| read_text(&suite.files.root.join(file)))
            .any(|it| it.is_ok_and(|text| text.contains("/native")))
    };
    Ok((Some(Method::like(&directory, suites.iter().any(is_native))?), Some(directory)))
}
