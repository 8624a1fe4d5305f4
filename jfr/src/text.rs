//! Helpers for text that goes to a terminal.

use std::fmt::{self, Write};

/// A string from a recording, with all that could steer a terminal or reorder a line escaped.
pub(crate) struct Printable<'a>(pub &'a str);

impl fmt::Display for Printable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.chars().try_for_each(|c| match c {
            '\'' | '"' | '\\' => f.write_char(c),
            _ => write!(f, "{}", c.escape_debug()),
        })
    }
}

/// A number and its noun, such as "1 chunk" or "2 chunks".
pub(crate) struct Counted(pub u64, pub &'static str);

impl fmt::Display for Counted {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}{}", self.0, self.1, if self.0 == 1 { "" } else { "s" })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn controls_and_direction_marks_are_escaped_and_letters_are_not() {
        let shown = Printable("é'\x1b[2J\n\u{9b}\u{202e}").to_string();
        assert_eq!(shown, r"é'\u{1b}[2J\n\u{9b}\u{202e}");
    }
}
