//! `--patches`: reads the `patches` and `images` of a kustomization, or a bare list of patches.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use gco_chart::Chart;
use gco_chart::patch::{Image, Patch};
use gco_yaml::{Kind, Node};
use serde_json::Value;

use super::values;
use crate::output;

const SHAPE: &str = "write `patches:` and `images:` as in a kustomization.yaml, or a list of patches";

#[derive(clap::Args)]
#[command(next_help_heading = "Values")]
pub struct PatchArgs {
    /// A file of patches and images to apply after rendering, as in a kustomization.yaml; may be repeated
    #[arg(long, value_name = "FILE")]
    patches: Vec<String>,
}

/// What the files hold, in their order.
#[derive(Default)]
pub struct Patches {
    patches: Vec<Patch>,
    images: Vec<Image>,
}

impl PatchArgs {
    pub fn are_given(&self) -> bool {
        !self.patches.is_empty()
    }

    pub fn load(&self) -> Result<Patches> {
        let mut all = Patches::default();
        for path in &self.patches {
            all.add_file(path, &values::read(path)?)
                .with_context(|| format!("cannot use the patches in {path}"))?;
        }
        Ok(all)
    }
}

impl Patches {
    pub fn onto(self, chart: Arc<Chart>) -> Arc<Chart> {
        if self.patches.is_empty() && self.images.is_empty() {
            return chart;
        }
        Arc::new(Arc::unwrap_or_clone(chart).with_patches(self.patches, self.images))
    }

    fn add_file(&mut self, path: &str, bytes: &[u8]) -> Result<()> {
        let documents = gco_yaml::nodes(&gco_yaml::decode_text(bytes)?)?;
        let root = match &documents[..] {
            // If this counted as no patches, a file that failed to be written would undo them all.
            [] => bail!("it is empty; to apply none, write `patches: []`"),
            [document] => document.root(),
            _ => bail!("it holds several documents; {SHAPE}"),
        };
        // The limits on aliases hold for the file as a whole.
        root.to_json()?;
        let folder = Path::new(path).parent().unwrap_or(Path::new(""));
        if root.kind() == Kind::Sequence {
            return self.add_patches(root, folder);
        }
        ensure!(root.kind() == Kind::Mapping, "it is plain text; {SHAPE}");
        refuse_repeated_keys(root)?;
        for (key, value) in root.entries() {
            let (line, name) = (key.line(), key.text().unwrap_or_default());
            match name {
                "patches" | "images" if !value.is_null() && value.kind() != Kind::Sequence => {
                    bail!("line {line}: {name} must be a list; start each item with `- `")
                }
                "patches" => self.add_patches(value, folder)?,
                "images" => {
                    for item in value.items() {
                        let image = read(item).and_then(|image| Ok(Image::from_value(image)?));
                        self.images.push(image.with_context(|| format!("line {}", item.line()))?);
                    }
                }
                "apiVersion" => {}
                "kind" if matches!(value.text(), Some("Kustomization" | "Component")) => {}
                // A post-renderer's kustomization names one file, into which its script writes Helm's output.
                "resources" if value.items().count() <= 1 => {}
                "resources" => {
                    output::warn(format_args!("{path}: resources are ignored; add them to the chart"))
                }
                "patchesStrategicMerge" | "patchesJson6902" => {
                    bail!(
                        "line {line}: {name} is not read; move its items to `patches`, as `kustomize edit fix` does"
                    )
                }
                "kind" | "metadata" | "spec" => {
                    bail!(
                        "line {line}: this is one patch's body; list it in another file, as `patches: [{{path: FILE}}]`"
                    )
                }
                _ => bail!("line {line}: the key {name:?} is not read; {SHAPE}"),
            }
        }
        Ok(())
    }

    fn add_patches(&mut self, list: Node<'_>, folder: &Path) -> Result<()> {
        for item in list.items() {
            let patch = read(item).and_then(|patch| with_file(patch, folder));
            self.patches.push(patch.with_context(|| format!("line {}", item.line()))?);
        }
        Ok(())
    }
}

fn read(item: Node<'_>) -> Result<Value> {
    refuse_repeated_keys(item)?;
    Ok(item.to_json()?)
}

/// The later key would win, so a forgotten `- ` would drop a patch without a word.
fn refuse_repeated_keys(map: Node<'_>) -> Result<()> {
    let mut seen = std::collections::HashSet::new();
    for (key, _) in map.written_entries() {
        let name = key.text().unwrap_or_default();
        ensure!(
            seen.insert(name),
            "the key {name:?} is repeated on line {}; keep one, or start an item with `- `",
            key.line()
        );
    }
    Ok(())
}

/// Reads a patch whose body may be in the file that its `path` names.
fn with_file(mut item: Value, folder: &Path) -> Result<Patch> {
    // An operation has a `path` too.
    let fields = item.as_object_mut().filter(|fields| !fields.contains_key("op"));
    let Some(path) = fields.and_then(|fields| fields.remove("path")) else {
        return Ok(Patch::from_value(item)?);
    };
    ensure!(item["patch"].is_null(), "a patch has both `path` and `patch`; keep one");
    let path = path.as_str().filter(|path| !path.is_empty()).context("`path` must be a file's name")?;
    let path = folder.join(path.replace('\\', "/"));
    let shown = path.display().to_string().escape_debug().to_string();
    ensure!(
        path.is_file(),
        "there is no file {shown}; `path` starts at the folder of the file that names it"
    );
    let bytes = values::read(&Path::new(".").join(&path).to_string_lossy())?;
    item["patch"] = gco_yaml::decode_text(&bytes).context(shown.clone())?.into();
    Patch::from_value(item).context(shown)
}
