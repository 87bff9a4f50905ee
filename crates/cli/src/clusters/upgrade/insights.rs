//! EKS's upgrade insights, which see what no chart shows: clients of old APIs, nodes and EKS's own add-ons.

use aws_sdk_eks::types::{Category, InsightStatusValue, InsightSummary, InsightsFilter};
use gco_aws::{Aws, During};
use gco_upgrade::{Minor, Upgrade};
use serde::Serialize;

use crate::output;

#[derive(Serialize)]
pub struct Insight {
    id: String,
    pub name: String,
    pub kubernetes_version: Option<String>,
    /// EKS's word: PASSING, WARNING, ERROR or UNKNOWN.
    pub status: String,
    pub blocking: bool,
    pub reason: Option<String>,
    pub recommendation: Option<String>,
    /// The Kubernetes addresses or the ARNs of what does not pass.
    pub resources: Vec<String>,
    /// The user agents that have called a deprecated API.
    pub clients: Vec<String>,
}

/// Those about versions up to the upgrade's last. `None` if the caller may not list them.
pub async fn read(
    aws: &Aws,
    cluster: &str,
    upgrade: &Upgrade,
) -> Result<Option<Vec<Insight>>, gco_aws::Error> {
    let eks = aws_sdk_eks::Client::new(aws.config());
    let filter = InsightsFilter::builder().categories(Category::UpgradeReadiness).build();
    let pages = eks.list_insights().cluster_name(cluster).filter(filter).into_paginator().items().send();
    let listed = match pages.try_collect().await.during("eks:ListInsights") {
        Err(error) if error.is_denied() => {
            output::warn(format_args!("EKS's insights are left out: {error}"));
            return Ok(None);
        }
        listed => listed?,
    };
    let mut insights: Vec<_> = listed.into_iter().map(Insight::new).collect();
    insights
        .retain(|it| it.kubernetes_version.as_deref().and_then(Minor::of).is_none_or(|it| it <= upgrade.to));
    for insight in insights.iter_mut().filter(|insight| !insight.passes()) {
        let answer = eks.describe_insight().cluster_name(cluster).id(&insight.id).send().await;
        match answer.during("eks:DescribeInsight") {
            Ok(answer) => answer.insight().into_iter().for_each(|details| insight.add(details)),
            // The list has already given its verdict.
            Err(error) => output::warn(error.about(&insight.name)),
        }
    }
    Ok(Some(insights))
}

impl Insight {
    fn new(summary: InsightSummary) -> Self {
        let (status, reason) = summary.insight_status.map_or((None, None), |it| (it.status, it.reason));
        Self {
            id: summary.id.unwrap_or_default(),
            name: summary.name.unwrap_or_default(),
            kubernetes_version: summary.kubernetes_version,
            blocking: status == Some(InsightStatusValue::Error),
            status: status.as_ref().map_or("UNKNOWN", InsightStatusValue::as_str).to_owned(),
            reason,
            recommendation: None,
            resources: Vec::new(),
            clients: Vec::new(),
        }
    }

    pub fn passes(&self) -> bool {
        self.status == InsightStatusValue::Passing.as_str()
    }

    fn add(&mut self, details: &aws_sdk_eks::types::Insight) {
        self.recommendation.clone_from(&details.recommendation);
        for resource in details.resources() {
            if resource.insight_status().and_then(|it| it.status()) != Some(&InsightStatusValue::Passing) {
                self.resources
                    .extend(resource.kubernetes_resource_uri().or(resource.arn()).map(str::to_owned));
            }
        }
        let uses = details.category_specific_summary().into_iter().flat_map(|it| it.deprecation_details());
        self.clients = uses.flat_map(|it| it.client_stats()).filter_map(|it| it.user_agent.clone()).collect();
        self.clients.sort();
        self.clients.dedup();
    }
}
