//! The files that options and JVM flags name.

use std::path::Path;

use jtfarm_model::{JtregOptions, OptionName};

use crate::options::{Meaning, OPTIONS};

/// A JVM runs in a scratch directory, so a flag that names a file of the user's needs its full path.
pub fn absolute_flag(flag: &str, directory: &Path) -> String {
    let complete = |(part, path): (&str, Option<&str>)| match path.map(|path| (path, directory.join(path))) {
        Some((path, full)) if full.exists() => format!("{}{}", full.display(), &part[path.len()..]),
        _ => part.to_owned(),
    };
    flag_parts(flag).map(complete).collect()
}

/// A flag in parts that join to it again, each with the path in it if the JVM reads a file there.
fn flag_parts(flag: &str) -> impl Iterator<Item = (&str, Option<&str>)> {
    let name = flag.split([':', '=']).next().unwrap_or_default();
    let inputs = [
        "settings=",
        "Flags=",
        "VMOptionsFile=",
        "CompileCommandFile=",
        "CompilerDirectivesFile=",
        "SharedArchiveFile=",
        "SharedClassListFile=",
        "ExtraSharedClassListFile=",
        "SharedArchiveConfigFile=",
        "AOTCache=",
        "AOTConfiguration=",
    ];
    let mut previous = "";
    flag.split_inclusive([':', '=', ',']).map(move |part| {
        let is_path = match name {
            "-XX" => inputs.contains(&previous) && (previous != "settings=" || part.contains(".jfc")),
            "-javaagent" | "-agentpath" => previous.starts_with('-'),
            "--patch-module" | "--module-path" | "-Djava.library.path" => {
                !previous.is_empty() && !part.ends_with('=')
            }
            _ => name.starts_with("-Xbootclasspath") && !previous.is_empty(),
        };
        previous = part;
        (part, Some(part.trim_end_matches([':', '=', ','])).filter(|path| is_path && !path.is_empty()))
    })
}

/// The files and directories of this machine that the options name, and that a worker would need.
pub fn named_files(options: &JtregOptions) -> impl Iterator<Item = &str> {
    let names = OPTIONS
        .iter()
        .filter(|(.., meaning)| matches!(meaning, Meaning::PassedPaths))
        .map(|(names, ..)| names[0]);
    let of_options =
        names.flat_map(|name| options.values(OptionName::of(name))).flat_map(|paths| paths.split(':'));
    let of_flags = options
        .flags()
        .chain(&options.launcher_options)
        .flat_map(|flag| flag_parts(flag).filter_map(|(_, path)| path));
    let image = options
        .values(OptionName::Environment)
        .filter_map(|variable| variable.strip_prefix("TEST_IMAGE_DIR="));
    of_options
        .chain(of_flags)
        .chain(image)
        .chain(options.recording.as_deref())
        .filter(|path| path.starts_with('/') && Path::new(path).exists())
}
