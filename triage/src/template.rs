//! Takes out of a message whatever varies between runs.

use regex::Captures;

use crate::text::{file_name, head, pattern};

/// Bounds the work on one message. It is far above `KEPT_BYTES`, so that the length of a path
/// does not decide where the template ends.
const READ_BYTES: usize = 8 * 1024;
const KEPT_BYTES: usize = 240;

/// The first line of `message`, with placeholders for numbers, directories, addresses and dates.
pub fn template(message: &str) -> String {
    let line = head(message.trim_start(), READ_BYTES).lines().next().unwrap_or("");
    let mut text = line.split_whitespace().collect::<Vec<_>>().join(" ");
    let has_digit = text.bytes().any(|byte| byte.is_ascii_digit());
    if has_digit && text.contains([':', '.']) {
        text = without_dates_and_addresses(&text);
    }
    if text.contains(['/', '\\']) {
        text = without_directories(&text);
    }
    if has_digit || text.contains('@') || text.contains("ffff") {
        text = without_numbers(&text);
    }
    head(&text, KEPT_BYTES).trim_end().to_owned()
}

/// The template of an exception's message, also without the values that an assertion compared.
/// Each library and version words a comparison in its own way, and all become one.
pub fn assertion_template(message: &str) -> String {
    let line = head(message.trim_start(), READ_BYTES).lines().next().unwrap_or("");
    if !line.contains("expected") {
        return template(line);
    }
    let comparison = pattern!(r"(?:assertEquals:? )?expected[: ].*(?: but (?:was|found)| to equal )");
    match comparison.find(line) {
        Some(found) => {
            let own_words = template(line[..found.start()].trim_end_matches([' ', ':', '=', '>']));
            let separator = if own_words.is_empty() { "" } else { ": " };
            format!("{own_words}{separator}expected <value> but was <value>")
        }
        None => template(line),
    }
}

/// Whether a template has only the stock words that unrelated checks share.
pub fn says_nothing(template: &str) -> bool {
    const STOCK: &str = "assertion be but check equal error expected fail failed failure false found get exit \
                         is n not null of test to true unexpected value was";
    template.split(|letter: char| !letter.is_alphabetic()).filter(|word| !word.is_empty()).all(|word| {
        word.starts_with("assert") || STOCK.split(' ').any(|stock| stock.eq_ignore_ascii_case(word))
    })
}

fn without_dates_and_addresses(text: &str) -> String {
    let date = pattern!(
        r"(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),? (?:[A-Z][a-z]{2} [0-9]+|[0-9]+ [A-Z][a-z]{2} [0-9]{4}) [0-9:]{8}(?: [A-Z]{3,5})?|[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:[0-9:.]+(?:Z|[+-][0-9:]+)?"
    );
    // Java prints a socket address as `host/ip:port`.
    let address = pattern!(
        r"(?x-u)
        [\w.-]*/ \d{1,3}(?:\.\d{1,3}){3} (?::\d+)?
        | (?:[\w.-]*/)? (?: \[?(?:[0-9a-f]{1,4}:){7}[0-9a-f]{1,4}(?:%\w+)?\]? | \[::1?\] ) (?::\d+)?
        | (?: localhost | [\w-]+(?:\.[\w-]+){2,} | [\w.-]+/<unresolved> ) :\d{2,5}\b"
    );
    let text = date.replace_all(text, "<time>");
    // Searching a word takes time quadratic in its length, and no address is this long.
    let words = text.split(' ').map(|word| match word.len() {
        ..300 if word.contains([':', '/']) => address.replace_all(word, "<address>"),
        _ => word.into(),
    });
    words.collect::<Vec<_>>().join(" ")
}

fn without_directories(text: &str) -> String {
    let path = pattern!(r#"(^|[ '"(\[<{=:,])(?:\.{0,2}/|[A-Z]:\\)(?:[^ '"()\[\]<>{},;:]|<time>|<address>)+"#);
    let text = path.replace_all(text, |found: &Captures| {
        // A last part without an extension is as likely a directory, and those vary.
        let name = file_name(&found[0]).trim_end_matches('.');
        match name.rsplit_once('.') {
            Some((_, extension)) if extension.starts_with(char::is_alphabetic) => {
                format!("{}<path>/{name}", &found[1])
            }
            _ => format!("{}<path>", &found[1]),
        }
    });
    pattern!(r"<path>(?:/[^ :]+)?(?::<path>(?:/[^ :]+)?)+").replace_all(&text, "<path>").into_owned()
}

fn without_numbers(text: &str) -> String {
    // A few digits at the end of a word are part of a name: G1, SHA256, test2.
    let number = pattern!(
        r"(?x-u)
        (?P<keep>\$\$Lambda) [$/\dxa-f]*
        | (?P<at>@) [0-9a-f]+\b
        | \b[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}\b
        | 0[xX][0-9a-fA-F]+
        | \b(?: [0-9a-f]{8,} | [0-9A-F]{8,} )\b
        | \bPT[\d.HMS]+\b
        | (?:\B-)? \b\d+ (?:[.,]\d+)* (?:[eE]-?\d+)? (?:[KMGkmg][Bb]?\b|B\b)?
        | (?P<id>[pt]id|port|_) \d+
        | \d{4,}"
    );
    let text = number.replace_all(text, |found: &Captures| {
        let kept = ["keep", "at", "id"].iter().find_map(|name| found.name(name));
        format!("{}<n>", kept.map_or("", |kept| kept.as_str()))
    });
    // How many numbers a list holds is a measured value too.
    pattern!(r"<n>(?:[,;]? ?<n>)+").replace_all(&text, "<n>").into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_varies_goes() {
        for (message, expected) in [
            ("expected 49 >= 75", "expected <n> >= <n>"),
            ("off by -1.5E-3 after 20ms, 1,024K used", "off by <n> after <n>ms, <n> used"),
            ("[1, 2, -3] in pool-1-thread-12", "[<n>] in pool-<n>-thread-<n>"),
            ("java.lang.Object@cafe at 0x7f00 or 00007f58060d9a74", "java.lang.Object@<n> at <n> or <n>"),
            ("Foo$$Lambda$14/0x0000000800c01000@1b", "Foo$$Lambda<n>@<n>"),
            ("Foo$$Lambda/0x00007f@1b", "Foo$$Lambda<n>@<n>"),
            (
                "cannot open '/a/scratch/3/tmp8374628.txt' in /a/b.",
                "cannot open '<path>/tmp<n>.txt' in <path>",
            ),
            ("path /a/x.jar:/b:/c/y.jar is bad", "path <path> is bad"),
            ("17.0.8.1 in /opt/jdk-17.0.8.1/17.0.8.1/2027-01-01T04:06:46/a.so", "<n> in <path>/a.so"),
            ("no hs_err_pid77.log", "no hs_err_pid<n>.log"),
            ("to build7/10.0.0.1:8080 from /[0:0:0:0:0:0:0:1]:99", "to <address> from <address>"),
            ("on Fri Jan 01 04:06:46 UTC 2027 or 2027-01-01T04:06:46.1Z", "on <time> <n> or <time>"),
            ("id 123e4567-e89b-12d3-a456-426614174000 took PT1M2.5S", "id <n> took <n>"),
            ("\n first  line\nsecond line", "first line"),
        ] {
            assert_eq!(template(message), expected);
        }
    }

    #[test]
    fn names_stay() {
        for message in
            ["G1 lacks SHA256 in test2", "missing from stdout/stderr", "class java/lang/Foo", "é→ü"]
        {
            assert_eq!(template(message), message);
        }
    }

    #[test]
    fn comparisons_are_worded_alike() {
        for message in [
            "size: expected abc to equal x",
            "size expected: abc but was: y",
            "size expected [abc] but found [z]",
            "size ==> expected: <abc> but was: <w>",
        ] {
            assert_eq!(assertion_template(message), "size: expected <value> but was <value>");
        }
    }

    #[test]
    fn stock_words_say_nothing() {
        assert!(says_nothing("assertTrue: expected true, was false") && says_nothing(""));
        assert!(!says_nothing("No matching stack trace found"));
    }
}
