//! What `gco clusters upgrade-check` found, as data and as text.

use anstyle::Style;
use gco_upgrade::{Finding, Minor, Upgrade};
use serde::Serialize;

use super::insights::Insight;
use super::project::Project;
use super::releases::Release;
use crate::addons::check::apis;
use crate::output::{self, BOLD, CYAN, DIM, GREEN, RED, YELLOW, paint};
use crate::terminal::{self, wrap};

/// How many lines of one subject the text shows. `-o json` has all.
const LINES_SHOWN: usize = 20;

/// A part is null if there is none, or if it could not be checked.
#[derive(Serialize)]
pub struct Report {
    cluster: String,
    from: Minor,
    to: Minor,
    pub passed: bool,
    pub project: Option<Project>,
    pub releases: Option<Vec<Release>>,
    pub insights: Option<Vec<Insight>>,
    /// Why whole parts could not be checked.
    errors: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    Passes,
    Warns,
    Fails,
}

/// A chart, a file, a release or an insight, as the text shows it.
struct Subject {
    title: String,
    verdict: Verdict,
    lines: Vec<(Mark, String)>,
    advice: Option<String>,
}

type Mark = (Style, &'static str);

const FAILS: Mark = (RED, "fails");
const WARNS: Mark = (YELLOW, "warns");
const NOTE: Mark = (DIM, "about");
const ADVICE: Mark = (CYAN, "fix");

impl Report {
    pub fn new(cluster: &str, &Upgrade { from, to, .. }: &Upgrade) -> Self {
        let (cluster, errors) = (cluster.to_owned(), Vec::new());
        Self { cluster, from, to, passed: false, project: None, releases: None, insights: None, errors }
    }

    /// Notes that a part could not be checked, and returns what stands for it.
    pub fn unchecked<T>(&mut self, part: &str, error: &anyhow::Error) -> Option<T> {
        self.errors.push(format!("cannot check {part}: {}", output::describe(error)));
        None
    }

    pub fn conclude(&mut self) {
        let mut subjects = self.parts().into_iter().flat_map(|(_, subjects)| subjects).flatten();
        self.passed = self.errors.is_empty() && subjects.all(|subject| subject.verdict != Verdict::Fails);
    }

    fn parts(&self) -> [(String, Option<Vec<Subject>>); 3] {
        let source = self.project.as_ref().map(|it| format!(" ({})", it.source)).unwrap_or_default();
        [
            (format!("project{source}"), self.project.as_ref().map(Subject::of_project)),
            (
                "Helm releases".into(),
                self.releases.as_ref().map(|all| all.iter().map(Subject::of_release).collect()),
            ),
            (
                "EKS insights".into(),
                self.insights.as_ref().map(|all| all.iter().map(Subject::of_insight).collect()),
            ),
        ]
    }

    pub fn text(&self) -> String {
        let (Self { cluster, from, to, .. }, parts) = (self, self.parts());
        let mut blocks = vec![paint(BOLD, format!("{cluster}: Kubernetes {from} to {to}")) + "\n"];
        let subjects = parts.iter().flat_map(|(_, subjects)| subjects).flatten();
        blocks.extend(subjects.filter(|subject| subject.verdict != Verdict::Passes).map(Subject::text));
        blocks.extend(self.errors.iter().map(|error| line(FAILS, error)));
        let rows = parts.iter().map(|(part, subjects)| {
            let counts = [Verdict::Passes, Verdict::Warns, Verdict::Fails].map(|verdict| match subjects {
                Some(subjects) => subjects.iter().filter(|it| it.verdict == verdict).count().to_string(),
                None => "-".to_owned(),
            });
            [part.clone()].into_iter().chain(counts).collect()
        });
        blocks.push(output::table(&["CHECKED", "PASS", "WARN", "FAIL"], rows));
        blocks.push(match self.passed {
            true => paint(GREEN, format!("Nothing that was checked would break on {to}.\n")),
            false => paint(RED, format!("Not ready for {to}.\n")),
        });
        blocks.join("\n")
    }
}

impl Subject {
    fn new(title: String, findings: &[Finding], advice: Option<String>) -> Self {
        let verdict = match findings {
            [] => Verdict::Passes,
            _ if apis::fail(findings) => Verdict::Fails,
            _ => Verdict::Warns,
        };
        let mut lines: Vec<_> =
            findings.iter().map(|it| (if it.blocking { FAILS } else { WARNS }, it.message.clone())).collect();
        lines.sort_by_key(|(mark, _)| *mark != FAILS);
        Self { title, verdict, lines, advice }
    }

    fn of_project(project: &Project) -> Vec<Self> {
        let charts = project.charts.iter().map(|chart| {
            let title = format!("chart {} {}", chart.name, chart.version.as_deref().unwrap_or_default());
            Self::new(title, &chart.findings, chart.advice.as_ref().map(|advice| advice.message.clone()))
        });
        let files =
            project.manifests.iter().map(|it| Self::new(format!("manifest {}", it.file), &it.findings, None));
        charts.chain(files).collect()
    }

    fn of_release(Release { name, namespace, revision, chart, version, findings }: &Release) -> Self {
        let chart =
            chart.as_ref().zip(version.as_ref()).map(|(chart, version)| format!(", {chart} {version}"));
        let advice = chart.is_some() && apis::fail(findings);
        let title = format!("release {namespace}/{name}, revision {revision}{}", chart.unwrap_or_default());
        Self::new(
            title,
            findings,
            advice.then(|| "upgrade or uninstall the release before the cluster".into()),
        )
    }

    fn of_insight(insight: &Insight) -> Self {
        let (verdict, mark) = match insight.blocking {
            true => (Verdict::Fails, FAILS),
            false => (if insight.passes() { Verdict::Passes } else { Verdict::Warns }, WARNS),
        };
        let reason = insight.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
        let mut lines = vec![(mark, format!("{}{reason}", insight.status))];
        lines.extend(insight.clients.iter().map(|client| (NOTE, format!("the client {client}"))));
        lines.extend(insight.resources.iter().map(|resource| (NOTE, resource.clone())));
        Self {
            title: format!("insight {}", insight.name),
            verdict,
            lines,
            advice: insight.recommendation.clone(),
        }
    }

    fn text(&self) -> String {
        let mut text = paint(BOLD, self.title.trim_end().replace(output::is_control, " ")) + "\n";
        text.extend(self.lines.iter().take(LINES_SHOWN).map(|(mark, message)| line(*mark, message)));
        if self.lines.len() > LINES_SHOWN {
            text += &line(NOTE, &format!("{} more, which -o json lists", self.lines.len() - LINES_SHOWN));
        }
        text.extend(self.advice.iter().map(|advice| line(ADVICE, advice)));
        text
    }
}

/// Every line of `message` is indented, so that text from a cluster cannot pass for a heading or a verdict.
fn line((style, word): Mark, message: &str) -> String {
    const INDENT: &str = "         ";
    let lines = wrap(message, INDENT, terminal::columns()).join("\n");
    format!("  {}  {}\n", paint(style, format!("{word:<5}")), lines.trim_start())
}
