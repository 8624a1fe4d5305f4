//! Lets jtfarm start the JVMs that jtreg asks for, so that they belong to the user's terminal.
//!
//! jtreg is given a JDK that is the real one in all but its launchers. Those are scripts. For a JVM that runs
//! the test, the script says that it has been started, and waits for the exit code that it is to give jtreg.
//! Any other JVM it starts itself.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};

use jtfarm_jtreg::recipe::{quote, replace_path};
use rustix::fs::{CWD, Mode, mkfifoat};
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::net::unix::pipe;

const AGENT_CLASS: &str = "com.sun.javatest.regtest.agent.AgentServer";
const LAUNCHERS: [&str; 2] = ["java", "javac"];
/// A shell's pattern for the arguments with which jtreg starts an action's JVM, and not a probe.
const ACTION_ARGUMENTS: &str = "*.regtest.agent.AgentServer*|*.regtest.agent.MainWrapper*|*-J-Dtest.jdk=*";

pub struct Launchers {
    directory: PathBuf,
    real_jdk: String,
    /// The JDK to give jtreg.
    pub jdk: String,
    /// Each line is the process id and the name of a script that waits.
    started: Lines<BufReader<pipe::Receiver>>,
}

/// A JVM that jtreg believes to be running.
pub struct Launch {
    pub program: PathBuf,
    pub arguments: Vec<OsString>,
    pub environment: Vec<(OsString, OsString)>,
    /// The script's directory under `/proc`, which leads to its working directory and to jtreg's pipes.
    pub process: PathBuf,
    /// If this closes first, the script ends all the same.
    exit_code: File,
}

impl Launchers {
    /// `directory` is empty, and its path is plain.
    pub fn install(real_jdk: &str, directory: &Path) -> io::Result<Self> {
        let (real, jdk, started) = (Path::new(real_jdk), directory.join("jdk"), directory.join("started"));
        link_entries(real, &jdk, &["bin"])?;
        link_entries(&real.join("bin"), &jdk.join("bin"), &LAUNCHERS)?;
        for name in LAUNCHERS.into_iter().filter(|name| real.join("bin").join(name).exists()) {
            let (program, directory) = (quote(&format!("{real_jdk}/bin/{name}")), directory.display());
            let script = format!(
                "#!/bin/sh\n\
                 case \"$*\" in {ACTION_ARGUMENTS}) ;; *) exec {program} \"$@\" ;; esac\n\
                 exec 3>&1 4>&2\n\
                 command -p mkfifo {directory}/exit.$$ && echo $$ {name} >{directory}/started &&\n\
                 read code <{directory}/exit.$$\n\
                 exit \"${{code:-1}}\"\n"
            );
            write_script(&jdk.join("bin").join(name), &script)?;
        }
        mkfifoat(CWD, &started, Mode::RUSR | Mode::WUSR)?;
        // As a writer too, this end never sees the pipe close between two scripts.
        let started =
            BufReader::new(pipe::OpenOptions::new().read_write(true).open_receiver(started)?).lines();
        let (real_jdk, jdk) = (real_jdk.to_owned(), jdk.display().to_string());
        Ok(Self { directory: directory.to_owned(), real_jdk, jdk, started })
    }

    /// Safe to cancel.
    pub async fn next(&mut self) -> io::Result<Launch> {
        let line = self.started.next_line().await?.unwrap_or_default();
        let (pid, name) = line.split_once(' ').ok_or(io::ErrorKind::InvalidData)?;
        let process = Path::new("/proc").join(pid);
        let with_real_jdk = |word: &[u8]| match str::from_utf8(word) {
            Ok(word) => replace_path(word, &self.jdk, &self.real_jdk).into(),
            Err(_) => OsStr::from_bytes(word).to_owned(),
        };
        let (command, variables) = (fs::read(process.join("cmdline"))?, fs::read(process.join("environ"))?);
        let variable = |entry: &[u8]| {
            let equals = entry.iter().position(|&byte| byte == b'=')?;
            Some((OsStr::from_bytes(&entry[..equals]).to_owned(), with_real_jdk(&entry[equals + 1..])))
        };
        Ok(Launch {
            program: Path::new(&self.real_jdk).join("bin").join(name),
            // The first two words are the shell and the script.
            arguments: words(&command).skip(2).map(with_real_jdk).collect(),
            environment: words(&variables).filter_map(variable).collect(),
            process,
            exit_code: File::options()
                .read(true)
                .write(true)
                .open(self.directory.join(format!("exit.{pid}")))?,
        })
    }
}

impl Launch {
    pub fn is_agent(&self) -> bool {
        self.arguments.iter().any(|word| word == AGENT_CLASS)
    }

    pub fn add_jvm_flag(&mut self, flag: &str) {
        let prefix = if self.program.ends_with("javac") { "-J" } else { "" };
        self.arguments.insert(0, format!("{prefix}{flag}").into());
    }

    /// Where jtreg reads its standard output and its standard error. The script keeps copies of those two, since
    /// it redirects its own while it says that it has started.
    pub fn pipes(&self) -> [PathBuf; 2] {
        ["fd/3", "fd/4"].map(|descriptor| self.process.join(descriptor))
    }

    /// Gives jtreg the exit code. This must be kept until the script has read it.
    pub fn end(&mut self, code: i32) -> io::Result<()> {
        writeln!(self.exit_code, "{code}")
    }
}

pub fn write_script(path: &Path, text: &str) -> io::Result<()> {
    File::options().write(true).create(true).truncate(true).mode(0o700).open(path)?.write_all(text.as_bytes())
}

fn link_entries(real: &Path, copy: &Path, except: &[&str]) -> io::Result<()> {
    fs::create_dir(copy)?;
    for entry in real.read_dir()? {
        let name = entry?.file_name();
        if !except.iter().any(|exception| name == *exception) {
            symlink(real.join(&name), copy.join(&name))?;
        }
    }
    Ok(())
}

/// Each is ended by a NUL, as in the files under `/proc`.
fn words(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.strip_suffix(b"\0").unwrap_or(bytes).split(|&byte| byte == 0)
}
