//! A directory that the user has named for results, and that may hold files of their own.
//!
//! A list in it has the hash of each file that jtfarm has written there. A file is replaced or removed only while
//! it has that hash, or if it is a result that jtreg has left in a directory of its own.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result};
use jtfarm_model::Digest;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

const LIST: &str = ".jtfarm-files";

#[derive(Clone, Copy)]
pub enum Purpose {
    Work,
    Report,
}

/// One line of the list. A later line for a name takes the place of an earlier one.
#[derive(Clone, Serialize, Deserialize)]
struct Written {
    name: String,
    digest: Digest,
    /// The test that it is a result of.
    owner: String,
}

pub struct Directory {
    pub root: PathBuf,
    purpose: Purpose,
    list: File,
    written: BTreeMap<String, Written>,
    /// The files that were not written, since something else has their name.
    pub obstacles: Vec<PathBuf>,
}

impl Directory {
    /// Creates it if need be, and so finds out whether it can be written.
    pub fn open(root: &Path, purpose: Purpose) -> Result<Self> {
        let open = || {
            fs::create_dir_all(root)?;
            let no_link = rustix::fs::OFlags::NOFOLLOW.bits() as i32;
            let mut list = File::options()
                .create(true)
                .read(true)
                .append(true)
                .custom_flags(no_link)
                .open(root.join(LIST))?;
            // Two campaigns that end at once take turns.
            list.lock()?;
            let mut lines = Vec::new();
            list.read_to_end(&mut lines).map(|_| (list, lines))
        };
        let (list, lines) = open().with_context(|| format!("cannot write results to {}", root.display()))?;
        let entries = lines
            .split(|&byte| byte == b'\n')
            .filter_map(|line| serde_json::from_slice::<Written>(line).ok());
        let written = entries.map(|entry| (entry.name.clone(), entry)).collect();
        Ok(Self { root: root.to_owned(), purpose, list, written, obstacles: Vec::new() })
    }

    /// Whether a file can be written under this name without harm.
    pub fn is_free(&self, name: &str) -> bool {
        let path = self.root.join(name);
        self.is_inside(name)
            && match path.symlink_metadata() {
                Ok(found) => found.is_file() && (self.is_ours(name) || self.is_jtregs(name)),
                Err(error) => error.kind() == io::ErrorKind::NotFound,
            }
    }

    /// A name comes from a worker, and neither it nor a link on its way may lead out of the directory.
    fn is_inside(&self, name: &str) -> bool {
        let is_link = |directory: &Path| self.root.join(directory).is_symlink();
        Path::new(name).components().all(|part| matches!(part, Component::Normal(_)))
            && !Path::new(name).ancestors().skip(1).filter(|it| !it.as_os_str().is_empty()).any(is_link)
    }

    fn is_ours(&self, name: &str) -> bool {
        let path = self.root.join(name);
        let digest = || File::open(&path).and_then(Digest::of_reader).ok();
        self.written.get(name).is_some_and(|it| {
            path.symlink_metadata().is_ok_and(|it| it.is_file()) && Some(it.digest) == digest()
        })
    }

    /// With several suites, jtreg marks the directory of each.
    fn is_jtregs(&self, name: &str) -> bool {
        let directories = [self.root.clone(), self.root.join(name.split('/').next().unwrap_or_default())];
        let mark = match self.purpose {
            Purpose::Work => "jtData",
            Purpose::Report => "reportdir.dat",
        };
        directories.iter().any(|directory| directory.join(mark).exists())
    }

    /// Removes what an earlier campaign has left of these tests.
    pub fn remove_results(&mut self, is_stale: impl Fn(&str) -> bool) -> Result<()> {
        let stale: Vec<String> =
            self.written.values().filter(|it| is_stale(&it.owner)).map(|it| it.name.clone()).collect();
        for name in stale {
            if self.is_inside(&name) && self.is_ours(&name) {
                let path = self.root.join(&name);
                fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display()))?;
                let parents = path.ancestors().skip(1).take_while(|parent| *parent != self.root);
                let _ = parents.into_iter().try_for_each(fs::remove_dir);
            }
            self.written.remove(&name);
        }
        Ok(())
    }

    /// A file to fill and give to [`Self::put`]. Others may read it, as far as the umask lets them.
    pub fn new_file(&self) -> Result<NamedTempFile> {
        let file =
            tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(&self.root);
        file.with_context(|| format!("cannot write results to {}", self.root.display()))
    }

    pub fn put(&mut self, name: &str, owner: &str, file: NamedTempFile, digest: Digest) -> Result<()> {
        let path = self.root.join(name);
        if !self.is_free(name) {
            self.obstacles.push(path);
            return Ok(());
        }
        let entry = Written { name: name.to_owned(), digest, owner: owner.to_owned() };
        let put = || {
            fs::create_dir_all(path.parent().unwrap_or(&self.root))?;
            // It is listed first, so that a kill leaves no file that jtfarm would take for the user's.
            writeln!(&self.list, "{}", serde_json::to_string(&entry)?)?;
            file.persist(&path).map_err(|error| error.error)
        };
        put().with_context(|| format!("cannot write {}", path.display()))?;
        self.written.insert(entry.name.clone(), entry);
        Ok(())
    }

    pub fn write(&mut self, name: &str, owner: &str, bytes: &[u8]) -> Result<()> {
        let mut file = self.new_file()?;
        file.write_all(bytes).with_context(|| format!("cannot write {}", self.root.join(name).display()))?;
        self.put(name, owner, file, Digest::of(bytes))
    }

    /// Writes the list anew without the lines that are out of date, and gives the obstacles.
    pub fn close(mut self) -> Result<Vec<PathBuf>> {
        let lines: serde_json::Result<Vec<String>> =
            self.written.values().map(serde_json::to_string).collect();
        let text = lines?.join("\n") + "\n";
        self.list.set_len(0)?;
        self.list.write_all(text.as_bytes())?;
        Ok(self.obstacles)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_its_own_files_are_replaced_or_removed() {
        let top = tempfile::tempdir().unwrap();
        let (root, outside) = (top.path().join("work"), top.path().join("outside"));
        let read = |name: &str| fs::read_to_string(root.join(name)).ok();
        let mut first = Directory::open(&root, Purpose::Work).unwrap();
        for (name, owner) in [("A/old.log", "A"), ("A/edited.log", "A"), ("B.jtr", "B"), ("C.jtr", "C")] {
            first.write(name, owner, b"first").unwrap();
        }
        drop(first);
        fs::write(root.join("A/edited.log"), "edited").unwrap();
        fs::write(root.join("notes.txt"), "mine").unwrap();
        fs::create_dir(&outside).unwrap();
        std::os::unix::fs::symlink(&outside, root.join("link")).unwrap();

        let mut second = Directory::open(&root, Purpose::Work).unwrap();
        second.remove_results(|owner| owner == "A").unwrap();
        let refused = ["A/edited.log", "notes.txt", "notes.txt/x", "link/x", "../outside/x", "A"];
        refused.into_iter().chain(["B.jtr"]).for_each(|name| second.write(name, "B", b"second").unwrap());
        assert_eq!(second.close().unwrap(), refused.map(|name| root.join(name)));
        let found = ["A/old.log", "A/edited.log", "notes.txt", "B.jtr", "C.jtr"].map(read);
        assert_eq!(
            found,
            [None, Some("edited"), Some("mine"), Some("second"), Some("first")]
                .map(|it| it.map(str::to_owned))
        );
        assert_eq!(outside.read_dir().unwrap().count(), 0);

        fs::create_dir(root.join("jtData")).unwrap();
        let is_free = |purpose| Directory::open(&root, purpose).unwrap().is_free("A/edited.log");
        assert_eq!((is_free(Purpose::Work), is_free(Purpose::Report)), (true, false));
    }
}
