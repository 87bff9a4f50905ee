use super::*;

fn attempt(epoch: u64, generation: u64, execution: &str) -> Attempt {
    Attempt { run: RunId { epoch, generation }, execution: execution.to_owned() }
}

impl Step {
    fn needing(self, name: &str) -> Self {
        Self { needs: vec![name.to_owned()], ..self }
    }
}

impl State {
    fn step_mut(&mut self, name: &str) -> Option<&mut Step> {
        self.steps.iter_mut().find(|step| step.name == name)
    }

    fn begin_run(
        &mut self,
        attempt: &Attempt,
        input: &str,
        steps: Vec<Step>,
        redo: &Redo,
    ) -> Result<(), Error> {
        self.acquire_for_run(attempt)?;
        let is_retry = self.open_change(input, redo)?;
        self.set_steps(steps, is_retry, redo);
        Ok(())
    }
}

/// `b` needs `a`, `c` needs `b`, `free` needs nothing, `last` only follows `a`.
fn steps() -> Vec<Step> {
    let chart = |name| Step::new(name, Kind::Chart, 1);
    vec![
        chart("a"),
        chart("b").needing("a"),
        chart("c").needing("b"),
        chart("free"),
        Step { after: vec!["a".to_owned()], ..chart("last") },
        Step { strict: true, ..Step::new("check", Kind::Check, 2) },
    ]
}

fn begun() -> State {
    let mut state = State::default();
    state.begin_run(&attempt(1, 1, "first"), "input", steps(), &Redo::default()).unwrap();
    state
}

fn end(state: &mut State, name: &str, how: StepState) -> Vec<String> {
    state.step_mut(name).unwrap().end(how, "its cause");
    state.block_dependants()
}

fn claim(state: &mut State, lane: u32) -> NextStep {
    let claim = state.next_for(Kind::Chart, lane);
    if let NextStep::Ready(name) = &claim {
        state.step_mut(name).unwrap().lane = Some(lane);
    }
    claim
}

fn in_state(state: &State, wanted: StepState) -> Vec<&str> {
    state.steps.iter().filter(|step| step.state == wanted).map(|step| step.name.as_str()).collect()
}

#[test]
fn a_chart_starts_when_its_own_dependencies_are_done() {
    let mut state = begun();
    assert_eq!(claim(&mut state, 0), NextStep::Ready("a".into()));
    assert_eq!(claim(&mut state, 1), NextStep::Ready("free".into()));
    assert_eq!(claim(&mut state, 2), NextStep::NotYet);
    end(&mut state, "a", StepState::Done);
    assert_eq!(claim(&mut state, 2), NextStep::Ready("b".into()), "although `free` is still running");
}

#[test]
fn a_lane_resumes_its_own_step() {
    let mut state = begun();
    claim(&mut state, 3);
    assert_eq!(claim(&mut state, 3), NextStep::Ready("a".into()));
}

#[test]
fn a_failure_blocks_dependants_by_its_name_but_not_followers() {
    let mut state = begun();
    assert_eq!(end(&mut state, "a", StepState::Failed), ["b", "c", "check"]);
    assert_eq!(state.step("c").unwrap().message, "blocked by a, which failed");
    assert_eq!(claim(&mut state, 0), NextStep::Ready("free".into()));
    assert_eq!(claim(&mut state, 1), NextStep::Ready("last".into()));
    assert_eq!(claim(&mut state, 2), NextStep::NoneLeft);
    assert!(state.causes().unwrap().starts_with("a: its cause; blocked: b, c, check"));
}

#[test]
fn a_retry_redoes_only_what_is_unfinished_and_the_checks() {
    let mut state = begun();
    for (name, how) in [("a", StepState::Done), ("free", StepState::Done), ("b", StepState::Failed)] {
        end(&mut state, name, how);
    }
    state.begin_run(&attempt(1, 1, "retry"), "input", steps(), &Redo::default()).unwrap();
    assert_eq!(in_state(&state, StepState::Done), ["a", "free"]);
    assert_eq!(in_state(&state, StepState::Waiting), ["b", "c", "last", "check"]);
    assert!(state.check_owner(&attempt(1, 1, "first")).unwrap_err().is_superseded());
}

#[test]
fn a_replay_redoes_everything_once() {
    let mut state = begun();
    let replay = Redo { replay: Some("token".into()), ..Redo::default() };
    for done_after_begin in [0, 1] {
        end(&mut state, "a", StepState::Done);
        state.begin_run(&attempt(1, 1, "replay"), "input", steps(), &replay).unwrap();
        assert_eq!(in_state(&state, StepState::Done).len(), done_after_begin);
    }
}

#[test]
fn a_replay_of_one_chart_leaves_the_others_as_they_ended() {
    let mut state = begun();
    end(&mut state, "a", StepState::Failed);
    end(&mut state, "free", StepState::Done);
    end(&mut state, "last", StepState::Done);
    let replay = Redo { replay: Some("token".into()), only: vec!["free".into()], undoing: false };
    state.begin_run(&attempt(1, 1, "replay"), "input", steps(), &replay).unwrap();
    assert_eq!(in_state(&state, StepState::Waiting), ["free"]);
    assert_eq!(in_state(&state, StepState::Failed), ["a"]);
}

#[test]
fn a_stale_generation_cannot_begin() {
    let mut state = begun();
    state.begin_run(&attempt(1, 2, "newer"), "other", steps()[..1].to_vec(), &Redo::default()).unwrap();
    assert_eq!(state.retired, ["b", "c", "free", "last", "check"]);
    let error = state.begin_run(&attempt(1, 1, "retry"), "input", steps(), &Redo::default()).unwrap_err();
    assert_eq!(error.to_string(), "superseded by generation 2 (newer)");
}

#[test]
fn only_a_new_stack_or_an_operator_passes_the_fence() {
    let mut state = begun();
    state.acquire_for_teardown(&attempt(1, 1, "teardown"), None).unwrap();
    let begin =
        |state: &State, attempt| state.clone().begin_run(&attempt, "input", steps(), &Redo::default());
    assert!(begin(&state, attempt(1, 2, "update")).unwrap_err().is_superseded());
    assert!(begin(&state, attempt(2, 1, "create")).is_ok());
    state.lift_fence();
    assert!(begin(&state, attempt(1, 2, "update")).is_ok());
    assert!(state.check_owner(&attempt(1, 1, "teardown")).is_err());
}

#[test]
fn the_causes_of_sixty_long_failures_stay_short() {
    let mut state = State::default();
    for index in 0..60 {
        let mut step = Step::new(&format!("chart-{index}"), Kind::Chart, 0);
        step.end(StepState::Failed, &"é".repeat(20_000));
        state.steps.push(step);
    }
    let causes = state.causes().unwrap();
    assert!(causes.len() < 12_000 && causes.ends_with("and 52 more"), "{}", causes.len());
}

#[test]
fn a_trial_counts_only_if_all_that_its_step_waits_for_has_succeeded() {
    let accepted = |names: &[&str]| {
        let mut state = begun();
        let ended = |name: &&str| {
            let step = state.step(name).unwrap().clone();
            (step.name.clone(), Step { state: StepState::Done, ..step })
        };
        let trials = names.iter().map(ended).collect();
        state.accept_trials(trials);
        in_state(&state, StepState::Done).join(" ")
    };
    assert_eq!(accepted(&["b", "c", "free", "last", "check"]), "free");
    assert_eq!(accepted(&["a", "c", "last", "check"]), "a last");
    assert_eq!(accepted(&["a", "b", "c", "free", "last", "check"]), "a b c free last check");
}

#[test]
fn lanes_after_the_first_begin_with_the_longest_chain() {
    let mut state = begun();
    state.steps.swap(0, 3);
    state.steps[1..4].rotate_right(1);
    let first_for = |lane| state.next_for(Kind::Chart, lane);
    assert_eq!([first_for(0), first_for(1)], ["free", "a"].map(|name| NextStep::Ready(name.into())));
}

#[test]
fn a_spare_lane_stays_only_while_the_end_of_one_step_may_free_two() {
    let mut state = begun();
    claim(&mut state, 0);
    claim(&mut state, 1);
    let running = BTreeSet::from(["a".to_owned()]);
    assert!(!state.running_lanes_suffice(Kind::Chart, &running), "a frees b and last");
    state.step_mut("last").unwrap().after = ["a", "b", "c", "free"].map(Into::into).into();
    assert!(state.running_lanes_suffice(Kind::Chart, &running));
    assert!(!state.running_lanes_suffice(Kind::Chart, &BTreeSet::new()), "no lane would be left");
}
