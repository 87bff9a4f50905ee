"""ListInsights and DescribeInsight. The fake finds nothing itself: a test gives it each insight whole."""

from bed.fakes.eks_clusters import rules
from bed.fakes.eks_clusters.rules import require

PAGE_SIZE = 2
FILTERS = {
    "categories": lambda insight: insight.get("category"),
    "kubernetesVersions": lambda insight: insight.get("kubernetesVersion"),
    "statuses": lambda insight: insight.get("insightStatus", {}).get("status"),
}


def checked(insights: list[dict]) -> list[dict]:
    for insight in insights:
        rules.check_against(rules.shape("Insight"), insight)
    return insights


def listed(insights: list[dict], cluster: str, request: dict) -> dict:
    rules.check_shape("ListInsights", {**request, "clusterName": cluster})
    wanted = {key: values for key, values in request.get("filter", {}).items() if values}
    found = [it for it in insights if all(FILTERS[key](it) in values for key, values in wanted.items())]
    start = int(request.get("nextToken", 0))
    end = start + min(PAGE_SIZE, request.get("maxResults", PAGE_SIZE))
    fields = rules.shape("InsightSummary").members
    page = [{key: value for key, value in insight.items() if key in fields} for insight in found[start:end]]
    return {"insights": page, "nextToken": str(end) if end < len(found) else None}


def described(insights: list[dict], insight_id: str) -> dict:
    found = next((insight for insight in insights if insight["id"] == insight_id), None)
    require(found, f"No insight found for ID: {insight_id}", "ResourceNotFoundException", 404)
    return {"insight": found}
