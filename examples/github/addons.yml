# Plans each pull request and deploys main. Copy it to .github/workflows/ in a repository that has a gco project at
# its root, such as examples/team, and list the project's environments in the matrix.
#
# Repository variables:
#   GCO_REPOSITORY   OWNER/NAME of the public repository that has gco's releases
#   AWS_REGION       The region to sign in to
#   PLAN_ROLE_ARN    A role with each provider's PlanPolicyArn, that trusts the OIDC subject
#                    repo:OWNER/NAME:pull_request
#   DEPLOY_ROLE_ARN  A role that may deploy, and trusts only repo:OWNER/NAME:ref:refs/heads/main
#
# In the subjects, OWNER/NAME is your repository. Whoever may push a branch to it can use the plan role, and with it
# read the clusters' Secrets: see docs/pull-requests.md. An environment's `profile` must be in the runner's AWS config.
name: Add-ons

on:
  pull_request:
  push:
    branches: [main]

permissions: {}

defaults:
  run:
    shell: bash

env:
  GCO_REPOSITORY: ${{ vars.GCO_REPOSITORY }}
  GCO_VERSION: 0.1.0
  # The runner's architecture, and so that of the functions: x86_64 or arm64.
  GCO_ARCH: x86_64

jobs:
  plan:
    # A fork's pull request gets no OIDC token, and may not comment.
    if: github.event_name == 'pull_request' && github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: read
      id-token: write
      pull-requests: write
    strategy:
      fail-fast: false
      matrix:
        environment: [dev, staging, prod]
    # Otherwise an older push could write the comment last.
    concurrency:
      group: addons-plan-${{ github.event.pull_request.number }}-${{ matrix.environment }}
      cancel-in-progress: true
    env:
      ENVIRONMENT: ${{ matrix.environment }}
    steps:
      - &checkout
        uses: actions/checkout@v4
        with:
          persist-credentials: false
      - &install
        name: Install gco
        run: |
          release=https://github.com/${GCO_REPOSITORY:?set this repository variable}/releases/download/v$GCO_VERSION
          name=gco-$GCO_VERSION-$GCO_ARCH
          cd "$(mktemp -d -p "$RUNNER_TEMP")"
          for file in "$name.tar.gz" SHA256SUMS; do
            curl --fail --silent --show-error --location --retry 3 --output "$file" "$release/$file"
          done
          sha256sum --check --ignore-missing SHA256SUMS
          tar -xzf "$name.tar.gz"
          # gco finds the functions beside itself, so it stays in its folder.
          echo "$PWD/$name" >>"$GITHUB_PATH"
      - uses: aws-actions/configure-aws-credentials@v4
        with:
          role-to-assume: ${{ vars.PLAN_ROLE_ARN }}
          aws-region: ${{ vars.AWS_REGION }}
      - name: Plan
        id: plan
        run: |
          status=0
          gco addons plan --catalog . --env "$ENVIRONMENT" -o markdown >plan.md || status=$?
          if [ ! -s plan.md ]; then
            echo "The plan for $ENVIRONMENT could not begin. The log of the workflow says why." >plan.md
            exit 1
          fi
          # 2 means that there are changes.
          [ "$status" = 0 ] || [ "$status" = 2 ]
      - name: Comment
        # After a failed plan too, so that the comment never shows an earlier push's plan in its place.
        if: ${{ !cancelled() && steps.plan.outcome != 'skipped' }}
        env:
          GH_TOKEN: ${{ github.token }}
          PULL_REQUEST: ${{ github.event.pull_request.number }}
        run: |
          export MARKER="<!-- gco plan: $ENVIRONMENT -->"
          { printf '%s\n\n' "$MARKER" && cat plan.md; } >comment.md
          issues=repos/$GITHUB_REPOSITORY/issues
          ids=$(gh api --paginate "$issues/$PULL_REQUEST/comments" \
            --jq '.[] | select(.user.login == "github-actions[bot]" and (.body | startswith(env.MARKER))) | .id')
          if [ -n "$ids" ]; then
            gh api --silent --method PATCH "$issues/comments/${ids%%$'\n'*}" --field body=@comment.md
          else
            gh api --silent --method POST "$issues/$PULL_REQUEST/comments" --field body=@comment.md
          fi

  deploy:
    if: github.event_name == 'push'
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      id-token: write
    # A running deployment always finishes. Of the pushes that wait for it, GitHub keeps the newest.
    concurrency:
      group: addons-deploy
      cancel-in-progress: false
    steps:
      - *checkout
      - *install
      # The credentials last an hour. For longer, set role-duration-seconds and the role's MaxSessionDuration.
      - uses: aws-actions/configure-aws-credentials@v4
        with:
          role-to-assume: ${{ vars.DEPLOY_ROLE_ARN }}
          aws-region: ${{ vars.AWS_REGION }}
      - name: Deploy
        run: gco deploy --yes
