//! What a release's history, owners and live objects mean for its entry, and for the first run.

use std::collections::BTreeSet;

use anyhow::Result;
use gco_k8s::{Level, Object, Readiness};
use gco_release::{Expected, Status, Verification};
use serde_json::Value;

use super::{Import, some};

const DEFAULT_HISTORY: usize = 10;
const FLUX_LABEL: &str = "helm.toolkit.fluxcd.io/name";
/// On the records of a release that a `Custom::HelmChart` owns.
const RESOURCE_LABEL: &str = "gco.io/resource";

impl Import<'_> {
    pub(super) async fn state(&mut self) -> Result<()> {
        let release = self.release;
        if release.revisions > DEFAULT_HISTORY {
            self.entry.fields.set("history_max", release.revisions).comment = Some(format!(
                "As many as it has now. The default, {DEFAULT_HISTORY}, would delete the oldest."
            ));
        }
        let is_class = |object: &Object| matches!(object.kind(), "IngressClass" | "GatewayClass");
        if release.revision.chart_name == "aws-load-balancer-controller"
            || release.objects.iter().any(is_class)
        {
            self.entry.fields.set("uninstall_last", true).comment =
                Some("A controller must outlast the load balancers that it made.".into());
        }
        self.owners().await?;

        let (deployed, (newest, status)) = (release.revision.revision, release.newest);
        if status != Status::Deployed {
            self.warn(format!(
                "revision {newest} is {status}, so revision {deployed} was imported; the first run goes back to it in \
                 a new revision, which may restart pods"
            ));
            return Ok(());
        }
        match gco_release::verify(self.cluster, self.id, &Expected::default()).await {
            Ok(found) => self.objects(found).await?,
            Err(error) if error.is_transient() => return Err(error.into()),
            Err(error) => self.warn(format!("its live objects could not be checked: {error}")),
        }
        Ok(())
    }

    async fn owners(&mut self) -> Result<()> {
        for project in gco_converge::local::projects_with(self.cluster, self.id).await? {
            self.warn(format!(
                "the gco project {project} installs it already. Run these files under another --project: as \
                 {project}, a run removes whatever that project has and they lack"
            ));
        }
        let (owner, advice) = if self.release.revision.labels.contains_key(RESOURCE_LABEL) {
            ("a Custom::HelmChart", "give that resource `DeletionPolicy: Retain` before you remove it")
        } else if self.release.objects.iter().any(|object| object.label(FLUX_LABEL).is_some()) {
            (
                "Flux",
                "suspend its HelmRelease before the first run, and delete that only while it is suspended",
            )
        } else {
            return Ok(());
        };
        self.warn(format!("{owner} manages it, and would undo your changes or uninstall it; {advice}"));
        self.entry.fields.set("retain", true).comment =
            Some(format!("Never uninstall it. Remove this once {owner} no longer manages the release."));
        Ok(())
    }

    async fn objects(&mut self, found: Verification) -> Result<()> {
        if !found.missing.is_empty() {
            self.warn(format!("the first run creates what was deleted: {}", some(&found.missing)));
        }
        if !found.drift.is_empty() {
            let edits = found.drift.iter().map(|(object, fields)| format!("{object} ({})", some(fields)));
            self.warn(format!("the first run undoes edits, which may restart pods: {}", some(edits)));
        }
        let unready: Vec<_> = found.unready.into_iter().map(|(object, _)| object).collect();
        if unready.is_empty() {
            return Ok(());
        }
        let comment =
            Some("Not ready when imported, which would fail a run. Remove this once it is.".to_owned());
        let names: BTreeSet<_> =
            unready.iter().map(|object| format!("{}/{}", object.kind, object.name)).collect();
        let mut set = "`skip_validation`";
        let states = self.cluster.readiness(&unready, Level::Helm { jobs: false }).await?;
        if states.iter().any(|state| *state != Readiness::Ready) {
            self.entry.fields.set("wait", false).comment.clone_from(&comment);
            set = "`wait: false` and `skip_validation`";
        }
        self.warn(format!("not ready, so the entry has {set}: {}", some(&names)));
        self.entry.fields.set("skip_validation", Value::from_iter(names)).comment = comment;
        Ok(())
    }
}
