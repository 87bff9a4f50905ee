"""Elastic Load Balancing's paging and its limit on DescribeTags, which MiniStack does not apply."""

from typing import Any

from ministack.services import alb

from bed.emulator.plugins import Emulator

# AWS's pages are longer; short ones let a test fill several.
PAGE_SIZE = 25
MAX_TAGGED = 20


def install(_emulator: Emulator) -> None:
    describe, describe_tags = alb._ACTION_MAP["DescribeLoadBalancers"], alb._ACTION_MAP["DescribeTags"]

    def paged(params: Any) -> Any:
        if alb._parse_member_list(params, "LoadBalancerArns") or alb._parse_member_list(params, "Names"):
            return describe(params)
        rest = sorted(arn for arn in alb._lbs if arn >= alb._p(params, "Marker", ""))
        members = "".join(alb._lb_xml(alb._lbs[arn]) for arn in rest[:PAGE_SIZE])
        marker = f"<NextMarker>{rest[PAGE_SIZE]}</NextMarker>" if rest[PAGE_SIZE:] else ""
        return alb._xml(200, "DescribeLoadBalancers", f"<LoadBalancers>{members}</LoadBalancers>{marker}")

    def limited(params: Any) -> Any:
        if len(alb._parse_member_list(params, "ResourceArns")) > MAX_TAGGED:
            return alb._error("ValidationError", f"At most {MAX_TAGGED} resources can be described at once")
        return describe_tags(params)

    alb._ACTION_MAP.update(DescribeLoadBalancers=paged, DescribeTags=limited)
