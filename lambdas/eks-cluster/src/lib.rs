//! `Custom::EksCluster`: reconciles an EKS cluster, its Auto Mode roles and its `KubernetesObjects`.
//!
//! Each invocation reads the live cluster, starts at most one EKS update, and returns. Decisions rest on what is live
//! and not on the saved state alone, so an invocation can be lost or repeated.

mod apply;
mod attributes;
mod eks;
mod live;
mod names;
mod objects;
mod plan;
mod properties;
mod reconciler;
mod remove;
mod replace;
mod roles;
mod tags;
mod upgrade_check;

use gco_aws::Aws;
use gco_cfn::{Call, Error, Outcome, Request, Resource};

use crate::eks::Eks;
use crate::properties::Properties;
use crate::reconciler::{Reconciler, State};
use crate::roles::Roles;

/// The handler. A resource's physical id is its cluster's name.
pub struct EksCluster {
    aws: Aws,
    eks: Eks,
    roles: Roles,
}

impl EksCluster {
    /// Manages clusters in `aws`'s region. Makes no call.
    pub fn new(aws: Aws) -> Self {
        Self { eks: Eks::new(&aws), roles: Roles::new(&aws), aws }
    }
}

impl Resource for EksCluster {
    type Properties = Properties;
    type State = State;

    fn validate(&self, _: &Request, properties: &Properties) -> Result<(), Error> {
        properties.validate()
    }

    fn physical_id(&self, request: &Request, properties: &Properties) -> String {
        properties.cluster_name.clone().unwrap_or_else(|| names::cluster(request, ""))
    }

    async fn replacement_id(
        &self,
        request: &Request,
        old: Option<&Properties>,
        new: &Properties,
    ) -> Result<Option<String>, Error> {
        Box::pin(replace::choose(self, request, old, new)).await
    }

    async fn create(&self, call: Call<Self>) -> Result<Outcome<State>, Error> {
        let mut reconciler = Reconciler::new(self, &call);
        let result = Box::pin(reconciler.reconcile()).await;
        reconciler.conclude(result)
    }

    async fn delete(&self, call: Call<Self>) -> Result<Outcome<State>, Error> {
        let mut reconciler = Reconciler::new(self, &call);
        let result = Box::pin(reconciler.remove(&call.physical_id, &call.properties)).await;
        reconciler.conclude(result.map(|()| gco_cfn::Attributes::new()))
    }
}
