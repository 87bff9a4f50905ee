//! The flags that find a chart and give it its values, spelled as in Helm.

use std::io::{self, Read};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use gco_chart::{Chart, Values, values};
use gco_source::{Access, ChartSource, Credentials, Fetcher};

use crate::{Global, runtime};

#[derive(clap::Args)]
#[command(next_help_heading = "Values")]
pub struct ValueArgs {
    /// A values file, or - for standard input; later ones win
    #[arg(short = 'f', long = "values", value_name = "FILE", value_delimiter = ',')]
    files: Vec<String>,
    // Not a doc comment, in which rustdoc would take `[0]` for a link.
    #[arg(long, value_name = "KEY=VALUE", help = "Set values, as in a.b=1,list={x,y},items[0].name=z")]
    set: Vec<String>,
    /// Like --set, but every value is a string
    #[arg(long, value_name = "KEY=VALUE")]
    set_string: Vec<String>,
    /// Set values from JSON, or merge a JSON object
    #[arg(long, value_name = "KEY=JSON")]
    set_json: Vec<String>,
    /// Set values to the contents of files
    #[arg(long, value_name = "KEY=FILE")]
    set_file: Vec<String>,
    /// Set one value to exactly this text
    #[arg(long, value_name = "KEY=TEXT")]
    set_literal: Vec<String>,
}

impl ValueArgs {
    /// Merges the flags in Helm's order, which is by flag and not by position.
    pub fn load(&self) -> Result<Values> {
        let mut merged = Values::new();
        for path in &self.files {
            let file =
                values::from_yaml(read(path)?).with_context(|| format!("cannot use the values in {path}"))?;
            values::merge(&mut merged, file);
        }
        let mut apply =
            |flag: &str, texts: &[String], set: fn(&mut Values, &str) -> Result<(), gco_chart::Error>| {
                texts
                    .iter()
                    .try_for_each(|text| set(&mut merged, text))
                    .with_context(|| format!("invalid {flag}"))
            };
        apply("--set-json", &self.set_json, values::set_json)?;
        apply("--set", &self.set, values::set)?;
        apply("--set-string", &self.set_string, values::set_string)?;
        apply("--set-file", &self.set_file, |merged, text| {
            values::set_file(merged, text, &mut |path| {
                let bytes = read(path).map_err(|error| format!("{error:#}"))?;
                // Not `decode_text`: as in Helm, the value is the exact bytes of the file, with any byte order mark.
                String::from_utf8(bytes)
                    .map_err(|_| format!("{path} is not UTF-8; encode it as base64 first"))
            })
        })?;
        apply("--set-literal", &self.set_literal, values::set_literal)?;
        Ok(merged)
    }
}

const MAX_FILE_MIB: usize = 32;

fn read(path: &str) -> Result<Vec<u8>> {
    if path.starts_with("http://") || path.starts_with("https://") {
        bail!("only charts can come from a URL; download the file, or pipe it in and name it -");
    }
    let failure = || format!("cannot read {path}");
    let source: Box<dyn Read> = match path.trim() {
        "-" => Box::new(io::stdin()),
        _ => Box::new(std::fs::File::open(path).with_context(failure)?),
    };
    let mut bytes = Vec::new();
    source.take((MAX_FILE_MIB << 20) as u64 + 1).read_to_end(&mut bytes).with_context(failure)?;
    if bytes.len() > MAX_FILE_MIB << 20 {
        bail!("{path} is larger than the limit of {MAX_FILE_MIB} MiB");
    }
    Ok(bytes)
}

#[derive(clap::Args)]
#[command(next_help_heading = "Chart source")]
pub struct ChartArgs {
    /// The repository that holds the chart: https://, oci:// or s3://
    #[arg(long, value_name = "URL")]
    repo: Option<String>,
    /// A chart version, or a range such as ^2.1; the latest by default
    #[arg(long)]
    version: Option<String>,
    /// The user name for the repository or registry
    #[arg(long, requires = "password")]
    username: Option<String>,
    /// Its password or a secret reference; without --username, a registry's bearer token
    #[arg(long)]
    password: Option<String>,
    /// More certificate authorities to trust, in PEM
    #[arg(long, value_name = "FILE")]
    ca_file: Option<String>,
    /// Talk to an OCI registry without TLS
    #[arg(long)]
    plain_http: bool,
}

impl ChartArgs {
    /// Loads the chart that the command line names. Call it outside the async runtime.
    pub fn load(&self, chart: &str, global: &Global) -> Result<Arc<Chart>> {
        let source = ChartSource::new(self.repo.as_deref(), chart, self.version.as_deref())?;
        if let Some(chart) = source.load_local() {
            return Ok(Arc::new(chart?));
        }
        let source = source.with_access(self.access()?);
        let fetcher =
            Fetcher::new(None, None)?.with_aws_settings(global.region.as_deref(), global.profile.as_deref());
        runtime::block_on(async { Ok(fetcher.chart(&source).await?) })
    }

    fn access(&self) -> Result<Access> {
        let username = self.username.clone().unwrap_or_default();
        let ca = self.ca_file.as_deref().map(read).transpose()?;
        Ok(Access {
            credentials: self.password.clone().map(|password| Credentials { username, password }),
            ca: ca.map(|pem| String::from_utf8_lossy(&pem).into_owned()),
            plain_http: self.plain_http,
        })
    }
}
