//! The compiler that a job uses, known by its content: the JDK's classes and javac, jtreg, and the options.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use jtfarm_bundle::stamp;
use jtfarm_jtreg::install::feature_version;
use jtfarm_model::{Digest, Job, OptionName};

use super::archive::Archive;
use super::build::are_plain_options;
use crate::cache::{Cache, digest_of};

/// The parts of a JDK that hold its classes and its javac, in an image, an exploded build, and JDK 8.
/// None of them changes when only the JVM is rebuilt.
const JDK_PARTS: [&str; 7] =
    ["bin/javac", "lib/modules", "lib/ct.sym", "modules", "lib/tools.jar", "jre/lib/rt.jar", "jre/lib/ext"];
/// Before JDK 18, these decide in which encoding javac reads its sources.
const LOCALE_VARIABLES: [&str; 3] = ["LANG", "LC_ALL", "LC_CTYPE"];
const OPTION_VARIABLES: [&str; 4] = ["JAVA_TOOL_OPTIONS", "_JAVA_OPTIONS", "JDK_JAVAC_OPTIONS", "CPAPPEND"];

pub struct Toolchain {
    /// The same on every machine, wherever the files are.
    pub digest: Digest,
    /// jtreg compiles a library into one place for all tests, as it did before version 8.
    pub shares_libraries: bool,
    /// `None` if the job's options do more to the compiler than can be repeated without jtreg.
    pub javac: Option<Javac>,
    /// What `digest` was taken from, and their stamp at the time.
    files: Vec<PathBuf>,
    stamp: String,
}

/// How jtreg calls javac for any test of the job.
pub struct Javac {
    pub program: String,
    pub archive: Option<Archive>,
    pub feature_version: u32,
    pub options: Vec<String>,
    pub environment: BTreeMap<String, String>,
    pub jtreg_jars: Vec<PathBuf>,
}

impl Toolchain {
    pub fn of(job: &Job, cache: &Cache) -> io::Result<Self> {
        use OptionName::{ClassPathAppend, CompileJdk, Environment, JavacOption, JavacOptions};
        let Job { build, options, .. } = job;
        let jdks: Vec<&str> = [build.jdk.as_str()].into_iter().chain(options.values(CompileJdk)).collect();
        let mut jtreg_jars: Vec<PathBuf> =
            Path::new(&build.jtreg).read_dir()?.flatten().map(|it| it.path()).collect();
        jtreg_jars.retain(|path| path.extension().is_some_and(|extension| extension == "jar"));
        jtreg_jars.sort();

        let javac_options: Vec<String> = (options.other.iter())
            .flat_map(|option| match (&option.name, &option.value) {
                (JavacOption, Some(value)) => vec![value.clone()],
                (JavacOptions, Some(value)) => value.split_whitespace().map(str::to_owned).collect(),
                _ => Vec::new(),
            })
            .collect();
        let reaches_javac =
            |it: &&str| ["-Xbootclasspath", "--", "-Dfile.encoding"].iter().any(|s| it.starts_with(s));
        let vm_options = options.vm_options.iter().map(String::as_str).filter(reaches_javac);
        let is_read =
            |it: &&str| LOCALE_VARIABLES.iter().chain(&OPTION_VARIABLES).any(|name| it.contains(name));
        let variables: Vec<&str> = options.values(Environment).filter(is_read).collect();
        let special: Vec<&str> = vm_options.chain(options.values(ClassPathAppend)).collect();
        let values = |names: &[&str]| -> BTreeMap<String, String> {
            let set = options.environment.iter().filter(|(name, _)| names.contains(&name.as_str()));
            set.map(|(name, value)| (name.clone(), value.clone())).collect()
        };
        let (locale, from_environment) = (values(&LOCALE_VARIABLES), values(&OPTION_VARIABLES));

        // Any file that an option names counts by its content, and not by its place.
        let words = special.iter().copied().chain(javac_options.iter().map(String::as_str));
        let pieces = words.flat_map(|word| word.split(['=', ':', '@']));
        let (named, texts): (Vec<&str>, Vec<&str>) = pieces.partition(|piece| piece.starts_with('/'));
        let parts = jdks.iter().flat_map(|jdk| JDK_PARTS.map(|part| Path::new(jdk).join(part)));
        let files: Vec<PathBuf> =
            parts.chain(jtreg_jars.clone()).chain(named.iter().map(PathBuf::from)).collect();
        let stamp = stamp::of_files(&files, matters);
        let contents: Vec<Digest> = files.iter().map(|path| cache.content_of(path, matters)).collect();
        let version = env!("CARGO_PKG_VERSION");
        let digest = digest_of(&(version, contents, texts, &variables, &locale, &from_environment));

        let is_plain = jdks.len() == 1
            && special.is_empty()
            && variables.is_empty()
            && from_environment.is_empty()
            && are_plain_options(&javac_options);
        let feature = build.feature().or_else(|| feature_version(Path::new(&build.jdk)));
        let javac = feature.filter(|&feature| is_plain && feature >= 11).map(|feature_version| Javac {
            program: format!("{}/bin/javac", build.jdk),
            archive: Archive::of(&build.jdk, cache),
            feature_version,
            options: javac_options,
            environment: locale,
            jtreg_jars,
        });
        // jtreg itself will say what is wrong with a jar that cannot be read.
        let shares_libraries =
            !separates_libraries(&Path::new(&build.jtreg).join("jtreg.jar")).unwrap_or(false);
        Ok(Self { digest, shares_libraries, javac, files, stamp })
    }

    pub fn is_unchanged(&self) -> bool {
        stamp::of_files(&self.files, matters) == self.stamp
    }
}

/// An exploded build keeps make's own notes among its classes.
fn matters(file: &Path) -> bool {
    !file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"_the."))
}

/// Whether this jtreg has the setting `shareLibraries`, whose default is not to. A build from source has no
/// version to go by.
fn separates_libraries(jar: &Path) -> io::Result<bool> {
    let (mut jar, mut class) = (zip::ZipArchive::new(io::BufReader::new(File::open(jar)?))?, Vec::new());
    jar.by_name("com/sun/javatest/regtest/config/TestProperties.class")?.read_to_end(&mut class)?;
    Ok(memchr::memmem::find(&class, b"shareLibraries").is_some())
}

#[cfg(test)]
mod tests {
    use std::fs;

    use jtfarm_proto::{Address, Connection};

    use super::*;

    impl Toolchain {
        pub fn stand_in() -> Self {
            let (program, options, environment, jtreg_jars, files, stamp) = Default::default();
            let javac =
                Some(Javac { program, archive: None, feature_version: 17, options, environment, jtreg_jars });
            Self { digest: Digest::of(b""), shares_libraries: false, javac, files, stamp }
        }
    }

    #[tokio::test]
    async fn the_digest_follows_the_classes_and_the_options_but_not_the_jvm() {
        let top = tempfile::tempdir().unwrap();
        let write = |file: &str, text: &str| {
            jtfarm_bundle::write_whole(&top.path().join(file), text.as_bytes()).unwrap()
        };
        let connection = Connection::to(&Address::Local(top.path().join("unused"))).unwrap();
        let cache = Cache::new(top.path().join("cache"), u64::MAX, connection);
        let mut job = Job::default();
        [job.build.jdk, job.build.jtreg] =
            ["jdk", "jtreg"].map(|it| top.path().join(it).display().to_string());
        job.options
            .other
            .push(OptionName::ClassPathAppend.with(top.path().join("extra.jar").display().to_string()));
        let digest = |job: &Job| Toolchain::of(job, &cache).unwrap().digest;
        let (read, unread) = (
            [
                "jtreg/testng.jar",
                "extra.jar",
                "jdk/bin/javac",
                "jdk/lib/modules",
                "jdk/modules/java.base/A.class",
            ],
            [
                "jdk/lib/server/libjvm.so",
                "jdk/lib/server/classes.jsa",
                "jdk/release",
                "jdk/modules/m/_the.m_batch",
            ],
        );
        read.iter().chain(&unread).for_each(|file| write(file, "old"));
        let before = digest(&job);
        unread.iter().for_each(|file| write(file, "new"));
        for file in read {
            let modified = top.path().join(file).metadata().unwrap().modified().unwrap();
            write(file, "new");
            fs::File::open(top.path().join(file)).unwrap().set_modified(modified).unwrap();
            assert_ne!(digest(&job), before, "{file}");
            write(file, "old");
        }
        job.options.java_options.push("-Xcomp".to_owned());
        assert_eq!(digest(&job), before);

        let changes: [fn(&mut Job); 3] = [
            |job| job.options.other.push(OptionName::JavacOption.with("-g".to_owned())),
            |job| job.options.vm_options.push("--enable-preview".to_owned()),
            |job| _ = job.options.environment.insert("LANG".to_owned(), "C".to_owned()),
        ];
        for change in changes {
            let mut job = job.clone();
            change(&mut job);
            assert_ne!(digest(&job), before);
        }
    }
}
