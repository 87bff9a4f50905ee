//! Creates or updates a cluster's provider stack.
//!
//! The functions' code must be in S3 before the stack can name it. So a new stack first holds only its bucket, and an
//! update then adds the rest. No third stack or bucket is left behind.

use anyhow::{Context, Result, anyhow, bail};
use gco_aws::Bucket;
use gco_eks::describe;

use super::operations::Template;
use super::release::{self, Release};
use super::site::{PROVIDER, Site};
use super::{network, say};
use crate::addons::provider::{self, Provider};
use crate::addons::stacks::{Parameters, Stack};

const OWN_TEMPLATE: &str = "pending/provider.template";

/// What the user asks of every provider.
pub struct Wish {
    pub release: Option<Release>,
    pub parameters: Parameters,
    pub allow_downgrade: bool,
}

/// A change to one provider that is due.
pub struct Change<'a> {
    site: &'a Site,
    /// `None` keeps the stack's template.
    release: Option<&'a Release>,
    parameters: Parameters,
}

/// Whether the stack has its functions, and not only its bucket.
pub fn is_complete(stack: &Stack) -> bool {
    !stack.output(provider::MACHINE_OUTPUT).is_empty()
}

impl Wish {
    /// Whether the stack is of a later release, whose templates must not be replaced by ours.
    pub fn spares(&self, stack: &Stack) -> bool {
        let is_newer = self.release.as_ref().is_none_or(|it| it.is_older_than(stack.output("Version")));
        // A nested one is updated through its parent.
        stack.root.is_some() || (is_newer && !(self.allow_downgrade && self.release.is_some()))
    }

    /// Refuses a cluster that the workers could not use, and returns the parameters that the provider needs.
    pub async fn check(&self, site: &Site) -> Result<Parameters> {
        let (aws, name) = (&site.target.aws, &site.cluster);
        let live = site.provider.live();
        if self.release.is_none() && live.is_none_or(|stack| stack.output("Version").is_empty()) {
            bail!(
                "the stack {} must be created or updated, which needs a release; run the gco of an unpacked \
                 tarball, or name its folder with --release, and leave out --keep-provider",
                site.provider.name
            );
        }
        if let Some((stack, release)) = live.zip(self.release.as_ref())
            && !self.spares(stack)
        {
            // On a downgrade too, since a later release's resources cannot be told from the user's.
            let checked = site.stacks.check_is_within(stack, release.text()).await;
            checked.map_err(|error| anyhow!("{error}; update it yourself, and pass --keep-provider"))?;
        }
        let mut parameters = self.parameters.clone();
        // Its access entries would move, and the other cluster's add-ons could never be removed.
        if let Some(served) = site.other_served_cluster()
            && (parameters.get("ClusterName").is_some_and(|given| given != served)
                || site.addons.live().is_none())
        {
            bail!(
                "the stack {} serves the cluster {served}; for {name}, choose another --provider-stack",
                site.provider.name
            );
        }
        if live.is_none_or(|stack| !is_complete(stack)) {
            parameters.entry("ClusterName".into()).or_insert(name.clone());
        }
        let cluster = match describe(aws, name).await {
            Err(error) if error.is_denied() => {
                say::warn(&format!("the cluster's settings are not checked: {error}"));
                return Ok(parameters);
            }
            found => found?.with_context(|| {
                format!(
                    "account {} has no EKS cluster {name} in {}; `gco clusters list` shows those it has",
                    site.account,
                    aws.region()
                )
            })?,
        };
        if cluster.endpoint().is_none_or(str::is_empty) {
            bail!("the cluster {name} has no endpoint yet; wait until it is ACTIVE");
        }
        let mut settings = live.map(|stack| stack.parameters.clone()).unwrap_or_default();
        settings.extend(parameters.clone());
        let serves_it = settings.get("ClusterName") == Some(name);
        let provider = Provider::with(settings);
        if let Err(error) = provider.check_authentication(&cluster) {
            bail!(
                "the cluster's authentication mode is {error}. This allows them and keeps aws-auth working, but cannot \
                 be undone:\naws eks update-cluster-config --region {} \\\n  --name {name} \\\n  --access-config \
                 authenticationMode=API_AND_CONFIG_MAP",
                aws.region()
            );
        }
        if let Err(obstacle) = provider.check_endpoint(&cluster) {
            if !serves_it || parameters.contains_key("SubnetIds") {
                bail!("the cluster's endpoint: {obstacle}; give the provider SubnetIds and SecurityGroupIds");
            }
            parameters = network::placement(aws, &cluster, &obstacle.to_string())
                .await?
                .into_iter()
                .chain(parameters)
                .collect();
        }
        Ok(parameters)
    }

    /// `None` if the provider is as it should be. `parameters` are those of [`Self::check`].
    pub async fn change<'a>(&'a self, site: &'a Site, parameters: &Parameters) -> Result<Option<Change<'a>>> {
        let live = site.provider.live();
        let release = self.release.as_ref().filter(|_| live.is_none_or(|stack| !self.spares(stack)));
        let mut parameters = parameters.clone();
        // It must match the zips.
        parameters.extend(
            release
                .and_then(|it| it.declared.defaults().get_key_value("Architecture"))
                .map(|(k, v)| (k.clone(), v.clone())),
        );
        let Some(stack) = live else { return Ok(Some(Change { site, release, parameters })) };
        if let Some(own) =
            self.release.as_ref().filter(|it| it.is_older_than(stack.output("Version")) && release.is_none())
        {
            say::warn(&format!(
                "{} is of gco {}, which is newer than this {}, and stays so; --allow-downgrade replaces it",
                stack.name,
                stack.output("Version"),
                own.version
            ));
        }
        parameters.retain(|key, value| stack.parameters.get(key) != Some(value));
        let is_current = match release {
            Some(release) => {
                let package = release.package(&site.target.aws, stack.output("StateBucket"));
                site.stacks.template(stack).await?.trim() == package.template.trim()
            }
            None => true,
        };
        if !parameters.is_empty() && stack.root.is_some() {
            bail!("the provider {} is nested, so change it through its parent stack", stack.name);
        }
        Ok((!is_current || !parameters.is_empty()).then_some(Change { site, release, parameters }))
    }
}

impl Change<'_> {
    /// For the question before it is made.
    pub fn describe(&self) -> String {
        let Site { provider, cluster, .. } = self.site;
        let version = self.release.map(|release| format!(" gco {}", release.version));
        let mut text = match (provider.live().filter(|stack| is_complete(stack)), version) {
            (None, version) => format!(
                "This creates the stack {} of{}, whose functions become administrators of the cluster {cluster}.",
                provider.name,
                version.unwrap_or_default()
            ),
            (Some(_), Some(version)) => format!("This updates the stack {} to{version}.", provider.name),
            (Some(_), None) => format!("This updates the stack {}.", provider.name),
        };
        let others =
            self.parameters.keys().filter(|key| !matches!(key.as_str(), "Architecture" | "ClusterName"));
        let others: Vec<_> = others.map(String::as_str).collect();
        if !others.is_empty() {
            text += &format!(" It sets {}.", others.join(", "));
        }
        text
    }

    pub async fn apply(&self) -> Result<()> {
        let Site { stacks, provider, target, .. } = self.site;
        if let Some(subnets) = self.parameters.get("SubnetIds").filter(|subnets| !subnets.is_empty()) {
            say::progress(&format!(
                "{}: its workers go in the subnets {}",
                provider.name,
                subnets.replace(',', ", ")
            ));
        }
        let is_new = provider.live().is_none_or(|stack| !is_complete(stack));
        say::progress(&format!("{}: {}", provider.name, if is_new { "creating" } else { "updating" }));
        let stack = match provider.live() {
            Some(stack) => stack.clone(),
            None => {
                let cluster = self.parameters.iter().filter(|(key, _)| *key == "ClusterName");
                let cluster = cluster.map(|(key, value)| (key.clone(), value.clone())).collect();
                stacks.create(&provider.name, provider.stack.as_ref(), &bucket_alone(), &cluster).await?
            }
        };
        let Some(release) = self.release else {
            // Sent again, since the "previous template" is the transformed one, with some old parameters fixed in it.
            let bucket = Bucket::new(&target.aws, stack.output("StateBucket"));
            bucket.put(OWN_TEMPLATE, stacks.template(&stack).await?).await?;
            let template = Template::Url(release::url_of(&target.aws, bucket.name(), OWN_TEMPLATE));
            return stacks.update(&stack, Some(template), |_| true, &self.parameters).await.map(drop);
        };
        let package = release.package(&target.aws, stack.output("StateBucket"));
        package.upload().await?;
        let template = Some(Template::Url(package.template_url.clone()));
        let updated =
            stacks.update(&stack, template, |key| release.declared.has(key), &self.parameters).await?;
        if updated != stack
            && let Err(error) = package.delete_others().await
        {
            say::warn(&format!("the code of earlier releases stays in the bucket: {error}"));
        }
        Ok(())
    }
}

/// S3 encrypts a new bucket and blocks public access to it by itself.
fn bucket_alone() -> String {
    let template = serde_json::json!({
        "Description": format!("{PROVIDER} - only its bucket so far; `gco deploy` adds the rest"),
        "Parameters": {"ClusterName": {"Type": "String"}},
        "Resources": {"StateBucket": {"Type": "AWS::S3::Bucket"}},
        "Outputs": {"StateBucket": {"Value": {"Ref": "StateBucket"}}},
    });
    template.to_string()
}
