//! Sets up JSON logs that hold no secrets.

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

/// Writes JSON lines at `AWS_LAMBDA_LOG_LEVEL` for `module`'s crate and for this project's libraries.
///
/// Other crates stay silent at every level: the SDK, kube and the Lambda runtime log whole
/// requests, events and signed URLs.
pub(crate) fn init(module: &str) {
    let level = std::env::var("AWS_LAMBDA_LOG_LEVEL").ok().and_then(|level| match level.as_str() {
        "FATAL" => Some(Level::ERROR),
        other => other.parse().ok(),
    });
    let level = level.unwrap_or(Level::INFO);
    let own_crate = module.split("::").next().unwrap_or(module);
    let targets = Targets::new()
        .with_target("gco_", level)
        .with_target(own_crate, level)
        .with_target("lambda_runtime::layers::api_client", Level::ERROR);
    let lines = tracing_subscriber::fmt::layer().json().flatten_event(true).with_span_list(false);
    // This fails only if the process has set up logging already.
    let _ = tracing_subscriber::registry().with(lines).with(targets).try_init();

    // A panic's message may quote any value, so only its place is logged.
    std::panic::set_hook(Box::new(|panic| {
        let location = panic.location().map(ToString::to_string);
        tracing::error!(location, "panicked");
    }));
}
