"""Custom::AcceleratorSecurityGroup."""

import pytest


@pytest.fixture
def ask(lambdas, responses):
    function = lambdas("platform-resources")

    def send(request_type, vpc, **options):
        kind = "Custom::AcceleratorSecurityGroup"
        event = responses.event(request_type, {"VpcId": vpc}, resource_type=kind, **options)
        function.invoke(event)
        return responses.wait(event)

    return send


def test_only_the_accelerators_group_in_that_vpc_is_deleted(ask, aws):
    ec2 = aws.client("ec2")
    ours, other = (ec2.create_vpc(CidrBlock="10.9.0.0/16")["Vpc"]["VpcId"] for _ in range(2))
    for vpc, name in [(ours, "database"), (other, "GlobalAccelerator"), (ours, "GlobalAccelerator")]:
        ec2.create_security_group(VpcId=vpc, GroupName=name, Description=name)

    def groups(vpc):
        found = ec2.describe_security_groups(Filters=[{"Name": "vpc-id", "Values": [vpc]}])["SecurityGroups"]
        return {group["GroupName"] for group in found} - {"default"}

    physical_id = ask("Create", ours)["PhysicalResourceId"]
    assert groups(ours) == {"database", "GlobalAccelerator"}
    for _ in range(2):
        assert ask("Delete", ours, physical_id=physical_id)["Status"] == "SUCCESS"
    assert (groups(ours), groups(other)) == ({"database"}, {"GlobalAccelerator"})


def test_a_wildcard_is_refused(ask):
    assert "VpcId: give the id of one VPC" in ask("Create", "vpc-*")["Reason"]
