//! Notices that CloudFormation has cancelled a request, which it does not tell the function.
//!
//! The request's successor would stop it too. But where Lambda's concurrency is used up, the successor cannot run until
//! cancelled requests have made room.

use std::time::{Duration, SystemTime};

use gco_aws::Aws;
use tokio::time::sleep;

use crate::event::Envelope;
use crate::{Request, RequestType};

const INTERVAL: Duration = Duration::from_secs(8);

/// Resolves once the stack's events show that the resource failed after `request` was made. Events that cannot be read
/// show nothing.
pub(crate) async fn wait(
    aws: Option<&Aws>,
    envelope: &Envelope,
    request: &Request,
    received: Option<SystemTime>,
) {
    // The time of signing is cut off at the second.
    let signed = envelope.signed_at().map(|signed| signed + Duration::from_secs(1));
    let made_by = signed.into_iter().chain(received).min();
    let (Some(aws), Some(made_by), RequestType::Create | RequestType::Update) =
        (aws, made_by, request.request_type)
    else {
        return std::future::pending().await;
    };
    loop {
        sleep(INTERVAL).await;
        if Box::pin(has_failed(aws, request, made_by)).await {
            return;
        }
    }
}

async fn has_failed(aws: &Aws, request: &Request, since: SystemTime) -> bool {
    let call = aws_sdk_cloudformation::Client::new(aws.config()).describe_stack_events();
    let mut newest_first = call.stack_name(&request.stack_id).into_paginator().items().send();
    while let Some(Ok(event)) = newest_first.next().await {
        if event.timestamp.and_then(|time| SystemTime::try_from(time).ok()).is_none_or(|time| time <= since) {
            break;
        }
        let status = event.resource_status().map_or("", |status| status.as_str());
        if event.logical_resource_id() == Some(&request.logical_id)
            && event.resource_type() == Some(&request.resource_type)
            && matches!(status, "CREATE_FAILED" | "UPDATE_FAILED")
        {
            return true;
        }
    }
    false
}
