//! The workers as custom resources of their own, with no machine: the stack waits while they work.

use std::sync::Arc;

use gco_aws::Aws;
use gco_cfn::{Attributes, Call, Direction, Outcome, Request, RequestType, Resource, Writes};
use gco_k8s::{WriteGate, async_trait};
use gco_resume::Stop;
use serde_json::{Map, Value};

use super::direct::Inline;
use crate::engine::TeardownRequest;
use crate::graph::Scope;
use crate::phase::Phase;
use crate::stack::{self, POLL_INTERVAL, retry_if_transient};
use crate::state::{Attempt, State, Step, StepState};
use crate::{Desired, Engine, Error, Resumable, desired, local, text};

type Answer = Result<Outcome<()>, gco_cfn::Error>;

fn answer(result: Resumable<Attributes>) -> Answer {
    match result {
        Ok(attributes) => Ok(Outcome::Done(attributes)),
        Err(Stop::Pending(awaited)) => Ok(Outcome::pending((), awaited, POLL_INTERVAL)),
        Err(Stop::Failed(error)) => retry_if_transient(Err(error), ()),
    }
}

/// Reports each write of the running handler to the cluster.
struct Reporter(Writes);

#[async_trait]
impl WriteGate for Reporter {
    async fn check(&self) -> Result<(), gco_k8s::Error> {
        self.0.begin().await;
        Ok(())
    }
}

impl Reporter {
    fn attach(self, engine: Engine) -> Engine {
        Engine { cluster: engine.cluster.with_write_gate(Arc::new(self)), ..engine }
    }
}

/// A task's result as attributes, which can only be scalars.
fn scalars(result: Value) -> Attributes {
    let fields = result.as_object().into_iter().flatten().filter(|(_, value)| !value.is_array());
    fields.fold(Attributes::new(), |attributes, (name, value)| match value {
        Value::String(text) => attributes.with(name, text::shorten(text, 400)),
        Value::Null => attributes.with(name, ""),
        other => attributes.with(name, other.clone()),
    })
}

fn check(aws: &Aws, properties: &Value) -> Result<(), gco_cfn::Error> {
    Ok(crate::input::check_cluster_name(&Inline::read(aws, properties)?.input.cluster_name)?)
}

async fn check_follows(aws: &Aws, request: &Request, properties: &Value, old: &Value) -> Result<(), Error> {
    let (Ok(new), Ok(old)) = (Inline::read(aws, properties), Inline::read(aws, old)) else { return Ok(()) };
    // Without a Bundle and without EnabledCharts, these resources go by the shipped catalog.
    match old.input.bundle {
        Some(_) => stack::check_follows(aws, request, &new.input, &old.input).await,
        None => Ok(()),
    }
}

/// Installs the enabled charts, and uninstalls them on Delete.
pub struct Charts {
    /// The function's own identity and region.
    pub aws: Aws,
}

impl Resource for Charts {
    type Properties = Value;
    type State = ();

    fn validate(&self, _: &Request, properties: &Value) -> Result<(), gco_cfn::Error> {
        check(&self.aws, properties)
    }

    fn physical_id(&self, request: &Request, _: &Value) -> String {
        format!("helm-{}", request.logical_id)
    }

    async fn create(&self, call: Call<Self>) -> Answer {
        let reporter = Reporter(Writes::report());
        let connected = async {
            let inline = self.inline(&call)?;
            if let Some(old) = &call.old_properties {
                self.check_cluster(&call, old, &inline).await?;
                check_follows(&self.aws, &call.request, &call.properties, old).await?;
            }
            Ok((
                Desired::load(&self.aws, &inline.input).await?,
                reporter.attach(inline.engine(&self.aws, call.deadline).await?),
            ))
        };
        match Box::pin(connected).await {
            Ok((desired, engine)) => answer(Box::pin(self.install(&call, &desired, &engine)).await),
            // If a Create cannot reach the cluster, its Delete would fail too and leave the stack in ROLLBACK_FAILED.
            Err(error) if call.request.request_type == RequestType::Create && call.state.is_none() => {
                Err(gco_cfn::Error::from(error).nothing_created())
            }
            Err(error) => answer(Err(Stop::Failed(error))),
        }
    }

    async fn delete(&self, call: Call<Self>) -> Answer {
        answer(Box::pin(self.uninstall(&call)).await)
    }
}

impl Charts {
    /// Each such resource is a project of its own, so that it never touches another's releases.
    fn inline(&self, call: &Call<Self>) -> Result<Inline, Error> {
        let mut inline = Inline::read(&self.aws, &call.properties)?;
        inline.input.project_name = format!("helm-{}", call.request.resource_digest());
        inline.input.enabled_charts.take_if(|charts| charts.is_empty());
        Ok(inline.unreported())
    }

    /// This request's attempt, and whether an earlier invocation has begun it.
    async fn attempt(engine: &Engine, request: &Request) -> Result<(Attempt, bool), Error> {
        let attempt = local::attempt(engine, format!("request-{}", request.digest())).await?;
        let state = engine.store().read().await?;
        let begun =
            state.attempt == attempt && state.steps.iter().any(|step| step.state == StepState::Running);
        Ok((attempt, begun))
    }

    /// Refuses a change of cluster. The physical id would stay the same, so no Delete would remove the old releases.
    /// The rollback of a refused change is let through.
    async fn check_cluster(&self, call: &Call<Self>, old: &Value, inline: &Inline) -> Result<(), Error> {
        let Ok(Inline { input: old, .. }) = Inline::read(&self.aws, old) else { return Ok(()) };
        if (&old.cluster_name, &old.region) == (&inline.input.cluster_name, &inline.input.region)
            || Direction::or_rollback(&self.aws, &call.request.stack_id).await == Direction::RollingBack
        {
            return Ok(());
        }
        Err(Error::permanent("ClusterName and Region cannot change; give the resource a new logical id"))
    }

    async fn install(&self, call: &Call<Self>, desired: &Desired, engine: &Engine) -> Resumable<Attributes> {
        let (attempt, begun) = Self::attempt(engine, &call.request).await?;
        if !begun {
            engine.lift_fence().await?;
            let undoing = has_adopted(engine).await?
                && Direction::or_rollback(&self.aws, &call.request.stack_id).await == Direction::RollingBack;
            local::begin(engine, &attempt, desired, (Scope::Charts(&[]), undoing), call.deadline).await?;
        }
        local::walk(engine, &attempt, Some(desired), call.deadline).await?;
        let causes = engine.end_run(&attempt, Some(desired)).await?.causes();
        let mut state = engine.store().read().await?;
        state.steps.retain(Step::is_chart);
        match causes {
            Some(causes) => Err(Error::permanent(format!(
                "Failed charts: {}. {causes}",
                names(&state, Step::is_unsuccessful)
            ))
            .into()),
            None => Ok(results(&state, call.room_for_attributes())),
        }
    }

    async fn uninstall(&self, call: &Call<Self>) -> Resumable<Attributes> {
        let (inline, reporter) = (self.inline(call)?, Reporter(Writes::report()));
        if gco_eks::is_gone(&self.aws.in_region(&inline.input.region), &inline.input.cluster_name).await? {
            return Ok(Attributes::new());
        }
        let engine = Engine { aws: None, ..reporter.attach(inline.engine(&self.aws, call.deadline).await?) };
        let (attempt, begun) = Self::attempt(&engine, &call.request).await?;
        if !begun {
            let undoing = has_adopted(&engine).await?
                && Direction::of(&self.aws, &call.request.stack_id).await.map_err(Error::permanent)?
                    == Direction::RollingBack;
            let request = TeardownRequest { undoing, ..TeardownRequest::default() };
            engine.begin_teardown(&attempt, &request, async { Ok(()) }, call.deadline).await?;
        }
        local::tear_down(&engine, &attempt, call.deadline).await.map(|()| Attributes::new())
    }
}

/// Whether a rollback would have anything to spare. Only then is CloudFormation asked, as a VPC may have no route to
/// it.
async fn has_adopted(engine: &Engine) -> Result<bool, Error> {
    for (name, release) in engine.store().read().await?.releases {
        let newest = gco_release::current(&engine.cluster, &release.id(&name)).await?;
        if release.adopted || newest.is_some_and(|newest| newest.has_adopted) {
            return Ok(true);
        }
    }
    Ok(false)
}

fn names(state: &State, chosen: impl Fn(&Step) -> bool) -> String {
    state
        .steps
        .iter()
        .filter(|step| chosen(step))
        .map(|step| step.name.as_str())
        .collect::<Vec<_>>()
        .join(",")
}

/// `Results` gives each chart's message, or where those do not fit the answer, its status alone.
fn results(state: &State, room: usize) -> Attributes {
    let status =
        |step: &Step| step.success.as_ref().map(|success| success.status.clone()).unwrap_or_default();
    let with_results = |describe: &dyn Fn(&Step) -> String| {
        let results: Map<_, _> =
            state.steps.iter().map(|step| (step.name.clone(), describe(step).into())).collect();
        Attributes::new()
            .with("Results", Value::Object(results).to_string())
            .with("InstalledCharts", names(state, |step| status(step) == "installed"))
            .with("FailedCharts", "")
    };
    let full = with_results(&|step| step.message.clone());
    if full.encoded_len() <= room { full } else { with_results(&status) }
}

/// Applies one pass of manifests. Its Delete removes nothing.
pub struct Manifests {
    /// The function's own identity and region.
    pub aws: Aws,
}

impl Resource for Manifests {
    type Properties = Value;
    type State = ();

    fn validate(&self, _: &Request, properties: &Value) -> Result<(), gco_cfn::Error> {
        check(&self.aws, properties)
    }

    fn physical_id(&self, request: &Request, _: &Value) -> String {
        format!("kubectl-{}", request.logical_id)
    }

    async fn create(&self, call: Call<Self>) -> Answer {
        let reporter = Reporter(Writes::report());
        let apply = async {
            let inline = Inline::read(&self.aws, &call.properties)?;
            if let Some(old) = &call.old_properties {
                check_follows(&self.aws, &call.request, &call.properties, old).await?;
            }
            let post_helm: Option<bool> =
                gco_cfn::properties::from_value(call.properties["PostHelm"].clone())?;
            let desired = Desired::load(&self.aws, &inline.input).await?;
            let mut actions = inline.actions(&self.aws, call.deadline).await?;
            actions.engine = reporter.attach(actions.engine);
            actions.apply(&desired, Phase::of(post_helm)).await.map(scalars)
        };
        answer(Box::pin(apply).await)
    }

    async fn delete(&self, _: Call<Self>) -> Answer {
        Ok(Outcome::done())
    }
}

/// Publishes the Gateway's endpoint, and withdraws it on Delete.
pub struct Endpoint {
    /// The function's own identity and region.
    pub aws: Aws,
}

impl Resource for Endpoint {
    type Properties = Value;
    type State = ();

    fn validate(&self, _: &Request, properties: &Value) -> Result<(), gco_cfn::Error> {
        check(&self.aws, properties)
    }

    fn physical_id(&self, _: &Request, properties: &Value) -> String {
        format!("ga-reg-{}", properties["ClusterName"].as_str().unwrap_or_default())
    }

    async fn create(&self, call: Call<Self>) -> Answer {
        let inline = Inline::read(&self.aws, &call.properties)?;
        answer(Box::pin(inline.publish(&self.aws, call.deadline)).await.map(scalars))
    }

    async fn delete(&self, call: Call<Self>) -> Answer {
        let target = desired::target(&Inline::read(&self.aws, &call.properties)?.input);
        let forget = async { Ok(gco_endpoint::forget(&self.aws, &target, call.deadline).await?.done()?) };
        answer(forget.await.map(|()| Attributes::new()))
    }
}
