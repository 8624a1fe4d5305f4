//! Gathers the files that a run left, within limits.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use jtfarm_jtreg::secrets::Secrets;
use jtfarm_model::{Artifact, Digest, Keep, MAX_LARGE_BYTES, SCRATCH_PREFIX, matches_file_pattern};
use jtfarm_triage::{bytes_to_diagnose, is_crash_log, is_thread_dump};
use tempfile::TempDir;
use walkdir::DirEntry;

use super::masking::hide_in_file;
use super::scratch::regular_files;

pub const MAX_FILES: usize = 200;
/// For all of one run's files, other than recordings and cores.
const MAX_ORDINARY_BYTES: u64 = 128 << 20;
const MAX_CRASH_LOGS: usize = 16;
const LEAST_CORE_BYTES: u64 = 1 << 20;
/// What a passing run keeps without being asked to.
const FEW_FILES: usize = 10;
const SMALL_FILE_BYTES: u64 = 256 << 10;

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

fn read_crash_log(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(bytes_to_diagnose(&path.to_string_lossy())).read_to_end(&mut bytes)?;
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

    /// Takes the files under `top`, and gives the text of the crash logs and thread dumps among them.
    pub fn add_tree(&mut self, top: &Path) -> Vec<String> {
        let mut files = ranked_files(top);
        if name_cores(&files) {
            files = ranked_files(top);
        }
        let logs = files.iter().filter(|(_, entry)| is_log(entry)).take(MAX_CRASH_LOGS);
        let crash_logs = logs.filter_map(|(_, entry)| read_crash_log(entry.path()).ok()).collect();
        self.add_files(top, files, false);
        crash_logs
    }

    /// Takes those files under `top` that the campaign wants of a run that has not failed.
    pub fn add_passing_files(&mut self, top: &Path, keep: &Keep) {
        let mut files = ranked_files(top);
        files.retain(|(_, entry)| {
            let name = entry.file_name().to_string_lossy();
            // A test that passes has crashed a JVM only on purpose.
            !jtfarm_model::is_core(&name)
                && keep.passing_files.iter().any(|pattern| matches_file_pattern(pattern, &name))
        });
        self.add_files(top, files, keep.small_files_only);
    }

    fn add_files(&mut self, top: &Path, files: Vec<(u64, DirEntry)>, small_only: bool) {
        let (most, largest, why) = if small_only {
            (
                FEW_FILES,
                SMALL_FILE_BYTES,
                "without --keep-passing, a passing run keeps only a few small files".to_owned(),
            )
        } else {
            (MAX_FILES, u64::MAX, format!("a run keeps at most {MAX_FILES} files"))
        };
        let (mut kept, mut rest): (Vec<_>, Vec<_>) =
            files.into_iter().partition(|(size, _)| *size <= largest);
        rest.extend(kept.drain(most.min(kept.len())..));
        kept.iter().for_each(|(_, entry)| self.add_file(top, entry.path()));
        let name = match &rest[..] {
            [] => return,
            [(_, entry)] => self.name_for(entry.path().strip_prefix(top).unwrap_or(entry.path())),
            _ => format!("{} more files", rest.len()),
        };
        let size = rest.iter().map(|(size, _)| size).sum();
        self.list(Artifact { name, size, digest: None, dropped: Some(why) });
    }

    /// Names a file that is not kept.
    pub fn list(&mut self, artifact: Artifact) {
        self.artifacts.push(artifact);
    }

    pub fn has_core(&self) -> bool {
        self.artifacts.iter().any(Artifact::is_core)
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
        let plain = format!("{SCRATCH_PREFIX}{}", relative.to_string_lossy().replace(is_odd, "?"));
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

/// The kernel's `core_pattern` may give a core file any name, and the farm knows one only by the usual names.
///
/// True if any file has been renamed for that.
fn name_cores(files: &[(u64, DirEntry)]) -> bool {
    let mut has_renamed = false;
    for (_, entry) in files.iter().filter(|(size, _)| *size > LEAST_CORE_BYTES) {
        let (name, mut header) = (entry.file_name().to_string_lossy(), [0; 18]);
        let is_read = File::open(entry.path()).and_then(|mut file| file.read_exact(&mut header)).is_ok();
        let is_elf_core = is_read && header.starts_with(b"\x7fELF") && header[16..] == [4, 0];
        if is_elf_core && !jtfarm_model::is_core(&name) {
            has_renamed |=
                fs::rename(entry.path(), entry.path().with_file_name(format!("core.0.{name}"))).is_ok();
        }
    }
    has_renamed
}

fn is_log(entry: &DirEntry) -> bool {
    {
        let name = entry.file_name().to_string_lossy();
        is_crash_log(&name) || is_thread_dump(&name)
    }
}

/// Each with its size. If not all fit, it is the large and the unremarkable that are left out, so they come last.
fn ranked_files(top: &Path) -> Vec<(u64, DirEntry)> {
    let mut files: Vec<_> =
        regular_files(top).filter_map(|entry| Some((entry.metadata().ok()?.len(), entry))).collect();
    files.sort_by_cached_key(|(size, entry)| {
        let name = entry.file_name().to_string_lossy();
        let is_remarkable = jtfarm_model::is_recording(&name) || jtfarm_model::is_core(&name);
        (!is_log(entry), !is_remarkable, entry.depth(), *size, entry.path().to_owned())
    });
    files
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

    #[test]
    fn a_core_is_known_whatever_the_kernel_calls_it() {
        let (staging, scratch) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        for (name, kind) in [("MainThread-77.dump", 4), ("libtest.so", 3)] {
            let mut bytes = vec![0; 2 << 20];
            bytes[..4].copy_from_slice(b"\x7fELF");
            bytes[16] = kind;
            fs::write(scratch.path().join(name), bytes).unwrap();
        }
        let secrets = Secrets::default();
        let mut gathering = Gathering::new(staging.path(), &secrets).unwrap();
        gathering.add_tree(scratch.path());
        let found: Vec<_> = gathering.artifacts.iter().map(|it| (it.name.as_str(), it.is_core())).collect();
        assert_eq!(found, [("scratch/core.0.MainThread-77.dump", true), ("scratch/libtest.so", false)]);
    }
}
