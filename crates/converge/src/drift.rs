//! Where the cluster no longer matches what was applied. Nothing is written, and no chart is downloaded.

use gco_k8s::{Level, ObjectRef};
use gco_release::Expected;
use serde::Serialize;

use crate::phase::Phase;
use crate::{Desired, Engine, Error, desired};

/// One difference. It names fields, never their values.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Drift {
    /// The release, or the pass of manifests.
    pub step: String,
    /// As `Kind/namespace/name`, or `release` and its id.
    pub object: String,
    /// What differs, such as `deleted` or the path of a field.
    pub detail: String,
}

/// Every object that was deleted or edited by hand, and every release that is not deployed as asked.
pub async fn find(engine: &Engine, desired: &Desired) -> Result<Vec<Drift>, Error> {
    let mut found = Vec::new();
    let mut note = |step: &str, object: &dyn ToString, detail: String| {
        found.push(Drift { step: step.to_owned(), object: object.to_string(), detail });
    };
    const DELETED: &str = "deleted";
    for phase in Phase::BOTH {
        let objects = desired::objects(phase.pass(desired.manifests()))?;
        for finding in phase.set(engine).verify(&objects, Level::Hook).await? {
            if !finding.present {
                note(phase.step(), &finding.object, DELETED.to_owned());
            } else if !finding.current {
                note(phase.step(), &finding.object, "last applied from a different manifest".to_owned());
            }
            finding.drift.iter().for_each(|edit| note(phase.step(), &finding.object, edit.to_string()));
        }
    }
    for entry in desired.plan().enabled() {
        let id = crate::release::id(entry);
        let chart_version = desired::exact_version(entry);
        let release =
            gco_release::verify(&engine.cluster, &id, &Expected { chart_name: None, chart_version }).await?;
        release
            .mismatches
            .into_iter()
            .for_each(|mismatch| note(&entry.name, &format!("release {id}"), mismatch));
        release.missing.iter().for_each(|object: &ObjectRef| note(&entry.name, object, DELETED.to_owned()));
        for (object, edits) in &release.drift {
            edits.iter().for_each(|edit| note(&entry.name, object, edit.to_string()));
        }
    }
    Ok(found)
}
