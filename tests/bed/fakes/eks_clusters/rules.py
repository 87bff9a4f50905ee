"""What EKS accepts in CreateCluster and in updates, as functions of the request and the cluster's record."""

import copy
import functools

import botocore.session
from botocore.model import Shape
from botocore.validate import ParamValidator

AUTH_MODES = ["CONFIG_MAP", "API_AND_CONFIG_MAP", "API"]
LOG_TYPES = ["api", "audit", "authenticator", "controllerManager", "scheduler"]
MINORS = range(29, 37)
# A subnet whose id ends in this stands for one in a zone that EKS does not serve.
UNSUPPORTED_ZONE = "use1-az3"
ENDPOINT_FIELDS = {"endpointPublicAccess", "endpointPrivateAccess", "publicAccessCidrs"}
UPDATE_TYPES = {
    "accessConfig": "AccessConfigUpdate",
    "computeConfig": "AutoModeUpdate",
    "controlPlaneEgressMode": "ControlPlaneEgressUpdate",
    "deletionProtection": "DeletionProtectionUpdate",
    "kubernetesNetworkConfig": "AutoModeUpdate",
    "logging": "LoggingUpdate",
    "securityGroupIds": "VpcConfigUpdate",
    "storageConfig": "AutoModeUpdate",
    "subnetIds": "VpcConfigUpdate",
    "upgradePolicy": "UpgradePolicyUpdate",
    **dict.fromkeys(ENDPOINT_FIELDS, "EndpointAccessUpdate"),
}


class Refusal(Exception):
    def __init__(self, message: str, code: str = "InvalidParameterException", status: int = 400, **fields):
        self.answer = status, {"message": message, **fields}, {"x-amzn-ErrorType": code}


def require(holds: object, message: str, *details) -> None:
    if not holds:
        raise Refusal(message, *details)


@functools.cache
def _model():
    return botocore.session.get_session().get_service_model("eks")


def check_shape(operation: str, request: dict) -> None:
    check_against(_model().operation_model(operation).input_shape, request)


def shape(name: str) -> Shape:
    return _model().shape_for(name)


def check_against(expected: Shape, value: dict) -> None:
    report = ParamValidator().validate(value, expected)
    require(not report.has_errors(), report.generate_report())


def created(request: dict) -> dict:
    """The settings of a new cluster: EKS's defaults, with the request laid over them."""
    network = request.get("kubernetesNetworkConfig", {})
    family = network.get("ipFamily", "ipv4")
    addresses = {"serviceIpv4Cidr": network.get("serviceIpv4Cidr", "10.100.0.0/16")}
    settings = {
        "version": request.get("version", "1.34"),
        "accessConfig": {"authenticationMode": request.get("accessConfig", {}).get("authenticationMode", "CONFIG_MAP")},
        "resourcesVpcConfig": {
            "subnetIds": [],
            "securityGroupIds": [],
            "endpointPublicAccess": True,
            "endpointPrivateAccess": False,
            "publicAccessCidrs": ["0.0.0.0/0"],
        },
        "kubernetesNetworkConfig": {
            "ipFamily": family,
            **(addresses if family == "ipv4" else {"serviceIpv6Cidr": "fd00::/108"}),
        },
        "logging": {"clusterLogging": [{"types": LOG_TYPES, "enabled": False}]},
        "upgradePolicy": {"supportType": "EXTENDED"},
        "deletionProtection": False,
    }
    require(_minor(settings["version"]) in MINORS, f"unsupported Kubernetes version {settings['version']}")
    _overlay(settings, {key: value for key, value in request.items() if key != "accessConfig"})
    if settings.get("computeConfig", {}).get("enabled"):
        require(not request.get("bootstrapSelfManagedAddons"), "Auto Mode needs bootstrapSelfManagedAddons false")
    return settings


def reconfigured(cluster: dict, request: dict) -> tuple[str, dict]:
    """The update's type, and the record once it has succeeded."""
    fields = (set(request) | set(request.get("resourcesVpcConfig", {}))) & set(UPDATE_TYPES)
    kinds = {UPDATE_TYPES[field] for field in fields}
    require(len(kinds) == 1, "Only one type of update can be allowed.")
    require(set(request.get("kubernetesNetworkConfig", {})) <= {"elasticLoadBalancing"}, "Addresses cannot change.")
    if wanted := request.get("accessConfig", {}).get("authenticationMode"):
        current = cluster["accessConfig"]["authenticationMode"]
        step = AUTH_MODES.index(wanted) - AUTH_MODES.index(current)
        require(step == 1, f"Unsupported authentication mode update from {current} to {wanted}")
    node_roles = {source.get("computeConfig", {}).get("nodeRoleArn") for source in (cluster, request)} - {None}
    require(len(node_roles) < 2, "The node role cannot change.")

    after = copy.deepcopy(cluster)
    _overlay(after, request)
    require(after != cluster, "No changes needed for the provided configuration.")
    return kinds.pop(), after


def upgraded(cluster: dict, request: dict) -> tuple[str, dict]:
    current, wanted = cluster["version"], request["version"]
    require(_minor(wanted) in MINORS, f"unsupported Kubernetes version {wanted}")
    require(_minor(wanted) == _minor(current) + 1, f"Unsupported Kubernetes minor version update from {current}")
    return "VersionUpdate", {**cluster, "version": wanted}


def enabled_logs(cluster: dict) -> set[str]:
    return {kind for setup in cluster["logging"]["clusterLogging"] if setup["enabled"] for kind in setup["types"]}


def _minor(version: str) -> int:
    return int(version.removeprefix("1."))


def _overlay(cluster: dict, request: dict) -> None:
    _overlay_network(cluster["resourcesVpcConfig"], request.get("resourcesVpcConfig", {}))
    cluster.update(
        {key: request[key] for key in ("accessConfig", "upgradePolicy", "deletionProtection") if key in request}
    )
    if "logging" in request:
        enabled = enabled_logs(cluster)
        for setup in request["logging"]["clusterLogging"]:
            require(setup["types"] and set(setup["types"]) <= set(LOG_TYPES), "Invalid log types.")
            enabled = enabled | set(setup["types"]) if setup["enabled"] else enabled - set(setup["types"])
        setups = [
            {"types": [kind for kind in LOG_TYPES if (kind in enabled) == on], "enabled": on} for on in (True, False)
        ]
        cluster["logging"] = {"clusterLogging": [setup for setup in setups if setup["types"]]}
    _overlay_auto_mode(cluster, request)


def _overlay_network(vpc: dict, wanted: dict) -> None:
    vpc.update({key: sorted(value) if isinstance(value, list) else value for key, value in wanted.items()})
    require(len(set(vpc["subnetIds"])) >= 2, "Subnets specified must be in at least two different AZs")
    require(vpc["endpointPublicAccess"] or vpc["endpointPrivateAccess"], "Private and public access are both off.")
    if any(subnet.endswith(UNSUPPORTED_ZONE) for subnet in vpc["subnetIds"]):
        zones = ["us-east-1a", "us-east-1b", "us-east-1c"]
        raise Refusal("us-east-1e lacks capacity.", "UnsupportedAvailabilityZoneException", validZones=zones)


def _overlay_auto_mode(cluster: dict, request: dict) -> None:
    compute = request.get("computeConfig", {})
    storage = request.get("storageConfig", {}).get("blockStorage", {})
    balancing = request.get("kubernetesNetworkConfig", {}).get("elasticLoadBalancing", {})
    switches = {part.get("enabled") for part in (compute, storage, balancing)}
    if switches == {None}:
        return
    require(len(switches) == 1, "Compute, storage and load balancing must be enabled or disabled together.")
    require(bool(compute.get("nodePools")) == ("nodeRoleArn" in compute), "Node pools and a node role go together.")
    has_entries = cluster["accessConfig"]["authenticationMode"] != "CONFIG_MAP"
    require(has_entries or not compute["enabled"], "Auto Mode needs authentication mode API or API_AND_CONFIG_MAP.")
    cluster["computeConfig"] = {**compute, "nodePools": sorted(compute.get("nodePools", []))}
    cluster["storageConfig"] = {"blockStorage": storage}
    cluster["kubernetesNetworkConfig"]["elasticLoadBalancing"] = balancing
