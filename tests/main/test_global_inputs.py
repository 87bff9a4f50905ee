"""Custom::SsmValues."""

import pytest

FAR = "eu-west-1"


@pytest.fixture
def ask(lambdas, responses):
    reader = lambdas("platform-resources")

    def send(request_type, parameter, region=FAR, **options):
        properties = {"Region": region, "Names": {"Value": parameter}}
        event = responses.event(request_type, properties, resource_type="Custom::SsmValues", **options)
        reader.invoke(event)
        return responses.wait(event)

    return send


def test_a_value_comes_from_the_named_region(ask, aws, name):
    aws.client("ssm").put_parameter(Name=f"/{name}/value", Value="near", Type="String")
    aws.client("ssm", FAR).put_parameter(Name=f"/{name}/value", Value="far", Type="String")
    assert ask("Create", f"/{name}/value")["Data"] == {"Value": "far"}


def test_a_missing_parameter_fails_the_create_but_not_the_delete(ask, name):
    answer = ask("Create", f"/{name}/value")
    assert answer["Status"] == "FAILED"
    assert f"/{name}/value in {FAR}: there is no such parameter" in answer["Reason"]
    assert ask("Delete", f"/{name}/value", physical_id=answer["PhysicalResourceId"])["Status"] == "SUCCESS"


def test_a_secret_or_a_bad_region_is_refused(ask, aws, name):
    aws.client("ssm", FAR).put_parameter(Name=f"/{name}/value", Value="hidden", Type="SecureString")
    assert "SecureString" in ask("Create", f"/{name}/value")["Reason"]
    assert "Region: give an AWS region" in ask("Create", f"/{name}/value", region="Ireland")["Reason"]
