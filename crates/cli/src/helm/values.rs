//! The flags that give a chart its values, spelled as in Helm.

use std::io::{self, Read};

use anyhow::{Context, Result, bail};
use gco_chart::{Values, values};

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

pub fn read(path: &str) -> Result<Vec<u8>> {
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

pub fn read_text(path: &str) -> Result<String> {
    let bytes = read(path)?;
    // Certificate bundles may have comments in any encoding.
    Ok(gco_yaml::decode_text(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes)).into_owned())
}
