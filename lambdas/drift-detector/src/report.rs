//! What the checks found, and the message that says so. No I/O.

use serde::Serialize;

/// SNS takes 100 characters of subject and 256 KiB of message. Three full sections stay under that.
const SUBJECT_CHARACTERS: usize = 99;
const SECTION_LINES: usize = 80;
const LINE_BYTES: usize = 1000;

#[derive(Default, Serialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct Findings {
    pub drift: Vec<String>,
    /// What could not be checked, with the cause.
    pub failures: Vec<String>,
    /// Why this was not the time to check.
    pub skipped: Option<String>,
}

impl Findings {
    pub fn failed(failure: String) -> Self {
        Self { failures: vec![failure], ..Self::default() }
    }

    pub fn skipped(reason: String) -> Self {
        Self { skipped: Some(reason), ..Self::default() }
    }
}

#[derive(Default, Serialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct Report {
    pub stacks: Findings,
    pub cluster: Findings,
    /// The execution that was started to undo the cluster's drift.
    pub repair: Option<String>,
}

pub(crate) struct Alert {
    pub subject: String,
    pub body: String,
}

impl Report {
    pub fn status(&self) -> &'static str {
        let any = |holds: fn(&Findings) -> bool| holds(&self.stacks) || holds(&self.cluster);
        if any(|findings| !findings.drift.is_empty()) {
            "drifted"
        } else if any(|findings| !findings.failures.is_empty()) {
            "failed"
        } else if any(|findings| findings.skipped.is_some()) {
            "skipped"
        } else {
            "clean"
        }
    }

    /// `None` when there is nothing to tell.
    pub fn alert(&self, name: &str, region: &str) -> Option<Alert> {
        let failures = [&self.stacks.failures[..], &self.cluster.failures[..]].concat();
        let mut sections: Vec<_> = [
            section("Drift in CloudFormation stacks", &self.stacks.drift),
            section("Drift in the cluster", &self.cluster.drift),
            section("Failed", &failures),
        ]
        .into_iter()
        .flatten()
        .collect();
        if sections.is_empty() {
            return None;
        }
        match &self.repair {
            Some(execution) => sections.push(format!("A repair of the cluster has started: {execution}")),
            None if self.cluster.drift.is_empty() => {}
            None => sections.push(format!(
                "To repair the cluster: gco addons install --project {name} --region {region}"
            )),
        }
        let news = if self.status() == "drifted" { "Drift detected" } else { "Drift check failed" };
        let subject = format!("{news}: {name} in {region}");
        let subject = subject.chars().filter(|c| matches!(c, ' '..='~')).take(SUBJECT_CHARACTERS).collect();
        Some(Alert { subject, body: sections.join("\n\n") })
    }
}

fn section(title: &str, lines: &[String]) -> Option<String> {
    let mut text = format!("{title}:");
    for line in lines.iter().take(SECTION_LINES) {
        text += "\n- ";
        text += &line[..line.floor_char_boundary(LINE_BYTES)];
    }
    if lines.len() > SECTION_LINES {
        text += &format!("\n- and {} more", lines.len() - SECTION_LINES);
    }
    (!lines.is_empty()).then_some(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clean_or_skipped_check_says_nothing() {
        let skipped = Report { cluster: Findings::skipped("busy".into()), ..Report::default() };
        assert_eq!([Report::default().status(), skipped.status()], ["clean", "skipped"]);
        assert!(Report::default().alert("gco", "r").is_none() && skipped.alert("gco", "r").is_none());
    }

    #[test]
    fn a_failure_does_not_hide_drift() {
        let cluster = Findings { drift: vec!["edited".into()], ..Findings::default() };
        let report = Report { stacks: Findings::failed("denied".into()), cluster, repair: None };
        let alert = report.alert("gco", "eu-west-1").unwrap();
        assert_eq!(alert.subject, "Drift detected: gco in eu-west-1");
        assert!(alert.body.starts_with("Drift in the cluster:\n- edited\n\nFailed:\n- denied\n\nTo repair"));
    }

    #[test]
    fn any_amount_of_drift_fits_one_message() {
        let lines = vec!["€".repeat(2000); 500];
        let findings = || Findings { drift: lines.clone(), failures: lines.clone(), skipped: None };
        let report = Report { stacks: findings(), cluster: findings(), repair: None };
        let alert = report.alert(&"n\n".repeat(128), "us-east-1").unwrap();
        assert!(alert.body.len() < 256 * 1024 && alert.body.contains("- and 420 more"));
        assert!(alert.subject.len() < 100 && !alert.subject.contains('\n'));
    }
}
