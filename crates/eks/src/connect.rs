//! Finds a cluster's API server, and waits until it accepts our identity.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use aws_sdk_eks::types::{AuthenticationMode, Cluster as Record, ClusterStatus};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use gco_aws::{Aws, During, NoneIf};
use gco_k8s::{Cluster, ObjectRef, TokenSource};
use gco_resume::Backoff;
use tokio::time::Instant;

use crate::Error;
use crate::tokens::IamTokens;

/// How long a new endpoint, network rule or access entry may take to work.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(75);
/// How long an access policy may lag behind its entry.
const POLICY_LAG: Duration = Duration::from_secs(8);

/// Keyed by region, cluster and assumed role. A warm function reuses each connection, with its token and discovery.
static CONNECTIONS: Mutex<BTreeMap<[String; 3], Connection>> = Mutex::new(BTreeMap::new());

#[derive(Clone)]
struct Connection {
    cluster: Cluster,
    tokens: Arc<IamTokens>,
    /// The endpoint and its CA. A cluster made again under the same name has new ones.
    address: (String, String),
}

/// Calls `DescribeCluster`. `None` if there is no such cluster.
pub async fn describe(aws: &Aws, name: &str) -> Result<Option<Record>, gco_aws::Error> {
    let call = aws_sdk_eks::Client::new(aws.config()).describe_cluster().name(name);
    let answer = Box::pin(call.send()).await.during("eks:DescribeCluster");
    let answer = answer.map_err(|error| error.about(format_args!("the EKS cluster {name}")));
    Ok(answer.none_if("ResourceNotFoundException")?.and_then(|found| found.cluster))
}

/// Whether the cluster is missing or being deleted. Asks EKS only, and never dials the cluster.
pub async fn is_gone(aws: &Aws, name: &str) -> Result<bool, gco_aws::Error> {
    Ok(describe(aws, name).await?.is_none_or(|record| record.status == Some(ClusterStatus::Deleting)))
}

/// Returns a handle once the API server has accepted `aws`'s identity, which may be an assumed role.
///
/// Timeouts and refusals are retried for 75 seconds, or until `deadline` if that is sooner.
/// The handle itself has no deadline.
pub async fn connect(aws: &Aws, name: &str, deadline: Instant) -> Result<Cluster, Error> {
    connect_as(aws, aws, name, deadline).await
}

/// As [`connect`], for an `identity` that may not call `DescribeCluster`: `aws` does that.
pub async fn connect_as(aws: &Aws, identity: &Aws, name: &str, deadline: Instant) -> Result<Cluster, Error> {
    let give_up = deadline.min(Instant::now() + CONNECT_TIMEOUT);
    let key = [aws.region(), name, identity.assumed_role().unwrap_or_default()].map(str::to_owned);
    let connections = || CONNECTIONS.lock().unwrap_or_else(PoisonError::into_inner);
    let record = serving(aws, name).await?;
    let address = address(name, &record)?;
    let known = connections().get(&key).filter(|known| known.address == address).cloned();
    let is_new = known.is_none();
    let connection = known.map_or_else(|| open(identity, name, address), Ok)?;

    // A handle whose deadline has passed makes one short try.
    let probe = connection.cluster.with_deadline(Instant::now());
    let (mut backoff, mut has_waited) = (new_backoff(), false);
    while let Err(cause) = probe.version().await {
        if !(cause.is_transient() || cause.is_denied()) || !pause(&mut backoff, give_up).await {
            // The cluster may have gone in the meantime.
            return Err(match serving(aws, name).await {
                Err(gone) if gone.is_gone() => gone,
                _ => explain(name, &record, cause, &connection.tokens).await,
            });
        }
        tracing::info!(cluster = name, %cause, "the API server is not usable yet");
        has_waited = true;
    }
    if is_new {
        let give_up = if has_waited { give_up } else { give_up.min(Instant::now() + POLICY_LAG) };
        await_access_policy(&probe, give_up).await;
        connections().insert(key, connection.clone());
    }
    Ok(connection.cluster)
}

async fn serving(aws: &Aws, name: &str) -> Result<Record, Error> {
    match describe(aws, name).await? {
        None => Err(Error::NotFound { name: name.to_owned(), region: aws.region().to_owned() }),
        Some(record) if record.status == Some(ClusterStatus::Deleting) => {
            Err(Error::Deleting { name: name.to_owned() })
        }
        Some(record) => Ok(record),
    }
}

fn address(name: &str, record: &Record) -> Result<(String, String), Error> {
    let authority = record.certificate_authority().and_then(|authority| authority.data());
    match (record.endpoint(), authority) {
        (Some(endpoint), Some(authority)) if !endpoint.is_empty() && !authority.is_empty() => {
            Ok((endpoint.to_owned(), authority.to_owned()))
        }
        _ => Err(Error::NotServing {
            name: name.to_owned(),
            status: record.status().map_or("PENDING", ClusterStatus::as_str).to_owned(),
        }),
    }
}

fn open(aws: &Aws, name: &str, address: (String, String)) -> Result<Connection, Error> {
    let tokens = Arc::new(IamTokens::new(aws, name));
    let cluster = STANDARD
        .decode(&address.1)
        .map_err(|_| gco_k8s::Error::Config("its certificate authority is not base64".into()))
        .and_then(|pem| Cluster::new(&address.0, &pem, tokens.clone()))
        .map_err(|cause| Error::Cluster { name: name.to_owned(), cause })?;
    Ok(Connection { cluster, tokens, address })
}

/// Waits until the identity may read a namespace. An access entry alone allows reading `/version`, and its policy can
/// take effect some seconds later. A role that is confined to one namespace never passes, so running out of time is
/// no error.
async fn await_access_policy(probe: &Cluster, give_up: Instant) {
    let namespace = ObjectRef::new("v1", "Namespace", None, "kube-system");
    let mut backoff = new_backoff();
    while probe.get(&namespace).await.is_err_and(|error| error.is_denied())
        && pause(&mut backoff, give_up).await
    {}
}

async fn explain(name: &str, record: &Record, cause: gco_k8s::Error, tokens: &IamTokens) -> Error {
    let mode = record.access_config().and_then(|access| access.authentication_mode());
    match &cause {
        gco_k8s::Error::Api(answer) if cause.is_denied() => Error::Refused {
            name: name.to_owned(),
            identity: tokens.identity().await.unwrap_or_else(|| "the caller's IAM role".to_owned()),
            code: answer.code,
            lacks_access_entries: mode == Some(&AuthenticationMode::ConfigMap),
        },
        _ => Error::Cluster { name: name.to_owned(), cause },
    }
}

fn new_backoff() -> Backoff {
    Backoff::new(Duration::from_millis(250), Duration::from_secs(4))
}

/// Pauses, and says whether there is time for another try. None may start at `give_up`, since a try can take seconds.
async fn pause(backoff: &mut Backoff, give_up: Instant) -> bool {
    backoff.pause(give_up).await && Instant::now() < give_up
}
