//! Takes one wave's add-ons stacks through plan, consent, update and run.

use anyhow::{Context, Result, anyhow, bail};
use bytes::Bytes;
use futures::future::join_all;
use futures::{StreamExt, stream};
use gco_aws::Bucket;
use gco_catalog::Bundle;
use gco_converge::history::{self, Origin};
use gco_converge::operator::{self, Verdict};
use gco_converge::planner::Request;
use gco_converge::status;
use gco_k8s::DELETE_DATA_ANNOTATION;

use super::operations::Template;
use super::parameters::{self, Declared};
use super::report::Outcome;
use super::site::{AT_ONCE, Site};
use super::{say, templates};
use crate::addons::install::Execution;
use crate::addons::plan::worker::Planner;
use crate::addons::provider::MACHINE_OUTPUT;
use crate::addons::stacks::{Parameters, Stack};
use crate::addons::status::POLL_INTERVAL;
use crate::addons::view::LiveView;
use crate::addons::view::plan::Plan;
use crate::output::{self, BOLD, Format, paint};
use crate::terminal::{Consent, page_columns};

#[derive(clap::Args)]
pub struct Review {
    #[command(flatten)]
    pub consent: Consent,
    /// Also show the content of new and deleted objects in the plan
    #[arg(long)]
    full: bool,
    /// Go ahead even if the plan fails or has errors. What the run then deletes may be unknown
    #[arg(long)]
    pub ignore_plan_errors: bool,
}

/// What one add-ons stack should become, and how far that has got.
pub struct Rollout {
    pub site: Site,
    /// Those to set. The stack keeps its others.
    pub parameters: Parameters,
    /// The bundle to upload. Without one, `parameters` name it.
    pub zip: Option<Bytes>,
    pub origin: Origin,
    /// The stack's template may be newer than ours.
    pub keeps_template: bool,
    /// `--ignore-plan-errors` does not apply, since what the plan lacks may delete data.
    pub needs_whole_plan: bool,
    pub outcome: Outcome,
}

enum Next {
    Nothing,
    Follow(String),
    Deploy(Result<Plan>),
}

impl Rollout {
    /// The stack's parameters as they would be.
    pub fn effective(&self) -> Result<Parameters> {
        let mut parameters = Declared::of_addons()?.defaults().clone();
        parameters.extend(self.site.addons.live().map(|stack| stack.parameters.clone()).unwrap_or_default());
        parameters.extend(self.parameters.clone());
        Ok(parameters)
    }

    fn provider(&self) -> Result<&Stack> {
        self.site
            .provider
            .live()
            .with_context(|| format!("the provider stack {} is gone", self.site.provider.name))
    }

    fn bucket(&self) -> Result<Bucket> {
        Ok(Bucket::new(&self.site.target.aws, self.provider()?.output("StateBucket")))
    }

    /// The same files count as the same bundle, wherever they were uploaded.
    fn changes_the_stack(&self) -> bool {
        let Some(stack) = self.site.addons.live() else { return true };
        let is_new =
            |zip: &Bytes| !stack.parameter("Bundle").ends_with(&format!("{}.zip", Bundle::digest(zip)));
        self.zip.as_ref().is_some_and(is_new)
            || self.parameters.iter().any(|(key, value)| stack.parameter(key) != value)
    }

    /// An older template may lack a parameter that is being set.
    fn replaces_template(&self, stack: &Stack) -> bool {
        !self.keeps_template || self.parameters.keys().any(|key| !stack.parameters.contains_key(key))
    }

    pub async fn check_template(&self) -> Result<()> {
        let Some(stack) = self.site.addons.live().filter(|stack| self.replaces_template(stack)) else {
            return Ok(());
        };
        let checked = self.site.stacks.check_is_within(stack, templates::ADDONS).await;
        checked.map_err(|error| anyhow!("{error}; deploy it with its own template, as `sam deploy` does"))
    }

    async fn next(&mut self) -> Result<Next> {
        let Site { stacks, provider, addons, .. } = &mut self.site;
        provider.settle(stacks).await?;
        addons.settle(stacks).await?;
        addons.check_can_change()?;
        let (target, mut is_done) = (&self.site.target, false);
        if !self.changes_the_stack() {
            let report = status::read(&target.aws, &target.deployment).await?;
            let execution = report.run.as_ref().map(|run| run.execution_arn.clone()).unwrap_or_default();
            match operator::verdict(&target.aws, &execution).await {
                Ok(Verdict::Running) => return Ok(Next::Follow(execution)),
                Ok(Verdict::Failed { .. }) => {}
                // Step Functions forgets an execution after 90 days.
                _ => is_done = report.is_healthy(),
            }
        }
        Ok(match self.plan().await {
            Ok(plan) if is_done && !plan.has_changes() && !plan.has_errors() => Next::Nothing,
            plan => Next::Deploy(plan),
        })
    }

    async fn plan(&self) -> Result<Plan> {
        let target = &self.site.target;
        say::progress(&format!("{}: planning", self.site.addons.name));
        let input = parameters::input(&self.effective()?, target.aws.region())?;
        let planner = Planner::new(&target.aws, self.provider()?.output(MACHINE_OUTPUT), self.bucket()?);
        let answer = planner.plan(input, self.zip.clone(), |input| Ok(Request::new(input))).await?;
        Ok(Plan { title: target.title(), steps: answer.steps, is_estimate: false })
    }

    /// Returns the execution of the run that the stack has started.
    async fn update(&self) -> Result<String> {
        let (Site { stacks, addons, target, .. }, bucket) = (&self.site, self.bucket()?);
        if stacks.get(&addons.name).await? != addons.stack {
            bail!("somebody has changed the stack {} since the plan was made; run this again", addons.name);
        }
        let mut changes = self.parameters.clone();
        if let Some(zip) = &self.zip {
            let key = history::bundle_key(&target.deployment, zip);
            bucket.put(&key, zip.clone()).await?;
            changes.insert("Bundle".into(), bucket.url(&key).to_string());
        }
        // Without a change of some property, CloudFormation would start no run.
        if !self.changes_the_stack() {
            changes.insert("DeploymentTimestamp".into(), jiff::Timestamp::now().to_string());
        }
        history::announce(&bucket, changes.get("Bundle").map_or("", String::as_str), &self.origin).await?;
        let stack = match addons.live() {
            None => {
                say::progress(&format!("{}: creating", addons.name));
                stacks.create(&addons.name, addons.stack.as_ref(), templates::ADDONS, &changes).await?
            }
            Some(stack) => {
                say::progress(&format!("{}: updating", addons.name));
                let (declared, template) = (Declared::of_addons()?, Template::Text(templates::ADDONS));
                self.check_template().await?;
                stacks
                    .update(
                        stack,
                        self.replaces_template(stack).then_some(template),
                        |key| declared.has(key),
                        &changes,
                    )
                    .await?
            }
        };
        Ok(stack.output("ExecutionArn").to_owned())
    }

    pub fn fail(&mut self, error: &anyhow::Error) {
        self.outcome = Outcome::Failed(output::describe(error));
    }
}

/// Sets each one's outcome. If any of them cannot be planned, no stack of the wave is changed.
pub async fn run(wave: &mut [Rollout], review: &Review, format: Format) -> Result<()> {
    let nexts: Vec<_> = stream::iter(wave.iter_mut()).map(Rollout::next).buffered(AT_ONCE).collect().await;
    let (mut executions, mut due) = (Vec::new(), Vec::new());
    for (index, (rollout, next)) in wave.iter_mut().zip(nexts).enumerate() {
        match next {
            Ok(Next::Nothing) => rollout.outcome = Outcome::Unchanged,
            Ok(Next::Follow(execution)) => executions.push((index, execution)),
            Ok(Next::Deploy(plan)) => match show(rollout, plan, review, format) {
                Ok(()) => due.push(index),
                Err(error) => rollout.fail(&error),
            },
            Err(error) => rollout.fail(&error),
        }
    }
    if wave.iter().any(|rollout| rollout.outcome.is_failure()) {
        return Ok(());
    }
    if !due.is_empty() {
        output::note("");
        let names: Vec<_> = due.iter().map(|&index| wave[index].site.label()).collect();
        review.consent.ask_midway(&say::consequences(&[format!("This deploys to {}.", names.join(", "))]))?;
    }
    let started: Vec<_> =
        stream::iter(&due).map(|&index| wave[index].update()).buffered(AT_ONCE).collect().await;
    for (index, started) in due.into_iter().zip(started) {
        match started {
            Ok(execution) => executions.push((index, execution)),
            Err(error) => wave[index].fail(&error),
        }
    }
    follow(wave, executions, format).await
}

/// Fails if the plan is no basis for going on.
fn show(rollout: &Rollout, plan: Result<Plan>, review: &Review, format: Format) -> Result<()> {
    let problem = match plan {
        Ok(plan) => {
            let heading = paint(BOLD, say::paragraph(&format!("Plan for {}:", rollout.site.label())));
            say::show(format, &format!("\n{heading}\n\n{}", plan.text(review.full, Some(page_columns()))))?;
            // That permission was meant for the data of its own time, and for a deliberate removal.
            let lost = plan.steps.iter().find_map(|step| step.lost_data.first());
            if let Some(object) = lost.filter(|_| rollout.origin.rollback_to.is_some()) {
                bail!(
                    "this would delete {object}, as `delete_data` or the annotation {DELETE_DATA_ANNOTATION} allows. A \
                     rollback deletes no data, so deploy the files that you want instead"
                );
            }
            let Some(error) = plan.first_error() else { return Ok(()) };
            anyhow!("the plan has errors: {error}")
        }
        Err(error) => error.context("there is no plan"),
    };
    let problem = output::describe(&problem);
    if rollout.needs_whole_plan {
        bail!(
            "{problem}\nThe project has `delete_data` or the annotation {DELETE_DATA_ANNOTATION}, and only a whole plan \
             shows that no data would go. Deploy the files that you want instead."
        );
    }
    if !review.ignore_plan_errors {
        bail!("{problem}\nThe add-ons are as they were. To deploy anyway, pass --ignore-plan-errors.");
    }
    say::warn(&problem);
    Ok(())
}

async fn follow(wave: &mut [Rollout], started: Vec<(usize, String)>, format: Format) -> Result<()> {
    let targets: Vec<_> = started.iter().map(|(index, _)| wave[*index].site.target.clone()).collect();
    let mut executions: Vec<_> = targets
        .iter()
        .zip(&started)
        .map(|(target, (_, arn))| Execution::new(target, Ok(arn.clone())))
        .collect();
    let mut view = LiveView::new(format, false).within(page_columns());
    loop {
        let is_running = join_all(executions.iter_mut().map(Execution::refresh)).await.contains(&true);
        view.show(&crate::addons::status::read(&targets).await)?;
        if !is_running {
            break;
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
    view.clear()?;
    for ((index, _), execution) in started.iter().zip(executions) {
        wave[*index].outcome = match execution.verdict {
            Verdict::Failed { cause, .. } => Outcome::RunFailed(cause),
            _ => Outcome::Deployed,
        };
    }
    Ok(())
}
