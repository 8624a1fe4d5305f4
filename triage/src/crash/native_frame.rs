//! One frame of an hs_err file.

use crate::java;
use crate::text::{before, head, starts_with_any};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NativeFrame<'a> {
    /// `V` for the VM, `v` its stubs, `J` compiled Java, `j` interpreted Java, `C` other native code.
    pub kind: char,
    pub library: Option<&'a str>,
    /// Without parameters and template arguments, whose types differ by platform.
    pub symbol: Option<String>,
}

impl<'a> NativeFrame<'a> {
    pub fn parse(line: &'a str) -> Option<Self> {
        let (kind, rest) = head(line, 4096).split_once(' ')?;
        let (kind, rest) = (kind.parse().ok()?, rest.trim());
        let (library, symbol) = match kind {
            'V' | 'C' => match rest.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
                Some((place, function)) => (Some(before(place, "+0x")), native_function(function)),
                None => (None, String::new()),
            },
            // `J 123% c2 a.B.c()V module (9 bytes) @ 0x…` and `j  a.B.c()V+4 module`.
            'J' | 'j' | 'A' => (None, java_method(before(rest, "(").rsplit(' ').next().unwrap_or(""))),
            'v' => (None, before(rest.trim_start_matches('~'), "0x").trim_end().to_owned()),
            _ => return None,
        };
        Some(Self { kind, library, symbol: Some(symbol).filter(|symbol| !symbol.is_empty()) })
    }

    /// Whether it only carries an error from where it was found to where it is written.
    pub fn reports_errors(&self) -> bool {
        const REPORTERS: &[&str] = &[
            "VMError::report",
            "report_vm_",
            "report_fatal",
            "report_should_not",
            "report_unimplemented",
            "report_untested",
            "report_assert",
        ];
        self.symbol.as_deref().is_some_and(|symbol| starts_with_any(symbol, REPORTERS))
    }

    pub fn is_in_c_library(&self) -> bool {
        self.library.is_some_and(|name| starts_with_any(name, &["libc.so", "libc-", "libpthread", "ld-musl"]))
    }

    /// Whether it is one of the adapters that come and go with the JDK and the compiler's choices.
    pub fn is_plumbing(&self) -> bool {
        self.kind == 'v' || self.symbol.as_deref().is_some_and(java::is_plumbing)
    }
}

/// The function that a symbol of the C library stands for, without the marks of its aliases and versions.
pub fn c_library_function(symbol: &str) -> &str {
    // The library chooses among copies of these for each processor, such as `__memcpy_avx_unaligned_erms`.
    const TUNED: &[&str] = &["mem", "str", "stp", "wcs", "wcp", "wmem", "rawmem", "bcopy", "bzero"];
    let symbol = before(symbol, "@");
    let symbol = symbol.strip_prefix("__GI_").unwrap_or(symbol);
    if !symbol.starts_with("__") {
        return symbol;
    }
    let name = symbol.trim_start_matches('_');
    let name = name.strip_prefix("libc_").unwrap_or(name);
    if starts_with_any(name, TUNED) { before(name, "_") } else { name }
}

fn java_method(name: &str) -> String {
    let (class, method) = name.rsplit_once('.').unwrap_or(("", name));
    let class = before(before(class, "+0x"), "/0x");
    let class = if class.contains("$$Lambda") {
        class.trim_end_matches(|it: char| it.is_ascii_digit() || it == '$')
    } else {
        class
    };
    let method =
        if method.starts_with("lambda$") { method.trim_end_matches(char::is_numeric) } else { method };
    if class.is_empty() || method.is_empty() { String::new() } else { format!("{class}.{method}") }
}

/// `A::b` from `void A<int>::b<1>(long) const [clone .part.0]+0x12  (a.cpp:3)`.
fn native_function(text: &str) -> String {
    let text = before(text, "+0x").replace("(anonymous namespace)::", "");
    let mut name = String::new();
    let mut depth = 0_usize;
    for letter in text.trim().chars() {
        match letter {
            '<' if !name.ends_with("operator") && !name.ends_with("operator<") => depth += 1,
            '>' if depth > 0 => depth -= 1,
            _ if depth > 0 => {}
            // The compiler names its copies of a function `f.part.0` or `f.cold`.
            '(' | '.' => break,
            ' ' if !name.ends_with("operator") => name.clear(),
            _ => name.push(letter),
        }
    }
    name
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn symbols_lose_what_varies() {
        for (line, symbol) in [
            (
                "V  [libjvm.so+0x1a]  void A<B<1ul>, C>::b<int>(long) [clone .part.0]+0x12  (a.cpp:3)",
                Some("A::b"),
            ),
            ("V  [libjvm.so+0x1a]  Arena::operator new(unsigned int)+0x2", Some("Arena::operator new")),
            ("C  [libz.so.1+0x1a]  inflate.cold+0x2", Some("inflate")),
            ("J 123% c2 a.B.c(I)V java.base@17 (9 bytes) @ 0x00007f [0x00007f+0x1]", Some("a.B.c")),
            ("j  a.B$$Lambda$7+0x0000000800c0.run()V+4", Some("a.B$$Lambda.run")),
            ("v  ~StubRoutines::jlong_arraycopy 0x00007f12", Some("StubRoutines::jlong_arraycopy")),
            ("V  [libjvm.so+0x1a]", None),
            ("V  [libjvm.so+0x1a]  (a.cpp:3)", None),
            ("C  0x0000000000000000", None),
        ] {
            assert_eq!(NativeFrame::parse(line).unwrap().symbol.as_deref(), symbol, "{line}");
        }
    }
}
