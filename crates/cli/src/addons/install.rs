//! `gco addons install`: replay a stack's stored input, or run it all from this machine.

use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use futures::future::join_all;
use gco_converge::operator::{self, Verdict};
use gco_converge::{Desired, Error, Input};
use serde_json::{Value, json};

use super::files::{Files, Labels};
use super::local::{self, Kubeconfig, Permission};
use super::status::{self, POLL_INTERVAL};
use super::target::{Project, Target};
use super::view::LiveView;
use crate::Global;
use crate::output::{self, Format};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  \
    gco addons install --wait\n  \
    gco addons install --only keda --all-regions\n  \
    gco addons install --local --catalog charts.yaml --context kind-dev")]
pub struct Args {
    #[command(flatten)]
    project: Project,
    /// Every region in cdk.json
    #[arg(short = 'A', long, conflicts_with_all = ["local", "env", "cluster"])]
    all_regions: bool,
    /// Follow the run, and fail if it does. --local always does
    #[arg(long)]
    wait: bool,
    /// Run only these charts
    #[arg(long, value_name = "CHART,...", value_delimiter = ',', conflicts_with = "selector")]
    only: Vec<String>,
    #[command(flatten)]
    labels: Labels,
    /// Install local files in a kubeconfig's cluster, with no stack or AWS account
    #[arg(long)]
    local: bool,
    /// With --local: how long each validation waits, as ValidationTimeout does [default: 10m]
    #[arg(long, value_name = "DURATION", requires = "local")]
    validation_timeout: Option<String>,
    #[command(flatten)]
    permission: Permission,
    #[command(flatten)]
    kubeconfig: Kubeconfig,
    #[command(flatten)]
    files: Files,
}

pub async fn run(args: Args, global: &Global) -> Result<ExitCode> {
    if args.local {
        // Read as the stack's property is, so that both take the same forms.
        let mut input = Input::default();
        input.validation_timeout =
            serde_json::from_value(json!(args.validation_timeout)).context("--validation-timeout")?;
        let (desired, aws) = args.files.desired_locally(input, global).await?;
        let only = [args.labels.chosen(&desired)?, args.only].concat();
        let run = local::Run::connect(&args.project, &args.kubeconfig, aws, global).await?;
        return run.install(&desired, &only, &args.permission).await;
    }
    if args.files.change_the_input() || args.kubeconfig.is_given() {
        bail!(
            "a replay uses the stack's own input and cluster; add --local to use these options, or deploy the stack"
        );
    }
    let mut clusters = args.files.clusters();
    clusters.env = args.files.environment().into_iter().map(str::to_owned).collect();
    let targets = match clusters.are_given() {
        true => vec![clusters.target(&args.project, global).await?],
        false => args.project.targets(global, args.all_regions).await?,
    };
    let start = async |target| Execution::start(target, &args).await;
    let mut executions = join_all(targets.iter().map(start)).await;
    if args.wait && executions.iter().any(|execution| execution.arn.is_some()) {
        follow(&mut executions, &targets, global.output).await?;
    } else {
        let records: Value = executions.iter().map(Execution::record).collect();
        let arns = executions.iter().filter_map(|execution| execution.arn.as_ref());
        output::emit(global.output, &records, || arns.map(|arn| format!("{arn}\n")).collect())?;
    }
    let mut succeeded = true;
    for execution in &executions {
        if let Verdict::Failed { cause, .. } = &execution.verdict {
            output::error(&anyhow::anyhow!("{}: {cause}", execution.target.title()));
            succeeded = false;
        }
    }
    Ok(output::exit_code(succeeded))
}

async fn follow(executions: &mut [Execution<'_>], targets: &[Target], format: Format) -> Result<()> {
    let mut view = LiveView::new(format, false);
    while join_all(executions.iter_mut().map(Execution::refresh)).await.contains(&true) {
        view.show(&status::read(targets).await)?;
        tokio::time::sleep(POLL_INTERVAL).await;
    }
    view.finish(&status::read(targets).await)
}

/// A Step Functions execution that this command started, or failed to.
pub struct Execution<'a> {
    target: &'a Target,
    arn: Option<String>,
    pub verdict: Verdict,
    misses: usize,
}

impl<'a> Execution<'a> {
    /// How many reads in a row may fail transiently. A new execution may take a while to become visible.
    const MOST_MISSES: usize = 15;

    async fn start(target: &'a Target, args: &Args) -> Self {
        let Target { aws, deployment, .. } = target;
        let started = async {
            let mut only = args.only.clone();
            if args.labels.are_given() {
                only = args
                    .labels
                    .chosen(&Desired::load(aws, &operator::stored_input(aws, deployment).await?).await?)?;
            }
            operator::replay(aws, deployment, &only).await
        };
        Self::new(target, started.await)
    }

    pub fn new(target: &'a Target, started: Result<String, Error>) -> Self {
        let verdict = started.as_ref().map_or_else(|error| failed(error.to_string()), |_| Verdict::Running);
        Self { target, arn: started.ok(), verdict, misses: 0 }
    }

    /// Looks again, and tells whether it is still running.
    pub async fn refresh(&mut self) -> bool {
        if let (Some(arn), Verdict::Running) = (&self.arn, &self.verdict) {
            match operator::verdict(&self.target.aws, arn).await {
                Ok(verdict) => (self.verdict, self.misses) = (verdict, 0),
                Err(error) if error.is_transient() && self.misses < Self::MOST_MISSES => self.misses += 1,
                Err(error) => {
                    self.verdict = failed(format!("cannot follow {arn}, which may still be running: {error}"))
                }
            }
        }
        self.verdict == Verdict::Running
    }

    fn record(&self) -> Value {
        let (status, message) = match &self.verdict {
            Verdict::Failed { cause, .. } => ("error", cause.as_str()),
            _ => ("started", ""),
        };
        json!({"region": self.target.deployment.region, "execution_arn": self.arn, "status": status, "message": message})
    }
}

fn failed(cause: String) -> Verdict {
    Verdict::Failed { error: String::new(), cause }
}
