//! What an apply would do, found by server-side dry runs.

use std::time::Duration;

use super::write::Write;
use super::{Batch, SHORT_RETRY_TIMEOUT, check_replaceable};
use crate::{Action, ApplyOptions, Change, Cluster, Error, LastApplied, Object, Reason, diff};

impl Cluster {
    /// What [`Self::apply`] would do, found by a dry run. A refusal is part of the answer, not an error.
    ///
    /// A missing kind or namespace is not reported, since only the caller knows whether the same change creates it.
    pub async fn plan(
        &self,
        desired: &Object,
        last: LastApplied<'_>,
        options: &ApplyOptions,
    ) -> Result<Change, Error> {
        let live = if desired.name().is_empty() { None } else { self.find(&desired.reference()).await? };
        self.plan_over(desired, live, last, options).await
    }

    /// [`Self::plan`], for a caller that has just read the live object.
    pub async fn plan_over(
        &self,
        desired: &Object,
        live: Option<Object>,
        last: LastApplied<'_>,
        options: &ApplyOptions,
    ) -> Result<Change, Error> {
        Batch::default().plan(self, desired, live, last, options).await
    }
}

impl Batch {
    /// [`Cluster::plan_over`] for one of the objects.
    pub async fn plan(
        &self,
        cluster: &Cluster,
        desired: &Object,
        live: Option<Object>,
        last: LastApplied<'_>,
        options: &ApplyOptions,
    ) -> Result<Change, Error> {
        let last = last.compared_with(desired);
        let mut write = Write::new(cluster, self, (desired, live.as_ref(), last), options).await?;
        write.dry_run = true;
        let Some(live) = live else {
            let (object, fields) = (write.body().reference(), diff(None, Some(write.body())));
            let refusal = Box::pin(try_new(write)).await;
            return Ok(Change { fields, refusal, ..Change::new(object, Action::Created) });
        };
        let mut change = Change { drift: write.drift(), ..Change::new(live.reference(), Action::Unchanged) };
        if matches!(last, LastApplied::Same) && change.drift.is_empty() {
            return Ok(change);
        }
        change.action = if change.drift.is_empty() { Action::Updated } else { Action::Repaired };
        write.cluster = cluster.within(SHORT_RETRY_TIMEOUT);
        let fields = match Box::pin(write.update(&live)).await {
            Ok(after) => Ok(diff(Some(&live), Some(&after))),
            Err(error) if cluster.falls_back(&live, &error).await => Ok(write.estimate(&live)?),
            Err(error) => Err(error),
        };
        match fields {
            Ok(fields) => {
                change.fields = fields;
                if change.fields.is_empty() {
                    change.action = Action::Unchanged;
                }
            }
            Err(error)
                if error.is_denied() || (error.is_transient() && error.unreachable_webhook().is_none()) =>
            {
                return Err(error);
            }
            Err(error) => {
                change.fields = diff(Some(&live), Some(write.body()));
                change.fields.retain(|field| field.after.is_some());
                if matches!(error.reason(), Some(Reason::Immutable(_)))
                    && options.may_recreate(desired, &live)
                {
                    let refused =
                        check_replaceable(&cluster.examine_replacement(&live, desired).await?).err();
                    change.action = if refused.is_none() { Action::Recreated } else { change.action };
                    change.refusal = refused.map(|error| error.to_string());
                } else {
                    change.refusal = Some(error.to_string());
                }
            }
        }
        Ok(change)
    }
}

/// Why the server would refuse a new object.
async fn try_new(mut write: Write<'_>) -> Option<String> {
    if write.body().name().is_empty() {
        return None;
    }
    // No retries: a webhook that is down may be one that the same change repairs.
    write.cluster = write.cluster.within(Duration::ZERO);
    let refusal = write.create().await.err()?;
    if write.cluster.falls_back(write.body(), &refusal).await {
        return None;
    }
    if let Some(namespace) = write.body().namespace().map(str::to_owned)
        && refusal.is_not_found()
    {
        // The namespace does not exist yet, so try the object in `default`. Report only invalid fields, because
        // admission rules differ between namespaces.
        write.body_mut().set_namespace(Some("default"));
        let error = write.create().await.err();
        let about_fields = |error: &Error| matches!(error.reason(), Some(Reason::Invalid | Reason::Other));
        let named = |error: Error| error.to_string().replacen("/default/", &format!("/{namespace}/"), 1);
        return error.filter(about_fields).map(named);
    }
    // Ignore what an earlier part of the same change may cure, such as a missing CRD, or a 403 from admission for a
    // service account, role or class that does not exist yet.
    let is_curable = refusal.is_unknown_kind() || refusal.is_denied() || refusal.is_transient();
    (!is_curable).then(|| refusal.to_string())
}
