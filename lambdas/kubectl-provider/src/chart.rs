//! A Helm release.

use std::time::Duration;

use gco_cfn::{Attributes, Direction};
use gco_k8s::{Progress, done};
use gco_release::{CrdPolicy, ReleaseId, ReleaseSpec, RollbackSpec, Rollout, UninstallSpec};
use gco_source::{Access, ChartSource, Credentials, Fetcher};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::failure::Failure;
use crate::handover::{self, Origin};
use crate::lifecycle::{Kind, Step};
use crate::properties::Common;
use crate::turn::Turn;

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
pub struct Memory {
    /// The version that the first turn chose, so that a new one cannot restart a wait.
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
        "CaCertificate", "Digest",
    ];
    type Memory = Memory;

    fn check(&self) -> Result<Value, Failure> {
        self.release_id().validate()?;
        self.source(None)?;
        if self.username.is_some() != self.password.is_some() {
            return Err(Failure::new("Username and Password go together"));
        }
        if self.skip_crds == Some(true) && self.upgrade_crds == Some(true) {
            return Err(Failure::new("SkipCrds and UpgradeCrds exclude each other"));
        }
        Ok(json!([self.values()?, self.username, self.password]))
    }

    fn target(&self) -> String {
        self.release_id().to_string()
    }

    /// `Timeout` is Helm's, and bounds each hook and wait by itself.
    fn time_limit(&self, _: &Common) -> Option<Duration> {
        None
    }

    async fn converge(&self, old: Option<&Self>, turn: &Turn<'_>, memory: &mut Memory) -> Step<Attributes> {
        let source = self.source(memory.version.as_deref())?.with_access(self.access(turn).await?);
        // Sources retry by themselves, and a wrong address should not hold a stack for an hour.
        let chart = Fetcher::new(Some(turn.aws.clone()), None)?.chart(&source).await.map_err(Failure::new)?;
        memory.version =
            source.is_floating().then(|| chart.metadata().version.clone()).or(memory.version.take());
        let values =
            gco_chart::values::from_json_value(turn.resolve(self.values()?).await?).map_err(Failure::new)?;
        let current = gco_release::current(&turn.cluster, &self.release_id()).await?;

        let mut spec = ReleaseSpec::new(self.release_id(), chart, values);
        spec.labels = handover::claim(turn, current.as_ref(), self.overwrite == Some(true))?;
        spec.rollout = self.rollout(turn);
        if old.is_some() && current.is_some_and(|release| release.has_adopted) {
            memory.undoing |= turn.update_direction().await == Direction::RollingBack;
        }
        spec.rollout.spare_adopted = memory.undoing;
        spec.create_namespace = self.create_namespace == Some(true);
        spec.atomic = self.atomic == Some(true);
        spec.crds = match (self.skip_crds, self.upgrade_crds) {
            (Some(true), _) => CrdPolicy::Skip,
            (_, Some(true)) => CrdPolicy::Upgrade,
            _ => CrdPolicy::Create,
        };
        let outcome = done!(gco_release::upgrade_install(&turn.cluster, &spec, turn.deadline).await?);
        for warning in &outcome.warnings {
            tracing::warn!(warning = turn.redact(warning));
        }
        let release = outcome.release;
        let attributes = Attributes::new().with("Release", release.name).with("Namespace", release.namespace);
        Ok(Progress::Done(
            attributes.with("Revision", release.revision.to_string()).with("Version", release.chart_version),
        ))
    }

    async fn remove(&self, turn: &Turn<'_>, memory: &mut Memory) -> Step<()> {
        let id = turn
            .id
            .target
            .split_once('/')
            .map_or_else(|| self.release_id(), |(namespace, name)| ReleaseId::new(name, namespace));
        let Some(release) = gco_release::current(&turn.cluster, &id).await? else {
            return Ok(Progress::Done(()));
        };
        if memory.returning_to.is_none() {
            if !handover::is_ours(turn, &release) {
                return handover::renounce(turn, &release).await.map(Progress::Done);
            }
            if turn.common.retains() {
                return handover::pass_on(turn, &release, None).await.map(Progress::Done);
            }
            if let Some(origin) = Origin::of(&release) {
                memory.returning_to = match turn.direction().await? {
                    Direction::RollingBack => Some(origin),
                    Direction::Unknown if origin.resource.is_some() => Some(origin),
                    _ => None,
                };
            }
        }
        if let Some(origin) = &memory.returning_to {
            if origin.revision.is_some_and(|revision| revision != release.revision) {
                let rollout = Rollout { wait: false, spare_adopted: true, ..self.rollout(turn) };
                let spec = RollbackSpec { id, revision: origin.revision, rollout };
                let restored = done!(gco_release::rollback(&turn.cluster, &spec, turn.deadline).await?);
                return handover::pass_on(turn, &restored.release, Some(origin)).await.map(Progress::Done);
            }
            return handover::pass_on(turn, &release, Some(origin)).await.map(Progress::Done);
        }
        let Rollout { wait, timeout, .. } = self.rollout(turn);
        let spec = UninstallSpec {
            wait,
            timeout,
            spare_adopted: release.has_adopted && turn.direction().await? == Direction::RollingBack,
            required_labels: handover::ownership(turn),
            ..UninstallSpec::new(id)
        };
        Ok(gco_release::uninstall(&turn.cluster, &spec, turn.deadline).await?.map(drop))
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
                return Err(Failure::new("ChartAssetURL excludes Chart, Repository and Version"));
            }
            // As in CDK, this is the chart's whole reference.
            (None, Some(reference), _) if reference.starts_with("oci://") => {
                ChartSource::new(None, reference, version)?
            }
            (None, _, Some(chart)) => ChartSource::new(repository, chart, version)?,
            (None, _, None) => return Err(Failure::new("set Chart or ChartAssetURL")),
        };
        Ok(match &self.digest {
            Some(digest) => source.with_digest(digest)?,
            None => source,
        })
    }

    async fn access(&self, turn: &Turn<'_>) -> Result<Access, Failure> {
        let login = turn.resolve(json!([self.username, self.password])).await?;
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
                return Err(Failure::new(
                    "Values must be one YAML or JSON text (write `Values: |`), or false would become \"false\", which is true",
                ));
            }
        };
        values.map(Value::Object).map_err(|error| Failure::new(format_args!("Values: {error}")))
    }

    fn rollout(&self, turn: &Turn) -> Rollout {
        let defaults = Rollout::default();
        Rollout {
            wait: self.wait == Some(true),
            wait_for_jobs: self.wait_for_jobs == Some(true),
            take_ownership: self.take_ownership == Some(true),
            timeout: turn.common.timeout.map_or(defaults.timeout, |timeout| timeout.0),
            ..defaults
        }
    }
}
