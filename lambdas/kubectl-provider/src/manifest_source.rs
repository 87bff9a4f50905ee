//! Where a manifest's documents come from: the template, an object in S3, or both.

use gco_aws::{Aws, Bucket, S3Url};
use gco_k8s::Object;
use gco_resume::Failure;
use serde_json::Value;

use crate::properties::documents;

/// The same as for a file in a project's `manifests/`.
const MAX_ASSET_BYTES: usize = 16 << 20;
const INLINE: &str = "Manifest";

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

    /// Validates the documents in the template, and returns their list.
    pub fn check(&self) -> Result<Value, Failure> {
        let documents = self.inline()?;
        objects(INLINE, &documents)?;
        Ok(documents)
    }

    /// The template's objects, and then the asset's. Each list of documents goes through `prepare` first.
    pub async fn objects<F: Future<Output = Result<Value, Failure>>>(
        &self,
        aws: &Aws,
        prepare: impl Fn(Value) -> F,
    ) -> Result<Vec<Object>, Failure> {
        let mut all = objects(INLINE, &prepare(self.inline()?).await?)?;
        let Some(url) = &self.asset else { return Ok(all) };
        let name = format!("ManifestAssetURL {url}");
        let refuse = |problem: &dyn std::fmt::Display| Failure::permanent(format_args!("{name}: {problem}"));
        let stored = Bucket::new(aws, &url.bucket).get_within(&url.key, MAX_ASSET_BYTES).await?;
        let stored = stored.ok_or_else(|| refuse(&"it does not exist; upload it, or correct the address"))?;
        let documents = spread(&name, &gco_yaml::decode_text(&stored.body).map_err(|it| refuse(&it))?)?;
        let of_asset = objects(&name, &prepare(documents).await?)?;
        // An empty file usually comes from a script that failed, and would prune everything.
        if of_asset.is_empty() {
            return Err(refuse(&"it holds no object; to remove them all, write `Manifest: '[]'` instead"));
        }
        all.extend(of_asset);
        Ok(all)
    }

    fn inline(&self) -> Result<Value, Failure> {
        self.inline.map_or(Ok(Value::Array(Vec::new())), |text| spread(INLINE, text))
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

fn objects(name: &str, documents: &Value) -> Result<Vec<Object>, Failure> {
    let mut objects = Vec::new();
    for (index, document) in documents.as_array().into_iter().flatten().enumerate() {
        let numbered = |error| Failure::permanent(format_args!("document {} of {name}: {error}", index + 1));
        objects.extend(Object::from_document(document.clone()).map_err(numbered)?);
    }
    Ok(objects)
}
