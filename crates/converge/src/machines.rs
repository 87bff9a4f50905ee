//! Writes the tables of steps as the two Step Functions machines in `sam/`. No I/O.

use serde_json::{Map, Value, json};

use crate::state::Kind;
use crate::steps::{Action, RUN, Runner, StepSpec, TEARDOWN, Worker};
use crate::tasks::request::MACHINE_VERSION;

const CONCLUDE: &str = "Conclude";
const PROGRESS: &str =
    "Progress lives in the cluster: a step whose prerequisites failed returns at once as blocked.";

type States = Map<String, Value>;

/// Each machine's file name and definition.
pub fn definitions() -> [(&'static str, Value); 2] {
    [("converge.asl.json", converge()), ("teardown.asl.json", teardown())]
}

fn converge() -> Value {
    let mut states = frame("BeginRun", Action::ConcludeRun, "Converged");
    let first = chain(&mut states, RUN, "EndRun", true);
    begin(&mut states, "BeginRun", Action::BeginRun, RUN, "SkipUnchanged");
    // It only saves time, so after any failure the steps run as if it had found nothing to skip.
    let mut skip = task(Action::SkipUnchanged, "", &first);
    skip.as_object_mut().and_then(|fields| fields.remove("Retry"));
    skip["Catch"] = json!([{"ErrorEquals": ["States.ALL"], "Next": first}]);
    assign_lanes(&mut skip, RUN);
    states.insert("SkipUnchanged".into(), skip);
    states.insert("EndRun".into(), caught(task(Action::EndRun, "", CONCLUDE)));
    machine(&format!("Converges the add-ons. {PROGRESS}"), 86400, states)
}

fn teardown() -> Value {
    let mut states = frame("LiftFence?", Action::ConcludeTeardown, "TornDown");
    states.insert("LiftFence?".into(), choice("$exists($run.LiftFence)", "LiftFence", "SetFenceAndDrain"));
    states.insert("LiftFence".into(), ending(task(Action::LiftFence, "", "")));
    begin(&mut states, "SetFenceAndDrain", Action::BeginTeardown, TEARDOWN, "StopLateConvergences");
    let first = chain(&mut states, TEARDOWN, "EndTeardown", true);
    states.insert("StopLateConvergences".into(), caught(task(Action::DrainInstallExecutions, "", &first)));
    states.insert("EndTeardown".into(), caught(task(Action::EndTeardown, "", CONCLUDE)));
    machine(&format!("Removes the add-ons. {PROGRESS}"), 3600, states)
}

fn machine(comment: &str, timeout: u32, states: States) -> Value {
    json!({
        "Comment": format!("{comment} Generated from crates/converge/src/steps/mod.rs by `make machines`."),
        "QueryLanguage": "JSONata",
        "TimeoutSeconds": timeout,
        "StartAt": "Prepare",
        "States": states,
    })
}

/// The states that open and close both machines.
fn frame(first: &str, conclude: Action, success: &str) -> States {
    let redrives = "$states.context.Execution.RedriveCount";
    let run = format!(
        "$merge([$states.context.Execution.Input, {{'Execution': $states.context.Execution.Id, 'RedrivesSeen': \
         {redrives}, 'Machine': {MACHINE_VERSION}}}])"
    );
    let mut last = task(conclude, &format!(", 'Last': $states.input, 'Redrives': {redrives}"), "Conclude?");
    last["Comment"] =
        "Fails a bad run with its causes. Redrive restarts here, and this sends the unfinished steps round again.".into();
    States::from_iter([
        ("Prepare".into(), json!({"Type": "Pass", "Assign": {"run": expression(&run)}, "Next": first})),
        (CONCLUDE.into(), last),
        ("Conclude?".into(), on_outcome("again", "Prepare", success)),
        (success.into(), json!({"Type": "Succeed"})),
    ])
}

/// The task that begins an attempt, and says how many lanes each Map gets.
fn begin(states: &mut States, name: &str, action: Action, table: &[StepSpec], next: &str) {
    assign_lanes(repeated(states, name, caught(task(action, "", "")), next), table);
}

fn assign_lanes(state: &mut Value, table: &[StepSpec]) {
    for spec in table.iter().filter(|spec| matches!(spec.runner, Runner::Lanes { .. })) {
        let key = spec.kind.lanes_key();
        state["Assign"][key.to_lowercase()] = expression(&format!("$states.result.{key}"));
    }
}

/// Adds the entries' states, each leading to the next, and returns the first one's name.
///
/// Only top-level states get a `Catch`, since a transition may not leave a Parallel or Map branch.
fn chain(states: &mut States, specs: &[StepSpec], last: &str, is_top: bool) -> String {
    let guard = |state| if is_top { caught(state) } else { state };
    let together =
        |a: &StepSpec, b: &StepSpec| is_top && a.branch.is_some() && b.branch.is_some() && a.stage == b.stage;
    let mut next = last.to_owned();
    for group in specs.chunk_by(together).rev() {
        let spec = &group[0];
        next = match spec.runner {
            _ if group.len() > 1 => {
                let branches: Vec<_> = group.chunk_by(|a, b| a.branch == b.branch).map(branch).collect();
                let name = "CleanupEndpointAndCharts";
                states.insert(
                    name.into(),
                    guard(json!({"Type": "Parallel", "Branches": branches, "Next": next})),
                );
                name
            }
            Runner::Task { action, post_helm, .. } => {
                let arguments = if post_helm { ", 'PostHelm': true" } else { "" };
                repeated(states, spec.state, guard(task(action, arguments, "")), &next);
                spec.state
            }
            Runner::Lanes { task: lane_task } => {
                states.insert(spec.state.into(), guard(lanes(spec, lane_task, &next)));
                spec.state
            }
        }
        .to_owned();
    }
    next
}

fn branch(specs: &[StepSpec]) -> Value {
    let done = format!("{}BranchDone", specs[0].state);
    let mut states = States::from_iter([(done.clone(), json!({"Type": "Succeed"}))]);
    json!({"StartAt": chain(&mut states, specs, &done, false), "States": states})
}

fn lanes(spec: &StepSpec, lane_task: &str, next: &str) -> Value {
    let which = match spec.kind {
        Kind::Controller => ", 'Controllers': true",
        Kind::FirstRemoval => ", 'Removals': 'first'",
        Kind::LastRemoval => ", 'Removals': 'last'",
        _ => "",
    };
    let (again, done) = (format!("{lane_task}?"), format!("{}LaneDone", spec.state));
    let (wait, mut outcome) = (format!("{}LaneWaits", spec.state), on_outcome("idle", &done, lane_task));
    outcome["Choices"] = json!([outcome["Choices"][0], on_outcome("waiting", &wait, "")["Choices"][0]]);
    let states = json!({
        lane_task: task(Action::NextChart, &format!(", 'Lane': $states.input.Lane{which}"), &again),
        &again: outcome,
        &wait: {"Type": "Wait", "Seconds": expression("$states.input.Seconds"), "Next": lane_task},
        &done: {"Type": "Succeed"},
    });
    json!({
        "Type": "Map",
        "Items": expression(&format!("${}", spec.kind.lanes_key().to_lowercase())),
        "ItemProcessor": {"ProcessorConfig": {"Mode": "INLINE"}, "StartAt": lane_task, "States": states},
        "Next": next,
    })
}

/// Adds a task that is called again for as long as it is pending.
fn repeated<'a>(states: &'a mut States, name: &str, mut task: Value, next: &str) -> &'a mut Value {
    task["Next"] = format!("{name}?").into();
    states.insert(format!("{name}?"), on_outcome("pending", name, next));
    states.entry(name).or_insert(task)
}

fn task(action: Action, arguments: &str, next: &str) -> Value {
    let function = match action.worker() {
        Some(Worker::KubectlApplier) => "KubectlApplier",
        Some(Worker::HelmInstaller) => "HelmInstaller",
        Some(Worker::GaRegistration) => "GaRegistration",
        None if action == Action::ConcludeRun => "Orchestrator",
        None => "Teardown",
    };
    let transient = [
        "Transient",
        "Lambda.ServiceException",
        "Lambda.AWSLambdaException",
        "Lambda.SdkClientException",
        "Lambda.ClientExecutionTimeoutException",
        "Lambda.Unknown",
        "Sandbox.Timedout",
        "Runtime.ExitError",
        "Runtime.OutOfMemory",
        "Panic",
        "DeadlineExceeded",
    ];
    // Lambda refuses the call that wakes a VPC function which has idled for weeks.
    let waking = [
        "Lambda.ResourceNotReadyException",
        "Lambda.ResourceConflictException",
        "Lambda.CodeArtifactUserPendingException",
        "Lambda.ENINotReadyException",
        "Lambda.EC2ThrottledException",
    ];
    let name = json!(action);
    json!({
        "Type": "Task",
        "Resource": format!("${{{function}}}"),
        "Arguments": expression(&format!("$merge([$run, {{'Action': '{}'{arguments}}}])", name.as_str().unwrap_or_default())),
        "Retry": [
            {"ErrorEquals": transient, "IntervalSeconds": 2, "BackoffRate": 2, "MaxAttempts": 6},
            {"ErrorEquals": waking, "IntervalSeconds": 10, "BackoffRate": 1, "MaxAttempts": 36},
            throttling_retrier(),
        ],
        "Next": next,
    })
}

/// Other lanes may hold every slot of a low concurrency quota for several invocations on end.
fn throttling_retrier() -> Value {
    json!({
        "ErrorEquals": ["Lambda.TooManyRequestsException"],
        "IntervalSeconds": 2,
        "BackoffRate": 2,
        "MaxDelaySeconds": 120,
        "MaxAttempts": 60,
        "JitterStrategy": "FULL",
    })
}

fn caught(mut state: Value) -> Value {
    let output = json!({"Caught": expression("$states.errorOutput")});
    state["Catch"] = json!([{"ErrorEquals": ["States.ALL"], "Output": output, "Next": CONCLUDE}]);
    state
}

fn ending(mut state: Value) -> Value {
    state.as_object_mut().and_then(|fields| fields.remove("Next"));
    state["End"] = true.into();
    state
}

fn on_outcome(outcome: &str, then: &str, otherwise: &str) -> Value {
    choice(&format!("$states.input.Outcome = '{outcome}'"), then, otherwise)
}

fn choice(condition: &str, then: &str, otherwise: &str) -> Value {
    json!({"Type": "Choice", "Choices": [{"Condition": expression(condition), "Next": then}], "Default": otherwise})
}

fn expression(jsonata: &str) -> Value {
    format!("{{% {jsonata} %}}").into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{MAX_LANES, TEARDOWN_LANES};

    #[test]
    fn the_machines_in_sam_are_those_of_the_table() {
        for (file, definition) in definitions() {
            let path = format!("{}/../../sam/{file}", env!("CARGO_MANIFEST_DIR"));
            let text = format!("{definition:#}\n");
            if std::env::var_os("WRITE_MACHINES").is_some() {
                std::fs::write(&path, &text).unwrap();
            }
            let stored = std::fs::read_to_string(&path).unwrap();
            assert!(stored == text, "sam/{file} is out of date; run `make machines`");
        }
    }

    #[test]
    fn a_throttled_task_is_retried_for_longer_than_three_invocations() {
        let retrier = throttling_retrier();
        let field = |name: &str| retrier[name].as_f64().unwrap();
        let longest = |attempt| {
            (field("IntervalSeconds") * field("BackoffRate").powi(attempt)).min(field("MaxDelaySeconds"))
        };
        // Full jitter halves the mean delay.
        let expected: f64 = (0..field("MaxAttempts") as i32).map(|attempt| longest(attempt) / 2.0).sum();
        assert!(expected > 3.0 * 900.0, "{expected}");
        // The first retrier that names an error takes it, so no other may name this one.
        for (_, machine) in definitions() {
            let count = |text: &str| machine.to_string().matches(text).count();
            for text in [&retrier.to_string(), "TooManyRequestsException", "ClientExecutionTimeoutException"]
            {
                let unretried = count("'Action': 'skip_unchanged'");
                assert_eq!(count(text), count(r#""Type":"Task""#) - unretried, "{text}");
            }
        }
    }

    /// The emulator has no limit on an execution's history, so no other test would notice.
    #[test]
    fn every_lane_may_use_up_its_throttling_retries_and_wait_until_the_machine_times_out() {
        const MAX_EVENTS: usize = 25_000;
        const MAX_CHARTS: usize = 700;
        const EVENTS_OF_A_TASK_AND_ITS_CHOICE: usize = 5 + 2;
        const EVENTS_OF_A_RETRY: usize = 3;
        // A pending task lasts a worker's timeout, less what is kept back for answering: under a tenth.
        const PENDING_SECONDS: usize = 900 * 9 / 10;
        for (machine, lanes) in [(converge(), MAX_LANES), (teardown(), TEARDOWN_LANES)] {
            let pending = lanes * machine["TimeoutSeconds"].as_u64().unwrap() as usize / PENDING_SECONDS;
            let states = machine.to_string().matches("\"Type\"").count();
            let retries = lanes * throttling_retrier()["MaxAttempts"].as_u64().unwrap() as usize;
            let tasks = pending + MAX_CHARTS + states;
            assert!(tasks * EVENTS_OF_A_TASK_AND_ITS_CHOICE + retries * EVENTS_OF_A_RETRY < MAX_EVENTS);
        }
    }
}
