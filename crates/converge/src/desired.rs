//! What a run wants: an input, with its bundle loaded and checked.

use std::sync::Arc;
use std::time::Duration;

use gco_aws::{Aws, Bucket, Redactor, S3Url, secrets};
use gco_catalog::{
    Bundle, Choice, CrdBundle, Entry, Locked, Manifests, Origin, Pass, Plan, Replacements, Resolved,
};
use gco_chart::{Chart, Values};
use gco_endpoint::Target;
use gco_k8s::Object;
use gco_source::{Access, ChartSource, Credentials, Fetcher, Pin};
use serde_json::Value;

use crate::input::or_else;
use crate::wants::Wants;
use crate::{Error, Input, cloud, gateway, lock, resolution, text};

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
    /// The input's replacements, over the environment's.
    pub(crate) replacements: Arc<Replacements>,
    choice: Arc<Choice>,
    /// What a run needs and a check does not.
    lacking: Arc<[Error]>,
    warnings: Arc<[String]>,
}

pub(crate) fn provider_mirror() -> Option<String> {
    cloud::optional_setting("CHART_MIRROR")
}

impl Desired {
    /// Refuses what can be refused without the network or the cluster. Other stacks' outputs stay as they are written.
    pub fn new(bundle: Arc<Bundle>, input: &Input) -> Result<Self, Error> {
        let choice = resolution::choice(bundle.catalog(), input)?;
        let resolved = bundle.catalog().resolve(&choice)?;
        Self::checked(bundle, input, choice, resolved)
    }

    /// As [`Desired::new`], and reads the outputs that it refers to. Without `aws`, credentials are loaded if need be.
    pub async fn with_outputs(aws: Option<&Aws>, bundle: Arc<Bundle>, input: &Input) -> Result<Self, Error> {
        let mut choice = resolution::choice(bundle.catalog(), input)?;
        let resolved = resolution::look_up(bundle.catalog(), &mut choice, aws.cloned(), None).await?;
        Self::checked(bundle, input, choice, resolved)
    }

    /// As a stack has it: with the outputs, and the built-in variables that come from its EKS cluster.
    pub async fn of_stack(aws: &Aws, bundle: Arc<Bundle>, input: &Input) -> Result<Self, Error> {
        if input.facts.is_some() {
            return Self::new(bundle, input);
        }
        let mut choice = resolution::choice(bundle.catalog(), input)?;
        let aws = aws.in_region(or_else(&input.region, aws.region()));
        let cluster = Some(input.cluster_name.as_str()).filter(|name| !name.is_empty());
        let resolved =
            Box::pin(resolution::look_up(bundle.catalog(), &mut choice, Some(aws), cluster)).await?;
        Self::checked(bundle, input, choice, resolved)
    }

    fn checked(
        bundle: Arc<Bundle>,
        input: &Input,
        choice: Choice,
        resolved: Resolved,
    ) -> Result<Self, Error> {
        // A stored input has been accepted. What looks like a reference in it is text from before there were any.
        let mut lacking =
            if input.facts.is_some() { Vec::new() } else { resolution::unread_outputs(&resolved)? };
        let Resolved { mut plan, mut replacements, mut warnings, facts, cluster_name, .. } = resolved;
        plan.set_role_arn(input.keda_operator_role_arn.as_deref().unwrap_or_default());
        let cluster_name = or_else(&input.cluster_name, cluster_name.as_deref().unwrap_or_default());
        plan.set_cluster_name(cluster_name);
        for entry in plan.enabled() {
            check_entry(&bundle, entry).map_err(|error| error.about(&entry.name))?;
            match resolution::without_cluster_name(entry).filter(|_| cluster_name.is_empty()) {
                Some(Ok(warning)) => warnings.push(warning),
                Some(Err(error)) => lacking.push(error),
                None => {}
            }
        }
        lock::apply(&bundle, &mut plan.entries)?;
        fetcher(input, None)?;
        input.placeholders().for_each(|name| drop(replacements.remove(&name)));
        replacements.extend(input.image_replacements.clone());
        let mut manifests = bundle.manifests(&replacements)?;
        if !input.original_images {
            relocate_images(&mut plan, &mut manifests);
        }
        let gateway = gateway::choose(input.gateway.as_deref(), &manifests)?;
        let input = Input { facts: Some(facts), ..input.clone() };
        Ok(Self {
            digest: text::sha256(input.encode()),
            input: Arc::new(input),
            gateway,
            bundle,
            plan: Arc::new(plan),
            manifests: Arc::new(manifests),
            replacements: Arc::new(replacements),
            choice: Arc::new(choice),
            lacking: lacking.into(),
            warnings: warnings.into(),
        })
    }

    /// Downloads the input's bundle, or if it names none, reads the catalog and manifests in the function's own zip.
    pub async fn load(aws: &Aws, input: &Input) -> Result<Self, Error> {
        let bundle = match &input.bundle {
            Some(address) => download(aws, address).await.map_err(|error| error.about("Bundle"))?,
            None => Bundle::from_dir(cloud::setting("LAMBDA_TASK_ROOT")?)?,
        };
        Self::of_stack(aws, Arc::new(bundle), input).await
    }

    /// The environment that was chosen.
    pub fn environment(&self) -> Option<&str> {
        self.input.environment.as_deref()
    }

    /// Messages about input that was accepted but may be a mistake, besides the bundle's.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// What a run would be refused for: an output that was not read, or a cluster name that is not known.
    pub fn lacking(&self) -> &[Error] {
        &self.lacking
    }

    /// Which layer set each of a chart's values.
    pub fn origins(&self, name: &str) -> Result<Vec<Origin>, Error> {
        Ok(self.bundle.catalog().origins(&self.choice, self.entry(name)?)?)
    }

    /// The catalog, manifests and local charts, as the user wrote them.
    pub fn bundle(&self) -> &Bundle {
        &self.bundle
    }

    /// The catalog's entries in dependency order, with the environment, `EnabledCharts` and the overrides applied.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// Both passes of manifests, with their placeholders replaced.
    pub fn manifests(&self) -> &Manifests {
        &self.manifests
    }

    /// Fetches through the input's mirror, if it has one.
    pub fn fetcher(&self, aws: Option<Aws>) -> Result<Fetcher, Error> {
        fetcher(&self.input, aws)
    }

    /// Loads an entry's chart from the bundle, or downloads it.
    pub async fn chart(&self, entry: &Entry, fetcher: &Fetcher) -> Result<Arc<Chart>, Error> {
        match entry.local_path() {
            Some(_) => Ok(Arc::new(self.bundle.local_chart(entry)?)),
            None => Ok(fetcher.chart(&chart_source(entry)?).await?),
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
            let parsed = bytes.and_then(|bytes| parse_pinned(entry, pinned, &bytes));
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

fn fetcher(input: &Input, aws: Option<Aws>) -> Result<Fetcher, Error> {
    let fetcher = Fetcher::new(aws, input.mirror.as_deref())?;
    Ok(match &input.mirror_folder {
        Some(folder) => fetcher.with_mirror_folder(folder)?,
        None => fetcher,
    })
}

/// Points the manifests' images at `image_registry` now, and each chart's when it is rendered.
fn relocate_images(plan: &mut Plan, manifests: &mut Manifests) {
    let Some(relocation) = plan.settings.relocation(None) else { return };
    for manifest in manifests.base.objects.iter_mut().chain(&mut manifests.post_helm.objects) {
        relocation.apply(&mut manifest.object);
    }
    for entry in &mut plan.entries {
        entry.relocation = plan.settings.relocation(Some(entry));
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
    let version = entry.locked.as_ref().map(|locked| &locked.version).or(entry.version.as_ref());
    version.cloned().filter(is_exact).filter(|_| entry.repo_url.is_some())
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

fn check_entry(bundle: &Bundle, entry: &Entry) -> Result<(), Error> {
    secrets::check(&Value::Object(entry.values.clone()))?;
    match entry.local_path() {
        Some(_) => drop(bundle.chart_files(entry)?),
        None => drop(chart_source(entry)?),
    }
    Ok(())
}

/// Where an entry's chart is, with its credentials and pins. Fails for a local chart.
pub fn chart_source(entry: &Entry) -> Result<ChartSource, Error> {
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
    let mut source = source.with_access(access);
    if let Some(Locked { version, digest, manifest, .. }) = entry.locked.clone() {
        source = source.with_pin(&Pin { version, digest, manifest })?;
    }
    if let Some(digest) = &entry.digest {
        source = source.with_digest(digest)?;
    }
    Ok(match &entry.verify {
        Some(keys) => source.with_keys(keys)?,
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

fn parse_pinned(entry: &Entry, pinned: &CrdBundle, bytes: &[u8]) -> Result<Vec<Object>, Error> {
    let text = gco_yaml::decode_text(bytes).map_err(Error::permanent)?;
    let mut objects = Vec::new();
    for document in gco_yaml::documents(&text).map_err(Error::permanent)? {
        for object in Object::from_document(document)? {
            let mut object = object.into_value();
            entry.relocation.iter().for_each(|relocation| relocation.apply(&mut object));
            objects.push(Object::new(object)?);
        }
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
