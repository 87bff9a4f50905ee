//! Rewrites a schema so that our validator reads it as Helm's does.
//!
//! Helm parses ids and references as Go URLs, compiles patterns as RE2, and lets an embedded resource have a draft of
//! its own. Ours is stricter about URLs, expects ECMAScript patterns, and takes one draft for each document. So:
//!
//! - Each id becomes `gco:` and its escaped absolute URL.
//! - A reference names an anchor, or else a document and a pointer from that document's root. With no URL, it is to
//!   the chart's own document.
//! - A resource in another draft becomes a document of its own.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};

use gco_gotemplate::{Url, translate_regex};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use rustc_hash::FxHashSet;
use serde_json::{Map, Value, json};

use super::{LOCATION, formats};

const SCHEME: &str = "gco:";
const IN_URL: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
const IN_FRAGMENT: &AsciiSet = &IN_URL.remove(b'/').remove(b'~').remove(b'$').remove(b'.');
const NEWEST_DRAFT: u16 = 2020;
/// Bounds the text that is made for ids, references and their places, which can be far longer than the schema's.
const MAX_REWRITTEN_MIB: usize = 32;

/// Schemas by their URLs. The chart's own is at [`LOCATION`].
pub(super) type Documents = BTreeMap<String, Value>;

pub(super) struct Rewritten {
    pub documents: Documents,
    /// Each `pattern` as it was written, by its translation.
    pub patterns: HashMap<String, String>,
}

pub(super) fn rewrite(mut schema: Value) -> Result<Rewritten, String> {
    let mut survey = Survey::default();
    let draft = draft_of(&schema).unwrap_or(NEWEST_DRAFT);
    survey.resources.push(Resource { url: LOCATION.into(), pointer: String::new(), draft, document: 0 });
    survey.by_url.insert(LOCATION.into(), 0);
    survey.by_pointer.insert(String::new(), 0);
    survey.visit(&schema, 0, &mut String::new())?;
    survey.visit_targets(&schema)?;
    for reference in std::mem::take(&mut survey.references) {
        if reference.is_plain
            && survey.resources.len() == 1
            && !reference.fragment.contains("/patternProperties/")
        {
            continue;
        }
        let target = survey.target(&reference);
        survey.edit(&reference.pointer, reference.keyword, target)?;
    }

    for (pointer, text) in std::mem::take(&mut survey.edits) {
        schema.pointer_mut(&pointer).into_iter().for_each(|value| *value = text.as_str().into());
    }
    // Inner ones first, while the pointers to them still hold.
    for (pointer, new_key) in survey.renamed.iter().rev() {
        let (parent, key) = pointer.rsplit_once('/').unwrap_or_default();
        if let Some(Value::Object(patterns)) = schema.pointer_mut(parent)
            && let Some(inner) = patterns.remove(&key.replace("~1", "/").replace("~0", "~"))
        {
            patterns.insert(new_key.clone(), inner);
        }
    }
    let mut documents = Documents::new();
    for (index, resource) in survey.resources.iter().enumerate().skip(1).rev() {
        if let Some(inner) =
            schema.pointer_mut(&survey.moved(&resource.pointer)).filter(|_| resource.document == index)
        {
            let url = survey.document_url(index);
            documents.insert(url.clone(), std::mem::replace(inner, json!({"$ref": url})));
        }
    }
    documents.insert(LOCATION.into(), schema);
    Ok(Rewritten { documents, patterns: survey.patterns })
}

/// The URL that the schema's author meant by one that [`rewrite`] made.
pub(super) fn original_url(url: &str) -> Cow<'_, str> {
    url.strip_prefix(SCHEME).map_or(url.into(), decode)
}

pub(super) fn decode(text: &str) -> Cow<'_, str> {
    percent_decode_str(text).decode_utf8_lossy()
}

/// The root, or a subschema with an id.
struct Resource {
    /// Absolute, and escaped as it was written.
    url: String,
    pointer: String,
    draft: u16,
    /// The resource at the root of the document that this one will be in.
    document: usize,
}

struct Reference {
    /// Of the subschema that has it.
    pointer: String,
    keyword: &'static str,
    /// It is in the root resource, and only a fragment that needs no escapes, as nearly all are.
    is_plain: bool,
    /// Absolute, and with its escapes undone, as is the fragment.
    url: String,
    fragment: String,
}

/// What has to change. Pointers are into the schema as it was written, and resources go by their index.
#[derive(Default)]
struct Survey {
    resources: Vec<Resource>,
    by_url: HashMap<String, usize>,
    by_pointer: HashMap<String, usize>,
    visited: FxHashSet<*const Value>,
    references: Vec<Reference>,
    /// New text for the strings at these pointers.
    edits: Vec<(String, String)>,
    /// New keys for the members of `patternProperties` at these pointers.
    renamed: BTreeMap<String, String>,
    patterns: HashMap<String, String>,
    bytes: usize,
}

impl Survey {
    fn spend(&mut self, bytes: usize) -> Result<(), String> {
        self.bytes += bytes;
        if self.bytes > MAX_REWRITTEN_MIB << 20 {
            return Err(format!(
                "its ids, references and patterns pass the limit of {MAX_REWRITTEN_MIB} MiB once resolved"
            ));
        }
        Ok(())
    }

    fn edit(&mut self, pointer: &str, keyword: &str, text: String) -> Result<(), String> {
        self.spend(pointer.len() + text.len())?;
        self.edits.push((format!("{pointer}/{keyword}"), text));
        Ok(())
    }

    /// Surveys the subschema at `pointer`, and those within it. It lies in the resource `within`.
    fn visit(&mut self, schema: &Value, within: usize, pointer: &mut String) -> Result<(), String> {
        let Some(keywords) = schema.as_object().filter(|_| self.visited.insert(schema)) else {
            return Ok(());
        };
        let has_id = keywords.contains_key("$id") || keywords.contains_key("id");
        let within = if has_id { self.identify(schema, within, pointer)? } else { within };
        let draft = self.resources[within].draft;
        for (keyword, inner) in keywords {
            match (keyword.as_str(), inner) {
                ("$ref", Value::String(text)) => self.refer("$ref", text, within, pointer)?,
                ("$recursiveRef", Value::String(text)) if draft >= 2019 => {
                    self.refer("$recursiveRef", text, within, pointer)?
                }
                ("$dynamicRef", Value::String(text)) if draft >= 2020 => {
                    self.refer("$dynamicRef", text, within, pointer)?
                }
                ("format", Value::String(name)) if name == "regex" => {
                    self.edit(pointer, keyword, formats::RE2.into())?
                }
                ("pattern", Value::String(pattern)) => {
                    let translated = translate(pattern, pointer)?;
                    self.patterns.insert(translated.clone(), pattern.clone());
                    self.edit(pointer, keyword, translated)?;
                }
                ("patternProperties", Value::Object(patterns)) => self.rename(patterns, pointer)?,
                _ => {}
            }
            let Some(is_map) = holds_subschemas(keyword, draft) else { continue };
            let length = pointer.len();
            push_token(pointer, keyword);
            match inner {
                Value::Object(members) if is_map => {
                    members
                        .iter()
                        .try_for_each(|(key, member)| self.visit_member(key, member, within, pointer))?;
                }
                Value::Array(items) => {
                    let mut items = items.iter().enumerate();
                    items.try_for_each(|(index, item)| {
                        self.visit_member(&index.to_string(), item, within, pointer)
                    })?;
                }
                _ => self.visit(inner, within, pointer)?,
            }
            pointer.truncate(length);
        }
        Ok(())
    }

    fn visit_member(
        &mut self,
        key: &str,
        schema: &Value,
        within: usize,
        pointer: &mut String,
    ) -> Result<(), String> {
        let length = pointer.len();
        push_token(pointer, key);
        self.visit(schema, within, pointer).map(|()| pointer.truncate(length))
    }

    /// A reference makes a subschema of whatever it points to, even under a keyword that its draft does not know.
    fn visit_targets(&mut self, root: &Value) -> Result<(), String> {
        let mut next = 0;
        while let Some(reference) = self.references.get(next) {
            next += 1;
            let Some(mut pointer) = self.pointer_of(reference) else { continue };
            self.spend(pointer.len())?;
            if let Some(target) =
                root.pointer(&pointer).filter(|target| !self.visited.contains(&std::ptr::from_ref(*target)))
            {
                self.visit(target, self.resource_at(&pointer), &mut pointer)?;
            }
        }
        Ok(())
    }

    /// Rewrites the subschema's id, and returns the resource that its keywords belong to.
    fn identify(&mut self, schema: &Value, within: usize, pointer: &str) -> Result<usize, String> {
        let outer_draft = self.resources[within].draft;
        // Before 2019, all that stands beside a `$ref` is ignored.
        let counts = |draft| draft >= 2019 || schema.get("$ref").is_none();
        let id_in = |draft| schema.get(id_keyword(draft)).and_then(Value::as_str);
        let starts_resource =
            |draft| counts(draft) && id_in(draft).is_some_and(|id| !id.is_empty() && !id.starts_with('#'));
        let draft = draft_of(schema).filter(|&draft| starts_resource(draft)).unwrap_or(outer_draft);
        let Some(id) = id_in(draft) else { return Ok(within) };
        let keyword = id_keyword(draft);
        if draft == 4 && !counts(draft) {
            return Ok(within);
        }
        let (url, fragment) = self.resolve(keyword, id, within, pointer)?;
        let fragment = utf8_percent_encode(&fragment, IN_FRAGMENT);
        if !starts_resource(draft) {
            return self.edit(pointer, keyword, format!("#{fragment}")).map(|()| within);
        }

        let (index, name) =
            (if pointer.is_empty() { 0 } else { self.resources.len() }, decode(&url).into_owned());
        self.edit(pointer, keyword, format!("{}#{fragment}", safe_url(&name)))?;
        if let Some(first) = self.by_url.insert(name, index).filter(|&first| first != index) {
            let first = &self.resources[first].pointer;
            return Err(format!(
                "#{first} and #{pointer} have the same {keyword}, {url}; change or remove one"
            ));
        }
        let document = if draft == outer_draft { self.resources[within].document } else { index };
        self.resources.truncate(index);
        self.resources.push(Resource { url, pointer: pointer.into(), draft, document });
        self.by_pointer.insert(pointer.into(), index);
        Ok(index)
    }

    fn refer(
        &mut self,
        keyword: &'static str,
        text: &str,
        within: usize,
        pointer: &str,
    ) -> Result<(), String> {
        let is_safe = |byte: u8| byte.is_ascii_alphanumeric() || b"/-_.~$".contains(&byte);
        let plain = text.strip_prefix('#').filter(|fragment| within == 0 && fragment.bytes().all(is_safe));
        let (url, fragment) = match plain {
            Some(fragment) => (LOCATION.into(), fragment.into()),
            None => self
                .resolve(keyword, text, within, pointer)
                .map(|(url, fragment)| (decode(&url).into_owned(), fragment))?,
        };
        self.spend(pointer.len() + url.len())?;
        self.references.push(Reference {
            pointer: pointer.into(),
            keyword,
            is_plain: plain.is_some(),
            url,
            fragment,
        });
        Ok(())
    }

    /// The absolute URL that `text` stands for, and its unescaped fragment.
    fn resolve(
        &self,
        keyword: &str,
        text: &str,
        within: usize,
        pointer: &str,
    ) -> Result<(String, String), String> {
        let invalid = |problem| format!("the {keyword} at #{pointer} is not a URL: {problem}");
        let Resource { url: base, draft, .. } = &self.resources[within];
        let url = Url::parse(text).map_err(invalid)?;
        if *draft > 4 && !formats::is_reference(text) {
            return Err(invalid("it has a backslash or a malformed IPv6 address"));
        }
        Ok((join(&Url::parse(base).map_err(invalid)?, &url), decode(url.fragment).into_owned()))
    }

    fn rename(&mut self, patterns: &Map<String, Value>, pointer: &str) -> Result<(), String> {
        for (index, pattern) in patterns.keys().enumerate() {
            // Two spellings of one pattern must stay two keys. So each gets its number, in a group that is skipped.
            let translated = format!("(?:{index}){{0}}{}", translate(pattern, pointer)?);
            let mut member = format!("{pointer}/patternProperties");
            push_token(&mut member, pattern);
            self.spend(member.len() + translated.len())?;
            self.renamed.insert(member, translated);
        }
        Ok(())
    }

    /// Where a reference points, unless it names an anchor or leads out of the schema.
    fn pointer_of(&self, Reference { url, fragment, .. }: &Reference) -> Option<String> {
        let resource = &self.resources[*self.by_url.get(url)?];
        (fragment.is_empty() || fragment.starts_with('/')).then(|| format!("{}{fragment}", resource.pointer))
    }

    /// The innermost resource that holds what is at `pointer`.
    fn resource_at(&self, pointer: &str) -> usize {
        let mut outwards = prefixes(pointer).take(MAX_TOKENS).collect::<Vec<_>>().into_iter().rev();
        outwards.find_map(|prefix| self.by_pointer.get(prefix).copied()).unwrap_or(0)
    }

    /// `pointer` once the members of `patternProperties` have their new keys.
    fn moved(&self, pointer: &str) -> String {
        let (mut moved, mut done) = (String::new(), 0);
        for prefix in prefixes(pointer).take(MAX_TOKENS) {
            match self.renamed.get(prefix) {
                Some(key) => push_token(&mut moved, key),
                None => moved += &prefix[done..],
            }
            done = prefix.len();
        }
        moved + &pointer[done..]
    }

    fn document_url(&self, document: usize) -> String {
        if document == 0 { LOCATION.into() } else { safe_url(&decode(&self.resources[document].url)) }
    }

    /// The reference as our validator needs it.
    fn target(&self, reference: &Reference) -> String {
        let (url, fragment) = match self.pointer_of(reference) {
            Some(pointer) => {
                let document = self.resources[self.resource_at(&pointer)].document;
                let root_length = self.moved(&self.resources[document].pointer).len();
                (self.document_url(document), self.moved(&pointer).split_off(root_length))
            }
            None if self.by_url.get(&reference.url) == Some(&0) => {
                (LOCATION.into(), reference.fragment.clone())
            }
            None => (safe_url(&reference.url), reference.fragment.clone()),
        };
        format!("{url}#{}", utf8_percent_encode(&fragment, IN_FRAGMENT))
    }
}

/// The JSON parser nests no deeper, so a pointer with more tokens leads nowhere.
const MAX_TOKENS: usize = 128;

/// `/a` and `/a/b` for the pointer `/a/b`.
fn prefixes(pointer: &str) -> impl Iterator<Item = &str> {
    let ends = pointer.match_indices('/').map(|(at, _)| at).chain([pointer.len()]);
    ends.skip(1).map(|end| &pointer[..end])
}

fn push_token(pointer: &mut String, token: &str) {
    pointer.push('/');
    match token.contains(['~', '/']) {
        true => *pointer += &token.replace('~', "~0").replace('/', "~1"),
        false => *pointer += token,
    }
}

fn translate(pattern: &str, pointer: &str) -> Result<String, String> {
    translate_regex(pattern).map_err(|problem| {
        format!("the pattern {pattern:.200} at #{pointer} is not in Go's RE2 syntax: {problem}")
    })
}

/// A URL that our validator takes as it is. The drafts' own schemas keep theirs, since it has copies of them.
fn safe_url(url: &str) -> String {
    let path = url.strip_prefix("http://json-schema.org/").or(url.strip_prefix("https://json-schema.org/"));
    match path
        .is_some_and(|path| path.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/-".contains(&byte)))
    {
        true => url.into(),
        false => format!("{SCHEME}{}", utf8_percent_encode(url, IN_URL)),
    }
}

/// Resolves `reference` against `base`, leaving out the fragment. As in Helm, whatever is relative to an opaque URL
/// such as a URN is that URL itself.
fn join(base: &Url<'_>, reference: &Url<'_>) -> String {
    let is_whole = !reference.scheme.is_empty() || !reference.host.is_empty();
    let Url { opaque, host, .. } = if is_whole { reference } else { base };
    let scheme = if reference.scheme.is_empty() { &base.scheme } else { &reference.scheme };
    let is_same = !is_whole && reference.path.is_empty();
    let query = if is_same && reference.query.is_empty() { base.query } else { reference.query };
    let mark = if query.is_empty() { "" } else { "?" };
    if !opaque.is_empty() {
        return format!("{scheme}:{opaque}{mark}{query}");
    }
    let path = match reference.path {
        _ if is_same => base.path.to_owned(),
        path if is_whole || path.starts_with('/') => path.to_owned(),
        path => format!("{}/{path}", base.path.rsplit_once('/').unwrap_or_default().0),
    };
    let mut segments = Vec::new();
    for segment in path.split('/').skip(1) {
        match segment {
            "." => {}
            ".." => segments.truncate(segments.len().saturating_sub(1)),
            _ => segments.push(segment),
        }
    }
    let path: String = segments.into_iter().flat_map(|segment| ["/", segment]).collect();
    format!("{scheme}://{host}{path}{mark}{query}")
}

fn draft_of(schema: &Value) -> Option<u16> {
    let url = schema.get("$schema")?.as_str()?;
    let url = url.strip_prefix("http://").or(url.strip_prefix("https://"))?;
    match url.strip_suffix('#').unwrap_or(url).strip_prefix("json-schema.org/")? {
        "draft-04/schema" => Some(4),
        "draft-06/schema" => Some(6),
        "draft-07/schema" => Some(7),
        "draft/2019-09/schema" => Some(2019),
        "draft/2020-12/schema" | "schema" => Some(NEWEST_DRAFT),
        _ => None,
    }
}

fn id_keyword(draft: u16) -> &'static str {
    if draft == 4 { "id" } else { "$id" }
}

/// `None` if `keyword` holds no subschema in this draft; otherwise whether it holds a map of them.
fn holds_subschemas(keyword: &str, draft: u16) -> Option<bool> {
    let (since, is_map) = match keyword {
        "properties" | "patternProperties" | "definitions" | "dependencies" => (4, true),
        "not" | "allOf" | "anyOf" | "oneOf" | "additionalProperties" | "items" | "additionalItems" => {
            (4, false)
        }
        "propertyNames" | "contains" => (6, false),
        "if" | "then" | "else" => (7, false),
        "$defs" | "dependentSchemas" => (2019, true),
        "unevaluatedProperties" | "unevaluatedItems" | "contentSchema" => (2019, false),
        "prefixItems" => (2020, false),
        _ => return None,
    };
    (draft >= since).then_some(is_map)
}
