//! The JVM that jtreg starts to learn the properties of a JDK, and what it answers.

use std::collections::BTreeMap;
use std::path::Path;

use jtfarm_model::{Job, OptionName};
use serde::{Deserialize, Serialize};

use super::Harness;
use crate::derivation::{flag_properties, timeout_factor_text};
use crate::invocation::RunOptions;
use crate::read_text;
use crate::suite::{Properties, words};

const MAIN_CLASS: &str = "com.sun.javatest.regtest.agent.GetJDKProperties";

/// Where jtreg 8.2 and later have the probe write its answer, in its working directory. Older ones print it.
pub const ANSWER_FILE: &str = "probe.properties";

/// What OpenJDK's probe reads from how the JDK was built, and from nothing that an `-X` flag changes.
const BUILD_NAMES: [&str; 12] = [
    "jdk.static",
    "sun.arch.data.model",
    "vm.asan",
    "vm.bits",
    "vm.debug",
    "vm.flavor",
    "vm.hasDTrace",
    "vm.hasJFR",
    "vm.jvmti",
    "vm.musl",
    "vm.simpleArch",
    "vm.ubsan",
];

/// Whether one probe gives this value for all `-X` flags and conditions. `suite` is a `TEST.ROOT`.
pub fn is_decided_by_build(name: &str, suite: &Properties) -> bool {
    let mut definitions = words(suite, "requires.extraPropDefns");
    let is_openjdks = definitions.all(|path| path.ends_with("jtreg-ext/requires/VMProps.java"));
    name.starts_with("jdk.version") || is_openjdks && BUILD_NAMES.contains(&name)
}

/// The probe's command. `suite` is its `TEST.ROOT`, and `classes` is the `extraPropDefns` directory of a work directory of jtreg's.
///
/// `None` if the suite has a probe of its own, and that has not been compiled.
pub fn command(
    job: &Job,
    run_options: &RunOptions,
    suite: &Properties,
    harness: &Harness,
    classes: Option<&Path>,
) -> Option<Vec<String>> {
    let Job { build, options, suite_root, .. } = job;
    let definitions = definitions(Path::new(suite_root), suite)?;
    let mut class_path = format!("{0}/javatest.jar:{0}/jtreg.jar", build.jtreg);
    let mut command = vec![format!("{}/bin/java", build.jdk)];
    if !definitions.is_empty() {
        class_path += &format!(":{}", classes?.join("classes").display());
        let boot = Some(classes?.join("bootClasses")).filter(|boot| boot.exists());
        command.extend(boot.map(|boot| format!("-Xbootclasspath/a:{}", boot.display())));
    }
    command.extend(["-classpath".to_owned(), class_path]);

    let java_options = [run_options.words(), options.java_options.clone()].concat();
    let native = options.values(OptionName::NativePath).last();
    let mut properties = Vec::from(flag_properties(&options.vm_options, &java_options));
    properties.extend([
        ("test.jdk", build.jdk.clone()),
        ("compile.jdk", options.values(OptionName::CompileJdk).last().unwrap_or(&build.jdk).to_owned()),
        ("test.timeout.factor", timeout_factor_text(options.timeout_factor.unwrap_or(1.0))),
        ("test.root", suite_root.clone()),
    ]);
    properties.extend(native.map(|path| ("test.nativepath", path.to_owned())));
    command.extend(properties.iter().map(|(name, value)| format!("-D{name}={value}")));
    command.extend(options.vm_options.iter().cloned().chain(java_options));
    command.extend(native.map(|path| format!("-Djava.library.path={path}")));
    command.extend(words(suite, "requires.extraPropDefns.vmOpts").map(str::to_owned));

    command.push(MAIN_CLASS.to_owned());
    command.extend(harness.probe_writes_file.then(|| format!("--output-file={ANSWER_FILE}")));
    command.push("--system-properties".to_owned());
    command.extend(definitions);
    Some(command)
}

/// The classes that define the suite's own properties.
fn definitions(root: &Path, suite: &Properties) -> Option<Vec<String>> {
    let mut classes = Vec::new();
    for name in words(suite, "requires.extraPropDefns") {
        let path = root.join(name.trim_matches(['[', ']']));
        if !path.exists() {
            continue;
        }
        let (text, class) = (read_text(&path).ok()?, path.file_stem()?.to_str()?);
        let package =
            text.lines().find_map(|line| line.trim_start().strip_prefix("package ")?.split(';').next());
        classes.push(package.map_or(class.to_owned(), |package| format!("{}.{class}", package.trim())));
    }
    Some(classes)
}

/// The values that depend on the JDK and its flags.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct JdkProperties(BTreeMap<String, String>);

impl JdkProperties {
    /// `flags` are those of the JVM that gave the answer. `None` if it is no whole answer.
    pub fn parse<'a>(answer: &str, flags: impl Iterator<Item = &'a String>) -> Option<Self> {
        let mut values = BTreeMap::new();
        for flag in flags {
            let mut set = |name: &str, value: &str| drop(values.insert(name.to_owned(), value.to_owned()));
            if let Some(collector) = flag.strip_prefix("-XX:+Use").and_then(|rest| rest.strip_suffix("GC")) {
                set("vm.gc", collector);
            }
            if let Some(name) = flag.strip_prefix("-XX:+") {
                set(&format!("vm.opt.{name}"), "true");
            } else if let Some(name) = flag.strip_prefix("-XX:-") {
                set(&format!("vm.opt.{name}"), "false");
            } else if let Some((name, value)) = flag.strip_prefix("-XX:").and_then(|it| it.split_once('=')) {
                set(&format!("vm.opt.{name}"), value);
            } else if ["-Xmixed", "-Xint", "-Xcomp"].contains(&flag.as_str()) {
                set("vm.compMode", &flag[1..]);
            }
        }
        // What the probe says outweighs what jtreg reads from the flags.
        values.extend(java_properties::read(answer.as_bytes()).ok()?);
        let feature = values.get("java.specification.version")?.clone();
        // jtreg has names of its own for the versions before 9.
        feature.parse::<u32>().ok()?;
        values.extend(["jdk.version", "jdk.version.major"].map(|name| (name.to_owned(), feature.clone())));
        Some(Self(values))
    }

    /// Drops the values that no test may name, among which are those of `-D` flags with secrets in them.
    pub fn retain(&mut self, may_be_named: impl Fn(&str) -> bool) {
        self.0.retain(|name, _| may_be_named(name));
    }

    /// `None` if the probe failed to work this one out, which is an error of the tests that use it.
    pub fn value(&self, name: &str) -> Option<String> {
        let value = self.0.get(name).map_or("null", String::as_str);
        (!value.starts_with("__ERROR__")).then(|| value.to_owned())
    }
}
