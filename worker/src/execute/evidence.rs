//! Gathers the files that a run left, within limits.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use jtfarm_jtreg::secrets::Secrets;
use jtfarm_model::{Artifact, Digest, MAX_LARGE_BYTES};
use jtfarm_triage::{CRASH_LOG_BYTES, is_crash_log};
use tempfile::TempDir;

use super::masking::hide_in_file;
use super::scratch::regular_files;

pub const MAX_FILES: usize = 200;
/// For all of one run's files, other than recordings and cores.
const MAX_ORDINARY_BYTES: u64 = 128 << 20;
const MAX_CRASH_LOGS: usize = 16;

pub struct Gathering<'a> {
    secrets: &'a Secrets,
    directory: TempDir,
    artifacts: Vec<Artifact>,
    room: Room,
}

/// The bytes that are left for each sort of file.
struct Room {
    ordinary: u64,
    recordings: u64,
    cores: u64,
}

pub fn read_crash_log(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(CRASH_LOG_BYTES).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

impl<'a> Gathering<'a> {
    pub fn new(staging: &Path, secrets: &'a Secrets) -> io::Result<Self> {
        Ok(Self {
            secrets,
            directory: tempfile::tempdir_in(staging)?,
            artifacts: Vec::new(),
            room: Room { ordinary: MAX_ORDINARY_BYTES, recordings: MAX_LARGE_BYTES, cores: MAX_LARGE_BYTES },
        })
    }

    pub fn add_text(&mut self, name: &str, text: &str) {
        self.add(name, text.len() as u64, |directory| {
            let digest = Digest::of(text.as_bytes());
            fs::write(directory.join(digest.to_string()), text).map(|()| digest)
        });
    }

    /// Takes the files under `top`, and gives the text of the crash logs among them.
    pub fn add_tree(&mut self, top: &Path) -> Vec<String> {
        let mut files: Vec<_> =
            regular_files(top).filter_map(|entry| Some((entry.metadata().ok()?.len(), entry))).collect();
        // If not all fit, it is the large and the unremarkable that are left out.
        let is_log = |entry: &walkdir::DirEntry| is_crash_log(&entry.file_name().to_string_lossy());
        let is_recording =
            |entry: &walkdir::DirEntry| jtfarm_model::is_recording(&entry.file_name().to_string_lossy());
        files.sort_by_cached_key(|(size, entry)| {
            (!is_log(entry), !is_recording(entry), entry.depth(), *size, entry.path().to_owned())
        });
        let logs = files.iter().filter(|(_, entry)| is_log(entry)).take(MAX_CRASH_LOGS);
        let crash_logs = logs.filter_map(|(_, entry)| read_crash_log(entry.path()).ok()).collect();

        let rest = files.split_off(files.len().min(MAX_FILES));
        files.iter().for_each(|(_, entry)| self.add_file(top, entry.path()));
        if !rest.is_empty() {
            let (name, size) =
                (format!("{} more files", rest.len()), rest.iter().map(|(size, _)| size).sum());
            self.artifacts.push(Artifact {
                name,
                size,
                digest: None,
                dropped: Some(format!("a run keeps at most {MAX_FILES} files")),
            });
        }
        crash_logs
    }

    /// Takes a file that lies under `top`.
    pub fn add_file(&mut self, top: &Path, file: &Path) {
        let name = self.name_for(file.strip_prefix(top).unwrap_or(file));
        let secrets = self.secrets;
        self.add(&name, file.metadata().map_or(0, |metadata| metadata.len()), |directory| {
            unlink_from_others(file)?;
            hide_in_file(secrets, file)?;
            take(file, directory)
        });
    }

    /// Printable, and unlike the names of the other files.
    fn name_for(&self, relative: &Path) -> String {
        let is_odd = |it: char| it.is_control() || it == char::REPLACEMENT_CHARACTER;
        let plain = format!("scratch/{}", relative.to_string_lossy().replace(is_odd, "?"));
        let mut names = [plain.clone()].into_iter().chain((2..).map(|count| format!("{plain}.{count}")));
        names.find(|name| self.artifacts.iter().all(|it| it.name != *name)).unwrap_or(plain)
    }

    /// A file that cannot be kept is still listed, and the failure still counts.
    fn add(&mut self, name: &str, size: u64, store: impl FnOnce(&Path) -> io::Result<Digest>) {
        let mut artifact = Artifact { name: name.to_owned(), size, digest: None, dropped: None };
        let room = if artifact.is_recording() {
            &mut self.room.recordings
        } else if artifact.is_core() {
            &mut self.room.cores
        } else {
            &mut self.room.ordinary
        };
        match room.checked_sub(size).map(|left| (left, store(self.directory.path()))) {
            Some((left, Ok(digest))) => (*room, artifact.digest) = (left, Some(digest)),
            Some((_, Err(error))) => artifact.leave_out(&format!("the worker could not keep it: {error}")),
            None => artifact.leave_out("it is over the limit on one run's files"),
        }
        self.artifacts.push(artifact);
    }

    pub fn finish(self) -> (Vec<Artifact>, TempDir) {
        (self.artifacts, self.directory)
    }
}

/// A test may have linked a file that is not its own. Neither must change with the other from now on.
fn unlink_from_others(file: &Path) -> io::Result<()> {
    if file.metadata()?.nlink() > 1 {
        let copy = tempfile::NamedTempFile::new_in(file.parent().unwrap_or(file))?;
        fs::copy(file, &copy)?;
        copy.persist(file)?;
    }
    Ok(())
}

fn take(file: &Path, directory: &Path) -> io::Result<Digest> {
    let digest = Digest::of_reader(File::open(file)?)?;
    fs::rename(file, directory.join(digest.to_string())).map(|()| digest)
}

#[cfg(test)]
mod tests {
    use jtfarm_model::JtregOptions;

    use super::*;

    #[test]
    fn a_secret_is_hidden_in_the_evidence_and_not_in_a_file_that_it_is_linked_to() {
        let directory = tempfile::tempdir().unwrap();
        let (original, scratch) = (directory.path().join("original"), directory.path().join("scratch"));
        fs::write(&original, "hunter2").unwrap();
        fs::create_dir(&scratch).unwrap();
        fs::hard_link(&original, scratch.join("link")).unwrap();
        let environment = [("JTREG_KEY".to_owned(), "hunter2".to_owned())].into();
        let secrets = Secrets::of(&JtregOptions { environment, ..JtregOptions::default() });
        let mut gathering = Gathering::new(directory.path(), &secrets).unwrap();
        gathering.add_tree(&scratch);
        assert_eq!(gathering.finish().0[0].digest, Some(Digest::of(b"*******")));
        assert_eq!(fs::read_to_string(original).unwrap(), "hunter2");
    }
}
