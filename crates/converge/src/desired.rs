//! What a run wants: an input, with its bundle loaded and checked.

use std::sync::Arc;
use std::time::Duration;

use gco_aws::{Aws, Bucket, Redactor, S3Url, secrets};
use gco_catalog::{Bundle, CrdBundle, Entry, Manifests, Overrides, Pass, Plan};
use gco_chart::{Chart, Values};
use gco_endpoint::Target;
use gco_k8s::Object;
use gco_source::{Access, ChartSource, Credentials, Fetcher};
use serde_json::Value;

use crate::wants::Wants;
use crate::{Error, Input, cloud, gateway, text};

const DEFAULT_VALIDATION_TIMEOUT: Duration = Duration::from_secs(600);

/// An input with its catalog and manifests resolved and checked: everything that a run wants.
#[derive(Clone)]
pub struct Desired {
    pub(crate) input: Arc<Input>,
    /// Equal for inputs that want the same.
    pub(crate) digest: String,
    /// The Gateway to publish, as `namespace/name`.
    pub(crate) gateway: Option<String>,
    bundle: Arc<Bundle>,
    plan: Arc<Plan>,
    manifests: Arc<Manifests>,
}

pub(crate) fn provider_mirror() -> Option<String> {
    cloud::optional_setting("CHART_MIRROR")
}

impl Desired {
    /// Refuses what can be refused without the network or the cluster.
    pub fn new(bundle: Arc<Bundle>, input: &Input) -> Result<Self, Error> {
        let mut plan =
            bundle.catalog().select(input.enabled_charts.as_deref(), &overrides(&input.charts)?)?;
        plan.set_role_arn(input.keda_operator_role_arn.as_deref().unwrap_or_default());
        plan.set_cluster_name(&input.cluster_name);
        for entry in plan.enabled() {
            check_entry(&bundle, entry).map_err(|error| error.about(&entry.name))?;
        }
        Fetcher::new(None, input.mirror.as_deref())?;
        let manifests = bundle.manifests(&input.image_replacements)?;
        let gateway = gateway::choose(input.gateway.as_deref(), &manifests)?;
        Ok(Self {
            input: Arc::new(input.clone()),
            digest: text::sha256(input.encode()),
            gateway,
            bundle,
            plan: Arc::new(plan),
            manifests: Arc::new(manifests),
        })
    }

    /// Downloads the input's bundle, or if it names none, reads the catalog and manifests in the function's own zip.
    pub async fn load(aws: &Aws, input: &Input) -> Result<Self, Error> {
        let bundle = match &input.bundle {
            Some(address) => download(aws, address).await.map_err(|error| error.about("Bundle"))?,
            None => Bundle::from_dir(cloud::setting("LAMBDA_TASK_ROOT")?)?,
        };
        Self::new(Arc::new(bundle), input)
    }

    /// The catalog, manifests and local charts, as the user wrote them.
    pub fn bundle(&self) -> &Bundle {
        &self.bundle
    }

    /// The catalog's entries in dependency order, with `EnabledCharts` and the overrides applied.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// Both passes of manifests, with their placeholders replaced.
    pub fn manifests(&self) -> &Manifests {
        &self.manifests
    }

    /// Fetches through the input's mirror, if it has one.
    pub fn fetcher(&self, aws: Option<Aws>) -> Result<Fetcher, Error> {
        Ok(Fetcher::new(aws, self.input.mirror.as_deref())?)
    }

    /// Loads an entry's chart from the bundle, or downloads it.
    pub async fn chart(&self, entry: &Entry, fetcher: &Fetcher) -> Result<Arc<Chart>, Error> {
        match entry.local_path() {
            Some(_) => Ok(Arc::new(self.bundle.local_chart(entry)?)),
            None => Ok(fetcher.chart(&source(entry)?).await?),
        }
    }

    /// The entry's values as Helm would read them from a file. Secret references stay as they are written.
    pub fn values(&self, entry: &Entry) -> Result<Values, Error> {
        Ok(gco_chart::values::from_json_value(entry.values.clone().into())?)
    }

    /// The values to install, and what removes their secrets from a message.
    pub(crate) async fn resolved_values(
        &self,
        entry: &Entry,
        aws: Option<&Aws>,
    ) -> Result<(Values, Redactor), Error> {
        let mut values = Value::Object(entry.values.clone());
        let redactor = match aws {
            _ if !secrets::has_references(&values) => Redactor::default(),
            Some(aws) => secrets::resolve(aws, &mut values).await?,
            None => secrets::resolve(&Aws::load(None, None).await?, &mut values).await?,
        };
        Ok((gco_chart::values::from_json_value(values)?, redactor))
    }

    /// Downloads an entry's pinned CRD bundles, and checks that each holds what the catalog says.
    pub async fn pinned_objects(&self, entry: &Entry, fetcher: &Fetcher) -> Result<Vec<Object>, Error> {
        let mut objects = Vec::new();
        for pinned in &entry.crd_bundles {
            let bytes = fetcher.pinned(&pinned.url, pinned.size, &pinned.sha256).await.map_err(Error::from);
            let parsed = bytes.and_then(|bytes| parse_pinned(pinned, &bytes));
            objects.extend(parsed.map_err(|error| error.about(format_args!("CRD bundle {}", pinned.name)))?);
        }
        Ok(objects)
    }

    /// Refuses a name that is not a chart of the catalog.
    pub fn check_names(&self, names: &[String]) -> Result<(), Error> {
        names.iter().try_for_each(|name| self.entry(name).map(drop))
    }

    pub(crate) fn entry(&self, name: &str) -> Result<&Entry, Error> {
        self.plan.entry(name).ok_or_else(|| {
            let hint =
                gco_catalog::suggestion(name, self.plan.entries.iter().map(|entry| entry.name.as_str()));
            Error::permanent(format!("the catalog has no chart `{name}`; {hint}"))
        })
    }

    /// What both passes of manifests want.
    pub(crate) fn manifests_want(&self) -> Result<Wants, Error> {
        Ok(Wants::of(&[objects(&self.manifests.base)?, objects(&self.manifests.post_helm)?].concat()))
    }

    pub(crate) fn validation_timeout(&self) -> Duration {
        self.input.validation_timeout.map_or(DEFAULT_VALIDATION_TIMEOUT, |timeout| timeout.0)
    }

    pub(crate) fn endpoint_writers(&self) -> Vec<String> {
        self.plan
            .settings
            .quiesce
            .iter()
            .map(|writer| format!("{}/{}", writer.namespace, writer.name))
            .collect()
    }
}

pub(crate) fn objects(pass: &Pass) -> Result<Vec<Object>, Error> {
    let object = |manifest: &gco_catalog::Manifest| {
        let place = format!("{}:{}", manifest.file, manifest.line);
        Object::new(manifest.object.clone()).map_err(|error| Error::from(error).about(place))
    };
    pass.objects.iter().map(object).collect()
}

/// The version that an entry pins; `None` for a range, or a chart that has only one.
pub(crate) fn exact_version(entry: &Entry) -> Option<String> {
    let is_exact = |version: &String| {
        let core = version.trim_start_matches('v').split(['-', '+']).next().unwrap_or_default();
        let numbers: Vec<_> = core.split('.').map(str::parse::<u64>).collect();
        !version.contains([' ', ',', '|']) && matches!(numbers[..], [Ok(_), Ok(_), Ok(_)])
    };
    entry.version.clone().filter(is_exact).filter(|_| entry.repo_url.is_some())
}

/// Where an input's endpoint is published.
pub(crate) fn target(input: &Input) -> Target {
    let mut target = Target::new(&input.project_name, &input.region, input.registry_region());
    target.endpoint_group.clone_from(&input.endpoint_group_arn);
    target.exclusive = input.ga_exclusive.unwrap_or_default();
    let check = &mut target.health_check;
    check.path = input.ga_health_check_path.clone().unwrap_or(check.path.clone());
    check.interval_seconds = input.ga_health_check_interval.unwrap_or(check.interval_seconds);
    check.threshold = input.ga_health_check_threshold.unwrap_or(check.threshold);
    target
}

fn overrides(charts: &Value) -> Result<Overrides, Error> {
    match charts {
        Value::Null => Ok(Overrides::new()),
        Value::Object(overrides) => Ok(overrides.clone()),
        Value::String(text) => Ok(gco_catalog::parse_overrides("Charts", text.as_bytes())?),
        _ => Err(Error::permanent(
            "Charts: give a map of release names, or one JSON or YAML text of such a map",
        )),
    }
}

fn check_entry(bundle: &Bundle, entry: &Entry) -> Result<(), Error> {
    secrets::check(&Value::Object(entry.values.clone()))?;
    match entry.local_path() {
        Some(_) => drop(bundle.chart_files(entry)?),
        None => drop(source(entry)?),
    }
    Ok(())
}

fn source(entry: &Entry) -> Result<ChartSource, Error> {
    let credentials = entry
        .password
        .clone()
        .map(|password| Credentials { username: entry.username.clone().unwrap_or_default(), password });
    let access = Access { credentials, ca: entry.ca.clone(), plain_http: entry.plain_http };
    let source = ChartSource::new(entry.repo_url.as_deref(), &entry.chart, entry.version.as_deref())?;
    // A path on the function's own disk is never what a catalog means.
    if source.local_path().is_some() {
        return Err(Error::permanent(
            "`chart` is neither a URL nor in a repository; write ./PATH for a local chart",
        ));
    }
    let source = source.with_access(access);
    Ok(match &entry.digest {
        Some(digest) => source.with_digest(digest)?,
        None => source,
    })
}

async fn download(aws: &Aws, address: &str) -> Result<Bundle, Error> {
    const REMEDY: &str = "make one with `gco addons bundle --upload`";
    let url: S3Url = address.parse()?;
    let stored = Bucket::new(aws, &url.bucket).get_within(&url.key, Bundle::MAX_ZIP_BYTES).await?;
    let stored = stored.ok_or_else(|| Error::permanent(format!("{address} does not exist; {REMEDY}")))?;
    // Otherwise the object could be overwritten during a run, or without any change to the stack.
    if !url.key.ends_with(&format!("{}.zip", Bundle::digest(&stored.body))) {
        return Err(Error::permanent(format!("{address} is not named after its SHA-256; {REMEDY}")));
    }
    Ok(Bundle::from_zip(&stored.body)?)
}

fn parse_pinned(pinned: &CrdBundle, bytes: &[u8]) -> Result<Vec<Object>, Error> {
    let text = gco_yaml::decode_text(bytes).map_err(Error::permanent)?;
    let mut objects = Vec::new();
    for document in gco_yaml::documents(&text).map_err(Error::permanent)? {
        objects.extend(Object::from_document(document)?);
    }
    let crds = objects.iter().filter(|object| object.kind() == "CustomResourceDefinition").count();
    if (objects.len(), crds) != (pinned.object_count, pinned.crd_count) {
        return Err(Error::permanent(format!(
            "it holds {} objects and {crds} CRDs, but object_count is {} and crd_count is {}; correct the catalog",
            objects.len(),
            pinned.object_count,
            pinned.crd_count
        )));
    }
    Ok(objects)
}
