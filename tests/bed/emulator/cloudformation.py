"""Corrections to MiniStack's stack operations, and records for the resource types that it rejects."""

import contextvars
import functools
import uuid

from ministack.services.cloudformation import _stacks, changesets, engine, handlers, provisioners, stacks

from bed.emulator.plugins import Answer, Emulator, Request, around
from bed.state import Bed

# Type: the prefix of its id, and the attributes that templates may ask for.
RECORDED = {
    "AWS::EC2::EIP": ("eipalloc", "AllocationId", "PublicIp"),
    "AWS::EC2::FlowLog": ("fl", "Id"),
    "AWS::EC2::NatGateway": ("nat", "NatGatewayId"),
    "AWS::EC2::SecurityGroupEgress": ("sgr", "Id"),
    "AWS::EC2::SecurityGroupIngress": ("sgr", "Id"),
    "AWS::EKS::Addon": ("addon", "Arn"),
    "AWS::EKS::PodIdentityAssociation": ("a", "AssociationArn", "AssociationId"),
    "AWS::ElastiCache::ServerlessCache": ("cache", "ARN", "Endpoint.Address", "Endpoint.Port"),
    "AWS::FSx::FileSystem": ("fs", "DNSName", "LustreMountName", "ResourceARN"),
    "AWS::GlobalAccelerator::Accelerator": ("accelerator", "AcceleratorArn", "DnsName"),
    "AWS::GlobalAccelerator::EndpointGroup": ("group", "EndpointGroupArn"),
    "AWS::GlobalAccelerator::Listener": ("listener", "ListenerArn"),
    "AWS::IAM::OIDCProvider": (f"arn:aws:iam::{Bed.account}:oidc-provider/oidc", "Arn"),
    "AWS::RDS::DBProxy": ("proxy", "DBProxyArn", "Endpoint"),
    "AWS::RDS::DBProxyTargetGroup": ("target", "TargetGroupArn"),
}
NESTED_PARAMETERS: contextvars.ContextVar[dict] = contextvars.ContextVar("nested parameters")


def install(emulator: Emulator) -> None:
    records: dict[str, dict] = {}
    for resource_type, (prefix, *attributes) in RECORDED.items():
        if resource_type not in provisioners._RESOURCE_HANDLERS:
            record(emulator, records, resource_type, prefix, attributes)
    emulator.route(lambda request: request.path == "/_bed/records", lambda _: (200, list(records.values())))
    emulator.route(lambda request: request.path == "/_bed/stack-status", _status)

    @around(provisioners, "_cfn_nested_stack_deploy")
    def note_parameters(original, logical_id, properties, *arguments, **options):
        NESTED_PARAMETERS.set(properties.get("Parameters") or {})
        return original(logical_id, properties, *arguments, **options)

    @around(provisioners, "_check_nested_stack_capabilities")
    def transform_nested(original, parent, template):
        original(parent, template)
        # The SAM transform writes some parameters' values into its output, and MiniStack gives it only the defaults.
        declared = template.get("Parameters", {})
        given = {name: str(value) for name, value in NESTED_PARAMETERS.get().items() if name in declared}
        valued = declared | {name: {**declared[name], "Default": value} for name, value in given.items()}
        transformed = dict(engine._apply_transforms(template | {"Parameters": valued}))
        template.clear()
        template.update(transformed)

    for module in (changesets, engine, handlers, stacks):
        around(module, "_evaluate_conditions")(_evaluate_conditions)

    @around(stacks, "_delete_resource")
    def spare_dependencies(original, resource_type, physical_id, properties, stack_name=None, logical_id=None):
        stack = _stacks.get(stack_name) or {}
        if stack.get("StackStatus") == "DELETE_IN_PROGRESS":
            definitions = stack["_template"]["Resources"]
            for name, resource in stack["_resources"].items():
                stuck = resource.get("ResourceStatus") == "DELETE_FAILED"
                if stuck and logical_id in engine._extract_deps(definitions.get(name, {}), set(definitions)):
                    raise RuntimeError(f"not attempted, because {name} depends on it")
        return original(resource_type, physical_id, properties, stack_name, logical_id)

    nested = provisioners._RESOURCE_HANDLERS["AWS::CloudFormation::Stack"]
    nested["delete"] = functools.partial(_delete_nested, nested["delete"])

    # DescribeStacks writes this beside a stack's other fields, and would leave out the root.
    @around(handlers, "_stack_drift_information_xml")
    def name_the_root(original, stack):
        root = stack
        while parent := _stacks.get(root.get("_parent_stack_name")):
            root = parent
        return original(stack) + ("" if root is stack else f"<RootId>{root['StackId']}</RootId>")

    # MiniStack keeps the Description of CreateStack for ever, and has none after a change set.
    @around(handlers, "_page")
    def describe_from_the_template(original, items, parameters, action, *arguments, **options):
        for stack in items if action == "DescribeStacks" else ():
            if template := stack.get("_template"):
                stack["Description"] = template.get("Description", "")
        return original(items, parameters, action, *arguments, **options)

    handlers._ACTION_HANDLERS["ListImports"] = _list_imports

    # A nested stack's update would forget the attributes of the resources that did not change.
    @around(provisioners, "_update_resource")
    def keep_attributes(original, resource_type, physical_id, old, new, stack, logical_id=None, attributes=None):
        known = (_stacks.get(stack) or {}).get("_resources", {}).get(logical_id, {}).get("Attributes")
        return original(resource_type, physical_id, old, new, stack, logical_id, attributes or known)


def _status(request: Request) -> Answer:
    """By stack id. MiniStack forgets a deleted stack once its name is used again."""
    wanted = request.json()
    found = (stack["StackStatus"] for _, stack in list(_stacks.all_items()) if stack["StackId"] == wanted)
    return 200, next(found, "DELETE_COMPLETE")


def _list_imports(parameters: dict) -> tuple:
    """MiniStack would leave out a stack that is busy or has failed, which still holds its imports."""
    export = handlers._p(parameters, "ExportName")
    members = "".join(
        f"<member>{name}</member>"
        for name, stack in list(_stacks.items())
        if stack["StackStatus"] not in ("DELETE_COMPLETE", "ROLLBACK_COMPLETE")
        and export in handlers._imported_export_names(stack, name)
    )
    if not members:
        return handlers._error("ValidationError", f"Export '{export}' is not imported by any stack.")
    result = f"<ListImportsResult><Imports>{members}</Imports></ListImportsResult>"
    return handlers._xml(200, "ListImportsResponse", result)


def _delete_nested(original, physical_id: str, properties: dict) -> None:
    """MiniStack would ignore each DeletionPolicy in a nested stack."""
    if stack := _stacks.get(provisioners._nested_stack_lookup_name(physical_id)):
        template, resources = stack["_template"], stack["_resources"]
        scope = stack["_resolved_params"], stack["_conditions"], template.get("Mappings", {})
        for name in list(resources):
            definition = template["Resources"].get(name)
            policy = stacks._resource_policy(definition, "DeletionPolicy", resources, *scope, stack["StackName"], "")
            if policy in provisioners._RETAINING_POLICIES:
                del resources[name]
    original(physical_id, properties)


def _evaluate_conditions(original, template: dict, parameters: dict) -> dict:
    """MiniStack would compare an Fn::Join, an Fn::Sub or a pseudo parameter without resolving it."""

    def resolved(node):
        match node:
            case {"Fn::Join": _} | {"Fn::Sub": _} | {"Fn::FindInMap": _} | {"Ref": "AWS::Region" | "AWS::Partition"}:
                return engine._resolve_refs(node, {}, parameters, {}, template.get("Mappings", {}), "", "")
            case dict():
                return {key: resolved(value) for key, value in node.items()}
            case list():
                return [resolved(value) for value in node]
        return node

    return original({"Conditions": resolved(template.get("Conditions", {}))}, parameters)


def record(emulator: Emulator, records: dict[str, dict], resource_type: str, prefix: str, names: list[str]) -> None:
    service = resource_type.split("::")[1].lower()

    def attribute(name: str, physical_id: str) -> str:
        if name.lower().endswith("arn") and not physical_id.startswith("arn:"):
            return f"arn:aws:{service}:{Bed.region}:{Bed.account}:{prefix}/{physical_id}"
        if name.endswith(("Address", "Endpoint", "DNSName", "DnsName")):
            return f"{physical_id}.invalid"
        return {"Endpoint.Port": "6379", "PublicIp": "192.0.2.1"}.get(name, physical_id)

    def update(physical_id: str, _old: dict, properties: dict, stack: str) -> tuple[str, dict]:
        records[physical_id] = {"Type": resource_type, "Id": physical_id, "Stack": stack, "Properties": properties}
        return physical_id, {name: attribute(name, physical_id) for name in names}

    emulator.resource(
        resource_type,
        create=lambda _, properties, stack: update(f"{prefix}-{uuid.uuid4().hex[:17]}", {}, properties, stack),
        update=update,
        delete=lambda physical_id, _: records.pop(physical_id, None),
    )
