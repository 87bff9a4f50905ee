//! `gco doctor`: tries each thing that gco needs, and says how to fix what is missing.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures::{StreamExt, stream};
use gco_aws::Aws;
use gco_catalog::Entry;
use gco_converge::{Desired, Input, operator, status};
use gco_k8s::{Cluster, ObjectRef};

use serde::Serialize;
use tokio::time::{Instant, timeout};

use super::deploy::site;
use super::files::Files;
use super::local::{CONNECT_TIMEOUT, Kubeconfig};
use super::provider::Provider;
use super::render::DOWNLOADS_AT_ONCE;
use super::target::{Project, Target};
use super::view::counted;
use crate::Global;
use crate::output::{self, DIM, GREEN, RED, YELLOW, paint};
use crate::terminal::{self, wrap};

const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(60);
const AUTHENTICATION: &str = "authentication mode";
const ENDPOINT: &str = "endpoint";
const SECRETS: &str = "secret references";

#[derive(clap::Args)]
#[command(
    after_help = "Exits with 1 if any check fails. With --cluster, it checks that EKS cluster before the first \
    deployment, instead of a stack.\n\n\
    Examples:\n  gco doctor --project shop --region eu-west-1\n  gco doctor --cluster prod\n  gco doctor --local"
)]
pub struct Args {
    #[command(flatten)]
    project: Project,
    /// Check what `install --local` needs, and nothing of a stack's
    #[arg(long)]
    local: bool,
    #[command(flatten)]
    kubeconfig: Kubeconfig,
    #[command(flatten)]
    files: Files,
}

/// What is to be installed, and the AWS identity to download it with.
type Catalog = (Desired, Option<Aws>);

#[derive(Serialize)]
struct Finding {
    check: String,
    status: &'static str,
    message: String,
    fix: Option<String>,
}

#[derive(Default)]
struct Findings(Vec<Finding>);

impl Findings {
    /// Notes how a check went, and passes on what it found.
    fn note<T>(&mut self, check: &str, fix: &str, result: Result<(String, T)>) -> Option<T> {
        let (status, message, fix, found) = match result {
            Ok((message, found)) => ("ok", message, None, Some(found)),
            Err(error) => ("failed", output::describe(&error), Some(fix.to_owned()), None),
        };
        self.0.push(Finding { check: check.to_owned(), status, message, fix });
        found
    }

    /// As `note`, for a check that finds nothing to pass on.
    fn check(&mut self, check: &str, fix: &str, result: Result<String>) {
        self.note(check, fix, result.map(|message| (message, ())));
    }

    fn skip(&mut self, checks: &[&str], needed: &str) {
        self.0.extend(checks.iter().map(|check| Finding {
            check: (*check).to_owned(),
            status: "skipped",
            message: format!("needs {needed}"),
            fix: None,
        }));
    }

    fn text(&self) -> String {
        let line = |finding: &Finding| {
            let style = match finding.status {
                "ok" => GREEN,
                "skipped" => DIM,
                _ => RED,
            };
            let indented = |text: String| wrap(&text, &" ".repeat(8), terminal::columns()).join("\n") + "\n";
            let fix = finding.fix.as_ref().map(|fix| paint(YELLOW, indented(format!("Fix: {fix}"))));
            let said = indented(format!("{}: {}", finding.check, finding.message));
            format!(
                "{}{}{}",
                paint(style, format!("{:8}", finding.status)),
                said.trim_start(),
                fix.unwrap_or_default()
            )
        };
        self.0.iter().map(line).collect()
    }
}

pub async fn run(args: Args, global: &Global) -> Result<ExitCode> {
    let mut findings = Findings::default();
    let found = if args.local {
        local(&args, global, &mut findings).await?
    } else {
        stack(&args, global, &mut findings).await?
    };
    match found {
        Some((desired, aws)) => sources(&desired, aws, &mut findings).await,
        None => findings.skip(&["chart sources"], "a catalog"),
    }
    output::emit(global.output, &findings.0, || findings.text())?;
    Ok(output::exit_code(findings.0.iter().all(|finding| finding.fix.is_none())))
}

async fn local(args: &Args, global: &Global, findings: &mut Findings) -> Result<Option<Catalog>> {
    let fix = "Point KUBECONFIG, or --kubeconfig and --context, at a running cluster where you are an administrator.";
    findings.note("cluster", fix, access(args.kubeconfig.connect().await).await);
    let (desired, aws) = match args.files.desired_locally(Input::default(), global).await {
        Ok((desired, aws)) => (Ok(desired), aws),
        Err(error) => (Err(error), None),
    };
    Ok(catalog(desired, findings).map(|desired| (desired, aws)))
}

async fn stack(args: &Args, global: &Global, findings: &mut Findings) -> Result<Option<Catalog>> {
    // A mistake in the files is a finding further on.
    let chosen = args.files.in_environment(global).ok();
    let target = match args.files.target(&args.project, global).await {
        Ok(target) => target,
        Err(_) => args.project.target(chosen.as_ref().unwrap_or(global)).await?,
    };
    let files_alone = || {
        args.files
            .desired(args.files.environment(), global)
            .ok()
            .map(|desired| (desired, Some(target.aws.clone())))
    };
    let fix = "Sign in (`aws login`, `aws sso login`, or AWS_ACCESS_KEY_ID), or choose a --profile. `gco doctor --local` needs no AWS.";
    if findings.note("credentials", fix, identity(&target.aws).await).is_none() {
        findings.skip(&["stack", "last run", "cluster"], "credentials");
        return Ok(files_alone());
    }
    if let Some(cluster) = &args.files.cluster {
        let desired = args.files.desired_as_stack(&target.aws, global).await;
        let desired = if args.files.are_given() { catalog(desired, findings) } else { desired.ok() };
        let provider = Provider::of_cluster(&target.aws, cluster).await.map(Some);
        if let Some(provider) = suitability(&target.aws, provider, cluster, findings).await {
            secrets(&provider, desired.as_ref(), args.files.mirror.as_deref(), findings);
        }
        return Ok(desired.map(|desired| (desired, Some(target.aws))));
    }
    let fix = "Check --project and --region against the stack's ProjectName, or run `gco deploy`. \
               Before the first deployment, use `gco doctor --cluster NAME`.";
    let Some(input) = findings.note("stack", fix, stored_input(&target).await) else {
        findings.skip(&["last run", "cluster"], "the stack");
        return Ok(files_alone());
    };
    let fix = "`gco addons status` gives each cause. Cure it, then run `gco addons install --wait`.";
    findings.note("last run", fix, last_run(&target).await);

    let cluster = args.kubeconfig.connect_or_eks(&target.aws, &input.cluster_name).await;
    let fix = format!(
        "Only `plan` needs this. Give your IAM identity an access entry (`aws eks create-access-entry \
         --cluster-name {}`) with AmazonEKSClusterAdminPolicy, and a route to the cluster's endpoint.",
        input.cluster_name
    );
    findings.note("cluster", &fix, access(cluster).await);

    let run = status::read(&target.aws, &target.deployment).await.ok().and_then(|report| report.run);
    let provider = Provider::of_machine(&target.aws, &run.unwrap_or_default().state_machine_arn).await;
    let provider = suitability(&target.aws, provider, &input.cluster_name, findings).await;
    let mirror = args.files.mirror.clone().or(input.mirror.clone());
    let desired = catalog(args.files.desired_over(&target.aws, input).await, findings);
    if let Some(provider) = provider {
        secrets(&provider, desired.as_ref(), mirror.as_deref(), findings);
    }
    Ok(desired.map(|desired| (desired, Some(target.aws))))
}

/// Checks that the cluster's settings let the provider's functions in, and passes the provider on.
async fn suitability(
    aws: &Aws,
    provider: Result<Option<Provider>, gco_aws::Error>,
    cluster: &str,
    findings: &mut Findings,
) -> Option<Provider> {
    // No other command reads stacks, so an operator may well lack the right.
    let Ok(Some(provider)) = provider else {
        let cause = provider.err().map_or("it was not found".to_owned(), |error| error.to_string());
        findings.skip(&[AUTHENTICATION, ENDPOINT, SECRETS], &format!("the provider stack: {cause}"));
        return None;
    };
    let found = provider.stack.clone().unwrap_or("none yet, so its defaults are assumed".to_owned());
    findings.check("provider", "", Ok(found));
    let record = match gco_eks::describe(aws, cluster).await {
        Err(error) if error.is_denied() => {
            findings.skip(&[AUTHENTICATION, ENDPOINT], "eks:DescribeCluster");
            return Some(provider);
        }
        answer => answer
            .map_err(anyhow::Error::from)
            .and_then(|record| record.with_context(|| format!("there is no {cluster} in {}", aws.region()))),
    };
    let described = record.map(|record| (format!("{cluster} in {}", aws.region()), record));
    let fix = "Check the cluster's name and --region. `gco clusters list` shows them.";
    let Some(record) = findings.note("EKS cluster", fix, described) else {
        findings.skip(&[AUTHENTICATION, ENDPOINT], "the cluster");
        return Some(provider);
    };
    let fix = format!(
        "Run `aws eks update-cluster-config --region {} --name {cluster} --access-config \
         authenticationMode=API_AND_CONFIG_MAP`. The aws-auth ConfigMap goes on working; the change cannot be undone.",
        aws.region()
    );
    findings.check(AUTHENTICATION, &fix, provider.check_authentication(&record));
    let fix = "Turn on the cluster's private endpoint, and give the provider stack SubnetIds and SecurityGroupIds \
               in its VPC. `gco deploy` chooses those itself.";
    findings.check(ENDPOINT, fix, provider.check_endpoint(&record));
    Some(provider)
}

fn secrets(provider: &Provider, desired: Option<&Desired>, mirror: Option<&str>, findings: &mut Findings) {
    let fix = "Keep each secret under that prefix, or change SecretPrefix on the provider stack.";
    match desired.map(|desired| provider.check_secrets(desired, mirror)) {
        None => findings.skip(&[SECRETS], "a catalog"),
        Some(Err(error)) if provider.has_additional_policies() => {
            findings.skip(&[SECRETS], &format!("a look at AdditionalIamPolicies, since {error}"));
        }
        Some(result) => findings.check(SECRETS, fix, result),
    }
}

async fn identity(aws: &Aws) -> Result<(String, ())> {
    Ok((site::identity(aws).await?.1, ()))
}

async fn stored_input(target: &Target) -> Result<(String, Input)> {
    let input = operator::stored_input(&target.aws, &target.deployment).await?;
    Ok((format!("{}, on cluster {}", target.title(), input.cluster_name), input))
}

async fn last_run(target: &Target) -> Result<(String, ())> {
    let report = status::read(&target.aws, &target.deployment).await?;
    let troubled = report.rows.iter().filter(|row| row.is_settled() && !row.is_healthy());
    let troubled: Vec<String> = troubled.map(|row| format!("{} is {}", row.name, row.status)).collect();
    if !troubled.is_empty() {
        bail!(troubled.join(", "));
    }
    Ok((if report.is_healthy() { "healthy" } else { "in progress" }.to_owned(), ()))
}

async fn access(cluster: Result<Cluster>) -> Result<(String, ())> {
    let cluster = cluster?.with_deadline(Instant::now() + CONNECT_TIMEOUT);
    let version = cluster.version().await?;
    // Reading the version needs no rights. Helm stores releases in Secrets, so check that we may read those.
    cluster.get(&ObjectRef::new("v1", "Secret", Some("kube-system"), "gco-doctor")).await?;
    Ok((format!("Kubernetes {} at {}", version.git_version, cluster.endpoint()), ()))
}

fn catalog(desired: Result<Desired>, findings: &mut Findings) -> Option<Desired> {
    let described =
        desired.map(|desired| (counted(desired.plan().enabled().count(), "enabled chart"), desired));
    findings.note("catalog", "Correct the file, and check it with `gco addons check --offline`.", described)
}

async fn sources(desired: &Desired, aws: Option<Aws>, findings: &mut Findings) {
    let fetcher = match desired.fetcher(aws) {
        Ok(fetcher) => fetcher,
        Err(error) => {
            findings.note::<()>("mirror", "Correct Mirror or --mirror.", Err(error.into()));
            return;
        }
    };
    let download = async |entry: &Entry| {
        let both =
            async { desired.pinned_objects(entry, &fetcher).await.and(desired.chart(entry, &fetcher).await) };
        let chart = timeout(DOWNLOAD_TIMEOUT, both)
            .await
            .ok()
            .context("the source did not answer within a minute")??;
        Ok((format!("{} {}", chart.metadata().name, chart.metadata().version), ()))
    };
    let downloads = stream::iter(desired.plan().enabled()).map(download);
    let results: Vec<_> = downloads.buffered(DOWNLOADS_AT_ONCE).collect().await;
    let fix = "Check the entry's repo_url, chart, version and credentials. Without internet access, set HTTPS_PROXY or a mirror.";
    for (entry, result) in desired.plan().enabled().zip(results) {
        findings.note(&format!("chart {}", entry.name), fix, result);
    }
}
