//! Reads the user's repository by running git.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::io::{Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fmt, fs};

use jtfarm_model::Digest;

use crate::{Result, RevisionError, at};

/// OpenJDK's whole history has under 100,000.
pub(crate) const MAX_COMMITS: usize = 200_000;
/// The user's settings that would run their hooks, write to their repository, or check out only a part of it.
const OVERRIDES: [&str; 5] = [
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.splitIndex=false",
    "submodule.recurse=false",
    "log.showSignature=false",
];

/// The full hash of a commit, or of a tree that stands for the working tree.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ObjectId(String);

impl ObjectId {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn short(&self) -> &str {
        &self.0[..11]
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

pub struct RangeCommit {
    pub id: ObjectId,
    pub parents: Vec<ObjectId>,
}

/// Its id, and its content if that was asked for.
pub(crate) type Object = (String, Vec<u8>);

#[derive(Clone)]
pub struct Repository {
    pub top: PathBuf,
    git_directory: PathBuf,
    /// jtfarm's directory for this repository.
    pub home: PathBuf,
}

impl Repository {
    /// The one that `directory` is in. It gets a directory of its own in `homes`.
    pub fn around(directory: &Path, homes: &Path) -> Result<Self> {
        let ask = |option: &str| -> Result<PathBuf> {
            let mut git = Command::new("git");
            git.current_dir(directory).args(["rev-parse", "--path-format=absolute", option]);
            Ok(OsStr::from_bytes(output(&mut git)?.trim_ascii_end()).into())
        };
        let (top, common) = (ask("--show-toplevel")?, ask("--git-common-dir")?);
        let home = homes.join(&Digest::of(common.as_os_str().as_bytes()).to_string()[..12]);
        let alternates = home.join("objects/info/alternates");
        jtfarm_bundle::write_whole(&alternates, common.join("objects").as_os_str().as_bytes())
            .map_err(at(&alternates))?;
        // If this lies in the user's checkout, it must not become a part of their working tree.
        jtfarm_bundle::write_whole(&homes.join(".gitignore"), b"*\n").map_err(at(homes))?;
        Ok(Self { top, git_directory: ask("--git-dir")?, home })
    }

    pub(crate) fn objects(&self) -> PathBuf {
        self.home.join("objects")
    }

    /// git for the files in `directory`, with an index that is not the user's.
    pub(crate) fn git_in(&self, directory: &Path, index: &Path) -> Command {
        let mut git = self.git();
        git.current_dir(directory).env("GIT_WORK_TREE", directory).env("GIT_INDEX_FILE", index);
        if directory != self.top {
            git.args(["-c", "core.sparseCheckout=false"]);
        }
        git
    }

    fn git(&self) -> Command {
        let mut git = Command::new("git");
        git.current_dir(&self.top).env("GIT_DIR", &self.git_directory).env("GIT_WORK_TREE", &self.top);
        git.env("GIT_OBJECT_DIRECTORY", self.objects()).args(OVERRIDES.iter().flat_map(|it| ["-c", it]));
        git
    }

    fn text<'a>(&self, arguments: impl IntoIterator<Item = &'a str>) -> Result<String> {
        text(self.git().args(arguments))
    }

    pub fn resolve(&self, revision: &str) -> Result<ObjectId> {
        let find = |name: &str| self.text(["rev-parse", "--verify", "--end-of-options", name]);
        // `:/words` would take the suffix for more words, so the name is looked up first.
        let found = find(revision).and_then(|object| find(&format!("{object}^{{commit}}")));
        found.map(ObjectId).map_err(|_| RevisionError::Unknown(revision.to_owned()))
    }

    /// The tree that `git add --all` would make of the user's files as they are now.
    pub fn working_tree(&self) -> Result<ObjectId> {
        let scratch = tempfile::tempdir_in(&self.home).map_err(at(&self.home))?;
        let (theirs, ours) = (self.git_directory.join("index"), scratch.path().join("index"));
        // Their index spares git the reading of every file. Its time tells git which entries it cannot trust.
        let copy = || {
            let modified = theirs.metadata()?.modified()?;
            fs::copy(&theirs, &ours).and_then(|_| fs::File::open(&ours)?.set_modified(modified))
        };
        copy().map_err(at(&theirs))?;
        output(self.git_in(&self.top, &ours).args(["add", "--all"]))?;
        text(self.git_in(&self.top, &ours).arg("write-tree")).map(ObjectId)
    }

    pub fn merge_base(&self, one: &ObjectId, other: &ObjectId) -> Option<ObjectId> {
        self.text(["merge-base", one.as_str(), other.as_str()]).ok().map(ObjectId)
    }

    /// What `new` has and `old` lacks, with parents before their children.
    pub fn range(&self, old: &ObjectId, new: &ObjectId, first_parent: bool) -> Result<Vec<RangeCommit>> {
        let limit = format!("--max-count={}", MAX_COMMITS + 1);
        let lines =
            text(self.list(old, new, first_parent).args(["--topo-order", "--parents", &limit, "--"]))?;
        let commit = |line: &str| {
            let mut ids = line.split(' ').map(|id| ObjectId(id.to_owned()));
            Some(RangeCommit {
                id: ids.next()?,
                parents: ids.take(if first_parent { 1 } else { usize::MAX }).collect(),
            })
        };
        let commits: Vec<RangeCommit> = lines.lines().rev().filter_map(commit).collect();
        if commits.len() > MAX_COMMITS { Err(RevisionError::TooManyCommits) } else { Ok(commits) }
    }

    /// Those of the range that change one of git's path patterns, which start at `directory`.
    pub fn touching(
        &self,
        [old, new]: [&ObjectId; 2],
        first_parent: bool,
        paths: &[String],
        directory: &Path,
    ) -> Result<HashSet<ObjectId>> {
        let mut git = self.list(old, new, first_parent);
        let lines = text(git.current_dir(directory).args(["--full-history", "--"]).args(paths))?;
        Ok(lines.lines().map(|id| ObjectId(id.to_owned())).collect())
    }

    fn list(&self, old: &ObjectId, new: &ObjectId, first_parent: bool) -> Command {
        let mut git = self.git();
        git.arg("rev-list").args(first_parent.then_some("--first-parent")).arg(format!("{old}..{new}"));
        git
    }

    /// One line in `git log`'s notation, such as `%s` for the subject.
    pub fn describe(&self, commit: &ObjectId, format: &str) -> Result<String> {
        self.text(["log", "-1", &format!("--format={format}"), commit.as_str(), "--"])
    }

    /// Writes these paths of a commit, which must have them, into a new directory.
    pub(crate) fn export(&self, commit: &ObjectId, paths: &[PathBuf], directory: &Path) -> Result<()> {
        let mut git = self.git_in(directory, &directory.join(".index"));
        git.args(["--literal-pathspecs", "restore", "--source", commit.as_str(), "--"]);
        output(git.args(paths.iter().map(|path| Path::new(".").join(path)))).map(drop)
    }

    /// What is at each of these paths of commits, or `None` where there is no such path.
    pub(crate) fn read<'a>(
        &self,
        paths: impl Iterator<Item = (&'a ObjectId, &'a Path)>,
        with_content: bool,
    ) -> Result<Vec<Option<Object>>> {
        let lines = paths.flat_map(|(commit, path)| {
            [commit.as_str().as_bytes(), b":", path.as_os_str().as_bytes(), b"\n"].concat()
        });
        let write = |mut file: fs::File| {
            file.write_all(&lines.collect::<Vec<u8>>()).and(file.rewind()).map(|()| file)
        };
        let input = tempfile::tempfile_in(&self.home).and_then(write).map_err(at(&self.home))?;
        let option = if with_content { "--batch" } else { "--batch-check" };
        let bytes = output(
            self.git().args(["cat-file", &format!("{option}=%(objectname) %(objectsize)")]).stdin(input),
        )?;
        let (mut rest, mut objects) = (&bytes[..], Vec::new());
        while let Some(end) = rest.iter().position(|byte| *byte == b'\n') {
            let header = String::from_utf8_lossy(&rest[..end]);
            rest = &rest[end + 1..];
            let found = header.split_once(' ').and_then(|(id, size)| Some((id, size.parse::<usize>().ok()?)));
            objects.push(found.map(|(id, size)| {
                let (content, after) =
                    if with_content { (&rest[..size], &rest[size + 1..]) } else { (&[][..], rest) };
                rest = after;
                (id.to_owned(), content.to_vec())
            }));
        }
        Ok(objects)
    }
}

pub(crate) fn output(git: &mut Command) -> Result<Vec<u8>> {
    // In a group of its own, Ctrl-C does not stop it halfway.
    let output = git.process_group(0).output().map_err(at(Path::new("git")))?;
    if output.status.success() {
        return Ok(output.stdout);
    }
    let command =
        git.get_args().map(OsStr::to_string_lossy).find(|it| !it.starts_with('-') && !it.contains('='));
    let message = String::from_utf8_lossy(&output.stderr).trim_end().to_owned();
    Err(RevisionError::Git { command: command.unwrap_or_default().into_owned(), message })
}

fn text(git: &mut Command) -> Result<String> {
    Ok(String::from_utf8_lossy(&output(git)?).trim_end_matches('\n').to_owned())
}
