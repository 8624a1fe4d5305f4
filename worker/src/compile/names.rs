//! The names that a Java source file has outside its comments and literals.

use std::collections::BTreeSet;

use itertools::Itertools;

/// javac reads another source file only if one of these names leads to it.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Names {
    pub package: String,
    /// What each `import` names, less any `.*`. javac resolves these whether or not they are used.
    pub imports: Vec<String>,
    /// The packages and classes whose members the file may call by their simple names.
    pub wildcards: Vec<String>,
    /// Separated by spaces, since a big campaign holds those of many thousand files.
    mentioned: String,
}

#[derive(Clone, Copy, PartialEq)]
enum Token<'a> {
    Word(&'a str),
    Other(u8),
}

impl Names {
    /// `None` if the text has code within a string, or a comment or literal that does not end.
    pub fn of(text: &str) -> Option<Self> {
        use Token::{Other, Word};
        let text = without_unicode_escapes(text);
        let tokens = tokens(&text)?;
        let (mut names, mut mentioned) = (Self::default(), BTreeSet::new());
        let (mut rest, mut keyword) = (&tokens[..], "");
        while let [token, after @ ..] = rest {
            rest = after;
            let &Word(first) = token else { continue };
            let mut name = first.to_owned();
            while let [Other(b'.'), Word(next), after @ ..] = rest {
                name.extend([".", next]);
                rest = after;
            }
            // An annotation can stand between a package and its class, as in `java.lang.@Tainted String`.
            if let [Other(b'.'), Other(b'*' | b'@'), ..] = rest {
                names.wildcards.push(name.clone());
            }
            match (keyword, name.as_str()) {
                ("import", "static") => {}
                (_, "import" | "package") => keyword = first,
                ("package", _) => (names.package, keyword) = (name, ""),
                _ => {
                    names.imports.extend((keyword == "import").then(|| name.clone()));
                    mentioned.insert(name);
                    keyword = "";
                }
            }
        }
        names.mentioned = mentioned.into_iter().join(" ");
        Some(names)
    }

    /// Each simple or dotted name once, the imports among them.
    pub fn mentioned(&self) -> impl Iterator<Item = &str> {
        self.mentioned.split_ascii_whitespace()
    }
}

/// javac replaces these before it looks for comments or names.
fn without_unicode_escapes(mut text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    while let Some((before, escape)) = text.split_once('\\') {
        plain.push_str(before);
        let digits = escape.trim_start_matches('u');
        let unit = digits.get(..4).filter(|_| digits.len() < escape.len());
        if let Some(unit) = unit.and_then(|unit| u32::from_str_radix(unit, 16).ok()) {
            plain.push(char::from_u32(unit).unwrap_or(char::REPLACEMENT_CHARACTER));
            text = &digits[4..];
        } else if let Some(after) = escape.strip_prefix('\\') {
            plain.push_str("\\\\");
            text = after;
        } else {
            plain.push('\\');
            text = escape;
        }
    }
    plain + text
}

fn tokens(text: &str) -> Option<Vec<Token<'_>>> {
    let is_in_word = |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | 0x80..);
    let (bytes, mut at, mut tokens) = (text.as_bytes(), 0, Vec::new());
    while at < bytes.len() {
        let rest = &bytes[at..];
        at += match rest {
            [b'/', b'*', body @ ..] => memchr::memmem::find(body, b"*/")? + 4,
            [b'/', b'/', ..] => memchr::memchr2(b'\n', b'\r', rest).unwrap_or(rest.len()),
            [b'"', b'"', b'"', ..] => literal_length(rest, 3)?,
            [b'"' | b'\'', ..] => literal_length(rest, 1)?,
            [byte, ..] if is_in_word(byte) => {
                let length = rest.iter().take_while(|byte| is_in_word(byte)).count();
                let is_number = byte.is_ascii_digit();
                tokens.push(if is_number { Token::Other(b'0') } else { Token::Word(&text[at..at + length]) });
                length
            }
            _ => {
                tokens.extend((!rest[0].is_ascii_whitespace()).then_some(Token::Other(rest[0])));
                1
            }
        };
    }
    Some(tokens)
}

/// Of the literal that starts with so many quotes.
fn literal_length(text: &[u8], quotes: usize) -> Option<usize> {
    let mut at = quotes;
    loop {
        match text.get(at..)? {
            // This starts an expression in the string templates of JDK 21 and 22.
            [] | [b'\\', b'{', ..] => return None,
            [b'\\', ..] => at += 2,
            rest if rest.starts_with(&text[..quotes]) => return Some(at + quotes),
            _ => at += 1,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mentioned(text: &str) -> Option<String> {
        Names::of(text).map(|names| names.mentioned)
    }

    #[test]
    fn the_package_and_the_imports_are_told_from_other_names() {
        let names =
            Names::of("package a . b; import c.D; import static e.F.*; import g.*; h.@I J k;").unwrap();
        assert_eq!(names.package, "a.b");
        assert_eq!(names.imports, ["c.D", "e.F", "g"]);
        assert_eq!(names.wildcards, ["e.F", "g", "h"]);
        assert_eq!(names.mentioned, "I J c.D e.F g h k");
    }

    #[test]
    fn comments_and_literals_hide_no_code_and_show_no_names() {
        let text = r#"A /* B */ ./**/ C // D
            '"' E "F\" /* G" H '\'' I """
            J " \""" """ K "\\" L 1e5 M.N(O...P)"#;
        assert_eq!(mentioned(text).unwrap(), "A.C E H I K L M.N O P");
    }

    #[test]
    fn unicode_escapes_come_first() {
        assert_eq!(mentioned(r#"\u0041b // \uu000a C "\\u0022" D"#).unwrap(), "Ab C D");
    }

    #[test]
    fn what_cannot_be_followed_is_refused() {
        for text in ["/* A", "\"A", r#"STR."\{A.b}""#, "'\\"] {
            assert_eq!(mentioned(text), None, "{text}");
        }
    }
}
