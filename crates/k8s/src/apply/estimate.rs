//! A plan's fallback for an identity that may only read, since a dry run needs the right to write.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use http::Method;
use serde_json::{Value, json};

use crate::json::covers_quantity;
use crate::transport::{Call, JSON};
use crate::{Cluster, Error, FieldChange, Object, Reason, diff};

/// Tells whether a plan compared any object without a dry run. Clones share the answer.
#[derive(Clone, Debug, Default)]
pub struct Estimates(Arc<AtomicBool>);

impl Estimates {
    /// Whether a handle from [`Cluster::with_estimates`] has had to fall back.
    pub fn were_made(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

impl Cluster {
    /// Whether `refusal` of a dry run is to be answered with an estimate. Admission refuses with 403 too, and that must
    /// stay a refusal, so the server is asked about the right itself.
    pub(super) async fn falls_back(&self, object: &Object, refusal: &Error) -> bool {
        let Some(estimates) =
            self.estimates.as_ref().filter(|_| refusal.reason() == Some(&Reason::Forbidden))
        else {
            return false;
        };
        let is_read_only = self.may_patch(object).await.is_ok_and(|allowed| !allowed);
        estimates.0.fetch_or(is_read_only, Ordering::Relaxed);
        is_read_only
    }

    async fn may_patch(&self, object: &Object) -> Result<bool, Error> {
        const KIND: &str = "SelfSubjectAccessReview";
        let resource = self.resolve(object.api_version(), object.kind()).await?;
        let attributes = json!({
            "verb": "patch",
            "group": resource.group(),
            "resource": resource.plural,
            "namespace": object.namespace(),
            "name": object.name(),
        });
        let review = json!({"apiVersion": "authorization.k8s.io/v1", "kind": KIND, "spec": {"resourceAttributes": attributes}});
        let url = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews".to_owned();
        let call = Call::new(Method::POST, "review this identity's rights", url).body(JSON, KIND, &review);
        Ok(self.send(&call).await?["status"]["allowed"] == true)
    }
}

/// How `merged` differs from `live`, without what is only the server's defaulting or spelling of a field that is the
/// same in `last` and `body`. `last` is null if it is unknown.
pub(super) fn fields(live: &Object, merged: &Object, last: &Value, body: &Object) -> Vec<FieldChange> {
    let edits = Object::new(last.clone()).ok().map(|last| diff(Some(&last), Some(body)));
    let mut fields = diff(Some(live), Some(merged));
    fields.retain(|FieldChange { path, before, after }| {
        let overlaps = |edit: &FieldChange| edit.path.starts_with(path) || path.starts_with(&edit.path);
        let is_edited = edits.as_ref().map(|edits| edits.iter().any(overlaps));
        match after {
            Some(after) => {
                is_edited == Some(true) || !covers_quantity(before.as_ref().unwrap_or(&Value::Null), after)
            }
            // Otherwise it is a default within something that is replaced whole, and the server puts it back.
            None => is_edited != Some(false),
        }
    });
    fields
}
