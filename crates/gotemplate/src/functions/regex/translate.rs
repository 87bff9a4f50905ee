//! Rewrites Go's RE2 syntax for the `regex` crate, refusing what Go refuses.
//!
//! The two differ in what `\w`, `\d`, `\s` and `\b` match, in `\Q..\E` and octal escapes, and in which
//! punctuation is special. So every literal that is not a letter or a digit is written as a code point.

type Problem = &'static str;

const MAX_REPEAT: usize = 1000;
const INVALID_ESCAPE: Problem = "invalid escape sequence";
const INVALID_RANGE: Problem = "invalid character class range";
const POSIX_CLASSES: [&str; 14] = [
    "alnum", "alpha", "ascii", "blank", "cntrl", "digit", "graph", "lower", "print", "punct", "space",
    "upper", "word", "xdigit",
];

pub(super) struct Translation {
    pub syntax: String,
    pub names: Vec<String>,
    /// Roughly the size of the compiled pattern.
    pub weight: usize,
}

/// The size of an atom or a group.
#[derive(Clone, Copy, Default)]
struct Size {
    weight: usize,
    /// The largest product of nested repeat counts.
    repeats: usize,
}

#[derive(Default)]
struct Translator<'a> {
    rest: &'a str,
    out: String,
    /// Flags such as `(?i)` that are not written yet. In Go, a repetition after them applies to the atom
    /// before them, so it has to be written first.
    flags: String,
    names: Vec<String>,
    group: Size,
    enclosing: Vec<Size>,
    /// What a repetition here would apply to.
    atom: Option<Size>,
}

pub(super) fn translate(pattern: &str) -> Result<Translation, Problem> {
    let mut translator = Translator { rest: pattern, ..Translator::default() };
    while let Some(rune) = translator.next() {
        translator.item(rune)?;
    }
    translator.emit("");
    if !translator.enclosing.is_empty() {
        return Err("missing closing )");
    }
    Ok(Translation { syntax: translator.out, names: translator.names, weight: translator.group.weight })
}

/// Reads `n}`, `n,}` or `n,m}`. After anything else, `{` is a literal.
fn counted(text: &str) -> Option<(usize, Option<usize>, &str)> {
    let number = |digits: &str| {
        let plain =
            !digits.is_empty() && (digits == "0" || !digits.starts_with('0')) && !digits.contains(',');
        plain.then(|| digits.parse().unwrap_or(usize::MAX))
    };
    let (counts, rest) = text.split_at(text.find(|rune: char| !rune.is_ascii_digit() && rune != ',')?);
    let rest = rest.strip_prefix('}')?;
    match counts.split_once(',').unwrap_or((counts, counts)) {
        (min, "") => Some((number(min)?, None, rest)),
        (min, max) => Some((number(min)?, Some(number(max)?), rest)),
    }
}

impl Translator<'_> {
    fn next(&mut self) -> Option<char> {
        self.rest.chars().next().inspect(|rune| self.rest = &self.rest[rune.len_utf8()..])
    }

    fn accept(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).inspect(|rest| self.rest = rest).is_some()
    }

    fn item(&mut self, rune: char) -> Result<(), Problem> {
        match rune {
            '(' => self.open()?,
            ')' => {
                let inner = std::mem::replace(&mut self.group, self.enclosing.pop().ok_or("unexpected )")?);
                self.emit(")");
                self.add(Size { weight: inner.weight + 1, ..inner });
            }
            '|' => {
                self.emit("|");
                self.atom = None;
            }
            '*' | '+' | '?' => self.repeat(&rune.to_string(), 1)?,
            '{' if let Some((min, max, rest)) = counted(self.rest) => {
                self.rest = rest;
                if max.is_some_and(|max| max < min) {
                    return Err("invalid repeat count");
                }
                let upper = max.map(|max| max.to_string()).unwrap_or_default();
                self.repeat(&format!("{{{min},{upper}}}"), max.unwrap_or(min))?;
            }
            '^' | '$' | '.' => self.simple(&rune.to_string(), 2),
            '[' => self.class()?,
            '\\' => self.escape()?,
            _ => self.simple(&literal(rune), 1),
        }
        Ok(())
    }

    fn emit(&mut self, syntax: &str) {
        self.out += &std::mem::take(&mut self.flags);
        self.out += syntax;
    }

    fn add(&mut self, atom: Size) {
        self.group.weight += atom.weight;
        self.group.repeats = self.group.repeats.max(atom.repeats);
        self.atom = Some(atom);
    }

    fn simple(&mut self, syntax: &str, weight: usize) {
        self.emit(syntax);
        self.add(Size { weight, repeats: 1 });
    }

    fn repeat(&mut self, operator: &str, count: usize) -> Result<(), Problem> {
        let atom = self.atom.ok_or("invalid or nested repetition operator")?;
        let repeats = atom.repeats.max(1).saturating_mul(count);
        if repeats > MAX_REPEAT {
            return Err("invalid repeat count");
        }
        self.out += operator;
        if self.accept("?") {
            self.out.push('?');
        }
        self.add(Size { weight: atom.weight * count.saturating_sub(1), repeats });
        self.atom = None;
        Ok(())
    }

    fn open(&mut self) -> Result<(), Problem> {
        if self.accept("?P<") || self.accept("?<") {
            let is_name =
                |name: &str| !name.is_empty() && name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_');
            let (name, rest) =
                self.rest.split_once('>').filter(|(name, _)| is_name(name)).ok_or("invalid named capture")?;
            self.names.push(name.to_owned());
            self.emit("(");
            self.rest = rest;
        } else if self.accept("?") {
            let end = self.rest.find(|flag| !"imsU-".contains(flag)).unwrap_or(self.rest.len());
            let (flags, rest) = self.rest.split_at(end);
            self.rest = rest;
            match self.next() {
                Some(':') => self.emit(&format!("(?{flags}:")),
                Some(')') if flags.is_empty() => return Ok(()),
                Some(')') => {
                    self.flags += &format!("(?{flags})");
                    return Ok(());
                }
                _ => return Err("invalid or unsupported Perl syntax"),
            }
        } else {
            self.names.push(String::new());
            self.emit("(");
        }
        self.atom = None;
        self.enclosing.push(std::mem::take(&mut self.group));
        Ok(())
    }

    fn escape(&mut self) -> Result<(), Problem> {
        let assertions = [("A", r"\A"), ("z", r"\z"), ("b", r"(?-u:\b)"), ("B", r"(?-u:\B)")];
        if let Some((_, syntax)) = assertions.iter().find(|(letter, _)| self.accept(letter)) {
            self.simple(syntax, 1);
        } else if self.accept("Q") {
            let (quoted, rest) = self.rest.split_once(r"\E").unwrap_or((self.rest, ""));
            self.rest = rest;
            quoted.chars().for_each(|rune| self.simple(&literal(rune), 1));
        } else if let Some((class, weight)) = self.class_escape()? {
            self.simple(&class, weight);
        } else {
            let rune = self.character_escape()?;
            self.simple(&literal(rune), 1);
        }
        Ok(())
    }

    /// After a backslash: a class such as `d` or `p{Greek}`, with its weight.
    fn class_escape(&mut self) -> Result<Option<(String, usize)>, Problem> {
        let Some(letter) = self.rest.chars().next().filter(|letter| "dDsSwWpP".contains(*letter)) else {
            return Ok(None);
        };
        self.next();
        let mut negated = letter.is_ascii_uppercase();
        let (members, weight) = match letter.to_ascii_lowercase() {
            'd' => ("0-9".to_owned(), 2),
            's' => (r"\t\n\f\r\x20".to_owned(), 2),
            'w' => ("0-9A-Za-z_".to_owned(), 2),
            _ => {
                let name;
                (name, self.rest) = match self.rest.strip_prefix('{') {
                    Some(braced) => braced.split_once('}'),
                    None => self.rest.split_at_checked(1),
                }
                .ok_or(INVALID_RANGE)?;
                negated ^= name.starts_with('^');
                let name = name.strip_prefix('^').unwrap_or(name);
                if !name.bytes().all(|byte| byte.is_ascii_alphabetic() || b"_- ".contains(&byte)) {
                    return Err(INVALID_RANGE);
                }
                (format!(r"\p{{{name}}}"), 300)
            }
        };
        Ok(Some((format!("[{}{members}]", if negated { "^" } else { "" }), weight)))
    }

    /// After a backslash: one character.
    fn character_escape(&mut self) -> Result<char, Problem> {
        let octal = self.rest.bytes().take(3).take_while(|byte| (b'0'..=b'7').contains(byte)).count();
        // A lone digit other than zero would be a back reference.
        let (radix, split) = if octal > 1 || self.rest.starts_with('0') {
            (8, self.rest.split_at_checked(octal))
        } else if self.accept("x{") {
            (16, self.rest.split_once('}'))
        } else if self.accept("x") {
            (16, self.rest.split_at_checked(2))
        } else {
            let rune = self.next().ok_or("trailing backslash at end of expression")?;
            let control = "afnrtv".find(rune).map(|index| char::from(b"\x07\x0c\n\r\t\x0b"[index]));
            let punctuation = rune.is_ascii() && !rune.is_ascii_alphanumeric();
            return control.or(punctuation.then_some(rune)).ok_or(INVALID_ESCAPE);
        };
        let (digits, rest) = split.filter(|(digits, _)| !digits.starts_with('+')).ok_or(INVALID_ESCAPE)?;
        self.rest = rest;
        u32::from_str_radix(digits, radix).ok().and_then(char::from_u32).ok_or(INVALID_ESCAPE)
    }

    fn class(&mut self) -> Result<(), Problem> {
        let mut class = if self.accept("^") { "[^" } else { "[" }.to_owned();
        let mut weight = 0;
        // A `]` that comes first is a member.
        while weight == 0 || !self.accept("]") {
            let (member, member_weight) = self.class_member()?;
            class += &member;
            weight += member_weight;
        }
        self.simple(&(class + "]"), weight);
        Ok(())
    }

    fn class_member(&mut self) -> Result<(String, usize), Problem> {
        if let Some((name, rest)) = self.rest.strip_prefix("[:").and_then(|rest| rest.split_once(":]")) {
            self.rest = rest;
            let known = POSIX_CLASSES.contains(&name.strip_prefix('^').unwrap_or(name));
            return known.then(|| (format!("[:{name}:]"), 2)).ok_or(INVALID_RANGE);
        }
        let start = self.rest;
        if self.accept("\\")
            && let Some(class) = self.class_escape()?
        {
            return Ok(class);
        }
        self.rest = start;
        let low = self.class_character()?;
        let is_range = !self.rest.starts_with("-]") && self.accept("-");
        let high = if is_range { self.class_character()? } else { low };
        (low <= high).then(|| (format!("{}-{}", literal(low), literal(high)), 1)).ok_or(INVALID_RANGE)
    }

    fn class_character(&mut self) -> Result<char, Problem> {
        match self.next().ok_or("missing closing ]")? {
            '\\' => self.character_escape(),
            rune => Ok(rune),
        }
    }
}

fn literal(rune: char) -> String {
    if rune.is_ascii_alphanumeric() { rune.to_string() } else { format!(r"\x{{{:x}}}", u32::from(rune)) }
}
