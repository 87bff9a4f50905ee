//! The connection to a cluster, and the settings that travel with it.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use gco_resume::clock;
use kube::config::{Config, Kubeconfig};
use serde_json::json;
use tokio::time::Instant;

use crate::discovery::Recent;
use crate::reads::ReadCache;
use crate::resource::Cache;
use crate::{Custodian, Error, Estimates, KubeconfigOptions, kubeconfig};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a call is retried when the caller has set no deadline.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(20);

/// Supplies bearer tokens. It is asked before every request, so it should cache them.
#[async_trait]
pub trait TokenSource: Send + Sync {
    /// `refresh` is set after a 401: the cached token must not be returned again.
    async fn token(&self, refresh: bool) -> Result<String, Error>;

    /// Who the tokens stand for. Asked only to explain a 401 or a 403.
    async fn identity(&self) -> Option<String> {
        None
    }
}

/// Can stop a handle's writes. It is asked before every try of every write, dry runs excepted.
#[async_trait]
pub trait WriteGate: Send + Sync {
    /// Returns [`Error::WriteRefused`] to stop the write for good.
    async fn check(&self) -> Result<(), Error>;
}

/// A cheap handle to a cluster. Clones share connections and discovery.
#[derive(Clone)]
pub struct Cluster {
    pub(crate) shared: Arc<Shared>,
    pub(crate) gates: Vec<Arc<dyn WriteGate>>,
    pub(crate) custodian: Option<Arc<dyn Custodian>>,
    pub(crate) estimates: Option<Estimates>,
    pub(crate) brief: bool,
    pub(crate) reads: Option<Arc<ReadCache>>,
    deadline: Option<Instant>,
    namespace: String,
    secrets: Arc<[String]>,
}

pub(crate) struct Shared {
    pub client: kube::Client,
    pub endpoint: String,
    pub tokens: Option<Arc<dyn TokenSource>>,
    pub discovery: Cache,
    pub recent: Recent,
}

impl Cluster {
    /// Sends nothing yet. Honours `HTTPS_PROXY` and `NO_PROXY`.
    pub fn new(endpoint: &str, ca_pem: &[u8], tokens: Arc<dyn TokenSource>) -> Result<Self, Error> {
        let invalid = |cause: String| Error::Config(format!("cannot use the cluster at {endpoint}: {cause}"));
        // kube reads the proxy settings only while it loads a kubeconfig, so one is made in memory.
        let cluster =
            json!({"server": endpoint, "certificate-authority-data": BASE64_STANDARD.encode(ca_pem)});
        let kubeconfig: Kubeconfig = serde_json::from_value(json!({
            "current-context": "gco",
            "clusters": [{"name": "gco", "cluster": cluster}],
            "contexts": [{"name": "gco", "context": {"cluster": "gco"}}],
        }))
        .map_err(|error| invalid(error.to_string()))?;
        let config = Config::try_from(kubeconfig).map_err(|error| invalid(error.to_string()))?;
        Self::from_config(config, Some(tokens))
    }

    /// Uses a kubeconfig's context, with its default namespace. Sends nothing yet.
    pub async fn from_kubeconfig(options: &KubeconfigOptions) -> Result<Self, Error> {
        options.connect()
    }

    pub(crate) fn from_config(
        mut config: Config,
        tokens: Option<Arc<dyn TokenSource>>,
    ) -> Result<Self, Error> {
        config.default_retry = false;
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        let endpoint = config.cluster_url.to_string().trim_end_matches('/').to_owned();
        let namespace = config.default_namespace.clone();
        let client = crate::client::new(config).map_err(|error| {
            Error::Config(format!("cannot use the cluster at {endpoint}: {}", kubeconfig::describe(&error)))
        })?;
        let shared = Arc::new(Shared {
            client,
            endpoint,
            tokens,
            discovery: Cache::default(),
            recent: Recent::default(),
        });
        Ok(Self {
            shared,
            gates: Vec::new(),
            custodian: None,
            estimates: None,
            brief: false,
            reads: None,
            deadline: None,
            namespace,
            secrets: Arc::default(),
        })
    }

    /// Transient errors are retried until `deadline`; without one, for 20 seconds a call.
    /// A call that starts after the deadline still gets one short try.
    #[must_use]
    pub fn with_deadline(&self, deadline: Instant) -> Self {
        Self { deadline: Some(deadline), ..self.clone() }
    }

    /// Adds a gate to those that this handle already has.
    #[must_use]
    pub fn with_write_gate(&self, gate: Arc<dyn WriteGate>) -> Self {
        let mut cluster = self.clone();
        cluster.gates.push(gate);
        cluster
    }

    /// A handle that consults `custodian` whenever a release or a set takes over or drops an object.
    #[must_use]
    pub fn with_custodian(&self, custodian: Arc<dyn Custodian>) -> Self {
        Self { custodian: Some(custodian), ..self.clone() }
    }

    /// A handle whose plans compare on the client where its identity may not write, and note that in `estimates`.
    #[must_use]
    pub fn with_estimates(&self, estimates: &Estimates) -> Self {
        Self { estimates: Some(estimates.clone()), ..self.clone() }
    }

    /// A handle that reads each object or list once, and gives the same answer from then on. Its clones share that
    /// cache, and a handle that has one keeps it.
    ///
    /// It is for one look at the cluster. Only a write through the same handle, to the same object, is noticed.
    #[must_use]
    pub fn with_read_cache(&self) -> Self {
        Self { reads: Some(self.reads.clone().unwrap_or_default()), ..self.clone() }
    }

    /// A handle that asks the server every time.
    #[must_use]
    pub fn without_read_cache(&self) -> Self {
        Self { reads: None, ..self.clone() }
    }

    /// A handle whose creates, replaces and patches may return only the object's `metadata`, which spares the server
    /// encoding a large object again.
    #[must_use]
    pub fn with_brief_answers(&self) -> Self {
        Self { brief: true, ..self.clone() }
    }

    /// Whether [`Self::with_custodian`] gave this handle one.
    pub fn has_custodian(&self) -> bool {
        self.custodian.is_some()
    }

    /// Adds texts that came from secret references. A release records those that its values hold, so that its plans
    /// and messages mask them, also after they are rotated.
    #[must_use]
    pub fn with_secrets(&self, secrets: impl IntoIterator<Item = String>) -> Self {
        Self { secrets: self.secrets.iter().cloned().chain(secrets).collect(), ..self.clone() }
    }

    /// What [`Self::with_secrets`] gave this handle.
    pub fn secrets(&self) -> &[String] {
        &self.secrets
    }

    /// Sets the namespace of namespaced objects that name none.
    #[must_use]
    pub fn with_default_namespace(&self, namespace: &str) -> Self {
        Self { namespace: namespace.into(), ..self.clone() }
    }

    /// The namespace of namespaced objects that name none. At first it is the kubeconfig's, or `default`.
    pub fn default_namespace(&self) -> &str {
        &self.namespace
    }

    /// The API server's URL, without a trailing slash.
    pub fn endpoint(&self) -> &str {
        &self.shared.endpoint
    }

    pub(crate) fn deadline(&self) -> Instant {
        self.deadline.unwrap_or_else(|| clock::after(DEFAULT_TIMEOUT))
    }

    /// A handle that gives up after `timeout`, or at the present deadline if that is sooner.
    pub(crate) fn within(&self, timeout: Duration) -> Self {
        self.with_deadline(self.deadline().min(clock::after(timeout)))
    }
}

impl std::fmt::Debug for Cluster {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Cluster({})", self.endpoint())
    }
}
