//! Compiles the observer through which jtreg passes on its tests' output.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fs, io};

use jtfarm_jtreg::observer::{SOURCE, SOURCE_FILE};
use jtfarm_model::Digest;

/// Gives a directory of classes under `parent`, which later calls find there. `java` is the one that runs jtreg.
///
/// This blocks.
pub fn compile_observer(java: &Path, jtreg: &str, parent: &Path) -> io::Result<PathBuf> {
    let inputs = format!("{}\0{jtreg}\0{SOURCE}", java.canonicalize().as_deref().unwrap_or(java).display());
    let classes = parent.join(format!("observer-{}", &Digest::of(inputs.as_bytes()).to_string()[..16]));
    if classes.is_dir() {
        return Ok(classes);
    }
    let directory = tempfile::tempdir_in(parent)?;
    fs::write(directory.path().join(SOURCE_FILE), SOURCE)?;
    let compiled = Command::new(java)
        .args(["-XX:TieredStopAtLevel=1", "-m", "jdk.compiler/com.sun.tools.javac.Main"])
        .args(["-proc:none", "-d", "classes", "-cp"])
        .args([&format!("{jtreg}/jtreg.jar:{jtreg}/javatest.jar"), SOURCE_FILE])
        .current_dir(&directory)
        .stdin(Stdio::null())
        .output()?;
    if !compiled.status.success() {
        let said = String::from_utf8_lossy(&[compiled.stdout, compiled.stderr].concat()).into_owned();
        let cause = said.lines().take(2).collect::<Vec<_>>().join(" ");
        return Err(io::Error::other(format!("{} cannot compile jtreg's observer: {cause}", java.display())));
    }
    match fs::rename(directory.path().join("classes"), &classes) {
        // Another task may have been quicker.
        Err(error) if !classes.is_dir() => Err(error),
        _ => Ok(classes),
    }
}
