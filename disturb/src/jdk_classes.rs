//! Reads those classes of a JDK that a test has loaded.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex, OnceLock};

use itertools::Itertools;
use jimage_rs::JImage;
use regex::Regex;

use crate::class_file::ClassFile;
use crate::source_file::{Class, Home, Origin, SourceFile};

/// A pause in these says no more than one in their callers, since they only compute. Or the probe runs on them,
/// or the JVM does not expect them to block.
static LEFT_ALONE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?x)^(
        java/lang/(invoke|reflect|ref|module|classfile|constant|runtime)/.*
      | java/lang/(.*String.*|Character.*|Integer|Long|Short|Byte|Double|Float|Boolean|Number|.*Math|Object|Enum)
      | java/lang/(System|.*Thread|.*ThreadLocal|ScopedValue|Throwable|Stack.*|Module.*|.*Package|WeakPairMap)
      | java/util/([^T/][^/]*|Tree[^/]*|TimSort|TimeZone|(regex|stream|function|zip|jar)/.*)
      | java/(text|time|math|nio/charset)/.* | java/nio/[^/]*
      | sun/(invoke|reflect|launcher|text|nio/cs|util/(locale|cldr|resources|calendar))/.*
      | jdk/internal/(access|classfile|constant|event|jimage|loader|math|misc|module|org|perf|ref|reflect|util|vm)/.*
    )$";
    Regex::new(pattern).expect("the pattern is valid")
});
/// The directories of a module's sources in OpenJDK's repository, the most specific first.
const PLATFORMS: [&str; 3] = ["linux", "unix", "share"];

/// Tests of one JDK share this, so that each class is read once.
pub struct JdkClasses {
    image: PathBuf,
    /// OpenJDK's `src` directory, if the tests are in a whole repository.
    sources: PathBuf,
    /// The module of each outermost class that may be disturbed.
    modules: OnceLock<HashMap<String, Arc<str>>>,
    /// By the name of that class.
    files: Mutex<HashMap<String, Option<Arc<SourceFile>>>>,
}

impl JdkClasses {
    /// `None` for a JDK without an image of modules: JDK 8, or an exploded build.
    pub fn of(jdk: &Path, top: &Path) -> Option<Self> {
        let image = Some(jdk.join("lib/modules")).filter(|image| image.is_file())?;
        Some(Self { image, sources: top.join("src"), modules: OnceLock::new(), files: Mutex::default() })
    }

    fn modules(&self) -> &HashMap<String, Arc<str>> {
        self.modules.get_or_init(|| {
            let Ok(image) = JImage::open(&self.image) else { return HashMap::new() };
            let names = image.resource_names_iter().flatten().map(|name| name.get_full_name());
            let outermost = names.filter_map(|(module, path)| {
                let class =
                    path.strip_suffix(".class").filter(|it| !it.contains('$') && !LEFT_ALONE.is_match(it))?;
                Some((class.to_owned(), Arc::from(module.trim_matches('/'))))
            });
            outermost.collect()
        })
    }

    pub(crate) fn has_file(&self, end_of_path: &str) -> bool {
        let class = end_of_path.strip_suffix(".java").unwrap_or(end_of_path);
        self.modules().keys().any(|name| Path::new(name).ends_with(class))
    }

    /// The files of these outermost classes. The image is mapped only meanwhile, since it may be rebuilt at any time.
    pub(crate) fn files(&self, classes: &BTreeSet<String>) -> Vec<Arc<SourceFile>> {
        let Ok(image) = JImage::open(&self.image) else { return Vec::new() };
        let (modules, mut files) = (self.modules(), self.files.lock().expect("no holder of the lock panics"));
        let mut file = |class: &String| {
            let module = modules.get(class)?;
            files
                .entry(class.clone())
                .or_insert_with(|| self.read(&image, module, class).map(Arc::new))
                .clone()
        };
        classes.iter().filter_map(&mut file).collect()
    }

    fn read(&self, image: &JImage, module: &str, outermost: &str) -> Option<SourceFile> {
        let (mut names, mut classes, mut source) = (vec![outermost.to_owned()], Vec::new(), None);
        let is_nested =
            |name: &String| name.strip_prefix(outermost).is_some_and(|rest| rest.starts_with('$'));
        while let Some(name) = names.get(classes.len()).cloned() {
            let bytes = image.find_resource(&format!("/{module}/{name}.class")).ok()??.into_owned();
            let class = ClassFile::read(&bytes).ok()?;
            let nested = class.classes_used().filter(|it| is_nested(it) && !names.contains(it)).collect_vec();
            names.extend(nested);
            source = source.or(class.source.clone());
            let lines = class.lines().ok()?;
            classes.push((Class { name, home: Home::Jdk { module: module.to_owned(), bytes } }, lines));
        }
        let name = source?;
        let mut paths = PLATFORMS
            .iter()
            .map(|platform| self.sources.join(module).join(platform).join("classes").join(&name));
        let path = paths.find(|path| path.is_file());
        Some(SourceFile::new(name, Origin::Jdk, path, classes))
    }
}

/// The option with which a JVM lists the classes that it loads, in a file of this directory.
pub fn listing_option(directory: &Path) -> String {
    format!("-Xlog:class+load:file={}/%p:none:filecount=0", directory.display())
}

/// The outermost classes of those in the lists.
pub fn read_lists(directory: &Path) -> BTreeSet<String> {
    let mut classes = BTreeSet::new();
    for list in fs::read_dir(directory).into_iter().flatten().flatten() {
        let bytes = fs::read(list.path()).unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        let names = text.lines().filter_map(|line| line.split([' ', '$', '/']).next());
        classes.extend(names.map(|name| name.replace('.', "/")));
    }
    classes
}
