name: Test

on:
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        # Some tests build an earlier release from the history.
        with: { fetch-depth: 0, persist-credentials: false }
      - uses: actions/setup-node@v5
        # The oldest that is supported.
        with: { node-version: 20, package-manager-cache: false }
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: ${{ runner.temp }}/micromamba/micromamba
          init-shell: none
          post-cleanup: none
      - name: Prepare the runner for the sandbox's node
        run: |
          sudo modprobe --all overlay fuse loop br_netfilter veth nf_tables
          sudo git config --system --add safe.directory "$GITHUB_WORKSPACE"
      # The node needs root. With CI set, a test that is skipped fails the run.
      # PATH leaves out /usr/local/bin, so that the tests install their own Helm and do not take the runner's.
      - name: npm test
        run: |
          node_dir=$(dirname "$(command -v node)")
          sudo env CI=true "PATH=$node_dir:$RUNNER_TEMP/micromamba:/usr/sbin:/usr/bin:/sbin:/bin" npm test
