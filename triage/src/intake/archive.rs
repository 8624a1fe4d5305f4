//! Goes through the members of .tar.gz, .tar, .gz and .zip files, within limits. It unpacks none to disk, so a
//! member's name and links mean nothing to the file system.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::{Component, Path, PathBuf};
use std::rc::Rc;

use flate2::read::MultiGzDecoder;

use super::Input;
use super::format::{Packing, peek};

const MOST_BYTES: u64 = 16 << 30;
const MOST_MEMBERS: u64 = 1_000_000;
/// A CI system's zip file may hold a job's .tar.gz file, which may hold a compressed log.
const MOST_DEPTH: u32 = 3;
/// The tar reader holds a member's long name and attributes in memory.
const MOST_HEADER_BYTES: u64 = 1 << 20;

/// What an archive, with all that is nested in it, may still unpack to.
#[derive(Clone)]
pub struct Allowance {
    bytes: Rc<Cell<u64>>,
    members: Rc<Cell<u64>>,
    depth: u32,
}

impl Default for Allowance {
    fn default() -> Self {
        Self { bytes: Rc::new(MOST_BYTES.into()), members: Rc::new(MOST_MEMBERS.into()), depth: MOST_DEPTH }
    }
}

impl Allowance {
    fn nested(&self) -> io::Result<Self> {
        let depth = self.depth.checked_sub(1);
        let depth = depth.ok_or_else(|| over_limit(format!("{MOST_DEPTH} archives inside each other")))?;
        Ok(Self { depth, ..self.clone() })
    }

    /// `size` is what the member claims, so that one that is too large is refused before it is read.
    fn admit(&self, size: u64) -> io::Result<()> {
        let members = self.members.get().checked_sub(1);
        self.members.set(members.ok_or_else(|| over_limit(format!("{MOST_MEMBERS} files")))?);
        if size >= self.bytes.get() { Err(too_large()) } else { Ok(()) }
    }

    fn meter<R: Read>(&self, inner: R) -> Metered<'_, R> {
        Metered { inner, left: &self.bytes, error: too_large }
    }
}

fn over_limit(limit: String) -> io::Error {
    io::Error::other(format!("it is over the limit of {limit}; unpack it, and name the directory"))
}

fn too_large() -> io::Error {
    over_limit(format!("{} GiB unpacked", MOST_BYTES >> 30))
}

/// Fails once it has given the bytes that are `left`.
struct Metered<'a, R> {
    inner: R,
    left: &'a Cell<u64>,
    error: fn() -> io::Error,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        let left = self.left.get().checked_sub(count as u64);
        self.left.set(left.unwrap_or(0));
        left.map(|_| count).ok_or_else(self.error)
    }
}

type Add<'a> = &'a mut dyn FnMut(&Input, &mut dyn Read, &Allowance);

/// Gives `add` each regular file in the archive.
pub fn unpack(
    packing: Packing,
    archive: &Input,
    content: &mut dyn Read,
    allowance: &Allowance,
    add: Add,
) -> io::Result<()> {
    let allowance = &allowance.nested()?;
    let unpacked = match packing {
        Packing::Gzip => gzip(archive, content, allowance, add),
        Packing::Tar => tar(archive, content, allowance, add),
        Packing::Zip => zip(archive, content, allowance, add),
        Packing::Other(program) => Err(io::Error::other(format!(
            "it is packed with {program}; unpack it, or pipe it to `jtfarm triage -`"
        ))),
    };
    unpacked.map_err(|error| match error.kind() {
        io::ErrorKind::UnexpectedEof => io::Error::other("the archive is cut short"),
        io::ErrorKind::InvalidInput | io::ErrorKind::InvalidData => {
            io::Error::other(format!("the archive is damaged: {error}"))
        }
        _ => error,
    })
}

fn gzip(archive: &Input, content: &mut dyn Read, allowance: &Allowance, add: Add) -> io::Result<()> {
    let mut decoder = MultiGzDecoder::new(content);
    let (start, mut content) = peek(&mut decoder)?;
    if Packing::of(&start) != Some(Packing::Tar) {
        let path = match archive.path.extension() {
            Some(ending) if ending == "gz" => archive.path.with_extension(""),
            _ => archive.path.clone(),
        };
        add(&Input { path, is_on_disk: false, ..archive.clone() }, &mut allowance.meter(content), allowance);
        return Ok(());
    }
    tar(archive, &mut content, allowance, add)?;
    // The checksum comes last.
    io::copy(&mut allowance.meter(content), &mut io::sink()).map(drop)
}

fn tar(archive: &Input, content: &mut dyn Read, allowance: &Allowance, add: Add) -> io::Result<()> {
    let left = Cell::new(MOST_HEADER_BYTES);
    let error = || over_limit(format!("{} MiB for a file's name", MOST_HEADER_BYTES >> 20));
    let mut tar = tar::Archive::new(Metered { inner: content, left: &left, error });
    for entry in tar.entries()? {
        let entry = entry?;
        allowance.admit(entry.size())?;
        left.set(u64::MAX);
        let (member, kind) = (member(archive, &entry.path()?), entry.header().entry_type());
        let size = entry.size();
        let mut content = allowance.meter(entry).take(size);
        if kind.is_file() {
            add(&member, &mut content, allowance);
        }
        io::copy(&mut content, &mut io::sink())?;
        if content.limit() > 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        left.set(MOST_HEADER_BYTES);
    }
    Ok(())
}

/// A zip file's list of members is at its end, so one that is not on disk is first copied to a file without a name.
fn zip(archive: &Input, content: &mut dyn Read, allowance: &Allowance, add: Add) -> io::Result<()> {
    let mut file = if archive.is_on_disk { File::open(&archive.path)? } else { tempfile::tempfile()? };
    if !archive.is_on_disk {
        io::copy(&mut allowance.meter(content), &mut file)?;
    }
    let mut zip = zip::ZipArchive::new(BufReader::new(file))?;
    for index in 0..zip.len() {
        let entry = zip.by_index(index)?;
        allowance.admit(entry.size())?;
        if entry.is_file() {
            let member = member(archive, Path::new(&entry.name().replace('\\', "/")));
            add(&member, &mut allowance.meter(entry), allowance);
        }
    }
    Ok(())
}

fn member(archive: &Input, name: &Path) -> Input {
    let relative: PathBuf = name.components().filter(|part| matches!(part, Component::Normal(_))).collect();
    Input::inside(&archive.path, &relative, false)
}
