//! Runs from this machine, against a kubeconfig's cluster.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::Result;
use gco_aws::Aws;
use gco_converge::plan::{self, Explained};
use gco_converge::status::{Board, Report, Row};
use gco_converge::{Desired, Engine, Error};
use gco_k8s::{Action, Cluster, KubeconfigOptions, async_trait};
use gco_resume::clock;

use super::target::Project;
use super::view::{LiveView, Section, counted};
use crate::output::Format;
use crate::terminal::Consent;
use crate::{Global, runtime};

const FRAME_INTERVAL: Duration = Duration::from_millis(250);
pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
const DELETIONS_SHOWN: usize = 20;

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster, with --local")]
pub struct Kubeconfig {
    /// The kubeconfig [default: $KUBECONFIG, else ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Its context [default: the current one]
    #[arg(long, alias = "kube-context", value_name = "NAME")]
    context: Option<String>,
}

impl Kubeconfig {
    pub fn is_given(&self) -> bool {
        self.kubeconfig.is_some() || self.context.is_some()
    }

    /// The cluster that these options name, or else the stack's EKS cluster.
    pub async fn connect_or_eks(&self, aws: &Aws, cluster_name: &str) -> Result<Cluster> {
        if self.is_given() {
            return self.connect().await;
        }
        Ok(gco_eks::connect(aws, cluster_name, clock::after(CONNECT_TIMEOUT)).await?)
    }

    /// Fails within 10 seconds if the cluster does not answer. A step would retry for minutes.
    pub async fn connect(&self) -> Result<Cluster> {
        let options = KubeconfigOptions { path: self.kubeconfig.clone(), context: self.context.clone() };

        let cluster = Cluster::from_kubeconfig(&options).await?;
        cluster.with_deadline(clock::after(Duration::from_secs(10))).version().await?;
        Ok(cluster)
    }
}

/// What a local run may do without asking.
#[derive(clap::Args)]
pub struct Permission {
    #[command(flatten)]
    consent: Consent,
    /// Run a project that a stack ran last, when that stack is gone and AWS cannot confirm it
    #[arg(long, requires = "local")]
    ignore_stack: bool,
}

#[derive(clap::Args)]
#[command(after_help = "A stack's add-ons are removed by deleting the stack.\n\n\
    Example:\n  gco addons uninstall --local --project demo")]
pub struct UninstallArgs {
    #[command(flatten)]
    project: Project,
    /// Work on a kubeconfig's cluster
    #[arg(long, required = true)]
    local: bool,
    /// Unused: the cluster records what was installed
    #[arg(long, value_name = "FILE", hide = true)]
    catalog: Option<PathBuf>,
    #[command(flatten)]
    permission: Permission,
    #[command(flatten)]
    kubeconfig: Kubeconfig,
}

pub async fn uninstall(args: UninstallArgs, global: &Global) -> Result<ExitCode> {
    let run = Run::connect(&args.project, &args.kubeconfig, chosen_aws(global).await?, global).await?;
    let question =
        format!("This uninstalls every chart and deletes the manifests of {}. Data is kept.", run.title);
    run.authorize(&args.permission, async { args.permission.consent.ask(&question) }).await?;
    run.show(gco_converge::local::uninstall(&run.engine)).await
}

/// The newest row of each step.
#[derive(Default)]
struct Rows(Mutex<BTreeMap<String, Row>>);

#[async_trait]
impl Board for Rows {
    async fn post(&self, row: &Row) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).insert(row.name.clone(), row.clone());
    }

    async fn erase(&self, name: &str) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).remove(name);
    }
}

pub struct Run {
    pub engine: Engine,
    pub title: String,
    rows: Arc<Rows>,
    format: Format,
}

impl Run {
    pub async fn connect(
        project: &Project,
        kubeconfig: &Kubeconfig,
        aws: Option<Aws>,
        global: &Global,
    ) -> Result<Self> {
        Self::on(project, kubeconfig.connect().await?, aws, global)
    }

    pub fn on(project: &Project, cluster: Cluster, aws: Option<Aws>, global: &Global) -> Result<Self> {
        let project = project.name()?;
        let title = format!("{project} on {}", cluster.endpoint().trim_end_matches('/'));
        let rows = Arc::new(Rows::default());
        let engine = Engine::new(&project, cluster, aws, rows.clone())?;
        Ok(Self { engine, title, rows, format: global.output })
    }

    pub async fn install(
        &self,
        desired: &Desired,
        only: &[String],
        permission: &Permission,
    ) -> Result<ExitCode> {
        desired.check_names(only)?;
        let questions = async {
            if let Some(change) = self.change_of_environment(desired).await? {
                permission.consent.ask(&change)?;
            }
            self.ask_about_deletions(desired, only, &permission.consent).await
        };
        self.authorize(permission, questions).await?;
        self.show(gco_converge::local::install(&self.engine, desired, only)).await
    }

    /// Says so if the cluster last had another environment, which usually means a wrong kubeconfig context.
    pub async fn change_of_environment(&self, desired: &Desired) -> Result<Option<String>> {
        let Some(new) = desired.environment() else { return Ok(None) };
        let old = gco_converge::local::last_environment(&self.engine).await?.filter(|old| old != new);
        Ok(old.map(|old| format!("This changes {} from the environment {old} to {new}.", self.title)))
    }

    /// Checks that no stack manages the project, then asks `question`. With `--ignore-stack`, the stack's claim is
    /// removed instead, but only once the user has agreed.
    async fn authorize(
        &self,
        permission: &Permission,
        question: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        if !permission.consent.yes {
            // The run checks this too, but nobody should be asked about one that will be refused.
            if !permission.ignore_stack {
                gco_converge::local::check_no_stack(&self.engine).await?;
            }
            question.await?;
        }
        if permission.ignore_stack {
            gco_converge::local::ignore_stack(&self.engine).await?;
        }
        Ok(())
    }

    async fn ask_about_deletions(&self, desired: &Desired, only: &[String], consent: &Consent) -> Result<()> {
        let (mut deletions, mut unplanned) = (Vec::new(), String::new());
        for Explained { plan, may_delete_more, .. } in plan::explain(&self.engine, desired, only).await? {
            let deleted = plan
                .changes
                .iter()
                .filter(|change| matches!(change.action, Action::Deleted | Action::Recreated));
            deletions.extend(deleted.map(|change| format!("\n  {} ({})", change.object, plan.step)));
            if let Some(error) = plan.error.filter(|_| may_delete_more) {
                unplanned += &format!(
                    "{} cannot be planned, so what it would delete is unknown: {error}\n",
                    plan.step
                );
            }
        }
        if deletions.is_empty() {
            return if unplanned.is_empty() { Ok(()) } else { consent.ask(unplanned.trim_end()) };
        }
        let more = if deletions.len() > DELETIONS_SHOWN {
            "\n  and more, which `gco addons plan --local` lists"
        } else {
            ""
        };
        let (count, listed) =
            (counted(deletions.len(), "object"), deletions[..deletions.len().min(DELETIONS_SHOWN)].concat());
        consent.ask(&format!("{unplanned}This deletes {count} of {}:{listed}{more}", self.title))
    }

    async fn show(&self, work: impl Future<Output = Result<(), Error>>) -> Result<ExitCode> {
        let sections = || {
            let rows: Vec<_> =
                self.rows.0.lock().unwrap_or_else(PoisonError::into_inner).values().cloned().collect();
            let report = (!rows.is_empty()).then_some(Report { rows, run: None })?;
            Some([Section { title: self.title.clone(), region: None, place: None, report: Ok(report) }])
        };
        let mut view = LiveView::new(self.format, false);
        let mut work = Box::pin(runtime::until_interrupted(work));
        let mut frames = tokio::time::interval(FRAME_INTERVAL);
        let result = loop {
            tokio::select! {
                result = &mut work => break result.and_then(|ended| Ok(ended?)),
                _ = frames.tick() => if let Some(sections) = sections() {
                    // A display that fails is no reason to stop half way through a change.
                    let _ = view.show(&sections);
                },
            }
        };
        match (sections(), &result) {
            (Some(sections), _) => view.finish(&sections)?,
            (None, Ok(())) => {
                crate::output::emit(self.format, &[(); 0], || format!("{}: nothing to do\n", self.title))?
            }
            (None, Err(_)) => {}
        }
        result.map(|()| ExitCode::SUCCESS)
    }
}

/// AWS as `--region` and `--profile` give it. Without either, `None`: it is then loaded only if a chart or a secret
/// needs it.
pub async fn chosen_aws(global: &Global) -> Result<Option<Aws>> {
    if global.region.is_none() && global.profile.is_none() {
        return Ok(None);
    }
    Ok(Some(Aws::load(global.region.as_deref(), global.profile.as_deref()).await?))
}
