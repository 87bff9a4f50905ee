//! Creates, updates and deletes a stack, waits for the end, and explains a failure.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use aws_sdk_cloudformation::types::{Capability, Parameter, StackEvent, StackStatus};
use gco_aws::During;
use gco_resume::clock;

use super::say;
use crate::addons::stacks::{Parameters, Stack, Stacks};
use crate::addons::view::{counted, duration};

const FIRST_PAUSE: Duration = Duration::from_millis(400);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
const SIGN_OF_LIFE: Duration = Duration::from_secs(30);
const CAUSES_SHOWN: usize = 3;
const NESTED_STACK: &str = "AWS::CloudFormation::Stack";

pub enum Template<'a> {
    Text(&'a str),
    Url(String),
}

impl Template<'_> {
    fn parts(template: Option<Self>) -> (Option<String>, Option<String>) {
        match template {
            Some(Self::Text(text)) => (Some(text.to_owned()), None),
            Some(Self::Url(url)) => (None, Some(url)),
            None => (None, None),
        }
    }
}

/// Polls soon at first, and then no faster than a fleet can afford.
async fn pause(started: Instant) {
    tokio::time::sleep((started.elapsed() / 10).clamp(FIRST_PAUSE, LONGEST_PAUSE)).await;
}

/// Makes a call that the SDK repeats count once.
fn request_token() -> String {
    format!("gco-{}-{:08x}", clock::now_millis(), fastrand::u32(..))
}

fn given(parameters: &Parameters) -> Vec<Parameter> {
    parameters
        .iter()
        .map(|(key, value)| Parameter::builder().parameter_key(key).parameter_value(value).build())
        .collect()
}

fn capabilities() -> Option<Vec<Capability>> {
    Some(vec![Capability::CapabilityIam, Capability::CapabilityAutoExpand])
}

impl Stacks {
    /// The stack, once any operation that is under way has ended.
    pub async fn settled(&self, name: &str) -> Result<Option<Stack>> {
        let (started, mut has_said) = (Instant::now(), false);
        loop {
            match self.get(name).await? {
                Some(stack) if stack.is_busy() => {
                    if !std::mem::replace(&mut has_said, true) {
                        say::progress(&format!("{}: waiting, as it is {}", stack.name, stack.status));
                    }
                    pause(started).await;
                }
                at_rest => return Ok(at_rest),
            }
        }
    }

    /// `remains` is an earlier stack of that name that was never created.
    pub async fn create(
        &self,
        name: &str,
        remains: Option<&Stack>,
        template: &str,
        parameters: &Parameters,
    ) -> Result<Stack> {
        if let Some(remains) = remains {
            say::progress(&format!("{name}: deleting it first, as it is {}", remains.status));
            self.delete(remains).await?;
        }
        let call = self
            .0
            .create_stack()
            .stack_name(name)
            .template_body(template)
            .set_parameters(Some(given(parameters)));
        let call = call.set_capabilities(capabilities()).client_request_token(request_token());
        let answer =
            Box::pin(call.send()).await.during("cloudformation:CreateStack").context(name.to_owned())?;
        let id = answer.stack_id.unwrap_or_default();
        self.follow(&id, name, None, StackStatus::CreateComplete)
            .await?
            .with_context(|| format!("{name} is gone"))
    }

    /// Without a `template`, the stack keeps its own. It keeps each parameter that `is_declared` and is not in `changes`.
    pub async fn update(
        &self,
        stack: &Stack,
        template: Option<Template<'_>>,
        is_declared: impl Fn(&str) -> bool,
        changes: &Parameters,
    ) -> Result<Stack> {
        let keeps_template = template.is_none();
        let kept = stack
            .parameters
            .keys()
            .filter(|key| !changes.contains_key(*key) && (keeps_template || is_declared(key)));
        let mut parameters = given(changes);
        parameters
            .extend(kept.map(|key| Parameter::builder().parameter_key(key).use_previous_value(true).build()));
        let (mark, (text, url)) = (self.newest_event(stack).await?, Template::parts(template));
        let call = self.0.update_stack().stack_name(&stack.id).set_parameters(Some(parameters));
        let call = call
            .set_template_body(text)
            .set_template_url(url)
            .set_use_previous_template(keeps_template.then_some(true));
        let call = call.set_capabilities(capabilities()).client_request_token(request_token());
        match Box::pin(call.send()).await.during("cloudformation:UpdateStack") {
            // CloudFormation gives this the same code as a bad template.
            Err(error) if error.to_string().contains("No updates are to be performed") => {
                return Ok(stack.clone());
            }
            answer => answer.context(stack.name.clone())?,
        };
        let ended = self.follow(&stack.id, &stack.name, mark, StackStatus::UpdateComplete).await?;
        ended.with_context(|| format!("{} is gone", stack.name))
    }

    pub async fn delete(&self, stack: &Stack) -> Result<()> {
        let mark = self.newest_event(stack).await?;
        let call = self.0.delete_stack().stack_name(&stack.id).client_request_token(request_token());
        Box::pin(call.send()).await.during("cloudformation:DeleteStack").context(stack.name.clone())?;
        self.follow(&stack.id, &stack.name, mark, StackStatus::DeleteComplete).await.map(drop)
    }

    async fn newest_event(&self, stack: &Stack) -> Result<Option<String>> {
        let answer = Box::pin(self.0.describe_stack_events().stack_name(&stack.id).send()).await;
        let events = answer.during("cloudformation:DescribeStackEvents")?.stack_events;
        Ok(events.into_iter().flatten().next().and_then(|event| event.event_id))
    }

    /// Oldest first, from after the newest one that `is_old`.
    async fn events(&self, id: &str, is_old: impl Fn(&StackEvent) -> bool) -> Result<Vec<StackEvent>> {
        let (mut pages, mut events) =
            (self.0.describe_stack_events().stack_name(id).into_paginator().items().send(), Vec::new());
        while let Some(event) = Box::pin(pages.next()).await {
            match event.during("cloudformation:DescribeStackEvents")? {
                event if is_old(&event) => break,
                event => events.push(event),
            }
        }
        events.reverse();
        Ok(events)
    }

    /// Goes by the events after `mark`, since for a moment the stack's status may still be the last operation's.
    async fn follow(
        &self,
        id: &str,
        name: &str,
        mut mark: Option<String>,
        wanted: StackStatus,
    ) -> Result<Option<Stack>> {
        let (started, mut last_said, mut events) = (Instant::now(), Instant::now(), Vec::new());
        let is_own = |event: &StackEvent| event.physical_resource_id() == Some(id);
        let ending = loop {
            pause(started).await;
            events.extend(self.events(id, |event| event.event_id == mark).await?);
            mark = events.last().map_or(mark, |event| event.event_id.clone());
            if let Some(event) =
                events.iter().find(|event| is_own(event) && !status(event).ends_with("_IN_PROGRESS"))
            {
                break status(event);
            }
            if wanted == StackStatus::DeleteComplete && self.get(id).await?.is_none() {
                return Ok(None);
            }
            if last_said.elapsed() > SIGN_OF_LIFE {
                let done = counted(
                    events.iter().filter(|event| status(event).ends_with("_COMPLETE")).count(),
                    "resource",
                );
                say::progress(&format!(
                    "{name}: {done} done after {}",
                    duration(started.elapsed().as_secs_f64())
                ));
                last_said = Instant::now();
            }
        };
        if ending != wanted.as_str() {
            bail!("the stack {name} is {ending}: {}", self.causes(id, &events).await.join("; "));
        }
        // The status and the outputs may lag too. A later update is somebody else's, and is not waited for.
        loop {
            let began_at = events.iter().find(|event| is_own(event)).and_then(|event| event.timestamp);
            match self.get(id).await? {
                Some(stack) if stack.status != wanted && stack.updated <= began_at => pause(started).await,
                stack => return Ok(stack),
            }
        }
    }

    /// The first failures, looked up in a nested stack if they lie there.
    async fn causes(&self, id: &str, events: &[StackEvent]) -> Vec<String> {
        let mut causes = Vec::new();
        for event in events.iter().filter(|event| status(event).ends_with("_FAILED")).take(CAUSES_SHOWN) {
            let nested = event
                .physical_resource_id()
                .filter(|it| *it != id && event.resource_type() == Some(NESTED_STACK));
            let is_old = |inner: &StackEvent| inner.timestamp < events[0].timestamp;
            let mut inner = Vec::new();
            if let Some(nested) = nested.filter(|nested| !nested.is_empty()) {
                inner = Box::pin(self.causes(nested, &self.events(nested, is_old).await.unwrap_or_default()))
                    .await;
            }
            let reason =
                inner.first().map_or(event.resource_status_reason().unwrap_or_default(), String::as_str);
            causes.push(format!("{}: {reason}", event.logical_resource_id().unwrap_or_default()));
        }
        if causes.is_empty() {
            causes.extend(events.iter().rev().find_map(|event| event.resource_status_reason.clone()));
        }
        causes
    }
}

fn status(event: &StackEvent) -> &str {
    event.resource_status().map_or("", |status| status.as_str())
}
