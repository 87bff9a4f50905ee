//! One cluster's two stacks: which they are, or what they will be called. It only reads.

use anyhow::{Context, Result, bail};
use aws_sdk_cloudformation::types::StackStatus;
use futures::{StreamExt, TryStreamExt, stream};
use gco_aws::{Aws, During};
use gco_converge::operator;

use super::say;
use crate::addons::fleet::Member;
use crate::addons::naming::{self, FIRST_PROVIDER, Known};
use crate::addons::stacks::{Stack, Stacks};
use crate::addons::target::Target;
use crate::output::{BOLD, paint};
use crate::terminal::{page_columns, wrap};

/// How many clusters this process works on at once. The runs themselves all go side by side.
pub const AT_ONCE: usize = 8;
/// How each template's description has begun since the first release.
pub const PROVIDER: &str = "gco provider";
pub const ADDONS: &str = "gco add-ons -";

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Stacks")]
pub struct StackNames {
    /// The provider stack [default: the add-ons stack's, else gco-provider or gco-CLUSTER-provider]
    #[arg(long, value_name = "NAME")]
    provider_stack: Option<String>,
    /// The add-ons stack [default: the project's, else PROJECT-addons]
    #[arg(long, value_name = "NAME")]
    addons_stack: Option<String>,
}

/// A stack's name, and the stack if there is one.
#[derive(Clone)]
pub struct Slot {
    pub name: String,
    pub stack: Option<Stack>,
    /// How its description must begin.
    kind: &'static str,
}

impl Slot {
    pub fn new(name: &str, kind: &'static str, all: &[Stack]) -> Self {
        Self { name: name.to_owned(), stack: all.iter().find(|stack| stack.name == name).cloned(), kind }
    }

    /// The stack, unless it was never created.
    pub fn live(&self) -> Option<&Stack> {
        self.stack.as_ref().filter(|stack| !stack.is_empty())
    }

    /// Refuses somebody else's stack that has the name, unless it holds nothing.
    fn check_is_ours(&self) -> Result<()> {
        if let Some(Stack { name, .. }) = self.live().filter(|it| !it.description.starts_with(self.kind)) {
            let flag = if self.kind == PROVIDER { "--provider-stack" } else { "--addons-stack" };
            bail!("the stack {name} was not made from gco's template; choose another name with {flag}");
        }
        Ok(())
    }

    /// Refuses a stack that a person must look at first.
    pub fn check_can_change(&self) -> Result<()> {
        let Some(Stack { name, status, .. }) = &self.stack else { return Ok(()) };
        let remedy = match status {
            StackStatus::UpdateRollbackFailed => "run `aws cloudformation continue-update-rollback` on it",
            StackStatus::UpdateFailed => "run `aws cloudformation rollback-stack` on it",
            StackStatus::CreateFailed | StackStatus::RollbackFailed | StackStatus::DeleteFailed => {
                "finish deleting it with `gco destroy`"
            }
            _ => return Ok(()),
        };
        bail!("the stack {name} is {status}; cure the cause in its events, {remedy}, and deploy again")
    }

    /// Waits for any operation that is under way, such as that of an interrupted deploy.
    pub async fn settle(&mut self, stacks: &Stacks) -> Result<()> {
        self.stack = stacks.settled(&self.name).await?;
        self.check_is_ours()
    }
}

pub struct Site {
    pub target: Target,
    pub stacks: Stacks,
    pub account: String,
    /// The ARN of the identity in use.
    pub caller: String,
    /// Empty if nothing names one.
    pub cluster: String,
    pub environment: Option<String>,
    pub provider: Slot,
    pub addons: Slot,
}

/// The caller's account and ARN.
pub async fn identity(aws: &Aws) -> Result<(String, String), gco_aws::Error> {
    let call = aws_sdk_sts::Client::new(aws.config()).get_caller_identity().send();
    let answer = Box::pin(call).await.during("sts:GetCallerIdentity")?;
    Ok((answer.account.unwrap_or_default(), answer.arn.unwrap_or_default()))
}

impl Site {
    pub async fn find_all(members: Vec<Member>, names: &StackNames) -> Result<Vec<Self>> {
        if members.len() > 1 && (names.provider_stack.is_some() || names.addons_stack.is_some()) {
            bail!("a stack's name fits one cluster only; choose one environment with --env");
        }
        let find = async |member: Member| {
            let found = Self::find(&member, names).await;
            found.map_err(|error| member.target.about(error))
        };
        let sites: Vec<Self> = stream::iter(members).map(find).buffered(AT_ONCE).try_collect().await?;
        for (index, site) in sites.iter().enumerate() {
            if let Some(other) =
                sites[..index].iter().find(|other| other.key(&other.addons) == site.key(&site.addons))
            {
                let (first, second) = (other.label(), site.label());
                bail!(
                    "{first} and {second} would share the stack {}; give each its own `project`",
                    site.addons.name
                );
            }
        }
        Ok(sites)
    }

    async fn find(member: &Member, names: &StackNames) -> Result<Self> {
        let mut target = member.target.clone();
        let stacks = Stacks::new(&target.aws);
        let (account, caller) =
            identity(&target.aws).await.context("sign in to AWS, or choose a --profile")?;
        let all = stacks.all().await?;
        let (project, cluster) = project_and_cluster(member, &all, names).await?;
        let addons = addons_slot(&project, &all, names)?;
        let beside = live_addons(&all).filter(|stack| stack.parameter("ClusterName") == cluster);
        let beside = beside.map(|stack| stack.parameter("ProjectName")).collect::<Vec<_>>().join(", ");
        if addons.live().is_none() && !beside.is_empty() && member.naming.neighbours.is_empty() {
            say::warn(&format!(
                "{cluster} has no project {project}, but has {beside}; --project chooses one"
            ));
        }
        let name = named_provider(&addons, &cluster, &all, names)?;
        let name = name.unwrap_or_else(|| provider_name(&all, &cluster, target.place.is_none()));
        let provider = Slot::new(&name, PROVIDER, &all);
        provider.check_is_ours()?;
        target.deployment.project = project;
        let environment = member.environment.clone();
        let site = Self { target, stacks, account, caller, cluster, environment, provider, addons };
        site.check_no_other_owner(&all).await?;
        Ok(site)
    }

    /// The site of a project that has a stack.
    pub async fn of_deployed(target: Target) -> Result<Self> {
        let (stacks, title) = (Stacks::new(&target.aws), target.title());
        let (account, caller) = identity(&target.aws).await?;
        let owner = operator::owner(&target.aws, &target.deployment).await?;
        let stack =
            stacks.get(&owner.with_context(|| format!("no stack has {title}; run `gco deploy`"))?).await?;
        let stack = stack.with_context(|| format!("the stack of {title} is gone; run `gco deploy`"))?;
        let name = stack.parameter("ProviderStack").to_owned();
        let provider = if name.is_empty() { None } else { stacks.get(&name).await? };
        let provider = Slot { name, stack: provider, kind: PROVIDER };
        let (cluster, environment) = (stack.parameter("ClusterName").to_owned(), None);
        let addons = Slot { name: stack.name.clone(), stack: Some(stack), kind: ADDONS };
        Ok(Self { target, stacks, account, caller, cluster, environment, provider, addons })
    }

    /// The functions would refuse a second stack too, but only after the provider has been changed.
    async fn check_no_other_owner(&self, all: &[Stack]) -> Result<()> {
        if self.addons.live().is_none()
            && let Ok(Some(id)) = operator::owner(&self.target.aws, &self.target.deployment).await
            && let Some(owner) = all.iter().find(|stack| stack.id == id)
        {
            bail!(
                "{} belongs to the stack {}; deploy or delete that stack itself, or choose another --project",
                self.target.title(),
                owner.name
            );
        }
        Ok(())
    }

    /// The cluster on which the provider has its access entries, if that is not this one.
    pub fn other_served_cluster(&self) -> Option<&str> {
        let served = self.provider.live()?.parameter("ClusterName");
        (!served.is_empty() && served != self.cluster).then_some(served)
    }

    /// Equal for slots that are the same stack.
    pub fn key(&self, slot: &Slot) -> [String; 3] {
        [&self.account, &self.target.deployment.region, &slot.name].map(String::clone)
    }

    pub fn wave(&self) -> u64 {
        self.target.place.as_ref().map_or(0, |place| place.wave)
    }

    pub fn label(&self) -> &str {
        self.target.place.as_ref().map_or(&self.cluster, |place| &place.environment)
    }

    /// Says what a command is about to touch.
    pub fn introduction(&self) -> String {
        let Self { account, cluster, provider, addons, target: Target { deployment, place, .. }, .. } = self;
        let whose = place
            .as_ref()
            .map_or("Account".to_owned(), |it| format!("{} (wave {}): account", it.environment, it.wave));
        let cluster = if cluster.is_empty() { String::new() } else { format!(", cluster {cluster}") };
        let lines = |text: String, indent| wrap(&text, indent, Some(page_columns())).join("\n");
        let stacks = format!("project {}, stacks {} and {}", deployment.project, provider.name, addons.name);
        format!(
            "{}\n{}\n",
            paint(BOLD, lines(format!("{whose} {account}, region {}{cluster}", deployment.region), "")),
            lines(stacks, "  ")
        )
    }
}

fn live_addons(all: &[Stack]) -> impl Iterator<Item = &Stack> {
    all.iter().filter(|stack| stack.description.starts_with(ADDONS) && !stack.is_empty())
}

async fn project_and_cluster(member: &Member, all: &[Stack], names: &StackNames) -> Result<(String, String)> {
    let mut known: Vec<_> = live_addons(all).map(known_of).collect();
    // SSM also knows the projects of other templates, and those whose stack has retained them.
    known.extend(member.known().await?);
    let named = live_addons(all).find(|stack| Some(&stack.name) == names.addons_stack.as_ref());
    let project = match named.filter(|_| !member.naming.is_chosen()) {
        Some(stack) => stack.parameter("ProjectName").to_owned(),
        None => member.naming.project(&known)?,
    };
    let deployed_on = known.into_iter().find(|it| it.project == project).map(|it| it.cluster);
    match (member.naming.cluster.clone(), deployed_on) {
        (Some(given), Some(other)) if given != other => {
            bail!("the project {project} is on the cluster {other}, not {given}; check --addons-stack")
        }
        (given, deployed_on) => Ok((project, given.or(deployed_on).unwrap_or_default())),
    }
}

fn addons_slot(project: &str, all: &[Stack], names: &StackNames) -> Result<Slot> {
    let own =
        all.iter().filter(|it| it.description.starts_with(ADDONS) && it.parameter("ProjectName") == project);
    let name = names.addons_stack.clone().or(own.min_by_key(|it| it.is_empty()).map(|it| it.name.clone()));
    let slot = Slot::new(&name.unwrap_or_else(|| naming::addons_stack(project)), ADDONS, all);
    slot.check_is_ours()?;
    if let Some(stack @ Stack { name, .. }) = slot.live() {
        let other = stack.parameter("ProjectName");
        if other != project {
            bail!(
                "the stack {name} has the project {other}; pass --project {other}, or another --addons-stack"
            );
        }
        if stack.root.is_some() {
            bail!("the project {project} has the nested stack {name}; deploy or delete its parent instead");
        }
    }
    Ok(slot)
}

/// The provider that the user or the add-ons stack names. A create that failed may still have named the right one.
fn named_provider(addons: &Slot, cluster: &str, all: &[Stack], names: &StackNames) -> Result<Option<String>> {
    let used = addons.stack.as_ref().map(|stack| stack.parameter("ProviderStack").to_owned());
    let serves_it =
        |name: &String| all.iter().any(|it| it.name == *name && it.parameter("ClusterName") == cluster);
    match (names.provider_stack.clone(), used) {
        (given, used) if addons.live().is_none() => Ok(given.or(used.filter(serves_it))),
        (Some(given), Some(used)) if given != used => {
            bail!(
                "the stack {} uses the provider {used}, and cannot move; leave out --provider-stack",
                addons.name
            )
        }
        (_, used) => Ok(used),
    }
}

fn known_of(stack: &Stack) -> Known {
    let [project, cluster, environment] =
        ["ProjectName", "ClusterName", "Environment"].map(|key| stack.parameter(key).to_owned());
    Known { project, cluster, environment: Some(environment).filter(|name| !name.is_empty()) }
}

/// A provider of another name may be another team's, so it is used only when it is named.
fn provider_name(all: &[Stack], cluster: &str, may_be_first: bool) -> String {
    let own = naming::provider_stack(cluster);
    let first = all.iter().find(|stack| stack.name == FIRST_PROVIDER);
    let is_first = match first {
        _ if cluster.is_empty() => true,
        _ if all.iter().any(|stack| stack.name == own) => false,
        Some(first) if first.parameter("ClusterName") == cluster => true,
        first => may_be_first && first.is_none_or(Stack::is_empty),
    };
    if is_first { FIRST_PROVIDER.to_owned() } else { own }
}
