"""The attribute that names the secret of a database whose password RDS manages. No secret is made."""

from ministack.services.cloudformation import provisioners

from bed.emulator.plugins import Emulator, around
from bed.state import Bed


def install(_emulator: Emulator) -> None:
    @around(provisioners, "_rds_db_cluster_attrs")
    def add_secret(original, cluster):
        arn = f"arn:aws:secretsmanager:{Bed.region}:{Bed.account}:secret:rds!{cluster['DbClusterResourceId']}"
        return {**original(cluster), "MasterUserSecret.SecretArn": arn}
