//! Starts a function, and passes Lambda's events to its [`Dispatcher`].

use std::process::ExitCode;

use gco_aws::Aws;
use lambda_runtime::{Diagnostic, LambdaEvent, service_fn};
use serde_json::value::RawValue;
use tokio::runtime::Builder;
use tracing::{Instrument, field};

use crate::event::salvage;
use crate::{Dispatcher, Invocation, Provider, Waiter, answer, budget, logging};

const HANDLER_STACK_BYTES: usize = 16 << 20;
/// Step Functions refuses a cause of more than 32,768 characters.
const MAX_TASK_ERROR: usize = 16 << 10;

/// Runs a function until Lambda stops it. Call it from a plain `main`, with `module_path!()` to
/// name the crate whose log lines are wanted.
///
/// `build` cannot fail, because a function that does not start leaves CloudFormation waiting:
/// report bad settings from the handlers.
pub fn serve(module: &str, build: impl FnOnce(Aws) -> Provider) -> ExitCode {
    logging::init(module);
    match run(Box::new(build)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!(%error, "the function cannot run");
            ExitCode::FAILURE
        }
    }
}

/// Not generic, so that the Lambda runtime and the AWS configuration are compiled here, and not again in each `main`.
fn run(build: Box<dyn FnOnce(Aws) -> Provider + '_>) -> Result<(), lambda_runtime::Error> {
    // Handlers get a runtime of their own, so that they cannot starve the timers and sockets that answer.
    let workers = Builder::new_multi_thread().thread_stack_size(HANDLER_STACK_BYTES).enable_all().build()?;
    let aws = workers.block_on(Aws::load(None, None))?;
    let waiter = Waiter::from_env(&aws);
    let provider = workers.block_on(async { build(aws) });
    let dispatcher = Dispatcher::new(provider, waiter, workers.handle().clone());

    let service = service_fn(async |LambdaEvent { payload, context }: LambdaEvent<Box<RawValue>>| {
        let config = &context.env_config;
        let invocation = Invocation {
            deadline: budget::to_instant(context.deadline()),
            function_arn: context.invoked_function_arn.clone(),
            log: format!("log group {}, stream {}", config.log_group, config.log_stream),
        };
        let span = tracing::error_span!(
            "invocation",
            requestId = context.request_id,
            xrayTraceId = context.xray_trace_id,
            stack = field::Empty,
            resource = field::Empty,
            run = field::Empty,
        );
        let handled = async { dispatcher.handle(salvage(&payload)?, &invocation).await };
        handled.instrument(span).await.map_err(|error| Diagnostic {
            error_message: answer::shorten(&error.message, MAX_TASK_ERROR),
            error_type: error.error_type,
        })
    });
    let result = Builder::new_current_thread().enable_all().build()?.block_on(lambda_runtime::run(service));
    workers.shutdown_background();
    result
}
