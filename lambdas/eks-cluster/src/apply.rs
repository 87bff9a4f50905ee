//! Serves a Create or an Update: makes the cluster, or starts its next change.

use aws_sdk_eks::types::ClusterStatus;
use gco_cfn::{Attributes, RequestType};
use gco_eks::Owner;

use crate::attributes::{self, Extras};
use crate::eks::{NewCluster, Refusal};
use crate::live::AutoMode;
use crate::plan::{self, Change};
use crate::properties::Properties;
use crate::reconciler::{OUTAGE, Observed, PROPAGATION, Reconciler, Stop, fail, role_failure};
use crate::replace;
use crate::roles::{self, Purpose};
use crate::tags::{self, Edit, Tags};

impl Reconciler<'_> {
    pub async fn reconcile(&mut self) -> Result<Attributes, Stop> {
        let (call, name) = (self.call, self.call.physical_id.as_str());
        let stack = self.stack().await?;
        let user_tags = tags::merge(&stack.tags, &call.properties.tags.0);
        if user_tags.len() > tags::MOST_USER_TAGS {
            let (count, most) = (user_tags.len(), tags::MOST_USER_TAGS);
            return Err(fail(format!("Tags and the stack's tags come to {count}, and may be {most}")));
        }
        if !self.state.successor_removed {
            Box::pin(self.remove_failed_replacement()).await?;
            self.state.successor_removed = true;
        }

        let Some(cluster) = Observed::read(self.provider, name).await? else {
            if stack.is_rolling_back() {
                self.warn(format!("{name} does not exist, and a rollback does not make it again"));
                return Ok(self.attributes(None, Vec::new()));
            }
            return Err(Box::pin(self.create(user_tags)).await?);
        };
        if cluster.is(&ClusterStatus::Deleting) {
            return Err(cluster.wait());
        }
        if let Some(refusal) = self.refusal(&cluster) {
            if !stack.is_rolling_back() {
                return Err(fail(refusal));
            }
            // The update that is being undone was refused for the same reason.
            self.warn(refusal);
            return Ok(self.attributes(Some(&cluster), Vec::new()));
        }
        self.await_update(name).await?;
        if !cluster.is(&ClusterStatus::Active) {
            return Err(cluster.wait());
        }
        if !stack.is_rolling_back() {
            Box::pin(self.check_upgrade(&cluster)).await?;
        }

        self.provider.eks.retag(cluster.arn(), &Edit::between(&cluster.live.tags, &user_tags)).await?;
        Box::pin(self.start_next_change(&cluster, &user_tags, stack.is_rolling_back())).await?;
        for purpose in self.managed_roles(&cluster) {
            Box::pin(self.ensure_role(purpose, &user_tags)).await?;
        }
        let objects = match Box::pin(self.apply_objects(&cluster)).await {
            // The update may have failed because the cluster is unreachable. That must not fail its rollback too.
            Err(Stop::Failed(cause)) if !cause.transient && stack.is_rolling_back() => {
                self.warn(format!("the rollback left the objects as they are: {cause}"));
                Vec::new()
            }
            applied => applied?,
        };
        if call.properties.adopt {
            // Take ownership last. If an earlier step fails, the rollback's Delete then finds a cluster that is not
            // ours, and leaves it.
            self.adopt(&cluster).await?;
        }
        let cluster = Observed::read(self.provider, name).await?.unwrap_or(cluster);
        Ok(self.attributes(Some(&cluster), objects))
    }

    /// Why this resource must leave `cluster` as it is: it is someone else's, has failed, or cannot take the
    /// properties.
    fn refusal(&self, cluster: &Observed) -> Option<String> {
        let (name, properties) = (&cluster.name, &self.call.properties);
        if !cluster.belongs_to(&self.owner) && !properties.adopt {
            return Some(not_ours(&format!("the cluster {name}"), cluster.live.tag(tags::OWNER)));
        }
        if cluster.is(&ClusterStatus::Failed) {
            let issues = cluster.record.health().into_iter().flat_map(|health| health.issues());
            let issues: String = issues.filter_map(|issue| Some(format!("; {}", issue.message()?))).collect();
            return Some(format!("EKS reports the cluster {name} as FAILED{issues}"));
        }
        // A cluster that is still being made does not report all of its settings.
        if cluster.is(&ClusterStatus::Creating) {
            return None;
        }
        let conflicts = plan::conflicts(&cluster.live, properties);
        if !conflicts.is_empty() {
            return Some(format!(
                "{} cannot change on the existing cluster {name}: give the value that it has, or none",
                conflicts.join(" and ")
            ));
        }
        plan::obstacle(&cluster.live, properties).map(str::to_owned)
    }

    /// Deletes the cluster that a failed replacement left behind. CloudFormation never learnt its name, and sends no
    /// Delete for it. The rollback's old properties are those that asked for it, so the name is derived from them.
    async fn remove_failed_replacement(&mut self) -> Result<(), Stop> {
        let call = self.call;
        let Some(old) = call.old_properties.as_ref().filter(|old| old.allow_replacement) else {
            return Ok(());
        };
        let successor = replace::successor(&call.request, &call.physical_id, old);
        if call.is_replacement() || successor == call.physical_id {
            return Ok(());
        }
        let observed = Observed::read(self.provider, &successor).await?;
        if observed.is_some_and(|cluster| cluster.live.tag(tags::REPLACES) != Some(&call.physical_id)) {
            return Ok(());
        }
        match self.remove(&successor, old).await {
            Err(Stop::Failed(cause)) if !cause.transient => {
                self.warn(format!("the unfinished replacement {successor} stays: {cause}"))
            }
            other => other?,
        }
        Ok(())
    }

    /// Sends `CreateCluster`, and returns what to wait for or why it failed.
    async fn create(&mut self, mut tags: Tags) -> Result<Stop, Stop> {
        let (call, name, properties) = (self.call, self.call.physical_id.as_str(), &self.call.properties);
        if call.request.request_type == RequestType::Update && !call.is_replacement() {
            self.warn(format!("{name} had been deleted, and was made again"));
        }
        let role_arn = match &properties.role_arn {
            Some(arn) => arn.clone(),
            None => self.ensure_role(&roles::CLUSTER, &tags).await?,
        };
        let mut auto_mode = properties.auto_mode().map(|enabled| {
            let node_pools = properties.node_pools().filter(|_| enabled).unwrap_or_default();
            let node_role_arn =
                properties.compute_config.node_role_arn.clone().filter(|_| !node_pools.is_empty());
            AutoMode { enabled, node_pools, node_role_arn }
        });
        if let Some(mode) = &mut auto_mode {
            self.supply_node_role(mode, &tags).await?;
        }
        tags.insert(tags::OWNER.into(), self.owner.clone());
        tags.extend(self.replaces_tag());
        let new = NewCluster { name, properties, role_arn, auto_mode, tags };
        Ok(match self.provider.eks.create(new, &self.token(name, "create")).await {
            Ok(()) => self.wait_at_most(
                "create",
                OUTAGE,
                format!("EKS has accepted {name}, which is not visible yet"),
            ),
            Err(Refusal { usable_zones: Some(usable), cause }) => fail(format!(
                "ResourcesVpcConfig.SubnetIds has a subnet in a zone where EKS cannot run a control plane. \
                 Use subnets in two or more of: {}. {cause}",
                usable.join(", ")
            )),
            Err(Refusal { cause, .. }) => self.refused(cause),
        })
    }

    /// Starts the next EKS update and returns a [`Stop`]. `Ok` means that the cluster needs no more updates.
    async fn start_next_change(
        &mut self,
        cluster: &Observed,
        user_tags: &Tags,
        is_rollback: bool,
    ) -> Result<(), Stop> {
        let old = self.call.old_properties.as_ref().filter(|_| !self.call.is_replacement());
        let mut plan = plan::plan(&cluster.live, old, &self.call.properties);
        // The old Version is ahead of a cluster that was taken back by hand. A rollback is not checked, so it must not
        // make the very upgrade that was refused.
        if is_rollback && old.into_iter().chain([&self.call.properties]).any(Properties::checks_upgrades) {
            let held = plan.changes.extract_if(.., |change| matches!(change, Change::Version(_))).last();
            plan.warnings
                .extend(held.map(|it| format!("with UpgradeCheck, a rollback does not move to {it}")));
        }
        plan.warnings.into_iter().for_each(|warning| self.warn(warning));
        let Some((next, later)) = plan.changes.split_first_mut() else { return Ok(()) };
        if let Change::AutoMode(mode) = next {
            self.supply_node_role(mode, user_tags).await?;
        }
        Err(self.start(&cluster.name, next, later).await)
    }

    async fn supply_node_role(&mut self, mode: &mut AutoMode, user_tags: &Tags) -> Result<(), Stop> {
        if mode.node_role_arn.is_none() && !mode.node_pools.is_empty() {
            mode.node_role_arn = Some(self.ensure_role(&roles::NODE, user_tags).await?);
        }
        Ok(())
    }

    /// Makes or repairs one of the provider's roles, and returns its ARN.
    async fn ensure_role(&mut self, purpose: &Purpose, user_tags: &Tags) -> Result<String, Stop> {
        let roles = &self.provider.roles;
        let name = roles.name(&self.call.physical_id, purpose);
        let ownership = [(tags::OWNER.to_owned(), self.owner.clone())];
        let role = match roles.find(&name).await.map_err(role_failure)? {
            Some(role) if role.owner() == Some(&self.owner) || self.call.properties.adopt => Ok(role),
            Some(role) => return Err(fail(not_ours(&format!("the role {name}"), role.owner()))),
            None => {
                roles.create(&name, purpose, user_tags.clone().into_iter().chain(ownership).collect()).await
            }
        };
        let ensured = async {
            let role = role?;
            roles.retag(&name, &Edit::between(&role.tags, user_tags)).await?;
            roles.attach_policies(&name, purpose).await.map(|()| role.arn)
        };
        ensured.await.map_err(|error: gco_aws::Error| match error.code() {
            Some("EntityAlreadyExists" | "NoSuchEntity") => self.wait_at_most(&name, PROPAGATION, error),
            _ => role_failure(error),
        })
    }

    /// The provider's roles that `cluster` uses and that the properties leave to the provider.
    fn managed_roles(&self, cluster: &Observed) -> Vec<&'static Purpose> {
        let properties = &self.call.properties;
        let supplied = [
            (&roles::CLUSTER, &properties.role_arn),
            (&roles::NODE, &properties.compute_config.node_role_arn),
        ];
        let left = supplied.into_iter().filter(|(_, arn)| properties.is_auto() && arn.is_none());
        left.map(|(purpose, _)| purpose).filter(|purpose| self.is_managed(cluster, purpose)).collect()
    }

    fn is_managed(&self, cluster: &Observed, purpose: &Purpose) -> bool {
        cluster.live.uses_role(&self.provider.roles.name(&cluster.name, purpose))
    }

    async fn adopt(&self, cluster: &Observed) -> Result<(), Stop> {
        let ownership = Edit::setting(tags::OWNER, &self.owner);
        if !cluster.belongs_to(&self.owner) {
            let mut records = ownership.clone();
            let previous = cluster.live.tag(tags::OWNER).unwrap_or(tags::NOBODY);
            records.set.insert(tags::ADOPTED_FROM.into(), previous.into());
            records.set.extend(self.replaces_tag());
            self.provider.eks.retag(cluster.arn(), &records).await?;
        }
        for purpose in self.managed_roles(cluster) {
            let name = self.provider.roles.name(&cluster.name, purpose);
            let role = self.provider.roles.find(&name).await.map_err(role_failure)?;
            if role.is_some_and(|role| role.owner() != Some(&self.owner)) {
                self.provider.roles.retag(&name, &ownership).await.map_err(role_failure)?;
            }
        }
        Ok(())
    }

    /// In a replacement, the tag that names the replaced cluster. A rollback reads it to return to that cluster.
    fn replaces_tag(&self) -> Option<(String, String)> {
        let replaced = self.call.request.physical_id.clone().filter(|_| self.call.is_replacement())?;
        Some((tags::REPLACES.into(), replaced))
    }

    fn attributes(&self, cluster: Option<&Observed>, objects: Vec<String>) -> Attributes {
        let managed = |purpose| {
            let cluster = cluster.filter(|cluster| self.is_managed(cluster, purpose));
            cluster.map(|cluster| self.provider.roles.name(&cluster.name, purpose)).unwrap_or_default()
        };
        let extras = Extras {
            name: &self.call.physical_id,
            region: self.provider.aws.region(),
            creator_is_admin: self.call.properties.creator_is_admin(),
            cluster_role: managed(&roles::CLUSTER),
            node_role: managed(&roles::NODE),
            objects,
            warnings: &self.state.warnings,
        };
        attributes::of(cluster.map(|cluster| &cluster.record), &extras, self.call.room_for_attributes())
    }
}

fn not_ours(what: &str, owner: Option<&str>) -> String {
    let whose = match owner.and_then(Owner::parse) {
        Some(owner) => format!("belongs to the resource {} of the stack {}", owner.resource, owner.stack),
        None => "was not made by this resource".to_owned(),
    };
    format!(
        "{what} already exists and {whose}. Choose another ClusterName, or set Adopt to true to take it over"
    )
}
