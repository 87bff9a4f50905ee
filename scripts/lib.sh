# shellcheck shell=bash
# Shared by the scripts in this folder.

# shellcheck disable=SC2034
CONDA_MISSING="no conda client on PATH; install micromamba (https://mamba.readthedocs.io), mamba or conda. None of them needs root"

die() {
  echo "error: $*" >&2
  exit 1
}

conda_client() {
  type -P micromamba || type -P mamba || type -P conda
}
