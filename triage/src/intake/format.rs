//! Tells what a file is. Its start decides; its name speaks only for a file that is too damaged for that.

use std::io::{self, Cursor, Read};

use super::Input;
use crate::text::{contains_any, starts_with_any};
use crate::{is_crash_log, is_thread_dump, reports_crash};

/// This much of a file tells what it is.
const START_BYTES: u64 = 16 << 10;

/// The start of `content`, and a reader of all of it.
pub fn peek(content: &mut dyn Read) -> io::Result<(Vec<u8>, impl Read)> {
    let mut start = Vec::new();
    content.take(START_BYTES).read_to_end(&mut start)?;
    Ok((start.clone(), Cursor::new(start).chain(content)))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Packing {
    Gzip,
    Tar,
    Zip,
    /// One that the user has to unpack, with the name of its program.
    Other(&'static str),
}

impl Packing {
    pub fn of(start: &[u8]) -> Option<Self> {
        match start {
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Some(Self::Zip),
            [0xfd, b'7', b'z', b'X', b'Z', ..] => Some(Self::Other("xz")),
            [b'B', b'Z', b'h', _, 0x31, 0x41, ..] => Some(Self::Other("bzip2")),
            [0x28, 0xb5, 0x2f, 0xfd, ..] => Some(Self::Other("zstd")),
            [b'7', b'z', 0xbc, 0xaf, ..] => Some(Self::Other("7z")),
            _ => matches!(start.get(257..263), Some(b"ustar\0" | b"ustar ")).then_some(Self::Tar),
        }
    }

    /// A JAR file, for one, is a zip file that holds no results.
    pub fn is_name_of_one(name: &str) -> bool {
        [".gz", ".tgz", ".tar", ".zip"].iter().any(|ending| name.ends_with(ending))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TextFormat {
    Jtr,
    Xml,
    CrashLog,
    ThreadDump,
    /// jtreg's output can start anywhere in a build's log, so only reading all of it tells.
    PerhapsConsole,
}

impl TextFormat {
    pub fn of(input: &Input, start: &str) -> Option<Self> {
        let name = input.name();
        // macOS adds such a file to an archive for each of the real ones.
        if name.starts_with("._") && !input.is_named {
            return None;
        }
        // Tests also save their children's output, which has only the head of a report and would count it twice.
        let is_whole_log =
            start.starts_with('#') && start.contains("\n---------------  ") && reports_crash(start);
        let is_named_log = input.is_named && start.starts_with('#') && reports_crash(start);
        let is_xml = starts_with_any(start.trim_start(), &["<?xml", "<testsuite"]);
        let may_be_console = !name.contains('.')
            || contains_any(&name.to_ascii_lowercase(), &[".log", ".txt", ".out", "console"]);
        if start.starts_with("#Test Results (version ") {
            Some(Self::Jtr)
        } else if is_whole_log
            || is_named_log
            || start.starts_with("0SECTION")
            || is_named_as_crash_log(&name)
        {
            Some(Self::CrashLog)
        } else if name.ends_with(".jtr") {
            Some(Self::Jtr)
        } else if name.ends_with(".jtr.xml")
            || is_xml && (input.is_named || start.contains("name=\"execStatus\""))
        {
            Some(Self::Xml)
        } else if is_thread_dump(&name) && !input.is_named {
            Some(Self::ThreadDump)
        } else {
            let is_worth_reading =
                may_be_console && !input.is_of_a_test && !start.is_empty() && !start.contains('\0');
            (input.is_named || is_worth_reading).then_some(Self::PerhapsConsole)
        }
    }
}

fn is_named_as_crash_log(name: &str) -> bool {
    is_crash_log(name) && (name.ends_with(".log") || name.ends_with(".txt"))
}
