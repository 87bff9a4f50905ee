//! Which stack, if any, still owns a project.
//!
//! A stack that is deleted with `Retain` never updates the cluster's state, so only its ledger shows that it is gone.

use std::time::Duration;

use gco_aws::{Arn, Aws};

use super::{Deployment, ExecutionInput, Parameters, Records, parameter, verdict};
use crate::Error;
use crate::state::State;

const TIMEOUT: Duration = Duration::from_secs(15);

/// The owning stack's id, or a description of it. If AWS cannot be asked, the recorded stack is assumed to exist.
pub(crate) async fn owning_stack(aws: Option<&Aws>, project: &str, state: &State) -> Option<String> {
    let arn = state.stack.as_deref().unwrap_or(&state.attempt.execution);
    let deployment = Deployment { project: project.to_owned(), region: Arn::parse(arn)?.region.to_owned() };
    let recorded = state.stack.clone().unwrap_or_else(|| format!("that started {arn}"));
    let ask = async {
        let aws = match aws {
            Some(aws) => aws.in_region(&deployment.region),
            None => Aws::load(Some(&deployment.region), None).await?,
        };
        let parameters = Parameters::new(&aws, &deployment);
        // An abandoned teardown leaves a fence and no parameters, but so would asking the wrong AWS account.
        // Finding the teardown's execution rules that out.
        if state.fenced && parameters.get(parameter::INPUT).await?.is_none() {
            return verdict(&aws, &state.attempt.execution).await.map(|_| None);
        }
        let bucket = ExecutionInput::load(&parameters).await?.bucket()?;
        let ledger = Records::in_bucket(&aws, bucket, &deployment).ledger().await?;
        Ok::<_, Error>(match ledger.owning_stack() {
            None => Some(recorded.clone()),
            Some(owner) if state.stack.as_ref().is_some_and(|stack| stack != owner) => None,
            Some(owner) => ledger.is_claimed().then(|| owner.to_owned()),
        })
    };
    let answer = tokio::time::timeout(TIMEOUT, Box::pin(ask)).await;
    answer.ok().and_then(Result::ok).unwrap_or(Some(recorded))
}
