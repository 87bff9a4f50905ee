"""Custom::InstanceProfileWait."""

from concurrent.futures import ThreadPoolExecutor

from bed import wait_for
from bed.clusters import Eks


def test_a_delete_waits_for_the_profile_only_once_the_cluster_has_gone(bed, aws, lambdas, responses, name):
    iam, function = aws.client("iam"), lambdas("platform-resources")
    Eks(aws).make_role(name)
    iam.create_instance_profile(InstanceProfileName=f"eks-{name}")
    iam.add_role_to_instance_profile(InstanceProfileName=f"eks-{name}", RoleName=name)

    def delete(cluster):
        properties = {"ClusterName": cluster, "RoleName": name}
        return responses.event("Delete", properties, "wait", resource_type="Custom::InstanceProfileWait")

    function.invoke(event := delete(bed.cluster_name))
    assert responses.wait(event)["Status"] == "SUCCESS"

    with ThreadPoolExecutor() as pool:
        pool.submit(function.invoke, event := delete(name))
        wait_for(lambda: f"instance profile eks-{name}" in function.logs(), "the function to wait")
        assert not responses.answers(event)
        iam.remove_role_from_instance_profile(InstanceProfileName=f"eks-{name}", RoleName=name)
    assert responses.wait(event)["Status"] == "SUCCESS"
