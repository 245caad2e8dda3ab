name: Release

on:
  push:
    tags: ['v*']

permissions:
  contents: write
  packages: write

jobs:
  release:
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
      - run: npm run check
      - name: Check that the tag is the version
        run: test "$GITHUB_REF_NAME" = "v$(npx podtender --version)"
      - name: Sign in to the registry
        run: docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
      - name: Push the image, and write the manifests that name it
        run: npx podtender install --registry "${REGISTRY,,}" --export >podtender.yaml
      - name: Publish the package and the manifests
        run: |
          npm pack --ignore-scripts
          gh release create "$GITHUB_REF_NAME" --generate-notes podtender-*.tgz podtender.yaml
