//! Parses `.helmignore`, and says which paths it leaves out.

use regex::RegexSet;

use crate::chart::base_name;
use crate::{Error, glob};

const MAX_RULES: usize = 1_000;

#[derive(Default)]
pub(super) struct Rules {
    rules: Vec<Rule>,
    patterns: RegexSet,
}

struct Rule {
    negated: bool,
    folders_only: bool,
    whole_path: bool,
}

impl Rules {
    pub(super) fn parse(data: &[u8]) -> Result<Self, Error> {
        // Helm reads this file as bytes, so a comment in Latin-1 must not make the chart fail to load.
        let text = gco_yaml::decode_text(data).unwrap_or_else(|_| String::from_utf8_lossy(data));
        let (mut rules, mut patterns) = (Vec::new(), Vec::new());
        for (index, line) in text.lines().map(str::trim).enumerate() {
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            let refuse = |problem| Error::Chart(format!(".helmignore: line {}: {problem}", index + 1));
            if line.contains("**") {
                return Err(refuse("** is not supported; name the folder instead"));
            }
            let pattern = line.strip_prefix('!').unwrap_or(line);
            let pattern = pattern.strip_suffix('/').unwrap_or(pattern);
            let regex = glob::path_regex(pattern.strip_prefix('/').unwrap_or(pattern));
            patterns.push(regex.ok_or_else(|| refuse("the pattern is malformed"))?);
            rules.push(Rule {
                negated: line.starts_with('!'),
                folders_only: line.ends_with('/'),
                whole_path: pattern.contains('/'),
            });
        }
        let patterns = (rules.len() <= MAX_RULES).then(|| RegexSet::new(patterns).ok()).flatten();
        let too_many =
            || Error::Limit(format!(".helmignore is past the limit of {MAX_RULES} rules of ordinary length"));
        Ok(Self { rules, patterns: patterns.ok_or_else(too_many)? })
    }

    /// Unlike git, Helm reads `!x` as "ignore everything that is not x".
    pub(super) fn ignores(&self, path: &str, is_folder: bool) -> bool {
        if path.strip_prefix("templates/.").is_some_and(|rest| !rest.is_empty() && !rest.contains('/')) {
            return true;
        }
        let (by_path, by_name) = (self.patterns.matches(path), self.patterns.matches(base_name(path)));
        self.rules.iter().enumerate().any(|(index, rule)| {
            let matches = if rule.whole_path { &by_path } else { &by_name }.matched(index);
            (matches && (is_folder || !rule.folders_only)) != rule.negated
        })
    }
}
