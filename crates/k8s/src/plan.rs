//! What an apply would do, found by server-side dry runs.

use http::Method;

use crate::apply::{SHORT_RETRY_TIMEOUT, check_replaceable};
use crate::drift::Prepared;
use crate::transport::JSON;
use crate::{Action, ApplyOptions, Change, Cluster, Error, LastApplied, Object, Reason, diff, managers};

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
        let last = last.compared_with(desired);
        let Prepared { mut body, drift, .. } = self.prepare(desired, live.as_ref(), last, options).await?;
        let Some(live) = live else {
            return Ok(Change {
                fields: diff(None, Some(&body)),
                refusal: self.try_new(&body, options).await?,
                ..Change::new(body.reference(), Action::Created)
            });
        };
        let mut change = Change { drift, ..Change::new(live.reference(), Action::Unchanged) };
        if matches!(last, LastApplied::Same) && change.drift.is_empty() {
            return Ok(change);
        }
        change.action = if change.drift.is_empty() { Action::Updated } else { Action::Repaired };
        match self.within(SHORT_RETRY_TIMEOUT).submit(&mut body, options, true).await {
            Ok(after) => {
                change.fields = diff(Some(&live), Some(&self.after_takeover(after, options).await));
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
                change.fields = diff(Some(&live), Some(&body));
                change.fields.retain(|field| field.after.is_some());
                if matches!(error.reason(), Some(Reason::Immutable(_)))
                    && options.may_recreate(desired, &live)
                {
                    let refused = check_replaceable(&self.examine_replacement(&live, desired).await?).err();
                    change.action = if refused.is_none() { Action::Recreated } else { change.action };
                    change.refusal = refused.map(|error| error.to_string());
                } else {
                    change.refusal = Some(error.to_string());
                }
            }
        }
        Ok(change)
    }

    /// Why the server would refuse a new object.
    async fn try_new(&self, body: &Object, options: &ApplyOptions) -> Result<Option<String>, Error> {
        if body.name().is_empty() {
            return Ok(None);
        }
        // No retries: a webhook that is down may be one that the same change repairs.
        let (cluster, mut body) = (self.within(std::time::Duration::ZERO), body.clone());
        let mut refusal = cluster.submit(&mut body, options, true).await.err();
        if let Some(namespace) = body.namespace().map(str::to_owned)
            && refusal.as_ref().is_some_and(Error::is_not_found)
        {
            // The namespace does not exist yet, so try the object in `default`. Report only invalid fields, because
            // admission rules differ between namespaces.
            body.set_namespace(Some("default"));
            let error = cluster.submit(&mut body, options, true).await.err();
            let about_fields =
                |error: &Error| matches!(error.reason(), Some(Reason::Invalid | Reason::Other));
            let named = |error: Error| error.to_string().replacen("/default/", &format!("/{namespace}/"), 1);
            return Ok(error.filter(about_fields).map(named));
        }
        // Ignore what an earlier part of the same change may cure, such as a missing CRD, or a 403 from admission for
        // a service account, role or class that does not exist yet.
        refusal.take_if(|error| error.is_unknown_kind() || error.is_denied() || error.is_transient());
        Ok(refusal.map(|error| error.to_string()))
    }

    /// A dry run cannot move fields between managers, so those that a takeover would remove are taken out here.
    async fn after_takeover(&self, after: Object, options: &ApplyOptions) -> Object {
        let pruned = managers::without_abandoned_fields(&after, &options.manager, &options.predecessors);
        if pruned == after {
            return after;
        }
        // A dry-run replace restores the defaults of the removed fields, as the real apply would.
        let Ok(call) = self.call(Method::PUT, "try", &pruned.reference()).await else { return pruned };
        let call = call.dry_run(true).body(JSON, pruned.kind(), &pruned);
        let defaulted = self.within(SHORT_RETRY_TIMEOUT).send(&call).await.ok();
        defaulted.and_then(|answer| Object::new(answer).ok()).unwrap_or(pruned)
    }
}
