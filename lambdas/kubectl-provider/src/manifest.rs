//! A set of Kubernetes objects.

use std::future::ready;
use std::sync::Arc;

use gco_cfn::{Attributes, Direction, RequestType};
use gco_k8s::{
    ApplyOptions, Cluster, Error, Level, Object, ObjectSet, RECREATE_ANNOTATION, Reason, Removal, Report,
    SetOptions, owner_of,
};
use gco_resume::Failure;
use serde::Deserialize;
use serde_json::Value;

use crate::context::Context;
use crate::kind::{Kind, Resumable};
use crate::manifest_source::Source;
use crate::properties::is_cdk;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Manifest {
    /// Null if it is absent. An `Option` would also take an empty text, which is a manifest, for absent.
    #[serde(default)]
    manifest: Value,
    #[serde(rename = "ManifestAssetURL")]
    manifest_asset_url: Option<String>,
    namespace: Option<String>,
    prune_label: Option<String>,
    prune: Option<bool>,
    prune_data: Option<bool>,
    overwrite: Option<bool>,
    skip_validation: Option<bool>,
    recreate: Option<bool>,
    wait: Option<bool>,
}

impl Kind for Manifest {
    const PROPERTIES: &'static [&'static str] = &[
        "Manifest",
        "ManifestAssetURL",
        "Namespace",
        "PruneLabel",
        "Prune",
        "PruneData",
        "Overwrite",
        "SkipValidation",
        "Recreate",
        "Wait",
    ];
    /// Whether the objects are applied, and only their readiness is awaited.
    type SavedState = bool;

    fn check(&self) -> Result<Value, Failure> {
        self.source()?.check()
    }

    fn target(&self) -> String {
        "manifest".into()
    }

    async fn converge(
        &self,
        old: Option<&Self>,
        context: &Context<'_>,
        applied: &mut bool,
    ) -> Resumable<Attributes> {
        let objects = self.source()?.objects(context.aws, |documents| context.resolve(documents)).await?;
        let cluster = self.cluster(context);
        if !*applied {
            let set = self.set(context, &cluster).await?;
            let mut options = self.options(context);
            if let Some(old) = old.filter(|old| old.recreates_more_than(self))
                && matches!(context.direction().await, Ok(Direction::RollingBack))
            {
                options.apply.recreate |= old.recreate == Some(true);
                options.apply.undoing = true;
            }
            checked(set.apply(&objects, &options, context.deadline).await?.done()?)?;
            if set.members().await?.len() > objects.len() {
                let removal = self.pruning(context, &set).await?;
                checked(set.prune(&objects, &removal, context.deadline).await?.done()?)?;
            }
            *applied = true;
        }
        let mut scoped = Vec::new();
        for mut object in objects {
            cluster.scope(&mut object).await?;
            scoped.push(object);
        }
        if self.wait == Some(true) {
            cluster.wait_applied(&Vec::from_iter(&scoped), Level::Strict, context.deadline).await?.done()?;
        }
        let first = scoped.first().map(Object::reference);
        let (name, namespace) =
            first.map(|first| (first.name, first.namespace.unwrap_or_default())).unwrap_or_default();
        Ok(Attributes::new().with("Name", name).with("Namespace", namespace))
    }

    async fn remove(&self, context: &Context<'_>, _: &mut bool) -> Resumable<()> {
        let set = self.set(context, &self.cluster(context)).await?;
        let orphan = context.common.retains();
        let direction =
            if !orphan && set.has_adopted().await? { context.direction().await? } else { Direction::Forward };
        let removal = Removal { orphan, delete_data: true, ..removal_for(direction) };
        Ok(checked(set.delete(&removal, context.deadline).await?.done()?)?)
    }
}

impl Manifest {
    fn source(&self) -> Result<Source<'_>, Failure> {
        Source::new(Some(&self.manifest).filter(|value| !value.is_null()), self.manifest_asset_url.as_deref())
    }

    /// Whether applying `self` may have recreated an object, where a rollback to `other` would not be allowed to.
    fn recreates_more_than(&self, other: &Self) -> bool {
        // An earlier asset may be gone, so assume that it had the annotation.
        let annotated = self.manifest_asset_url.is_some()
            || self.manifest.as_str().is_some_and(|text| text.contains(RECREATE_ANNOTATION));
        annotated || (self.recreate == Some(true) && other.recreate != Some(true))
    }

    fn cluster(&self, context: &Context) -> Cluster {
        context.cluster.with_default_namespace(self.namespace.as_deref().unwrap_or("default"))
    }

    /// A role that may not read kube-system keeps its inventory beside its first object.
    async fn set(&self, context: &Context<'_>, cluster: &Cluster) -> Result<ObjectSet, Failure> {
        let set = ObjectSet::new(cluster, &owner(context));
        let denial = match set.members().await {
            Err(error) if error.reason() == Some(&Reason::Forbidden) => error,
            other => return Ok(other.map(|_| set)?),
        };
        let objects = self.source()?.objects(context.aws, |documents| ready(Ok(documents))).await?;
        let set = set
            .recorded_in(objects.iter().find_map(Object::namespace).unwrap_or(cluster.default_namespace()));
        // If we own an object but this namespace has no inventory, the inventory is in kube-system. Fail, and do not
        // start a second one.
        if set.members().await?.is_empty() {
            for object in objects.iter().filter(|object| !object.name().is_empty()) {
                let live = cluster.find(&object.reference()).await?;
                if live.as_ref().and_then(owner_of) == Some(&owner(context)) {
                    return Err(denial.into());
                }
            }
        }
        Ok(set)
    }

    fn options(&self, context: &Context) -> SetOptions {
        let (overwrite, stack) = (self.overwrite == Some(true), stack_prefix(context));
        // CDK's updates are a `kubectl apply`, which takes whatever it finds.
        let adopts_unowned = is_cdk(context.request) && context.request.request_type == RequestType::Update;
        let may_adopt = move |live: &Object| {
            overwrite
                || owner_of(live)
                    .map_or_else(|| adopts_unowned || is_inheritable(live), |owner| owner.starts_with(&stack))
        };
        let defaults = SetOptions::default();
        let (strict, recreate) = (self.skip_validation != Some(true), self.recreate == Some(true));
        SetOptions {
            apply: ApplyOptions { strict, recreate, ..defaults.apply },
            adopt: Some(Arc::new(may_adopt)),
            prune: None,
            ..defaults
        }
    }

    async fn pruning(&self, context: &Context<'_>, set: &ObjectSet) -> Result<Removal, Failure> {
        let prunes = self.prune.unwrap_or(self.prune_label.is_some() || !is_cdk(context.request));
        let direction = match set.has_adopted().await? {
            true => context.update_direction().await,
            false => Direction::Forward,
        };
        Ok(Removal { orphan: !prunes, delete_data: self.prune_data == Some(true), ..removal_for(direction) })
    }
}

fn removal_for(direction: Direction) -> Removal {
    Removal {
        hand_back: direction != Direction::Forward,
        keep_adopted: direction == Direction::RollingBack,
        ..Removal::default()
    }
}

fn checked(report: Report) -> Result<(), Failure> {
    let taken = report.errors().any(|(_, error)| matches!(error, Error::NotOurs { .. }));
    let remedy = if taken { ". Choose another name, or set Overwrite to take it over" } else { "" };
    report.failure().map_or(Ok(()), |failure| Err(Failure::permanent(format_args!("{failure}{remedy}"))))
}

fn stack_prefix(context: &Context) -> String {
    format!("cloudformation/{}/", context.request.stack_name())
}

fn owner(context: &Context) -> String {
    format!("{}{}/{}", stack_prefix(context), context.request.logical_id, context.id.resource)
}

/// Whether an object without an owner was made by CDK's provider, or given up by one of our resources.
fn is_inheritable(live: &Object) -> bool {
    let metadata = &live["metadata"];
    let managed_by = |name: &str| live.has_field_manager(name, &[]);
    // CDK labels the objects that it may prune, and makes the others with `kubectl create --save-config`.
    metadata["labels"].as_object().into_iter().flatten().any(|(key, _)| key.starts_with("aws.cdk.eks/prune-"))
        || (managed_by("kubectl-create")
            && live.annotation("kubectl.kubernetes.io/last-applied-configuration").is_some())
        || managed_by(&SetOptions::default().apply.manager)
}
