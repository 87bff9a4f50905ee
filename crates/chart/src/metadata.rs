//! `Chart.yaml` and `Chart.lock`. They serialise as in Helm's release record.

use std::collections::{BTreeMap, HashSet};
use std::ops::Not;

use gco_yaml::Node;
use serde::Serialize;
use serde_json::Value;

use crate::fields::Fields;
use crate::semver::Version;
use crate::values::into_floats;

/// `Chart.yaml`, as Helm's `chart.Metadata`. A key that the file leaves out is empty here.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Metadata {
    /// The chart's name. Never empty, and never a path.
    pub name: String,
    /// The URL of the project's home page.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub home: String,
    /// URLs of the project's source code.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<String>,
    /// The chart's own version, as written. It always parses as a [`Version`].
    pub version: String,
    /// A one-sentence description.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub description: String,
    /// Words for repository search.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub keywords: Vec<String>,
    /// Who maintains the chart.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub maintainers: Vec<Maintainer>,
    /// The URL of an icon.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub icon: String,
    /// The chart format: `v1`, which is the default, or `v2`.
    pub api_version: String,
    /// Only shown to templates. [`Dependency::condition`] is what enables a subchart.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub condition: String,
    /// Only shown to templates. [`Dependency::tags`] is what enables a subchart.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub tags: String,
    /// The version of the packaged application, which need not be semver.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub app_version: String,
    /// Rendering a deprecated chart gives a warning.
    #[serde(skip_serializing_if = "Not::not")]
    pub deprecated: bool,
    /// Free-form keys, which templates see as `.Chart.Annotations`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
    /// The range of Kubernetes versions that the chart accepts; empty for any.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub kube_version: String,
    /// The declared subcharts. `None` differs from an empty list: Helm evaluates the conditions of deeper
    /// subcharts only when the key is present.
    #[serde(skip_serializing_if = "has_none")]
    pub dependencies: Option<Vec<Dependency>>,
    /// The `type` key: `application`, `library`, or empty, which means `application`.
    #[serde(rename = "type", skip_serializing_if = "String::is_empty")]
    pub kind: String,
}

/// An entry of `maintainers` in `Chart.yaml`. Any field may be empty.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Maintainer {
    /// A person's or an organisation's name.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// An email address, which is not checked.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub email: String,
    /// A web address, which is not checked.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub url: String,
}

/// An entry of `dependencies` in `Chart.yaml` or `Chart.lock`.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct Dependency {
    /// The `name` in the subchart's own `Chart.yaml`.
    pub name: String,
    /// The range that the subchart's version must be in for this entry to apply to it.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub version: String,
    /// Where `helm dependency build` gets the subchart. This crate downloads nothing.
    pub repository: String,
    /// Comma-separated values paths. The first that holds a boolean enables or disables the subchart.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub condition: String,
    /// Keys under `tags` in the values, which enable or disable the subchart if no condition does.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
    /// Set on enabled subcharts in `.Chart` and the release record. As in Helm, writing it in the file has no
    /// effect on the render.
    #[serde(skip_serializing_if = "Not::not")]
    pub enabled: bool,
    /// Subchart values to copy to the parent: each a key under `exports`, or a map of `child` and `parent`
    /// paths.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub import_values: Vec<Value>,
    /// Another name for the subchart, in values and paths; empty for none.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub alias: String,
}

/// `Chart.lock`, which `helm dependency update` writes.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Lock {
    /// When the file was written, in RFC 3339. Go's zero time if the key is missing.
    pub generated: String,
    /// Helm's hash of the dependencies, which [`Lock::matches`] checks.
    pub digest: String,
    /// The dependencies with their exact versions; `None` if the key is missing.
    pub dependencies: Option<Vec<Dependency>>,
}

fn has_none(dependencies: &Option<Vec<Dependency>>) -> bool {
    dependencies.as_ref().is_none_or(Vec::is_empty)
}

impl Metadata {
    /// Reads `Chart.yaml`, or lays `requirements.yaml` over it.
    pub(crate) fn update(&mut self, root: Node<'_>) -> Result<(), String> {
        let fields = Fields::of(root, "the file")?;
        let texts = [
            ("name", &mut self.name),
            ("home", &mut self.home),
            ("version", &mut self.version),
            ("description", &mut self.description),
            ("icon", &mut self.icon),
            ("apiVersion", &mut self.api_version),
            ("condition", &mut self.condition),
            ("tags", &mut self.tags),
            ("appVersion", &mut self.app_version),
            ("kubeVersion", &mut self.kube_version),
            ("type", &mut self.kind),
        ];
        for (name, field) in texts.into_iter().filter(|(name, _)| fields.get(name).is_some()) {
            *field = printable(fields.text(name)?);
        }
        for (name, field) in [("sources", &mut self.sources), ("keywords", &mut self.keywords)] {
            if fields.get(name).is_some() {
                *field = fields.texts(name)?.into_iter().map(printable).collect();
            }
        }
        if let Some(maintainers) = fields.list("maintainers", Maintainer::read)? {
            self.maintainers = maintainers;
        }
        if let Some(dependencies) = fields.list("dependencies", Dependency::read)? {
            self.dependencies = Some(dependencies);
        }
        self.deprecated |= fields.flag("deprecated")?;
        self.annotations.extend(fields.text_map("annotations")?.unwrap_or_default());
        if self.api_version.is_empty() {
            self.api_version = "v1".into();
        }
        Ok(())
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        let Self { name, version, kind, .. } = self;
        if name.is_empty() {
            return Err("name is required".into());
        }
        if name.contains('/') || name == "." || name == ".." {
            return Err(format!("name {name:?} must not be a path"));
        }
        if version.is_empty() {
            return Err("version is required".into());
        }
        if Version::parse(version).is_err() {
            return Err(format!("version {version:?} is not a semantic version, such as 1.2.3"));
        }
        if !matches!(kind.as_str(), "" | "application" | "library") {
            return Err(format!("type {kind:?} must be application or library"));
        }
        let mut names = HashSet::new();
        for dependency in self.dependencies.iter().flatten() {
            let Dependency { name, alias, .. } = dependency;
            if !alias.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte)) {
                return Err(format!(
                    "the alias of dependency {name:?} may hold only letters, digits, _ and -"
                ));
            }
            if !names.insert(dependency.used_name()) {
                return Err(format!(
                    "more than one dependency has the name or alias {:?}",
                    dependency.used_name()
                ));
            }
        }
        Ok(())
    }

    pub(crate) fn is_library(&self) -> bool {
        self.kind == "library"
    }
}

impl Maintainer {
    fn read(node: Node<'_>) -> Result<Self, String> {
        let fields = entry(node, "maintainers")?;
        let text = |name| fields.text(name).map(printable);
        Ok(Self { name: text("name")?, email: text("email")?, url: text("url")? })
    }
}

impl Dependency {
    fn read(node: Node<'_>) -> Result<Self, String> {
        let fields = entry(node, "dependencies")?;
        let text = |name| fields.text(name).map(printable);
        let import = |node: Node<'_>| node.to_json().map(into_floats).map_err(|error| error.to_string());
        Ok(Self {
            name: text("name")?,
            version: text("version")?,
            repository: text("repository")?,
            condition: text("condition")?,
            tags: fields.texts("tags")?.into_iter().map(printable).collect(),
            enabled: fields.flag("enabled")?,
            import_values: fields.list("import-values", import)?.unwrap_or_default(),
            alias: fields.text("alias")?,
        })
    }

    /// The name that the subchart goes by in values and paths.
    pub(crate) fn used_name(&self) -> &str {
        if self.alias.is_empty() { &self.name } else { &self.alias }
    }
}

impl Lock {
    pub(crate) fn read(root: Node<'_>) -> Result<Option<Self>, String> {
        if root.is_null() {
            return Ok(None);
        }
        let fields = Fields::of(root, "the file")?;
        let generated = match fields.get("generated") {
            Some(_) => fields.text("generated")?,
            None => "0001-01-01T00:00:00Z".into(),
        };
        // This goes into the release record, where Helm parses it as RFC 3339. Any other text would make the
        // record unreadable to Helm.
        if generated.as_bytes().get(10) != Some(&b'T') || generated.parse::<jiff::Timestamp>().is_err() {
            return Err("generated must be a time, such as 2006-01-02T15:04:05Z".into());
        }
        let dependencies = fields.list("dependencies", Dependency::read)?;
        Ok(Some(Self { generated, digest: fields.text("digest")?, dependencies }))
    }
}

fn entry<'a>(node: Node<'a>, list: &str) -> Result<Fields<'a>, String> {
    if node.is_null() {
        return Err(format!("line {}: {list} must not have an empty entry", node.line()));
    }
    Fields::of(node, &format!("each entry of {list}"))
}

/// Helm turns white space into spaces, and drops control, format and private-use characters.
fn printable(text: String) -> String {
    let is_hidden = |c: char| {
        c.is_control()
            || matches!(c, '\u{AD}' | '\u{200B}'..='\u{200F}' | '\u{202A}'..='\u{202E}' | '\u{2060}'..='\u{206F}')
            || matches!(c, '\u{E000}'..='\u{F8FF}' | '\u{FEFF}' | '\u{E0000}'..='\u{E00FF}' | '\u{F0000}'..)
    };
    text.chars().map(|c| if c.is_whitespace() { ' ' } else { c }).filter(|&c| !is_hidden(c)).collect()
}
