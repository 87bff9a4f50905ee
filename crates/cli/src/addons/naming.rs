//! Which `ProjectName` and stack names a cluster gets, so that two never collide and a deployed one is found again.
//! No I/O.

use anyhow::{Result, bail};
use gco_catalog::{Bundle, Environment};

use super::target::DEFAULT_PROJECT;

/// The longest `ProjectName`, and the longest provider stack name that can prefix its functions' names.
const MOST_CHARS: usize = 40;
const DIGEST_CHARS: usize = 6;
pub const FIRST_PROVIDER: &str = "gco-provider";

/// A project that is deployed in the region.
pub struct Known {
    pub project: String,
    pub cluster: String,
    pub environment: Option<String>,
}

/// What decides one deployment's names.
#[derive(Clone, Default)]
pub struct Naming {
    /// `--project`, or its default.
    pub base: String,
    /// `None` means wherever the project is deployed.
    pub cluster: Option<String>,
    /// The environment that names the cluster. `None` if `--cluster` does.
    pub environment: Option<Environment>,
    /// The catalog's other environments that name the same cluster.
    pub neighbours: Vec<Environment>,
}

impl Naming {
    /// Whether the user has named the project.
    pub fn is_chosen(&self) -> bool {
        self.base != DEFAULT_PROJECT || self.environment.as_ref().is_some_and(|it| it.project.is_some())
    }

    /// The names under which it may be deployed already.
    pub fn candidates(&self) -> Vec<String> {
        match (&self.environment, &self.cluster) {
            (Some(Environment { project: Some(project), .. }), _) => vec![project.clone()],
            (_, None) => vec![self.base.clone()],
            (environment, Some(cluster)) => {
                let own = environment.iter().map(|environment| self.suffixed(&environment.name));
                own.chain([self.base.clone(), self.suffixed(cluster)]).collect()
            }
        }
    }

    /// The name that it is deployed under, or else the one to give it.
    pub fn project(&self, known: &[Known]) -> Result<String> {
        let (candidates, is_known) =
            (self.candidates(), |name: &String| known.iter().any(|it| it.project == *name));
        let Some(cluster) = &self.cluster else { return Ok(self.base.clone()) };
        let project = match self.environment {
            Some(_) if is_known(&candidates[0]) => candidates[0].clone(),
            _ => match self.predecessor(known, cluster)? {
                Some(project) => project,
                None if self.environment.is_some() => candidates[0].clone(),
                None if is_known(&self.base) => self.suffixed(cluster),
                None => self.base.clone(),
            },
        };
        if let Some(other) = known.iter().find(|it| it.project == project && it.cluster != *cluster) {
            bail!(
                "the project {project} is on the cluster {}, and cannot move to {cluster}; correct the cluster's \
                 name, or choose another project name",
                other.cluster
            );
        }
        Ok(project)
    }

    /// The project that this folder was deployed as on the cluster, before it had this environment. A second project
    /// there would contend for the same releases, so an unclear case is refused.
    fn predecessor(&self, known: &[Known], cluster: &str) -> Result<Option<String>> {
        let own = self.environment.as_ref().map(|environment| &environment.name);
        let mut unclear = None;
        for Known { project, environment, .. } in known.iter().filter(|it| it.cluster == cluster) {
            let is_plain = *project == self.base || *project == self.suffixed(cluster);
            let is_an_environments = environment.as_ref().is_some_and(|name| *project == self.suffixed(name));
            let is_a_neighbours = self.neighbours.iter().any(|neighbour| {
                neighbour
                    .project
                    .as_ref()
                    .map_or(environment.as_ref() == Some(&neighbour.name), |it| it == project)
            });
            if is_a_neighbours || !(is_plain || is_an_environments) {
                continue;
            }
            let is_unclaimed = environment.is_none() && self.neighbours.is_empty();
            let names_another = self.environment.as_ref().is_some_and(|own| own.project.is_some());
            if is_plain && !names_another && (own.is_none() || environment.as_ref() == own || is_unclaimed) {
                return Ok(Some(project.clone()));
            }
            unclear = Some(project);
        }
        match (unclear, own) {
            (None, _) => Ok(None),
            (Some(project), Some(own)) => bail!(
                "environments.{own}: the cluster {cluster} has the project {project}, which no environment claims; \
                 if it is this one's, add `project: {project}`, and if not, remove it with `gco destroy --project \
                 {project}` from another folder"
            ),
            (Some(project), None) => bail!(
                "the cluster {cluster} has the project {project}, made for an environment; to go on with it, pass \
                 --project {project}"
            ),
        }
    }

    fn suffixed(&self, suffix: &str) -> String {
        label(&format!("{}-{suffix}", self.base), MOST_CHARS)
    }
}

pub fn addons_stack(project: &str) -> String {
    format!("{project}-addons")
}

/// The provider of a cluster that does not have [`FIRST_PROVIDER`].
pub fn provider_stack(cluster: &str) -> String {
    const SUFFIX: &str = "-provider";
    label(&format!("gco-{cluster}"), MOST_CHARS - SUFFIX.len()) + SUFFIX
}

/// `text` as a DNS label. One that had to be changed ends in a digest, so that different texts stay different.
fn label(text: &str, most: usize) -> String {
    let plain = text.to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    if plain == text && text.len() <= most && !text.ends_with('-') {
        return plain;
    }
    let stem = &plain[..plain.len().min(most - DIGEST_CHARS - 1)];
    format!("{}-{}", stem.trim_end_matches('-'), &Bundle::digest(text.as_bytes())[..DIGEST_CHARS])
}

#[cfg(test)]
mod tests {
    use gco_catalog::Catalog;

    use super::*;

    /// The project of `environment`, or of the cluster `a` alone. Each of `known` is `PROJECT CLUSTER [ENVIRONMENT]`.
    fn project(environments: &str, environment: Option<&str>, known: &[&str]) -> Result<String, String> {
        let text = format!("{{environments: {{{environments}}}, charts: {{}}}}");
        let mut all = Catalog::parse("charts.yaml", text.as_bytes()).unwrap().environments();
        let environment = all.extract_if(.., |it| Some(it.name.as_str()) == environment).next();
        let naming = Naming { base: "gco".into(), cluster: Some("a".into()), environment, neighbours: all };
        let known =
            known.iter().map(|text| text.split(' ').map(String::from).collect::<Vec<_>>()).map(|it| Known {
                project: it[0].clone(),
                cluster: it[1].clone(),
                environment: it.get(2).cloned(),
            });
        naming.project(&known.collect::<Vec<_>>()).map_err(|error| error.to_string())
    }

    #[test]
    fn the_first_cluster_keeps_the_plain_name_and_each_is_found_again() {
        assert_eq!(project("", None, &[]).unwrap(), "gco");
        assert_eq!(project("", None, &["gco a"]).unwrap(), "gco");
        assert_eq!(project("", None, &["gco b"]).unwrap(), "gco-a");
        assert_eq!(project("", None, &["gco-a a"]).unwrap(), "gco-a");
        assert_eq!(project("", None, &["gco-apps a"]).unwrap(), "gco");
        assert!(project("", None, &["gco-prod a prod"]).unwrap_err().contains("--project gco-prod"));
    }

    #[test]
    fn an_environment_takes_over_only_what_is_clearly_its_own() {
        let (one, two) = ("prod: {cluster: a}", "prod: {cluster: a}, dev: {cluster: a}");
        let prod = |environments, known: &[&str]| project(environments, Some("prod"), known);
        assert_eq!(prod(one, &["gco b"]).unwrap(), "gco-prod");
        assert_eq!(prod(one, &["gco a"]).unwrap(), "gco");
        assert_eq!(prod(two, &["gco a prod"]).unwrap(), "gco");
        assert_eq!(prod(two, &["gco a dev", "gco-apps-prod a prod"]).unwrap(), "gco-prod");
        assert!(prod(two, &["gco a"]).unwrap_err().contains("`project: gco`"));
        assert!(prod(one, &["gco-live a live"]).unwrap_err().contains("`project: gco-live`"));
        assert_eq!(prod("prod: {cluster: a, project: gco-live}", &["gco-live a live"]).unwrap(), "gco-live");
        assert!(
            prod("prod: {cluster: a, project: typo}", &["gco a prod"])
                .unwrap_err()
                .contains("`project: gco`")
        );
        assert!(prod(one, &["gco-prod b prod"]).unwrap_err().contains("cannot move"));
    }

    #[test]
    fn names_that_differ_stay_different_and_fit() {
        let long = "x".repeat(99);
        let names = ["Prod", "prod", "pr_od", "pr-od", "prod-", "é", &long, &(long.clone() + "y")]
            .map(provider_stack);
        assert_eq!(names.iter().collect::<std::collections::HashSet<_>>().len(), names.len());
        assert!(
            names.iter().all(|name| name.len() <= MOST_CHARS && gco_chart::is_dns_label(name)),
            "{names:?}"
        );
    }
}
