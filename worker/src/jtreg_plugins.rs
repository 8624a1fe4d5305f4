//! Compiles the classes that jtfarm has jtreg load: an observer and a timeout handler.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fs, io};

use jtfarm_jtreg::{observer, timeout_handler};
use jtfarm_model::Digest;

pub fn compile_observer(java: &Path, jtreg: &str, parent: &Path) -> io::Result<PathBuf> {
    compile(observer::SOURCE_FILE, observer::SOURCE, java, jtreg, parent)
}

pub fn compile_timeout_handler(java: &Path, jtreg: &str, parent: &Path) -> io::Result<PathBuf> {
    compile(timeout_handler::SOURCE_FILE, timeout_handler::SOURCE, java, jtreg, parent)
}

/// Gives a directory of classes under `parent`, which later calls find there. `java` is the one that runs jtreg.
///
/// This blocks.
fn compile(file: &str, source: &str, java: &Path, jtreg: &str, parent: &Path) -> io::Result<PathBuf> {
    let inputs = format!("{}\0{jtreg}\0{source}", java.canonicalize().as_deref().unwrap_or(java).display());
    let classes = parent.join(format!("plugin-{}", &Digest::of(inputs.as_bytes()).to_string()[..16]));
    if classes.is_dir() {
        return Ok(classes);
    }
    let directory = tempfile::tempdir_in(parent)?;
    fs::write(directory.path().join(file), source)?;
    let compiled = Command::new(java)
        .args(["-XX:TieredStopAtLevel=1", "-m", "jdk.compiler/com.sun.tools.javac.Main"])
        .args(["-proc:none", "-d", "classes", "-cp"])
        .args([&format!("{jtreg}/jtreg.jar:{jtreg}/javatest.jar"), file])
        .current_dir(&directory)
        .stdin(Stdio::null())
        .output()?;
    if !compiled.status.success() {
        let said = String::from_utf8_lossy(&[compiled.stdout, compiled.stderr].concat()).into_owned();
        let cause = said.lines().take(2).collect::<Vec<_>>().join(" ");
        return Err(io::Error::other(format!("{} cannot compile {file} for jtreg: {cause}", java.display())));
    }
    match fs::rename(directory.path().join("classes"), &classes) {
        // Another task may have been quicker.
        Err(error) if !classes.is_dir() => Err(error),
        _ => Ok(classes),
    }
}
