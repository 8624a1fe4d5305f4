//! Gathers the files that a run left, within limits.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use jtfarm_jtreg::secrets::Secrets;
use jtfarm_model::{Artifact, Digest, MAX_LARGE_BYTES};
use jtfarm_triage::{CRASH_LOG_BYTES, is_crash_log};
use tempfile::TempDir;
use walkdir::WalkDir;

use super::masking::hide_in_file;

pub const MAX_FILES: usize = 200;
/// For all of one run's files, other than recordings and cores.
const MAX_ORDINARY_BYTES: u64 = 128 << 20;
const MAX_CRASH_LOGS: usize = 16;

pub struct Gathering<'a> {
    secrets: &'a Secrets,
    directory: TempDir,
    artifacts: Vec<Artifact>,
    /// What is left for ordinary files, recordings and cores.
    room: [u64; 3],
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
            room: [MAX_ORDINARY_BYTES, MAX_LARGE_BYTES, MAX_LARGE_BYTES],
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
        let entries = WalkDir::new(top)
            .follow_root_links(false)
            .into_iter()
            .flatten()
            .filter(|entry| entry.file_type().is_file());
        let mut files: Vec<_> =
            entries.filter_map(|entry| Some((entry.metadata().ok()?.len(), entry))).collect();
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
        let name = format!("scratch/{}", file.strip_prefix(top).unwrap_or(file).display());
        let secrets = self.secrets;
        self.add(&name, file.metadata().map_or(0, |metadata| metadata.len()), |directory| {
            hide_in_file(secrets, file).and_then(|()| take(file, directory))
        });
    }

    /// A file that cannot be kept is still listed, and the failure still counts.
    fn add(&mut self, name: &str, size: u64, store: impl FnOnce(&Path) -> io::Result<Digest>) {
        let mut artifact = Artifact { name: name.to_owned(), size, digest: None, dropped: None };
        let room = &mut self.room[usize::from(artifact.is_recording()) + 2 * usize::from(artifact.is_core())];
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

fn take(file: &Path, directory: &Path) -> io::Result<Digest> {
    let digest = Digest::of_reader(File::open(file)?)?;
    fs::rename(file, directory.join(digest.to_string())).map(|()| digest)
}
