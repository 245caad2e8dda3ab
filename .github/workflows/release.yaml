name: Release

on:
  push:
    tags: ['v*']

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/test.yaml

  release:
    needs: test
    permissions:
      contents: write
      packages: write
    runs-on: ubuntu-latest
    timeout-minutes: 30
    env:
      GH_TOKEN: ${{ github.token }}
      REGISTRY: ghcr.io/${{ github.repository_owner }}
    steps:
      - uses: actions/checkout@v5
        with: { persist-credentials: false }
      - uses: actions/setup-node@v5
        with: { node-version: 24 }
      - run: npm ci
      - name: Check that the tag is the version
        run: test "$GITHUB_REF_NAME" = "v$(node dist/podtender.mjs --version)"
      - name: Sign in to the registry
        run: docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
      - name: Push the image, and write the manifests that name it
        run: node dist/podtender.mjs install --registry "${REGISTRY,,}" --export >podtender.yaml
      - name: Publish the package and the manifests
        run: |
          npm pack --ignore-scripts
          awk '/^## / { section++; next } section == 1' CHANGELOG.md >"$RUNNER_TEMP/notes.md"
          gh release create "$GITHUB_REF_NAME" --notes-file "$RUNNER_TEMP/notes.md" podtender-*.tgz podtender.yaml
