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

# Uses the SAM CLI's own Python, whose boto3 takes the same profiles as SAM, those of `aws login` too.
exec_with_aws() { # ROOT SCRIPT ARGUMENT...
  export TOOLS=${TOOLS:-$1/.tools}
  if [ ! -x "$TOOLS/sam/bin/python" ]; then
    # make runs --check before it installs the tools. The run itself checks again.
    [ "${3:-}" != --check ] || exit 0
    die "the SAM CLI is not in $TOOLS; run 'make tools'"
  fi
  exec "$TOOLS/sam/bin/python" "$1/scripts/$2" "${@:3}"
}
