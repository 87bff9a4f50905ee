//! Where a manifest's documents come from: the template, an object in S3, or both.

use gco_aws::{Aws, Bucket, S3Url};
use gco_k8s::Object;
use gco_resume::Failure;
use serde_json::Value;

use crate::properties::documents;

/// The same as for a file in a project's `manifests/`.
const MAX_ASSET_BYTES: usize = 16 << 20;

pub struct Source<'a> {
    inline: Option<&'a str>,
    asset: Option<S3Url>,
}

impl<'a> Source<'a> {
    pub fn new(inline: Option<&'a Value>, asset: Option<&str>) -> Result<Self, Failure> {
        let not_text = "Manifest must be one YAML or JSON text (write `Manifest: |`), or its numbers would \
                        become strings";
        let inline = inline.map(|value| value.as_str().ok_or_else(|| Failure::permanent(not_text)));
        let asset = asset.map(|address| {
            let url = address.parse().ok().filter(|url: &S3Url| !url.key.is_empty());
            url.ok_or_else(|| {
                Failure::permanent("ManifestAssetURL must be an address such as s3://BUCKET/KEY")
            })
        });
        match (inline.transpose()?, asset.transpose()?) {
            (None, None) => Err(Failure::permanent("Manifest is missing; give it, or ManifestAssetURL")),
            (inline, asset) => Ok(Self { inline, asset }),
        }
    }

    /// The list of the documents in the template.
    pub fn inline(&self) -> Result<Value, Failure> {
        self.inline.map_or(Ok(Value::Array(Vec::new())), |text| spread("Manifest", text))
    }

    /// Each part's name for messages, with the list of its documents.
    pub async fn read(&self, aws: &Aws) -> Result<Vec<(String, Value)>, Failure> {
        let mut parts = vec![("Manifest".to_owned(), self.inline()?)];
        if let Some(url) = &self.asset {
            let name = format!("ManifestAssetURL {url}");
            let refuse =
                |problem: &dyn std::fmt::Display| Failure::permanent(format_args!("{name}: {problem}"));
            let stored = Bucket::new(aws, &url.bucket).get_within(&url.key, MAX_ASSET_BYTES).await?;
            let stored =
                stored.ok_or_else(|| refuse(&"it does not exist; upload it, or correct the address"))?;
            let documents = spread(&name, &gco_yaml::decode_text(&stored.body).map_err(|it| refuse(&it))?)?;
            // An empty file usually comes from a script that failed, and would prune everything.
            if objects(&name, &documents)?.is_empty() {
                return Err(refuse(
                    &"it holds no object; to remove them all, write `Manifest: '[]'` instead",
                ));
            }
            parts.push((name, documents));
        }
        Ok(parts)
    }
}

/// Every document, with the items of top-level arrays as documents of their own.
fn spread(name: &str, text: &str) -> Result<Value, Failure> {
    let spread = documents(name, text)?.into_iter().flat_map(|document| match document {
        Value::Array(items) => items,
        single => vec![single],
    });
    Ok(spread.collect())
}

pub fn objects(name: &str, documents: &Value) -> Result<Vec<Object>, Failure> {
    let mut objects = Vec::new();
    for (index, document) in documents.as_array().into_iter().flatten().enumerate() {
        let numbered = |error| Failure::permanent(format_args!("document {} of {name}: {error}", index + 1));
        objects.extend(Object::from_document(document.clone()).map_err(numbered)?);
    }
    Ok(objects)
}
