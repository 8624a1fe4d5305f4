//! One frame of a Java stack, and whose code it is.

use crate::text::{before, starts_with_any};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame<'a> {
    pub class: &'a str,
    pub method: &'a str,
    /// The source file, or words such as `Unknown Source`.
    pub file: &'a str,
    pub line: Option<u32>,
    pub native: bool,
    in_jdk_module: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Test,
    /// Assertion and process helpers that many tests share.
    Library,
    Jdk,
    /// Reflection, generated classes and jtreg, which differ by JDK, flags and mode.
    Plumbing,
}

const PLUMBING: &[&str] = &[
    "com.sun.javatest.",
    "java.lang.invoke.",
    "java.lang.reflect.",
    "jdk.internal.reflect.",
    "sun.reflect.",
    "jdk.proxy",
    "com.sun.proxy.",
];
const LIBRARIES: &[&str] = &[
    "jdk.test.lib.",
    "jdk.testlibrary.",
    "org.testng.",
    "org.junit.",
    "junit.framework.",
    "org.opentest4j.",
    "org.hamcrest.",
    "compiler.lib.",
    "nsk.share.",
];
/// For JDK 8, whose frames name no module. Tests have packages under `jdk.` too.
const JDK_PACKAGES: &[&str] = &["java.", "javax.", "sun.", "com.sun.", "jdk.internal."];

impl<'a> Frame<'a> {
    /// Reads `at module/a.B.c(B.java:1)` of a trace, or `at a.B.c(module/B.java:1)` of a thread dump.
    pub fn parse(line: &'a str) -> Option<Self> {
        Self::parse_bare(line.trim_start().strip_prefix("at ")?)
    }

    /// The same without `at`.
    pub fn parse_bare(text: &'a str) -> Option<Self> {
        let (qualified, place) = text.trim().split_once('(')?;
        let (owner, method) = qualified.rsplit_once('.').filter(|_| !qualified.contains(' '))?;
        // A hidden class has its address after a slash.
        let owner = before(owner, "/0");
        let (prefix, class) = owner.rsplit_once('/').unwrap_or(("", owner));
        let place = before(place, ")");
        let module =
            if prefix.is_empty() { place.rsplit_once('/').map_or("", |(module, _)| module) } else { prefix };
        Some(Self {
            class,
            method,
            file: before(place.rsplit('/').next().unwrap_or(place), ":"),
            line: place.rsplit_once(':').and_then(|(_, line)| line.parse().ok()),
            native: place.ends_with("Native Method"),
            in_jdk_module: starts_with_any(module, &["java.", "jdk."]),
        })
    }

    pub fn origin(&self) -> Origin {
        if is_plumbing(self.class) {
            Origin::Plumbing
        } else if starts_with_any(self.class, LIBRARIES) {
            Origin::Library
        } else if self.in_jdk_module || starts_with_any(self.class, JDK_PACKAGES) {
            Origin::Jdk
        } else {
            Origin::Test
        }
    }

    /// Whether this looks like a test's own assertion helper, so that its caller is what matters.
    pub fn is_check(&self) -> bool {
        const NAMES: &[&str] =
            &["check", "verify", "require", "expect", "ensure", "equal", "error", "unexpected"];
        starts_with_any(self.method, &["assert", "fail", "throw"]) || NAMES.contains(&self.method)
    }

    /// `package.Class.method`, without the number that javac gives a lambda.
    pub fn name(&self) -> String {
        format!("{}.{}", self.class, self.stable_method())
    }

    pub fn short_name(&self) -> String {
        format!("{}.{}", simple_name(self.class), self.stable_method())
    }

    fn stable_method(&self) -> &'a str {
        match self.method.rsplit_once('$') {
            Some((start, _)) if self.method.starts_with("lambda$") => start,
            _ => self.method,
        }
    }
}

pub fn is_plumbing(class: &str) -> bool {
    starts_with_any(class, PLUMBING) || class.contains("$$Lambda")
}

pub fn simple_name(class: &str) -> &str {
    class.rsplit('.').next().unwrap_or(class)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frames_of_traces_and_dumps_are_read() {
        for (line, name, origin) in [
            ("\tat jdk.jfr.event.Foo.lambda$run$3(Foo.java:7)", "jdk.jfr.event.Foo.lambda$run", Origin::Test),
            ("\tat app//Foo.main(Foo.java:7)", "Foo.main", Origin::Test),
            ("\tat jdk.jfr/jdk.jfr.Recording.stop(Recording.java:1)", "jdk.jfr.Recording.stop", Origin::Jdk),
            (
                "\tat jdk.jfr.Recording.stop(jdk.jfr@17.0.1/Recording.java:1)",
                "jdk.jfr.Recording.stop",
                Origin::Jdk,
            ),
            ("\tat Foo$$Lambda$1/0x00007f.run(Unknown Source)", "Foo$$Lambda$1.run", Origin::Plumbing),
            ("\tat org.testng.Assert.fail(Assert.java:110)", "org.testng.Assert.fail", Origin::Library),
        ] {
            let frame = Frame::parse(line).unwrap();
            assert_eq!((frame.name().as_str(), frame.origin()), (name, origin));
        }
        assert_eq!(Frame::parse("at least 3.5 (or so)"), None);
    }
}
