//! Serves a Delete: removes the bound objects, then the cluster, then its roles.

use aws_sdk_eks::types::ClusterStatus;

use crate::plan::Change;
use crate::properties::Properties;
use crate::reconciler::{OUTAGE, Observed, PROPAGATION, Reconciler, Stop, fail, role_failure};
use crate::roles::{self, Role};
use crate::tags::{self, Edit};

impl Reconciler<'_> {
    pub async fn remove(&mut self, name: &str, properties: &Properties) -> Result<(), Stop> {
        let Some(cluster) = Observed::read(self.provider, name).await? else {
            return self.delete_roles(name, properties, None).await;
        };
        if !cluster.belongs_to(&self.owner) {
            tracing::warn!(cluster = name, "the cluster is not this resource's, and stays");
            return self.delete_roles(name, properties, Some(&cluster)).await;
        }
        let names = self.role_names(name).into_iter();
        self.state.roles_in_use = names.filter(|role| cluster.live.uses_role(role)).collect();
        if cluster.is(&ClusterStatus::Deleting) {
            return Err(cluster.wait());
        }
        if let Some(previous) = cluster.live.tag(tags::ADOPTED_FROM)
            && self.stack().await?.is_being_undone(&self.provider.aws).await?
        {
            return self.release(&cluster, Some(previous).filter(|&owner| owner != tags::NOBODY)).await;
        }
        if properties.is_retained() {
            return self.release(&cluster, None).await;
        }
        if cluster.live.deletion_protection && !properties.lift_deletion_protection {
            return Err(fail(format!(
                "{name} has deletion protection, and nothing was deleted. Set LiftDeletionProtection to true, \
                 or run `aws eks update-cluster-config --name {name} --no-deletion-protection` and delete again"
            )));
        }
        self.await_update(name).await?;
        if cluster.is(&ClusterStatus::Active) {
            Box::pin(self.delete_objects(&cluster)).await?;
        } else if !cluster.is(&ClusterStatus::Failed) {
            return Err(cluster.wait());
        }
        if cluster.live.deletion_protection {
            return Err(self.start(name, &Change::DeletionProtection(false), &[]).await);
        }
        Err(match self.provider.eks.delete(name).await {
            Ok(()) => Stop::Pending(format!("the cluster {name} is DELETING")),
            // An update that has just begun, or node groups and Fargate profiles, which EKS names.
            Err(error) if error.has_code("ResourceInUseException") => {
                self.wait_at_most("delete", PROPAGATION, error)
            }
            Err(error) => error.into(),
        })
    }

    /// Keeps the cluster and its roles, and sets their owner tag to `new_owner` or removes it.
    async fn release(&mut self, cluster: &Observed, new_owner: Option<&str>) -> Result<(), Stop> {
        let ownership = match new_owner {
            Some(new_owner) => Edit::setting(tags::OWNER, new_owner),
            None => Edit::removing(&[tags::OWNER]),
        };
        for role in self.own_roles(self.state.roles_in_use.clone()).await? {
            self.provider.roles.retag(&role.name, &ownership).await.map_err(role_failure)?;
        }
        // Change the owner first. If only the adoption tag were gone, a retry would take the cluster for one that we
        // made, and delete it.
        self.provider.eks.retag(cluster.arn(), &ownership).await?;
        let records = Edit::removing(&[tags::ADOPTED_FROM, tags::REPLACES]);
        self.provider.eks.retag(cluster.arn(), &records).await?;
        tracing::info!(cluster = cluster.name, heir = new_owner, "released");
        Ok(())
    }

    /// Deletes our roles, but not those that a cluster which stays is using.
    async fn delete_roles(
        &mut self,
        name: &str,
        properties: &Properties,
        stays: Option<&Observed>,
    ) -> Result<(), Stop> {
        let mut names = self.role_names(name);
        names.retain(|role| properties.is_auto() || self.state.roles_in_use.contains(role));
        names.retain(|role| !stays.is_some_and(|cluster| cluster.live.uses_role(role)));
        for role in self.own_roles(names).await? {
            match self.provider.roles.delete(&role.name).await {
                Ok(()) => tracing::info!(role = role.name, "deleted"),
                // EKS removes its instance profile some time after the cluster.
                Err(error) if error.has_code("DeleteConflict") => {
                    return Err(self.wait_at_most(&role.name, OUTAGE, error.about(&role.name)));
                }
                Err(error) => return Err(role_failure(error.about(&role.name))),
            }
        }
        Ok(())
    }

    fn role_names(&self, cluster: &str) -> Vec<String> {
        [&roles::CLUSTER, &roles::NODE].map(|purpose| self.provider.roles.name(cluster, purpose)).into()
    }

    async fn own_roles(&self, names: Vec<String>) -> Result<Vec<Role>, Stop> {
        let mut own = Vec::new();
        for name in names {
            match self.provider.roles.find(&name).await {
                Ok(role) => own.extend(role.filter(|role| role.owner() == Some(&self.owner))),
                // A function without IAM rights has made no role.
                Err(error) if error.is_denied() && !self.state.roles_in_use.contains(&name) => {}
                Err(error) => return Err(role_failure(error)),
            }
        }
        Ok(own)
    }
}
