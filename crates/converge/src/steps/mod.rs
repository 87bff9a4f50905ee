//! What each step does. A step is safe to repeat, and knows nothing of Leases, fences or status.

pub(crate) mod chart;
mod credentials;
pub(crate) mod drain;
pub(crate) mod endpoint;
pub(crate) mod manifests;
pub(crate) mod prune;
mod quiesce;
mod removal;
mod restart;
pub(crate) mod uninstall;
mod validate_manifests;
mod validate_releases;
pub(crate) mod webhooks;

use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use gco_catalog::Entry;
use gco_k8s::Progress;
use serde_json::Value;
use tokio::time::Instant;

pub(crate) use self::manifests::Phase;
use crate::custody::Project;
use crate::installed::Installed;
use crate::state::{Attempt, Settlement, State};
use crate::{Desired, Engine, Error, Input, names};

const APPLY_BUDGET: Duration = Duration::from_secs(600);
const ENDPOINT_BUDGET: Duration = Duration::from_secs(1200);
pub(crate) const DEFAULT_DELETE_TIMEOUT: Duration = Duration::from_secs(600);

/// The most that is said of many failures.
const REASONS_SHOWN: usize = 20;

pub(crate) struct Context<'a> {
    pub engine: &'a Engine,
    /// `None` for a task that belongs to no run.
    pub attempt: Option<&'a Attempt>,
    /// Every object is taken and dropped through this.
    pub project: Project,
    pub deadline: Instant,
}

impl Context<'_> {
    /// Changes the state, unless this attempt has been superseded.
    async fn update(&self, change: impl Fn(&mut State) + Send + Sync) -> Result<(), Error> {
        let guarded = |state: &mut State| {
            self.attempt.map_or(Ok(()), |attempt| state.check_owner(attempt))?;
            change(state);
            Ok(())
        };
        self.engine.store().update(guarded).await.map(drop)
    }

    /// The deadline, or sooner, for work that wants to look up now and then.
    fn slice(&self, seconds: u64) -> Instant {
        self.deadline.min(crate::clock::from_now(seconds))
    }
}

pub(crate) struct Finished {
    pub settlement: Settlement,
    pub message: String,
    /// What a direct task returns.
    pub result: Value,
}

impl Finished {
    fn new(status: &str, message: impl Into<String>, result: Value) -> Self {
        let settlement = Settlement { status: status.to_owned(), ..Settlement::default() };
        Self { settlement, message: message.into(), result }
    }
}

type Work = Result<Progress<Finished>, Error>;

pub(crate) enum Job<'a> {
    Apply(&'a Desired, Phase),
    Install(&'a Desired, &'a Entry),
    /// With the release's key in the inventory, and its record if there is one.
    Uninstall(Option<&'a Desired>, &'a str, Option<Installed>),
    Prune(&'a Desired, prune::Part),
    ValidateManifests(&'a Desired),
    ValidateReleases(&'a Desired),
    /// With the Gateway, as `namespace/name`.
    Publish(&'a Input, Option<&'a str>),
    /// With the writers to stop; by default, those that the last run recorded.
    Quiesce(Option<Vec<String>>, Duration),
    CleanUpEndpoint(&'a Input),
    DeleteObjects(Phase, Duration),
    DeleteGateway(Duration),
    AwaitLoadBalancer(&'a Input, Duration),
}

impl Job<'_> {
    pub fn name(&self) -> &str {
        match self {
            Self::Apply(_, phase) | Self::DeleteObjects(phase, _) => phase.step(),
            Self::Install(_, entry) => &entry.name,
            Self::Uninstall(_, name, _) => name,
            Self::Prune(_, part) => part.name,
            Self::ValidateManifests(_) => names::MANIFEST_VALIDATION,
            Self::ValidateReleases(_) => names::HELM_VALIDATION,
            Self::Publish(..) | Self::CleanUpEndpoint(_) => names::GATEWAY_ENDPOINT,
            Self::Quiesce(..) => names::ENDPOINT_WRITERS,
            Self::DeleteGateway(_) => names::GATEWAY_TEARDOWN,
            Self::AwaitLoadBalancer(..) => names::LOAD_BALANCER,
        }
    }

    /// What the project wants, for a job that takes or drops objects in a run.
    pub fn desired(&self) -> Option<&Desired> {
        match self {
            Self::Apply(desired, _) | Self::Install(desired, _) | Self::Prune(desired, _) => Some(desired),
            Self::Uninstall(desired, ..) => *desired,
            _ => None,
        }
    }

    pub fn is_chart(&self) -> bool {
        matches!(self, Self::Install(..) | Self::Uninstall(..))
    }

    /// Whether it only takes things away, which a fence does not forbid.
    pub fn removes(&self) -> bool {
        !matches!(
            self,
            Self::Apply(..)
                | Self::Install(..)
                | Self::ValidateManifests(_)
                | Self::ValidateReleases(_)
                | Self::Publish(..)
        )
    }

    /// How long the step may take in all, over any number of invocations.
    pub fn budget(&self) -> Duration {
        match self {
            Self::Apply(..) | Self::Prune(..) => APPLY_BUDGET,
            // The release engine bounds each hook and wait itself, and explains a timeout better; this is a backstop.
            Self::Install(_, entry) => {
                entry.wait_timeout.saturating_mul(4).saturating_add(Duration::from_secs(90))
            }
            Self::Uninstall(.., release) => release.as_ref().map_or(APPLY_BUDGET, uninstall::budget),
            Self::ValidateManifests(desired) | Self::ValidateReleases(desired) => {
                desired.validation_timeout()
            }
            Self::Publish(..) | Self::CleanUpEndpoint(_) => ENDPOINT_BUDGET,
            Self::Quiesce(_, timeout)
            | Self::DeleteObjects(_, timeout)
            | Self::DeleteGateway(timeout)
            | Self::AwaitLoadBalancer(_, timeout) => *timeout,
        }
    }

    pub fn work<'a>(&'a self, context: &'a Context<'a>) -> BoxFuture<'a, Work> {
        match self {
            Self::Apply(desired, phase) => manifests::apply(context, desired, *phase).boxed(),
            Self::Install(desired, entry) => chart::install(context, desired, entry).boxed(),
            Self::Uninstall(_, key, release) => uninstall::uninstall(context, key, release.as_ref()).boxed(),
            Self::Prune(desired, part) => prune::prune(context, desired, *part).boxed(),
            Self::ValidateManifests(desired) => validate_manifests::validate(context, desired).boxed(),
            Self::ValidateReleases(desired) => validate_releases::validate(context, desired).boxed(),
            Self::Publish(input, gateway) => endpoint::publish(context, input, *gateway).boxed(),
            Self::Quiesce(writers, _) => quiesce::quiesce(context, writers.as_deref()).boxed(),
            Self::CleanUpEndpoint(input) => endpoint::clean_up(context, input).boxed(),
            Self::DeleteObjects(phase, _) => removal::delete_objects(context, *phase).boxed(),
            Self::DeleteGateway(_) => removal::delete_gateway(context).boxed(),
            Self::AwaitLoadBalancer(input, _) => endpoint::await_load_balancer(context, input).boxed(),
        }
    }
}
