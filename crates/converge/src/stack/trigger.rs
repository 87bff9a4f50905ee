//! The resource `Custom::HelmInstallCharts`.

use std::time::Duration;

use gco_aws::Aws;
use gco_cfn::{Attributes, Call, Direction, Outcome, Request, RequestType, Resource};
use gco_resume::clock;
use serde_json::json;
use tokio::time::Instant;

use super::{
    POLL_INTERVAL, awaited, check_follows, check_names, other_provider, retry_if_transient, stack_resource,
};
use crate::cloud::{self, ExecutionInput, Machine, Parameters, Records, Verdict, parameter};
use crate::status::RunInfo;
use crate::{Desired, Error, Input, desired, history, input, operator, preflight, text};

/// With this little of the request left, another poll may not come.
const LAST_POLL: Duration = POLL_INTERVAL.saturating_mul(2);

/// `Custom::HelmInstallCharts`: each Create or Update starts a run, and by default does not wait for it.
pub struct Trigger {
    /// The function's own identity and region.
    pub aws: Aws,
}

/// The execution, once it has been started.
type Started = Option<String>;

impl Resource for Trigger {
    type Properties = Input;
    type State = Started;

    fn validate(&self, _: &Request, input: &Input) -> Result<(), gco_cfn::Error> {
        input::check_cluster_name(&input.cluster_name)?;
        check_names(&input.deployment(), &input.registry_region)?;
        Ok(desired::target(input).validate()?)
    }

    fn physical_id(&self, _: &Request, _: &Input) -> String {
        "helm-install-charts".to_owned()
    }

    async fn create(&self, call: Call<Self>) -> Result<Outcome<Started>, gco_cfn::Error> {
        let execution = match call.state.clone().flatten() {
            Some(execution) => execution,
            None => match self.start(&call).await {
                Ok(execution) => execution,
                Err(error) => return retry_if_transient(Err(error), None),
            },
        };
        retry_if_transient(self.follow(&call, &execution).await, Some(execution))
    }

    /// Removes nothing, since the teardown resource does that. It releases the ledger, so that another stack can take
    /// the add-ons over if they are retained.
    async fn delete(&self, call: Call<Self>) -> Result<Outcome<Started>, gco_cfn::Error> {
        let resource = stack_resource(&call.request);
        let records = Records::new(&self.aws, &call.properties.deployment())?;
        let released = records.update(|ledger| {
            ledger.release(&resource);
            Ok(Outcome::done())
        });
        retry_if_transient(released.await, None)
    }
}

impl Trigger {
    fn machine(&self) -> Result<Machine, Error> {
        Ok(Machine::new(&self.aws, cloud::setting("STATE_MACHINE_ARN")?))
    }

    async fn follow(&self, call: &Call<Self>, execution: &str) -> Result<Outcome<Started>, Error> {
        let done = Outcome::Done(Attributes::new().with("ExecutionArn", execution));
        if call.properties.wait_for_convergence != Some(true) {
            return Ok(done);
        }
        match cloud::verdict(&self.aws, execution).await? {
            Verdict::Succeeded => Ok(done),
            Verdict::Running if Instant::now() + LAST_POLL < call.give_up_at => {
                Ok(Outcome::pending(Some(execution.to_owned()), execution, POLL_INTERVAL))
            }
            // The stack is about to fail, and with rollback disabled nothing else would end the run.
            Verdict::Running => {
                let awaited = awaited(&self.aws, &call.properties.deployment(), "the run").await;
                self.machine()?.stop(execution, "the stack stopped waiting for it").await?;
                Err(Error::permanent(format!(
                    "time ran out while waiting for {awaited}. The run was stopped; deploy again to go on"
                )))
            }
            Verdict::Failed { cause, .. } => Err(Error::permanent(cause)),
        }
    }

    async fn start(&self, call: &Call<Self>) -> Result<String, Error> {
        let deployment = call.properties.deployment();
        let (records, parameters) =
            (Records::new(&self.aws, &deployment)?, Parameters::new(&self.aws, &deployment));
        let is_create = call.request.request_type == RequestType::Create;
        let moves = call.old_properties.as_ref().is_some_and(|old| old.deployment() != deployment);
        records.recover(&parameters, (!is_create && !moves).then_some(&call.request.stack_id)).await?;
        match is_create {
            true => self.check_create(call, &records, &parameters).await?,
            false => self.check_update(call, &records, &parameters).await?,
        }
        let undoing = !is_create
            && Direction::or_rollback(&self.aws, &call.request.stack_id).await == Direction::RollingBack;
        let (mut input, desired) = self.complete(call.properties.clone(), undoing).await?;
        if !undoing {
            let earlier = call.old_properties.as_ref().and_then(|old| old.environment.as_deref());
            preflight::check_environment(&desired, earlier)?;
        }
        let input_ref = store(&records, &mut input, &desired).await?;
        let request = cloud::Request {
            resource: &stack_resource(&call.request),
            cluster: &input.cluster_name,
            digest: &text::short_digest(&format!("{}|{input_ref}", call.request.digest()), 32),
            is_create,
            now_millis: clock::now_millis(),
        };
        let run = records.update(|ledger| ledger.admit(&request)).await?;
        if is_create {
            // Store it again: until the ledger admitted this request, an earlier stack's teardown may have been
            // deleting inputs, and equal inputs have the same name.
            input.bundle.clone_from(&call.properties.bundle);
            store(&records, &mut input, &desired).await?;
            parameters.delete(parameter::FENCE).await?;
            parameters.delete(parameter::ABANDON).await?;
        }
        let supplied: Vec<_> = input.placeholders().collect();
        let earlier = call.old_properties.iter().flat_map(Input::placeholders);
        let execution_input = ExecutionInput {
            cluster_name: input.cluster_name.clone(),
            region: input.region.clone(),
            registry_region: input.registry_region.clone(),
            project_name: input.project_name.clone(),
            epoch: run.epoch,
            generation: run.generation,
            deployment_token: Some(input.deployment_token.clone()),
            endpoint_group_arn: input.endpoint_group_arn.clone(),
            input_ref: Some(input_ref),
            undoing,
            stack_id: Some(call.request.stack_id.clone()),
            withdrawn: earlier.filter(|name| !supplied.contains(name)).collect(),
            ..ExecutionInput::default()
        };
        history::tag_log(&execution_input);
        self.launch(&execution_input, &input, &call.request, &parameters).await
    }

    async fn check_create(
        &self,
        call: &Call<Self>,
        records: &Records,
        parameters: &Parameters,
    ) -> Result<(), Error> {
        let ledger = records.ledger().await?;
        // A stack that takes over retained add-ons gets the same check for an emptied input as an Update would.
        if ledger.reached
            && !ledger.is_claimed()
            && !ledger.closed
            && let Ok(mut earlier) = operator::stored_input(&self.aws, &call.properties.deployment()).await
        {
            earlier.bundle.take_if(|address| records.holds(address));
            call.properties.check_follows(&earlier)?;
        }
        match other_provider(&ledger, parameters, &self.machine()?.arn).await? {
            None => Ok(()),
            Some(machine) => Err(Error::permanent(format!(
                "ProjectName: another provider stack runs this project's add-ons in this region, with {machine}; \
                 choose another ProjectName, or, if that stack is gone, delete the parameter {}",
                parameters.path(parameter::EXECUTION)
            ))),
        }
    }

    async fn check_update(
        &self,
        call: &Call<Self>,
        records: &Records,
        parameters: &Parameters,
    ) -> Result<(), Error> {
        if parameters.get(parameter::FENCE).await?.is_some() {
            return Err(Error::fenced());
        }
        let moved =
            call.old_properties.as_ref().is_some_and(|old| old.deployment() != call.properties.deployment());
        // The rollback of a refused move returns to a deployment that this stack does own.
        if moved && !records.ledger().await?.is_owned_by(&call.request.stack_id) {
            return Err(Error::permanent(
                "ProjectName and Region cannot change; delete this stack and create it again",
            ));
        }
        match &call.old_properties {
            Some(old) => check_follows(&self.aws, &call.request, &call.properties, old).await,
            None => Ok(()),
        }
    }

    /// Fills in the defaults, and refuses a bad catalog, override or manifest before anything changes.
    async fn complete(&self, mut input: Input, undoing: bool) -> Result<(Input, Desired), Error> {
        input.registry_region = input.registry_region().to_owned();
        input.mirror = input.mirror.or_else(desired::provider_mirror);
        if input.bundle.is_none() {
            // Nobody has chosen the shipped catalog's charts, so none is installed unless it is named.
            input.enabled_charts.get_or_insert_default();
        }
        // If the update was refused, perhaps for an output that has gone, its rollback must not read outputs again.
        if undoing
            && let Ok(stored) = operator::stored_input(&self.aws, &input.deployment()).await
            && json!(stored) == json!(input)
        {
            input = stored;
        }
        let desired = Desired::load(&self.aws, &input).await?;
        desired.warnings().iter().for_each(|warning| tracing::warn!(warning, "the input may have a mistake"));
        if !undoing {
            desired.bundle().catalog().check_complete()?;
        }
        Ok((Input::clone(&desired.input), desired))
    }

    async fn launch(
        &self,
        execution_input: &ExecutionInput,
        input: &Input,
        request: &Request,
        parameters: &Parameters,
    ) -> Result<String, Error> {
        let machine = self.machine()?;
        let name = format!("helm-install-{}", text::short_digest(&request.request_id, 48));
        let canonical = execution_input.canonical();
        let info = |execution_arn| RunInfo {
            cluster_name: execution_input.cluster_name.clone(),
            deployment_token: execution_input.deployment_token.clone().unwrap_or_default(),
            execution_arn,
            input_sha256: text::sha256(&canonical),
            region: execution_input.region.clone(),
            started_at: clock::now_millis() / 1000,
            state_machine_arn: machine.arn.clone(),
            teardown_state_machine_arn: cloud::optional_setting("TEARDOWN_STATE_MACHINE_ARN")
                .unwrap_or_default(),
            generation: execution_input.generation,
            epoch: execution_input.epoch,
        };
        // The records come before the start, so there is never a run that readers cannot see.
        let expected = machine.execution_arn(&name);
        history::recording::started(&self.aws, execution_input, input, &expected).await;
        execution_input.store(parameters).await?;
        info(expected.clone()).write(parameters).await?;
        let execution = machine.start_or_join(&name, &canonical).await?;
        if execution != expected {
            info(execution.clone()).write(parameters).await?;
        }
        tracing::info!(execution, generation = execution_input.generation, "run started");
        Ok(execution)
    }
}

/// Stores the input, with the shipped files as its bundle if it names none, and returns its address.
async fn store(records: &Records, input: &mut Input, desired: &Desired) -> Result<String, Error> {
    if input.bundle.is_none() {
        input.bundle = Some(records.store_bundle(desired.bundle()).await?);
    }
    records.store_input(input).await
}
