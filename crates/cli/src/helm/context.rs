//! The flags that every `gco helm` command takes, before or after its name, and what they lead to.

use std::fmt::Display;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::builder::FalseyValueParser;
use gco_k8s::{Cluster, KubeconfigOptions};
use gco_source::Fetcher;
use serde::Serialize;
use tokio::time::Instant;

use crate::Global;
use crate::output::{self, DIM, Format};

/// How long a cluster has to answer its first request.
const FIRST_ANSWER: Duration = Duration::from_secs(15);
/// With one of these set, Helm would reach another cluster, or act as someone else.
const IGNORED_VARIABLES: [&str; 4] =
    ["HELM_KUBEAPISERVER", "HELM_KUBETOKEN", "HELM_KUBEASUSER", "HELM_KUBEASGROUPS"];

// Paths are strings because clap refuses an empty `PathBuf`, which to Helm means "not set".
#[derive(clap::Args)]
#[command(next_help_heading = "Helm settings")]
pub struct Settings {
    /// The release's namespace [default: the context's]
    #[arg(short, long, global = true, env = "HELM_NAMESPACE", hide_env_values = true)]
    namespace: Option<String>,
    /// The kubeconfig [default: $KUBECONFIG, else ~/.kube/config]
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<String>,
    /// Its context [default: the current one]
    #[arg(long, global = true, env = "HELM_KUBECONTEXT", hide_env_values = true, value_name = "NAME")]
    kube_context: Option<String>,
    /// The list of named repositories [default: Helm's]
    #[arg(long, global = true, env = "HELM_REPOSITORY_CONFIG", hide_env_values = true, value_name = "FILE")]
    pub repository_config: Option<String>,
    /// The folder of their indexes [default: Helm's]
    #[arg(long, global = true, env = "HELM_REPOSITORY_CACHE", hide_env_values = true, value_name = "FOLDER")]
    pub repository_cache: Option<String>,
    /// Say which chart, repository and cluster are used
    #[arg(long, global = true, env = "HELM_DEBUG", hide_env_values = true)]
    #[arg(value_parser = FalseyValueParser::new())]
    debug: bool,
}

pub struct Context<'a> {
    pub global: &'a Global,
    pub settings: Settings,
}

impl Context<'_> {
    /// A cluster that answers, with the release's namespace as its default.
    pub async fn connect(&self) -> Result<Cluster> {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        for name in IGNORED_VARIABLES.into_iter().filter(|name| variable(*name).is_some()) {
            output::warn(format_args!("{name} is ignored; put the server and the identity in a kubeconfig"));
        }
        if variable("HELM_DRIVER").is_some_and(|driver| !driver.starts_with("secret")) {
            output::warn("HELM_DRIVER is ignored; gco sees only releases that are stored in Secrets");
        }
        let mut cluster = Cluster::from_kubeconfig(&self.kubeconfig()).await?;
        if let Some(namespace) = given(&self.settings.namespace) {
            cluster = cluster.with_default_namespace(namespace);
        }
        self.debug(format_args!("cluster {}, namespace {}", cluster.endpoint(), cluster.default_namespace()));
        cluster.with_deadline(Instant::now() + FIRST_ANSWER).version().await?;
        Ok(cluster)
    }

    /// The namespace for a render without a cluster. As in Helm, a kubeconfig that cannot be read counts as none.
    pub fn offline_namespace(&self) -> String {
        let flag = given(&self.settings.namespace).map(String::from);
        flag.or_else(|| self.kubeconfig().namespace()).unwrap_or_else(|| "default".into())
    }

    fn kubeconfig(&self) -> KubeconfigOptions {
        KubeconfigOptions {
            path: given(&self.settings.kubeconfig).map(PathBuf::from),
            context: given(&self.settings.kube_context).map(String::from),
        }
    }

    pub fn fetcher(&self) -> Result<Fetcher> {
        let Global { region, profile, .. } = self.global;
        Ok(Fetcher::new(None, None)?.with_aws_settings(region.as_deref(), profile.as_deref()))
    }

    /// A line for `--debug`. It must quote no value and no password.
    pub fn debug(&self, text: impl Display) {
        if self.settings.debug {
            output::note(format_args!("{} {text}", output::paint(DIM, "debug:")));
        }
    }

    pub fn prints_tables(&self) -> bool {
        self.global.output == Format::Table
    }

    /// Like [`output::emit`], but JSON takes one line as Helm's does, which scripts search with `grep`.
    pub fn emit(&self, data: &impl Serialize, table: impl FnOnce() -> String) -> Result<()> {
        match self.global.output {
            Format::Json => output::print_raw(serde_json::to_string(data)? + "\n"),
            format => output::emit(format, data, table),
        }
    }
}

/// A flag's value, unless it is empty, as from a script's unset variable.
pub fn given(flag: &Option<String>) -> Option<&str> {
    flag.as_deref().filter(|text| !text.is_empty())
}
