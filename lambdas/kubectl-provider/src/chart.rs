//! A Helm release.

use std::sync::Arc;
use std::time::Duration;

use gco_cfn::{Attributes, Direction};
use gco_release::{CrdPolicy, ReleaseId, ReleaseSpec, RollbackSpec, Rollout, UninstallSpec};
use gco_resume::Failure;
use gco_source::{Access, ChartSource, Credentials, Fetcher};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::chart_patches::{images, patches};
use crate::context::Context;
use crate::handover::{self, Origin};
use crate::kind::{Kind, Resumable};
use crate::properties::Common;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct HelmChart {
    release: String,
    namespace: Option<String>,
    chart: Option<String>,
    repository: Option<String>,
    version: Option<String>,
    #[serde(rename = "ChartAssetURL")]
    chart_asset_url: Option<String>,
    values: Option<Value>,
    patches: Option<Value>,
    images: Option<Value>,
    wait: Option<bool>,
    wait_for_jobs: Option<bool>,
    atomic: Option<bool>,
    skip_crds: Option<bool>,
    upgrade_crds: Option<bool>,
    create_namespace: Option<bool>,
    overwrite: Option<bool>,
    take_ownership: Option<bool>,
    username: Option<String>,
    password: Option<String>,
    ca_certificate: Option<String>,
    digest: Option<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SavedState {
    /// The version that a range resolved to in the first invocation. Later ones keep it, so that a newly published
    /// version cannot restart the wait.
    version: Option<String>,
    /// Set while the release is being returned to how it was found.
    returning_to: Option<Origin>,
    /// A rollback is replacing a revision that took objects over.
    #[serde(default)]
    undoing: bool,
}

impl Kind for HelmChart {
    #[rustfmt::skip]
    const PROPERTIES: &'static [&'static str] = &[
        "Release", "Namespace", "Chart", "Repository", "Version", "ChartAssetURL", "Values", "Wait", "WaitForJobs",
        "Atomic", "SkipCrds", "UpgradeCrds", "CreateNamespace", "Overwrite", "TakeOwnership", "Username", "Password",
        "CaCertificate", "Digest", "Patches", "Images",
    ];
    type SavedState = SavedState;

    fn check(&self) -> Result<Value, Failure> {
        self.release_id().validate()?;
        self.source(None)?;
        if self.username.is_some() != self.password.is_some() {
            return Err(Failure::permanent("Username and Password go together"));
        }
        if self.skip_crds == Some(true) && self.upgrade_crds == Some(true) {
            return Err(Failure::permanent("SkipCrds and UpgradeCrds exclude each other"));
        }
        patches(self.patches.as_ref())?;
        images(self.images.as_ref())?;
        Ok(json!([self.values()?, self.username, self.password]))
    }

    fn target(&self) -> String {
        self.release_id().to_string()
    }

    /// `Timeout` is Helm's, and bounds each hook and wait by itself.
    fn time_limit(&self, _: &Common) -> Option<Duration> {
        None
    }

    async fn converge(
        &self,
        old: Option<&Self>,
        context: &Context<'_>,
        saved: &mut SavedState,
    ) -> Resumable<Attributes> {
        let source = self.source(saved.version.as_deref())?.with_access(self.access(context).await?);
        let fetcher = Fetcher::new(Some(context.aws.clone()), std::env::var("CHART_MIRROR").ok().as_deref())?;
        // The fetcher has retried already. Fail now, so that a wrong address does not hold the stack for an hour.
        let mut chart = fetcher.chart(&source).await.map_err(Failure::permanent)?;
        saved.version =
            source.is_floating().then(|| chart.metadata().version.clone()).or(saved.version.take());
        let (patches, images) = (patches(self.patches.as_ref())?, images(self.images.as_ref())?);
        if !(patches.is_empty() && images.is_empty()) {
            chart = Arc::new(Arc::unwrap_or_clone(chart).with_patches(patches, images));
        }
        let values = gco_chart::values::from_json_value(context.resolve(self.values()?).await?)
            .map_err(Failure::permanent)?;
        let current = gco_release::current(&context.cluster, &self.release_id()).await?;

        let mut spec = ReleaseSpec::new(self.release_id(), chart, values);
        spec.labels = handover::claim(context, current.as_ref(), self.overwrite == Some(true))?;
        spec.rollout = self.rollout(context);
        if old.is_some() && current.is_some_and(|release| release.has_adopted) {
            saved.undoing |= context.update_direction().await == Direction::RollingBack;
        }
        spec.rollout.spare_adopted = saved.undoing;
        spec.create_namespace = self.create_namespace == Some(true);
        spec.atomic = self.atomic == Some(true);
        spec.crds = match (self.skip_crds, self.upgrade_crds) {
            (Some(true), _) => CrdPolicy::Skip,
            (_, Some(true)) => CrdPolicy::Upgrade,
            _ => CrdPolicy::Create,
        };
        let cluster = context.cluster.with_secrets(context.secrets());
        let outcome = gco_release::upgrade_install(&cluster, &spec, context.deadline).await?.done()?;
        for warning in &outcome.warnings {
            tracing::warn!(warning = context.redact(warning));
        }
        let release = outcome.release;
        let attributes = Attributes::new().with("Release", release.name).with("Namespace", release.namespace);
        Ok(attributes.with("Revision", release.revision.to_string()).with("Version", release.chart_version))
    }

    async fn remove(&self, context: &Context<'_>, saved: &mut SavedState) -> Resumable<()> {
        let target = context.id.target.split_once('/');
        let id =
            target.map_or_else(|| self.release_id(), |(namespace, name)| ReleaseId::new(name, namespace));
        let Some(mut release) = gco_release::current(&context.cluster, &id).await? else { return Ok(()) };
        if saved.returning_to.is_none() {
            if !handover::is_ours(context, &release) {
                return Ok(handover::forget_origin(context, &release).await?);
            }
            if context.common.retains() {
                return Ok(handover::pass_on(context, &release, None).await?);
            }
            if let Some(origin) = Origin::of(&release) {
                saved.returning_to = match context.direction().await? {
                    Direction::RollingBack => Some(origin),
                    Direction::Unknown if origin.resource.is_some() => Some(origin),
                    _ => None,
                };
            }
        }
        if let Some(origin) = &saved.returning_to {
            if origin.revision.is_some_and(|revision| revision != release.revision) {
                let rollout = Rollout { wait: false, spare_adopted: true, ..self.rollout(context) };
                let spec = RollbackSpec { id, revision: origin.revision, rollout };
                release =
                    gco_release::rollback(&context.cluster, &spec, context.deadline).await?.done()?.release;
            }
            return Ok(handover::pass_on(context, &release, Some(origin)).await?);
        }
        let Rollout { wait, timeout, .. } = self.rollout(context);
        let spec = UninstallSpec {
            wait,
            timeout,
            spare_adopted: release.has_adopted && context.direction().await? == Direction::RollingBack,
            required_labels: handover::ownership(context),
            ..UninstallSpec::new(id)
        };
        Ok(gco_release::uninstall(&context.cluster, &spec, context.deadline).await?.map(drop).done()?)
    }
}

impl HelmChart {
    fn release_id(&self) -> ReleaseId {
        ReleaseId::new(&self.release, self.namespace.as_deref().unwrap_or("default"))
    }

    fn source(&self, chosen_version: Option<&str>) -> Result<ChartSource, Failure> {
        let (repository, version) = (self.repository.as_deref(), chosen_version.or(self.version.as_deref()));
        let source = match (&self.chart_asset_url, repository, &self.chart) {
            (Some(url), None, None) if self.version.is_none() => ChartSource::new(None, url, None)?,
            (Some(_), ..) => {
                return Err(Failure::permanent("ChartAssetURL excludes Chart, Repository and Version"));
            }
            // As in CDK, this is the chart's whole reference.
            (None, Some(reference), _) if reference.starts_with("oci://") => {
                ChartSource::new(None, reference, version)?
            }
            (None, _, Some(chart)) => ChartSource::new(repository, chart, version)?,
            (None, _, None) => return Err(Failure::permanent("set Chart or ChartAssetURL")),
        };
        Ok(match &self.digest {
            Some(digest) => source.with_digest(digest)?,
            None => source,
        })
    }

    async fn access(&self, context: &Context<'_>) -> Result<Access, Failure> {
        let login = context.resolve(json!([self.username, self.password])).await?;
        let credentials = login[0].as_str().zip(login[1].as_str());
        Ok(Access {
            credentials: credentials.map(|(username, password)| Credentials {
                username: username.into(),
                password: password.into(),
            }),
            ca: self.ca_certificate.clone(),
            ..Access::default()
        })
    }

    fn values(&self) -> Result<Value, Failure> {
        let values = match &self.values {
            None => return Ok(json!({})),
            Some(Value::String(text)) => match serde_json::from_str(text) {
                Ok(json) => gco_chart::values::from_json_value(json),
                Err(_) => gco_chart::values::from_yaml(text),
            },
            Some(_) => {
                return Err(Failure::permanent(
                    "Values must be one YAML or JSON text (write `Values: |`), or false would become \"false\", which is true",
                ));
            }
        };
        values.map(Value::Object).map_err(|error| Failure::permanent(format_args!("Values: {error}")))
    }

    fn rollout(&self, context: &Context) -> Rollout {
        let defaults = Rollout::default();
        Rollout {
            wait: self.wait == Some(true),
            wait_for_jobs: self.wait_for_jobs == Some(true),
            take_ownership: self.take_ownership == Some(true),
            timeout: context.common.timeout.map_or(defaults.timeout, |timeout| timeout.0),
            ..defaults
        }
    }
}
