//! Reads a command line that was written for Helm, and that clap does not take as it stands.

use std::ffi::OsString;

use anyhow::{Context, Result, bail};
use clap::{Arg, Command};

use super::left_out;

/// Whether clap might accept these arguments with a meaning that Helm does not give them: `list -rq` names no region.
pub fn is_ambiguous(arguments: &[OsString]) -> bool {
    arguments.iter().any(|word| word == "list" || word == "ls") && arguments.iter().any(|word| word == "helm")
}

/// The same command in clap's spelling. `--switch=true` loses its value, `--switch=false` goes, and so do Helm's flags
/// that gco does not need. A command or flag that gco leaves out is an error that says what to use instead.
pub fn respell(arguments: Vec<OsString>, mut root: Command) -> Result<Vec<OsString>> {
    // What is not text is left for clap to judge.
    let Some(words) = arguments.iter().map(|word| word.to_str()).collect::<Option<Vec<_>>>() else {
        return Ok(arguments);
    };
    root.build();
    let mut line = Line { command: &root, path: Vec::new(), rest: &words, kept: Vec::new() };
    line.keep_next();
    while let Some(word) = line.take() {
        if word == "--" {
            line.kept.extend([word].iter().chain(line.rest).map(ToString::to_string));
            break;
        } else if let Some(flag) = word.strip_prefix("--") {
            line.long(word, flag)?;
        } else if word.len() > 1 && word.starts_with('-') {
            line.shorts(word)?;
        } else {
            line.positional(word)?;
        }
    }
    Ok(if line.helm_path().is_some() {
        line.kept.into_iter().map(OsString::from).collect()
    } else {
        arguments
    })
}

struct Line<'a> {
    /// The innermost command so far, and the names that lead to it.
    command: &'a Command,
    path: Vec<&'a str>,
    rest: &'a [&'a str],
    kept: Vec<String>,
}

impl<'a> Line<'a> {
    fn take(&mut self) -> Option<&'a str> {
        self.rest.split_off_first().copied()
    }

    fn keep_next(&mut self) {
        let next = self.take();
        self.kept.extend(next.map(String::from));
    }

    /// The command within `gco helm`, such as `repo add`; `None` outside it.
    fn helm_path(&self) -> Option<String> {
        self.path.strip_prefix(&["helm"]).map(|path| path.join(" "))
    }

    fn positional(&mut self, word: &str) -> Result<()> {
        if let Some(inner) = self.command.find_subcommand(word) {
            self.command = inner;
            self.path.push(inner.get_name());
        } else if let Some(path) = self.helm_path().filter(|_| self.command.has_subcommands()) {
            left_out::check_command(format!("{path} {word}").trim_start())?;
        }
        self.kept.push(word.into());
        Ok(())
    }

    fn long(&mut self, word: &str, flag: &str) -> Result<()> {
        let (name, value) = flag.split_once('=').map_or((flag, None), |(name, value)| (name, Some(value)));
        let is_named = |argument: &&Arg| {
            argument.get_long() == Some(name)
                || argument.get_all_aliases().is_some_and(|all| all.contains(&name))
        };
        let Some(argument) = self.command.get_arguments().find(is_named) else {
            return self.unknown(word, &format!("--{name}"), value);
        };
        match (argument.get_action().takes_values(), value) {
            (false, Some(value)) => {
                let switch = format!("--{name}");
                self.kept.retain(|earlier| *earlier != switch);
                let is_on = boolean(value).with_context(|| format!("{switch} takes only true or false"))?;
                self.kept.extend(is_on.then_some(switch));
            }
            // Joined, so that a value may start with a hyphen.
            (true, None) if !argument.is_require_equals_set() && !self.rest.is_empty() => {
                let value = self.take().unwrap_or_default();
                self.kept.push(format!("{word}={value}"));
            }
            _ => self.kept.push(word.into()),
        }
        Ok(())
    }

    fn shorts(&mut self, word: &str) -> Result<()> {
        for (at, letter) in word.char_indices().skip(1) {
            let (flag, after) = (format!("-{letter}"), &word[at + letter.len_utf8()..]);
            match self.command.get_arguments().find(|argument| argument.get_short() == Some(letter)) {
                Some(_) if letter == 'r' && self.means_reverse(after) => self.kept.push("--reverse".into()),
                Some(argument) if argument.get_action().takes_values() => {
                    self.kept.push(format!("{flag}{after}"));
                    if after.is_empty() {
                        self.keep_next();
                    }
                    break;
                }
                Some(_) => self.kept.push(flag),
                None => self.unknown(&flag, &flag, None)?,
            }
        }
        Ok(())
    }

    /// In `list`, `-r` is Helm's `--reverse`, unless a region follows it.
    fn means_reverse(&self, after: &str) -> bool {
        let has_region = match after {
            "" => self.rest.first().is_some_and(|next| !next.starts_with('-')),
            attached => attached.contains(['-', '=']),
        };
        self.path == ["helm", "list"] && !has_region
    }

    fn unknown(&mut self, word: &str, flag: &str, value: Option<&str>) -> Result<()> {
        let Some(entry) = self.helm_path().and_then(|path| left_out::flag(&path, flag)) else {
            // Clap reports it, with its nearest match.
            self.kept.push(word.into());
            return Ok(());
        };
        let value = if entry.takes_value && value.is_none() { self.take() } else { value };
        match value {
            None if entry.takes_value => bail!("{flag} needs a value"),
            Some(value) if !entry.takes_value && boolean(value) == Some(false) => Ok(()),
            _ => entry.answer.give(flag, value),
        }
    }
}

/// As Go's `strconv.ParseBool`.
fn boolean(text: &str) -> Option<bool> {
    match text {
        "1" | "t" | "T" | "true" | "TRUE" | "True" => Some(true),
        "0" | "f" | "F" | "false" | "FALSE" | "False" => Some(false),
        _ => None,
    }
}
