//! What gco says to each command and flag of Helm 3 and 4 that it does not have.

use anyhow::{Result, bail};

use self::Answer::{Ignore, IgnoreValues, Refuse, Warn};
use crate::output;

#[derive(Clone, Copy)]
pub enum Answer {
    /// gco does this anyway, or it makes no difference.
    Ignore,
    /// Like `Ignore` for these values, and like `Refuse` for any other.
    IgnoreValues(&'static [&'static str], &'static str),
    /// The command can do its job without it. The text says what to use instead.
    Warn(&'static str),
    /// Going on would do something that was not asked for.
    Refuse(&'static str),
}

/// `diff` is a plugin, but many scripts have it.
const COMMANDS: [(&str, &str); 10] = [
    ("completion", "use `gco completions SHELL`"),
    ("create", "use `gco init`, whose project has a small chart"),
    ("diff", "use `gco helm upgrade --install --dry-run`, which shows what would change"),
    ("env", "use --debug, which names the repository file and the cluster"),
    ("plugin", "gco starts no other program; use helm for a plugin"),
    ("push", "use `gco helm package`, and then helm or oras to upload the archive"),
    ("registry", "use --username and --password on the command that downloads; ECR needs no login"),
    ("repo index", "use helm to write an index; gco reads what it writes"),
    ("search", "use `gco helm show chart REPO/CHART`, which gives the newest version"),
    ("verify", PROVENANCE),
];

const PROVENANCE: &str = "gco checks digests and no signatures; use helm to sign or verify a chart";
const ANY: &str = "";
const RENDER: &str = "install upgrade template";
const ROLLOUT: &str = "install upgrade template rollback";
const DOWNLOAD: &str = "install upgrade template show pull package dependency repo";

/// The commands, their flags and the answer. A flag that takes a value ends in `=`. The first match wins.
const FLAGS: &[(&str, &str, Answer)] = &[
    (ANY, "--burst-limit= --qps= --content-cache= --color= --colour=", Ignore),
    (
        ANY,
        "--kube-apiserver= --kube-token= --kube-ca-file= --kube-tls-server-name= --kube-insecure-skip-tls-verify \
         --kube-as-user= --kube-as-group=",
        Refuse("put the setting in a kubeconfig, and use --kubeconfig"),
    ),
    (ANY, "--registry-config=", Warn("use --username and --password; ECR needs no login")),
    // Scripts pass one set of flags to both `template` and `install`.
    (
        "template",
        "--create-namespace --atomic --rollback-on-failure --wait --wait-for-jobs --timeout= --skip-crds --labels= -l= \
         --description= --take-ownership --force --force-replace --hide-notes --render-subchart-notes",
        Ignore,
    ),
    (
        "template",
        "--dry-run",
        IgnoreValues(&["client", "true"], "use `gco helm upgrade --install --dry-run`"),
    ),
    ("template", "--validate", Refuse("use `gco helm upgrade --install --dry-run`, which asks the cluster")),
    (ROLLOUT, "--force-conflicts --server-side --replace --hide-secret --disable-openapi-validation", Ignore),
    (
        ROLLOUT,
        "--force --force-replace",
        Refuse(
            "gco takes back edited fields without it; use `kubectl delete` on an object that must be made again, \
             which loses any data that it holds",
        ),
    ),
    (
        ROLLOUT,
        "--cleanup-on-fail",
        Warn("the next upgrade or rollback removes what a failed one added; use --atomic to undo it at once"),
    ),
    (RENDER, "--description=", Warn("use --labels to mark a revision")),
    (RENDER, "--render-subchart-notes", Warn("use `gco helm pull --untar` to read a subchart's NOTES.txt")),
    (RENDER, "--generate-name -g --name-template=", Refuse("use a release name as the first argument")),
    (RENDER, "--enable-dns", Refuse("getHostByName finds nothing; use --set to pass the address")),
    (
        RENDER,
        "--post-renderer= --post-renderer-args=",
        Refuse(
            "gco starts no other program; use --patches FILE, which takes the patches and images of a kustomization.yaml",
        ),
    ),
    (
        "rollback",
        "--dry-run",
        Refuse("use `gco helm get manifest NAME --revision N` to see what it would apply"),
    ),
    ("rollback", "--recreate-pods", Refuse("use `kubectl rollout restart` afterwards")),
    ("uninstall", "--ignore-not-found", Ignore),
    ("uninstall", "--description=", Warn("use --keep-history alone; the description is Helm's default")),
    (
        "uninstall",
        "--cascade=",
        IgnoreValues(&["background"], "use --wait, or `kubectl delete --cascade` first"),
    ),
    ("list", "--time-format=", Refuse("use -o json, whose times are in RFC 3339")),
    ("status", "--show-desc --show-resources", Ignore),
    ("get", "--template=", Refuse("use `gco helm get all -o json` and jq")),
    ("test", "--hide-notes", Ignore),
    ("test", "--logs", Warn("use `kubectl logs` on the test's pod")),
    ("show", "--jsonpath=", Refuse("use `gco helm show values -o json` and jq")),
    ("dependency", "--max-col-width=", Ignore),
    ("repo", "--allow-deprecated-repos --no-update --fail-on-repo-update-fail --timeout=", Ignore),
    ("version", "--client -c", Ignore),
    (
        DOWNLOAD,
        "--insecure-skip-tls-verify",
        Refuse("use --ca-file, or --plain-http for a registry without TLS"),
    ),
    (
        DOWNLOAD,
        "--cert-file= --key-file=",
        Refuse("gco shows no client certificate; use --username and --password, or `helm pull` first"),
    ),
    (
        DOWNLOAD,
        "--pass-credentials",
        Warn("a password goes only to its own host; use the archive's URL to log in to another"),
    ),
    (DOWNLOAD, "--verify --prov --sign --keyring= --key= --passphrase-file=", Refuse(PROVENANCE)),
];

pub struct Flag {
    pub takes_value: bool,
    pub answer: Answer,
}

/// Fails if `path`, such as `repo index`, is a command of Helm's that gco leaves out.
pub fn check_command(path: &str) -> Result<()> {
    match COMMANDS.iter().find(|(name, _)| *name == path) {
        Some((_, instead)) => bail!("`helm {path}` is left out of gco: {instead}"),
        None => Ok(()),
    }
}

/// The entry for a flag, with its hyphens, of the command at `path`.
pub fn flag(path: &str, flag: &str) -> Option<Flag> {
    let command = path.split(' ').next().unwrap_or_default();
    let applies = |commands: &str| commands == ANY || commands.split(' ').any(|name| name == command);
    FLAGS.iter().filter(|(commands, ..)| applies(commands)).find_map(|&(_, flags, answer)| {
        let entry = flags.split(' ').find(|entry| entry.trim_end_matches('=') == flag)?;
        Some(Flag { takes_value: entry.ends_with('='), answer })
    })
}

impl Answer {
    /// Never quotes `value`, which may be a token.
    pub fn give(self, flag: &str, value: Option<&str>) -> Result<()> {
        match self {
            Ignore => {}
            IgnoreValues(harmless, _) if value.is_none_or(|value| harmless.contains(&value)) => {}
            IgnoreValues(harmless, instead) => {
                bail!("{flag} is left out of gco, except as {flag}={}: {instead}", harmless[0])
            }
            Warn(instead) => output::warn(format_args!("{flag} is left out of gco, and ignored: {instead}")),
            Refuse(instead) => bail!("{flag} is left out of gco: {instead}"),
        }
        Ok(())
    }
}
