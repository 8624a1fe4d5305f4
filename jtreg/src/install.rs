//! Finds jtreg, JDKs and OpenJDK build directories, and tells a JDK's version.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use jtfarm_model::{Platform, feature_of};

use crate::preset::Spec;
use crate::{Unreadable, read_text};

/// A launcher answers in milliseconds, but its files may be on a slow network disk.
const LAUNCHER_TIME_LIMIT: Duration = Duration::from_secs(10);
const LAUNCHER_OUTPUT_BYTES: u64 = 64 << 10;

#[derive(Debug, thiserror::Error)]
pub enum InstallError {
    #[error(
        "jtreg was not found; install it (Debian and Ubuntu: `apt install jtreg7`), or name it with --jtreg or JT_HOME"
    )]
    NoJtreg,
    #[error("{origin} is {}, but there is no jtreg.jar there; name jtreg's directory", path.display())]
    NotJtreg { origin: &'static str, path: PathBuf },
    #[error("no JDK was found; name one with --jdk, or set JAVA_HOME")]
    NoJdk,
    #[error("{} is not a JDK: it has no bin/java; name the JDK's top directory", .0.display())]
    NotJdk(PathBuf),
    #[error("{} is not a Linux program for x86_64, x86_32 or aarch64", .0.display())]
    UnknownPlatform(PathBuf),
    #[error("{} is not an OpenJDK build directory: it has no spec.gmk; name one such as build/linux-x86_64-server-release", .0.display())]
    NotBuild(PathBuf),
    #[error(transparent)]
    Unreadable(#[from] Unreadable),
}

fn on_path(program: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH")?;
    std::env::split_paths(&path)
        .map(|directory| directory.join(program))
        .find(|file| file.is_file())?
        .canonicalize()
        .ok()
}

fn variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// The directory of `jtreg.jar`. `named` may be jtreg's top directory, its script or the jar.
pub fn find_jtreg(named: Option<&Path>) -> Result<PathBuf, InstallError> {
    let library = |path: &Path| {
        let path = path.canonicalize().ok()?;
        let homes = path.ancestors().take(if path.is_file() { 3 } else { 1 });
        homes
            .flat_map(|home| [home.join("lib"), home.to_owned()])
            .find(|directory| directory.join("jtreg.jar").is_file())
    };
    match named.map(|path| ("--jtreg", path.to_owned())).or_else(|| Some(("JT_HOME", variable("JT_HOME")?))) {
        Some((origin, path)) => library(&path).ok_or(InstallError::NotJtreg { origin, path }),
        None => on_path("jtreg")
            .into_iter()
            .chain(["/usr/share/jtreg".into()])
            .find_map(|path| library(&path))
            .ok_or(InstallError::NoJtreg),
    }
}

/// `JAVA_HOME`, else the JDK of the `java` on the path.
pub fn default_jdk() -> Result<PathBuf, InstallError> {
    variable("JAVA_HOME").or_else(jdk_on_path).ok_or(InstallError::NoJdk)
}

fn jdk_on_path() -> Option<PathBuf> {
    Some(on_path("java")?.ancestors().nth(2)?.to_owned())
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Jdk {
    pub home: PathBuf,
    pub platform: Platform,
}

impl Jdk {
    pub fn open(path: &Path) -> Result<Self, InstallError> {
        let home = path.canonicalize().ok().filter(|home| home.join("bin/java").is_file());
        let home = home.ok_or_else(|| InstallError::NotJdk(path.to_owned()))?;
        let java = home.join("bin/java");
        let mut header = Vec::new();
        std::fs::File::open(&java)
            .and_then(|file| file.take(20).read_to_end(&mut header))
            .map_err(Unreadable::at(&java))?;
        let platform = match header[..] {
            [0x7f, b'E', b'L', b'F', .., 0x3e, 0] => Platform::X86_64,
            [0x7f, b'E', b'L', b'F', .., 0x03, 0] => Platform::X86_32,
            [0x7f, b'E', b'L', b'F', .., 0xb7, 0] => Platform::Aarch64,
            _ => return Err(InstallError::UnknownPlatform(java)),
        };
        Ok(Self { home, platform })
    }

    pub fn has_compiler(&self) -> bool {
        self.home.join("bin/javac").is_file()
    }
}

/// The full version of a JDK of this machine, such as `21.0.1+12`; `None` if it does not say and cannot start here.
///
/// This may start the JDK's `java`, so a coordinator must never call it. `Build::version` holds the result.
pub fn version(home: &Path) -> Option<String> {
    version_in_release_file(home).or_else(|| version_from_launcher(home, LAUNCHER_TIME_LIMIT))
}

pub fn version_in_release_file(home: &Path) -> Option<String> {
    let release = read_text(&home.join("release")).ok()?;
    let value = |key: &str| {
        let value = release.lines().find_map(|line| line.strip_prefix(key))?.trim().trim_matches('"');
        feature_of(value).map(|_| value.to_owned())
    };
    value("JAVA_RUNTIME_VERSION=").or_else(|| value("JAVA_VERSION="))
}

/// Every launcher since JDK 8 answers `-fullversion` before it creates a JVM, so a slow or broken build answers too.
fn version_from_launcher(home: &Path, time_limit: Duration) -> Option<String> {
    let mut java = Command::new(home.join("bin/java"))
        .arg("-fullversion")
        // The launcher reads this variable first, and gives up if it dislikes what is there.
        .env_remove("JDK_JAVA_OPTIONS")
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .ok()?;
    let mut stderr = java.stderr.take()?.take(LAUNCHER_OUTPUT_BYTES);
    let (sender, receiver) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        let mut output = Vec::new();
        sender.send(stderr.read_to_end(&mut output).map(|_| output))
    });
    let output = receiver.recv_timeout(time_limit);
    java.kill().and_then(|()| java.wait()).ok()?;
    let output = String::from_utf8_lossy(&output.ok()?.ok()?).into_owned();
    let (version, _) = output.split_once(" full version \"")?.1.split_once('"')?;
    feature_of(version).map(|_| version.to_owned())
}

/// Like [`version`], this may start the JDK's `java`.
pub fn feature_version(home: &Path) -> Option<u32> {
    feature_of(&version(home)?)
}

/// The `java` that runs jtreg itself. The JDK under test comes last: it may be slow, or broken.
pub fn harness_java(jtreg_java: Option<&str>, java_home: Option<&str>, others: &[&str]) -> PathBuf {
    if let Some(named) = jtreg_java.map(Path::new).filter(|path| path.exists()) {
        return if named.is_dir() { named.join("bin/java") } else { named.to_owned() };
    }
    let homes: Vec<PathBuf> = java_home
        .map(PathBuf::from)
        .into_iter()
        .chain(jdk_on_path())
        .chain(others.iter().map(PathBuf::from))
        .collect();
    let mut older = None;
    for home in &homes {
        match feature_version(home) {
            Some(17..) => return home.join("bin/java"),
            Some(11..) => older = older.or(Some(home)),
            _ => {}
        }
    }
    older.or(homes.last()).map_or_else(|| "java".into(), |home| home.join("bin/java"))
}

/// What `configure` and `make images test-image` leave in a directory under `build/`.
#[derive(Debug, PartialEq, Eq)]
pub struct BuildDirectory {
    pub jdk: PathBuf,
    /// The top of the source tree.
    pub source: Option<PathBuf>,
    pub jtreg: Option<PathBuf>,
    pub debug_level: String,
    pub spec: Spec,
}

impl BuildDirectory {
    pub fn open(directory: &Path) -> Result<Self, InstallError> {
        let not_build = || InstallError::NotBuild(directory.to_owned());
        let directory = directory.canonicalize().map_err(|_| not_build())?;
        let spec = read_text(&directory.join("spec.gmk")).map_err(|_| not_build())?;
        let setting = |name| make_settings(&spec, name).next().unwrap_or_default();
        let existing = |path: PathBuf| Some(path).filter(|path| path.is_dir());
        Ok(Self {
            jdk: existing(directory.join("images/jdk")).unwrap_or_else(|| directory.join("jdk")),
            source: existing(setting("TOPDIR").into()),
            jtreg: existing(setting("JT_HOME").into()),
            debug_level: setting("DEBUG_LEVEL").to_owned(),
            spec: Spec::parse(&spec, &directory),
        })
    }
}

/// The values that a makefile assigns to a variable, in order.
pub fn make_settings<'a>(makefile: &'a str, name: &'a str) -> impl Iterator<Item = &'a str> {
    makefile.lines().filter_map(move |line| {
        let rest = line.trim_start().trim_start_matches("export ").strip_prefix(name)?.trim_start();
        Some([":=", "?=", "="].iter().find_map(|sign| rest.strip_prefix(sign))?.trim())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A JDK whose `java` is a shell script.
    fn jdk(script: &str, release: Option<&str>) -> tempfile::TempDir {
        let home = tempfile::tempdir().unwrap();
        // A shell writes the script. If this process did, another test's child could inherit the open file and make it busy.
        let write = r#"mkdir bin && printf '#!/bin/sh\n%s\n' "$0" >bin/java && chmod +x bin/java"#;
        assert!(
            Command::new("sh").args(["-c", write, script]).current_dir(&home).status().unwrap().success()
        );
        if let Some(text) = release {
            std::fs::write(home.path().join("release"), text).unwrap();
        }
        home
    }

    #[test]
    fn the_launcher_is_asked_only_if_the_release_file_does_not_say() {
        let java = r#"echo 'openjdk full version "1.8.0_392-b08"' >&2"#;
        let found = |release| version(jdk(java, release).path()).unwrap();
        assert_eq!(found(Some("JAVA_VERSION=\"17.0.2\"\n")), "17.0.2");
        for release in [None, Some("OS_NAME=\"Linux\"\n"), Some("JAVA_VERSION=\"\"\n")] {
            assert_eq!(found(release), "1.8.0_392-b08");
        }
        assert_eq!(feature_version(jdk(java, None).path()), Some(8));
    }

    #[test]
    fn a_launcher_that_hangs_or_fails_gives_no_version() {
        let hanging = jdk("exec sleep 600", None);
        assert_eq!(version_from_launcher(hanging.path(), Duration::from_millis(50)), None);
        assert_eq!(version(jdk("echo 'Error: could not find libjava.so' >&2; exit 2", None).path()), None);
        assert_eq!(version(Path::new("/nowhere")), None);
    }

    #[test]
    fn a_java_home_without_a_release_file_runs_jtreg() {
        let home = jdk(r#"echo 'openjdk full version "21.0.1+12"' >&2"#, None);
        assert_eq!(harness_java(None, home.path().to_str(), &["/tested"]), home.path().join("bin/java"));
    }
}
