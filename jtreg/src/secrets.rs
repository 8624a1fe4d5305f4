//! Hides the values that a campaign took from the submitter's environment, wherever they turn up.

use jtfarm_model::JtregOptions;
use memchr::memmem;

use crate::environment::is_harmless_variable;
use crate::jtr::Jtr;

/// A shorter value, or one of these, would be found all over any output. It is hidden only after its name.
const LEAST_BYTES: usize = 4;
const COMMON_VALUES: [&str; 4] = ["true", "false", "none", "null"];
/// A test may print one line of a key, or indent each.
const LEAST_LINE_BYTES: usize = 6;
/// A longer line of a stream is shown in parts.
const LONGEST_LINE_BYTES: usize = 16 << 10;

#[derive(Default)]
pub struct Secrets(Vec<Secret>);

struct Secret {
    /// A value, or `NAME=value`.
    text: String,
    /// The length of the name, which stays.
    visible: usize,
}

impl Secrets {
    pub fn of(options: &JtregOptions) -> Self {
        let mut secrets = Vec::new();
        let variables = options.environment.iter().filter(|(name, _)| !is_harmless_variable(name));
        for (name, value) in variables.filter(|(_, value)| !value.is_empty()) {
            if value.len() < LEAST_BYTES || COMMON_VALUES.contains(&value.as_str()) {
                for name in [format!("{name}="), format!("{name}='")] {
                    secrets.push(Secret { visible: name.len(), text: name + value });
                }
                continue;
            }
            let lines = value.lines().map(str::trim).filter(|line| line.len() >= LEAST_LINE_BYTES);
            let as_quoted_for_a_shell = value.replace('\'', "'\\''");
            let forms = [as_quoted_for_a_shell, value.clone()].into_iter().chain(lines.map(str::to_owned));
            secrets.extend(forms.map(|text| Secret { text, visible: 0 }));
        }
        // One that is a part of another must not spoil the search for that.
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.text.len()));
        secrets.dedup_by(|a, b| a.text == b.text);
        Self(secrets)
    }

    /// The length of the longest; 0 if there are none.
    pub fn longest(&self) -> usize {
        self.0.first().map_or(0, |secret| secret.text.len())
    }

    /// Puts as many stars in each one's place, so that binary files stay readable. True if there was any.
    pub fn hide_in_bytes(&self, bytes: &mut [u8]) -> bool {
        let mut found = false;
        for Secret { text, visible } in &self.0 {
            for start in memmem::find_iter(bytes, text).collect::<Vec<_>>() {
                bytes[start + visible..start + text.len()].fill(b'*');
                found = true;
            }
        }
        found
    }

    pub fn hide(&self, text: &mut String) {
        let mut bytes = std::mem::take(text).into_bytes();
        self.hide_in_bytes(&mut bytes);
        *text = String::from_utf8(bytes).expect("only whole characters are replaced");
    }

    /// A copy without them; `None` if it has none.
    pub fn hidden_in(&self, jtr: &Jtr) -> Option<Jtr> {
        let mut copy = (!self.0.is_empty()).then(|| jtr.clone())?;
        copy.properties.values_mut().chain([&mut copy.status.reason]).for_each(|text| self.hide(text));
        for section in &mut copy.sections {
            let reason = section.status.as_mut().map(|status| &mut status.reason);
            section.streams.iter_mut().map(|(_, text)| text).chain(reason).for_each(|text| self.hide(text));
        }
        (copy != *jtr).then_some(copy)
    }

    /// The length of the longest end of `text` that may yet become a secret.
    fn undecided(&self, text: &str) -> usize {
        let start_of = |Secret { text: secret, .. }: &Secret| {
            (1..secret.len()).rev().find(|&length| text.as_bytes().ends_with(&secret.as_bytes()[..length]))
        };
        self.0.iter().filter_map(start_of).max().unwrap_or(0)
    }
}

/// A stream that comes in pieces and leaves in lines, with its secrets hidden however they were cut.
#[derive(Default)]
pub struct HiddenLines {
    text: String,
    /// This much of its start has left already. It stays because a secret may begin in it.
    taken: usize,
}

impl HiddenLines {
    /// Gives the number of bytes that are waiting.
    pub fn push(&mut self, text: &str) -> usize {
        self.text.push_str(text);
        self.text.len() - self.taken
    }

    /// The whole lines that are safe to show, or all that is left of a stream that `has_ended`.
    pub fn take(&mut self, secrets: &Secrets, has_ended: bool) -> String {
        let safe = (self.text.len() - secrets.undecided(&self.text)).max(self.taken);
        let end = match self.text[self.taken..safe].rfind('\n') {
            _ if has_ended => self.text.len(),
            Some(newline) => self.taken + newline + 1,
            None if safe - self.taken > LONGEST_LINE_BYTES => safe,
            None => return String::new(),
        };
        let mut hidden = self.text.clone();
        secrets.hide(&mut hidden);
        let lines = hidden[self.taken..end].to_owned();
        let context = (0..=end.saturating_sub(secrets.longest())).rfind(|&at| self.text.is_char_boundary(at));
        self.taken = end - self.text.drain(..context.unwrap_or(0)).as_str().len();
        lines
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_hidden_unless_they_are_known_to_be_harmless() {
        let variables = [
            ("JTREG_TOKEN", "it's é"),
            ("KEY", "first line\nsecond line"),
            ("JTREG_PIN", "7"),
            ("LANG", "C.UTF-8"),
        ];
        let environment = variables.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
        let mut text = "it's é, 'it'\\''s é', > second line, JTREG_PIN=7, 7 of 7, C.UTF-8".to_owned();
        Secrets::of(&JtregOptions { environment, ..JtregOptions::default() }).hide(&mut text);
        assert_eq!(text, "*******, '**********', > ***********, JTREG_PIN=*, 7 of 7, C.UTF-8");
    }

    #[test]
    fn a_stream_shows_no_part_of_a_secret_however_it_is_cut() {
        let environment = [("JTREG_KEY".to_owned(), "é\nab\nsecond line\nc".to_owned())].into();
        let secrets = Secrets::of(&JtregOptions { environment, ..JtregOptions::default() });
        let stream: Vec<char> = "oné\n<é\nab\nsecond line\nc>\né\nab\nlast".chars().collect();
        for size in 1..stream.len() {
            let (mut lines, mut shown) = (HiddenLines::default(), String::new());
            for piece in stream.chunks(size) {
                lines.push(&String::from_iter(piece));
                shown += &lines.take(&secrets, false);
            }
            assert_eq!(shown, format!("oné\n<{}>\né\nab\n", "*".repeat(19)));
            assert_eq!(lines.take(&secrets, true), "last");
        }
    }
}
