//! jtfarm's own checkout of a repository, in which one commit after another is built.

use std::fs::{self, File, TryLockError};
use std::io::{BufRead, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};

use jtfarm_bundle::{remove_tree, write_whole};
use jtfarm_model::Digest;
use jtfarm_model::text::shorten;
use walkdir::WalkDir;

use crate::git::{ObjectId, Repository, output};
use crate::method::Method;
use crate::{Result, RevisionError, at, process};

/// With any of these, make or git would work on the user's build or repository.
const FOREIGN_VARIABLES: [&str; 7] =
    ["SPEC", "CONF", "CONF_NAME", "MAKEFLAGS", "GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"];
/// Files in the worktree's `.git`, each of which says that a step is complete.
const CHECKED_OUT: &str = "jtfarm-checked-out";
const CONFIGURED: &str = "jtfarm-configured";
const MOST_ERROR_CHARACTERS: usize = 200;

#[derive(Clone, Debug)]
pub struct BuildFailure {
    pub log: PathBuf,
    /// The line of the log that is likeliest to say why.
    pub error: String,
    /// That line is about one of the commit's own files.
    pub(crate) is_in_source: bool,
}

/// No other process builds in it while this exists.
pub(crate) struct Worktree<'a> {
    repository: &'a Repository,
    method: &'a Method,
    stop: &'a AtomicBool,
    path: PathBuf,
    lock: File,
}

impl<'a> Worktree<'a> {
    /// Waits for any other build in it.
    pub fn take(repository: &'a Repository, method: &'a Method, stop: &'a AtomicBool) -> Result<Self> {
        let name = &Digest::of(method.configuration().as_bytes()).to_string()[..8];
        let path = repository.home.join(format!("worktree-{name}"));
        let lock = File::create(path.with_extension("lock")).map_err(at(&path))?;
        loop {
            match lock.try_lock() {
                Ok(()) => return Ok(Self { repository, method, stop, path, lock }),
                Err(TryLockError::Error(error)) => return Err(at(&path)(error)),
                Err(_) if stop.load(Ordering::Relaxed) => return Err(RevisionError::Stopped),
                Err(_) => std::thread::sleep(process::POLL),
            }
        }
    }

    fn in_git(&self, name: &str) -> PathBuf {
        self.path.join(".git").join(name)
    }

    pub fn is_new(&self) -> bool {
        !self.in_git(CONFIGURED).exists()
    }

    pub fn clear(&self) {
        let _ = fs::remove_file(self.in_git(CONFIGURED));
        remove_tree(&self.path);
    }

    pub fn build(&self, commit: &ObjectId, log: &Path) -> Result<Option<BuildFailure>> {
        write_whole(log, &[]).map_err(at(log))?;
        let file = File::options().append(true).open(log).map_err(at(log))?;
        let run = |mut command: Command| {
            let program = PathBuf::from(command.get_program());
            command.current_dir(&self.path);
            let status = process::run(command, &file, &self.lock, self.stop).map_err(at(&program))?;
            Ok(status.ok_or(RevisionError::Stopped)?.success())
        };
        let run_step = |mut command: Command| {
            FOREIGN_VARIABLES
                .iter()
                .fold(&mut command, Command::env_remove)
                .env("JTFARM_COMMIT", commit.as_str());
            run(command)
        };
        let failure = || {
            let error = likely_error(log);
            let file = error.split(':').next().unwrap_or_default();
            let is_in_source = !file.starts_with("build/") && self.path.join(file).is_file();
            BuildFailure { log: log.to_owned(), is_in_source, error }
        };
        if !self.check_out(commit, run)? {
            return Err(RevisionError::Git { command: "read-tree".to_owned(), message: failure().error });
        }
        if self.is_new() && !self.method.configure().map_or(Ok(true), run_step)? {
            return Ok(Some(failure()));
        }
        self.write(CONFIGURED, b"")?;
        let has_built = run_step(self.method.build())?;
        Ok((!has_built).then(failure))
    }

    fn write(&self, name: &str, bytes: &[u8]) -> Result<()> {
        write_whole(&self.in_git(name), bytes).map_err(at(&self.path))
    }

    /// Only the files that differ are written, so that make sees what has changed.
    fn check_out(&self, commit: &ObjectId, run: impl Fn(Command) -> Result<bool>) -> Result<bool> {
        let git = || self.repository.git_in(&self.path, &self.in_git("index"));
        if fs::remove_file(self.in_git(CHECKED_OUT)).is_err() {
            // The worktree is a repository of its own, for build commands that ask git about it.
            let format =
                if commit.as_str().len() > 40 { "--object-format=sha256" } else { "--object-format=sha1" };
            let mut init = Command::new("git");
            FOREIGN_VARIABLES.iter().fold(&mut init, Command::env_remove);
            output(init.args(["init", "--template=", format]).arg(&self.path))?;
            self.write("objects/info/alternates", self.repository.objects().as_os_str().as_bytes())?;
            // A checkout that was cut off leaves its lock, and files that the next commit may not have.
            let _ = fs::remove_file(self.in_git("index.lock"));
            if self.in_git("index").exists() {
                output(git().args(["clean", "-fdq"]))?;
            } else {
                let files = fs::read_dir(&self.path).map_err(at(&self.path))?.flatten();
                files.filter(|it| it.file_name() != ".git").for_each(|it| remove_tree(&it.path()));
            }
        }
        let mut read_tree = git();
        read_tree.args(["read-tree", "-u", "--reset", commit.as_str()]);
        if !run(read_tree)? {
            return Ok(false);
        }
        // The working tree is no commit, and stands on the user's.
        let head = self.repository.resolve(commit.as_str()).or_else(|_| self.repository.resolve("HEAD"))?;
        self.write("HEAD", format!("{head}\n").as_bytes())?;
        self.write(CHECKED_OUT, b"").map(|()| true)
    }

    /// Copies what the last build has made to `jdk` and `test-image` in a directory.
    pub fn copy_outputs(&self, directory: &Path) -> Result<()> {
        let (jdk, test_image) = self.method.outputs();
        let java = self.path.join(&jdk).join("bin/java");
        if !java.is_file() {
            return Err(RevisionError::NoJdk(java));
        }
        let outputs = [(jdk, "jdk")].into_iter().chain(test_image.map(|path| (path, "test-image")));
        for (path, name) in outputs {
            let path = self.path.join(path);
            self.copy(&path.canonicalize().map_err(at(&path))?, &directory.join(name))?;
        }
        Ok(())
    }

    /// The copy must not change with the next build, so it gets the content of links that lead elsewhere in the worktree.
    fn copy(&self, from: &Path, to: &Path) -> Result<()> {
        for entry in WalkDir::new(from) {
            let entry = entry.map_err(at(from))?;
            let (path, inner) = (entry.path(), entry.path().strip_prefix(from).unwrap_or(entry.path()));
            let copy: PathBuf = to.iter().chain(inner).collect();
            let link = |target: &Path| std::os::unix::fs::symlink(target, &copy);
            match entry.path_is_symlink().then(|| path.canonicalize()) {
                None if entry.file_type().is_dir() => fs::create_dir(&copy),
                None => fs::copy(path, &copy).map(drop),
                Some(Err(_)) => Ok(()),
                Some(Ok(target)) => match target.strip_prefix(from) {
                    Ok(within) => link(
                        &inner.iter().skip(1).map(|_| Path::new("..")).chain([within]).collect::<PathBuf>(),
                    ),
                    Err(_) if target.starts_with(&self.path) && !from.starts_with(&target) => {
                        Ok(self.copy(&target, &copy)?)
                    }
                    Err(_) => link(&target),
                },
            }
            .map_err(at(path))?;
        }
        Ok(())
    }
}

/// The first line that speaks of an error, or else the last.
fn likely_error(log: &Path) -> String {
    let lines = File::open(log)
        .into_iter()
        .flat_map(|file| BufReader::new(file).split(b'\n'))
        .map_while(|it| it.ok());
    let mut last = "it printed nothing".to_owned();
    for line in lines.filter(|line| !line.trim_ascii().is_empty()) {
        last = String::from_utf8_lossy(line.trim_ascii()).into_owned();
        if last.to_lowercase().contains("error:") {
            break;
        }
    }
    // A compiler starts with the whole path of the file.
    let in_worktree = last.split_once("/worktree-").and_then(|(_, rest)| rest.split_once('/'));
    shorten(
        in_worktree.filter(|_| last.starts_with('/')).map_or(&last, |(_, rest)| rest),
        MOST_ERROR_CHARACTERS,
    )
}
