//! The tests that a patch touches.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use jtfarm_jtreg::read_text;
use jtfarm_jtreg::selection::select;
use jtfarm_jtreg::suite::find_root;
use walkdir::WalkDir;

use super::builds::text;

/// The files with tests that differ from where this branch left `revision`, committed or not.
pub fn changed_tests(revision: &str, here: &Path) -> Result<Vec<String>> {
    let top = PathBuf::from(git(here, &["rev-parse", "--show-toplevel"])?.trim_end_matches('\n'));
    let diff =
        ["diff", "--name-only", "-z", "--diff-filter=d", "--merge-base", "--end-of-options", revision, "--"];
    let names = git(&top, &diff)? + &git(&top, &["ls-files", "-z", "--others", "--exclude-standard"])?;
    let files = names.split_terminator('\0').map(|name| top.join(name));
    let mut tests = BTreeSet::new();
    for file in files.filter(|file| file.is_file() && find_root(file).is_some()) {
        if has_tests(&file) {
            tests.insert(file);
        } else {
            tests.extend(tests_using(&file));
        }
    }
    ensure!(
        !tests.is_empty(),
        "no test has changed since `{revision}`, and no file that a test beside it names"
    );
    tests.iter().map(|file| text(file)).collect()
}

fn has_tests(file: &Path) -> bool {
    text(file).is_ok_and(|file| select(&[file], &[PathBuf::new()]).is_ok_and(|suites| !suites.is_empty()))
}

/// Those that name a helper, beside it or one directory down, where some suites keep a test's description.
fn tests_using(helper: &Path) -> Vec<PathBuf> {
    let (Some(directory), Some(name)) = (helper.parent(), helper.file_stem().and_then(|it| it.to_str()))
    else {
        return Vec::new();
    };
    let is_in_word = |it: char| it.is_alphanumeric() || it == '_' || it == '-';
    let names_it = |text: String| text.split(|it| !is_in_word(it)).any(|word| word == name);
    let files = WalkDir::new(directory).max_depth(2).into_iter().flatten().map(walkdir::DirEntry::into_path);
    files.filter(|file| read_text(file).is_ok_and(names_it) && has_tests(file)).collect()
}

fn git(directory: &Path, arguments: &[&str]) -> Result<String> {
    let output =
        Command::new("git").args(arguments).current_dir(directory).output().context("cannot run git")?;
    let error = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "git cannot tell what has changed: {}", error.trim_end());
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
