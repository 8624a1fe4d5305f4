//! The filters of a jtreg command line that need no JVM: keywords, problem lists and the time limit.

use std::collections::HashMap;
use std::path::Path;
use std::rc::Rc;

use jtfarm_model::{JtregOptions, NotRun, NotRunKind, OptionName, Platform};

use crate::keywords::Expression;
use crate::problem_list::ProblemList;
use crate::selection::{SelectedSuite, SelectedTest};
use crate::{Unreadable, read_text, suggestion};

const BUILT_IN_KEYWORDS: [&str; 8] =
    ["othervm", "manual", "native", "shell", "junit", "testng", "driver", "ignore"];

#[derive(Debug, thiserror::Error)]
pub enum FilterError {
    #[error("`{0}` is no keyword expression; combine keywords with !, &, | and parentheses")]
    Malformed(String),
    #[error("the suite's TEST.ROOT does not list the keyword `{keyword}`{hint}")]
    UnknownKeyword { keyword: String, hint: String },
    #[error(transparent)]
    Unreadable(#[from] Unreadable),
}

/// Problem lists by path, so that each is read once for a whole matrix.
#[derive(Default)]
pub struct ProblemLists(HashMap<String, Rc<ProblemList>>);

impl ProblemLists {
    fn get(&mut self, path: &str) -> Result<(String, Rc<ProblemList>), Unreadable> {
        if !self.0.contains_key(path) {
            self.0.insert(path.to_owned(), Rc::new(ProblemList::parse(&read_text(Path::new(path))?)));
        }
        Ok((path.rsplit('/').next().unwrap_or(path).to_owned(), self.0[path].clone()))
    }
}

pub struct Filter {
    platform: Platform,
    /// Each with the option that asked for it.
    keywords: Vec<(String, Expression)>,
    excluded: Vec<(String, Rc<ProblemList>)>,
    matched: Vec<(String, Rc<ProblemList>)>,
    time_limit: Option<u32>,
}

impl Filter {
    pub fn new(
        options: &JtregOptions,
        platform: Platform,
        suite: &SelectedSuite,
        lists: &mut ProblemLists,
    ) -> Result<Self, FilterError> {
        let mut keywords = Vec::new();
        for option in &options.other {
            let text = match (&option.name, option.value.as_deref().unwrap_or_default()) {
                (OptionName::Keywords, expression) => expression.to_owned(),
                (OptionName::Bug, number) => format!("bug{number}"),
                (OptionName::Automatic, _) => "!manual".to_owned(),
                (OptionName::Manual, _) => "manual".to_owned(),
                (OptionName::Ignore, "quiet") => "!ignore".to_owned(),
                (OptionName::NoShell, _) => "!shell".to_owned(),
                (OptionName::Shell, _) => "shell".to_owned(),
                _ => continue,
            };
            let expression = Expression::parse(&text).ok_or(FilterError::Malformed(text))?;
            let known = || BUILT_IN_KEYWORDS.into_iter().chain(suite.keys.iter().map(String::as_str));
            let is_unknown =
                |keyword: &&str| !keyword.starts_with("bug") && !known().any(|known| known == *keyword);
            if let Some(keyword) = expression.keywords().into_iter().find(is_unknown) {
                return Err(FilterError::UnknownKeyword {
                    keyword: keyword.to_owned(),
                    hint: suggestion(keyword, known()),
                });
            }
            keywords.push((option.to_string(), expression));
        }
        Ok(Self {
            platform,
            keywords,
            excluded: options
                .values(OptionName::Exclude)
                .map(|path| lists.get(path))
                .collect::<Result<_, _>>()?,
            matched: options
                .values(OptionName::Match)
                .map(|path| lists.get(path))
                .collect::<Result<_, _>>()?,
            time_limit: options
                .values(OptionName::TimeLimit)
                .find_map(|seconds| seconds.parse().ok())
                .filter(|&limit| limit > 0),
        })
    }

    /// Why jtreg would leave this test out.
    pub fn rejects(&self, selected: &SelectedTest) -> Option<NotRun> {
        let name = &selected.test.name;
        if let Some((file, entry)) =
            self.excluded.iter().find_map(|(file, list)| Some((file, list.find(name, self.platform)?)))
        {
            return Some(NotRun::new(
                NotRunKind::ProblemList,
                format!("listed in {file} {}", entry.bugs).trim_end(),
            ));
        }
        if let Some((file, _)) = self.matched.first()
            && self.matched.iter().all(|(_, list)| list.find(name, self.platform).is_none())
        {
            return Some(NotRun::new(NotRunKind::ProblemList, format!("not listed in {file}")));
        }
        if !self.keywords.is_empty() {
            let keywords = selected.description.keywords();
            if let Some((option, _)) =
                self.keywords.iter().find(|(_, expression)| !expression.accepts(&keywords))
            {
                return Some(NotRun::new(NotRunKind::Keyword, format!("left out by {option}")));
            }
        }
        let limit = self.time_limit?;
        let timeouts = || selected.description.actions.iter().filter_map(|action| action.timeout());
        let too_long = timeouts().all(|seconds| seconds > 0) && timeouts().any(|seconds| seconds > limit);
        too_long
            .then(|| NotRun::new(NotRunKind::TimeLimit, format!("its timeout is over -timelimit:{limit}")))
    }
}
