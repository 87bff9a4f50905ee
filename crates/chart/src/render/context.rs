//! What a template sees as `.`, with Go's types, since templates can print and test them.

use std::collections::{BTreeMap, HashMap};

use gco_gotemplate::{
    CollectionType, Element, Field, Function, List, Map, Object, Param, STRING_MAP, Struct, VALUES, Value,
};

use super::{RenderOptions, files};
use crate::chart::base_name;
use crate::dependencies::Instance;
use crate::limits::{self, Budget};
use crate::table::{self, Item, Table};
use crate::{Capabilities, Dependency, Error, Maintainer, Metadata};

pub(super) struct Renderable<'a> {
    pub(super) text: &'a [u8],
    /// Shared by the templates of one chart, so each sees what earlier ones `set`.
    pub(super) dot: Map,
    pub(super) base_path: Value,
}

/// Every template of the chart and its enabled subcharts, by path.
pub(super) fn sources<'a>(
    root: &Instance<'a>,
    values: &Table<'_>,
    options: &RenderOptions,
    memory: &mut Budget,
) -> Result<BTreeMap<String, Renderable<'a>>, Error> {
    let release = Map::from_iter([
        ("Name", options.name.as_str().into()),
        ("Namespace", options.namespace.as_str().into()),
        ("IsUpgrade", options.is_upgrade.into()),
        ("IsInstall", (!options.is_upgrade).into()),
        ("Revision", Value::int(options.revision.into())),
        ("Service", "Helm".into()),
    ]);
    let values = convert(values, &mut HashMap::new(), memory, 0)?;
    let mut builder = Builder {
        release,
        capabilities: capabilities(&options.capabilities),
        sources: BTreeMap::new(),
        template_bytes: Budget::TEMPLATE_BYTES,
        memory,
    };
    builder.add(root, root.name, values)?;
    Ok(builder.sources)
}

/// Converts merged values to template values. A map that is reachable by two paths stays one map, so that
/// `set` through one path shows through the other, as in Helm.
fn convert(
    table: &Table<'_>,
    shared: &mut HashMap<usize, Map>,
    memory: &mut Budget,
    depth: usize,
) -> Result<Map, Error> {
    let address = table.shared_address();
    if let Some(map) = address.and_then(|address| shared.get(&address)) {
        return Ok(map.clone());
    }
    let entries = table.entries();
    table::charge(entries.len(), memory, depth)?;
    let entries = entries.iter().map(|(key, item)| {
        memory.spend(key.len())?;
        let value = match item {
            Item::Table(inner) => convert(inner, shared, memory, depth + 1)?.into(),
            Item::Leaf(leaf) => memory.spend(limits::memory_size(leaf)).map(|()| Value::from_json(leaf))?,
        };
        Ok((*key, value))
    });
    let map: Map = entries.collect::<Result<_, Error>>()?;
    shared.extend(address.map(|address| (address, map.clone())));
    Ok(map)
}

struct Builder<'a, 'm> {
    release: Map,
    capabilities: Value,
    sources: BTreeMap<String, Renderable<'a>>,
    template_bytes: Budget,
    memory: &'m mut Budget,
}

impl<'a> Builder<'a, '_> {
    fn add(&mut self, instance: &Instance<'a>, path: &str, values: Map) -> Result<Map, Error> {
        let chart = instance.chart;
        self.memory.spend(chart.files.iter().map(|file| 256 + file.name.len() + file.data.len()).sum())?;
        self.memory.spend(chart.metadata_size)?;
        let subcharts = Map::new();
        for child in &instance.children {
            // Helm treats the name as a dotted path, so a subchart with a dot in its name finds no values.
            let own =
                child.name.split('.').try_fold(values.clone(), |map, key| map.get(key)?.as_map().cloned());
            let dot = self.add(child, &format!("{path}/charts/{}", child.name), own.unwrap_or_default())?;
            subcharts.insert(child.name, dot);
        }
        let dot = Map::from_iter([
            ("Chart", metadata(instance.metadata(), !path.contains('/')).into()),
            ("Files", files::of(&chart.files)),
            ("Release", self.release.clone().into()),
            ("Capabilities", self.capabilities.clone()),
            ("Values", values.with_type(&VALUES).into()),
            ("Subcharts", subcharts.into()),
        ]);
        let base_path = Value::from(format!("{path}/templates"));
        for file in &chart.templates {
            if !chart.metadata.is_library() || base_name(&file.name).starts_with('_') {
                self.template_bytes.spend(512 + path.len() + file.name.len() + file.data.len())?;
                let source = Renderable { text: &file.data, dot: dot.clone(), base_path: base_path.clone() };
                self.sources.insert(format!("{path}/{}", file.name), source);
            }
        }
        Ok(dot)
    }
}

fn list<T>(items: Vec<T>, convert: impl Fn(T) -> Value) -> Value {
    List::new(items.into_iter().map(convert).collect()).into()
}

fn metadata(metadata: Metadata, is_root: bool) -> Map {
    let annotations = match metadata.annotations.is_empty() {
        true => Map::nil(),
        false => metadata.annotations.into_iter().map(|(key, value)| (key, value.into())).collect(),
    };
    Map::from_iter([
        ("Name", metadata.name.into()),
        ("Home", metadata.home.into()),
        ("Sources", list(metadata.sources, Value::from)),
        ("Version", metadata.version.into()),
        ("Description", metadata.description.into()),
        ("Keywords", list(metadata.keywords, Value::from)),
        ("Maintainers", list(metadata.maintainers, maintainer)),
        ("Icon", metadata.icon.into()),
        ("APIVersion", metadata.api_version.into()),
        ("Condition", metadata.condition.into()),
        ("Tags", metadata.tags.into()),
        ("AppVersion", metadata.app_version.into()),
        ("Deprecated", metadata.deprecated.into()),
        ("Annotations", annotations.with_type(&STRING_MAP).into()),
        ("KubeVersion", metadata.kube_version.into()),
        ("Dependencies", list(metadata.dependencies.unwrap_or_default(), dependency)),
        ("Type", metadata.kind.into()),
        ("IsRoot", is_root.into()),
    ])
}

fn maintainer(Maintainer { name, email, url }: Maintainer) -> Value {
    Map::from_iter([("Name", name.into()), ("Email", email.into()), ("URL", url.into())]).into()
}

fn dependency(dependency: Dependency) -> Value {
    let import = |entry| match Value::from_json(&entry) {
        Value::Map(paths) => paths.with_type(&STRING_MAP).into(),
        other => other,
    };
    Value::Map(Map::from_iter([
        ("Name", dependency.name.into()),
        ("Version", dependency.version.into()),
        ("Repository", dependency.repository.into()),
        ("Condition", dependency.condition.into()),
        ("Tags", list(dependency.tags, Value::from)),
        ("Enabled", dependency.enabled.into()),
        ("ImportValues", list(dependency.import_values, import)),
        ("Alias", dependency.alias.into()),
    ]))
}

static VERSION_SET: CollectionType = CollectionType {
    name: "common.VersionSet",
    element: Element::Str,
    methods: &[Function::new("Has", &[Param::Str], |args| {
        gco_gotemplate::limits::spend(args.receiver().as_list().map_or(0, List::len) / 16)?;
        let has = |list: &List| list.items().iter().any(|item| item.as_bytes() == Some(args.bytes(0)));
        Ok(args.receiver().as_list().is_some_and(has).into())
    })],
};

struct KubeVersion {
    fields: Vec<Field>,
    version: String,
    /// What Go's `String` method gives.
    shown: String,
}

impl Object for KubeVersion {
    fn type_name(&self) -> &'static str {
        "common.KubeVersion"
    }

    fn fields(&self) -> &[Field] {
        &self.fields
    }

    fn methods(&self) -> &'static [Function] {
        static METHODS: [Function; 2] = [
            Function::new("GitVersion", &[], |args| {
                Ok(args.receiver().downcast().map_or("", |this: &KubeVersion| &this.version).into())
            }),
            Function::new("String", &[], |args| {
                Ok(args.receiver().downcast().map_or("", |this: &KubeVersion| &this.shown).into())
            }),
        ];
        &METHODS
    }

    fn pointer_string(&self) -> Option<String> {
        Some(self.shown.clone())
    }

    fn lossy_copy(&self) -> Option<Value> {
        let exported = |field: &Field| match field.name {
            "normalizedVersion" => Field::new(field.name, ""),
            _ => field.clone(),
        };
        let fields = self.fields.iter().map(exported).collect();
        Some(Value::object(Self { fields, version: self.version.clone(), shown: self.version.clone() }))
    }
}

struct CapabilitiesObject(Vec<Field>);

impl Object for CapabilitiesObject {
    fn type_name(&self) -> &'static str {
        "*common.Capabilities"
    }

    fn fields(&self) -> &[Field] {
        &self.0
    }

    fn lossy_copy(&self) -> Option<Value> {
        let copy = |field: &Field| {
            let copied = field.value.downcast().and_then(KubeVersion::lossy_copy);
            Field::new(field.name, copied.unwrap_or_else(|| field.value.clone()))
        };
        Some(Value::object(Self(self.0.iter().map(copy).collect())))
    }
}

fn capabilities(capabilities: &Capabilities) -> Value {
    let Capabilities { version, normalized_version, major, minor, api_versions } = capabilities;
    let kube_version = KubeVersion {
        fields: vec![
            Field::new("Version", version.as_str()),
            Field::new("normalizedVersion", normalized_version.as_str()),
            Field::new("Major", major.as_str()),
            Field::new("Minor", minor.as_str()),
        ],
        version: version.clone(),
        shown: if normalized_version.is_empty() { version } else { normalized_version }.clone(),
    };
    let helm_version = Struct {
        type_name: "version.BuildInfo",
        fields: vec![
            Field::new("Version", "v4.2.0").json("version,omitempty"),
            Field::new("GitCommit", "").json("git_commit,omitempty"),
            Field::new("GitTreeState", "clean").json("git_tree_state,omitempty"),
            Field::new("GoVersion", "go1.26.3").json("go_version,omitempty"),
            Field::new("KubeClientVersion", "v1.36").json("kube_client_version"),
        ],
    };
    let fields = vec![
        Field::new("KubeVersion", Value::object(kube_version)),
        Field::new(
            "APIVersions",
            List::strings(api_versions.iter().map(String::as_str)).with_type(&VERSION_SET),
        ),
        Field::new("HelmVersion", Value::object(helm_version)),
    ];
    Value::object(CapabilitiesObject(fields))
}
