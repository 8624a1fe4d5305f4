//! Finds a line again after its file has been edited.

use itertools::Itertools;
use jtfarm_model::LineText;

/// A changed line is looked for only this near to where it was.
const FARTHEST_MOVE: u32 = 50;

/// The lines of a file that are not empty, with their numbers, ascending.
pub struct LineTexts(Vec<(u32, LineText)>);

impl LineTexts {
    pub fn new<'a>(lines: impl Iterator<Item = (u32, &'a str)>) -> Self {
        let mut previous = "";
        let lines = lines.filter(|(_, text)| !text.trim().is_empty());
        Self(
            lines
                .map(|(number, text)| (number, LineText::of(text, std::mem::replace(&mut previous, text))))
                .collect(),
        )
    }

    pub fn of(&self, line: u32) -> Option<LineText> {
        self.0.binary_search_by_key(&line, |it| it.0).ok().map(|index| self.0[index].1)
    }

    /// Of the lines with this text, the nearest to where it was, and rather one that still follows the same line.
    /// If there is none, it is what follows that line now, unless another line could be meant as well.
    pub fn find(&self, text: LineText, old_line: u32) -> Option<u32> {
        let distance = |line: u32| old_line.abs_diff(line);
        let alike = self.0.iter().filter(|(_, it)| it.own == text.own);
        if let Some((line, _)) =
            alike.min_by_key(|(line, it)| (it.previous != text.previous, distance(*line)))
        {
            return Some(*line);
        }
        let successors = self.0.iter().filter(|(_, it)| it.previous == text.previous).map(|it| it.0);
        let mut nearest = successors.sorted_by_key(|&line| distance(line));
        let (line, rival) = (nearest.next()?, nearest.next());
        let is_clear = rival.is_none_or(|rival| distance(rival) > 3 * distance(line) + 3);
        (is_clear && distance(line) <= FARTHEST_MOVE).then_some(line)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Where the fourth of these lines is in another text.
    fn check(new: &str) -> Option<u32> {
        let texts = |text: &'_ str| LineTexts::new((1..).zip(text.lines()));
        texts(new).find(texts("a();\nx();\nb();\nx();\n").of(4).unwrap(), 4)
    }

    #[test]
    fn a_line_is_found_after_it_has_moved_past_its_twin() {
        assert_eq!(check("new();\nnew();\na();\nx();\n  b();\n\n  x( );\n"), Some(7));
    }

    #[test]
    fn a_changed_line_is_found_only_if_its_place_is_clear() {
        assert_eq!(check("new();\na();\ny();\nb();\ny();\n"), Some(5));
        assert_eq!(check("a();\nb();\ny();\nb();\ny();\n"), None);
        assert_eq!(check("a();\ny();\n"), None);
    }
}
