# Publishes what .ci/release makes, when a tag such as v1.2.3 is pushed. Before the first tag:
#   - add a LICENSE file, and name the licence in client/package.json;
#   - set the variables IMAGE (such as registry.example/acme/jetbridge) and REGISTRY_USER,
#     and the secrets REGISTRY_PASSWORD and NPM_TOKEN.
name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+*"]

permissions:
  contents: write

jobs:
  release:
    runs-on: ubuntu-latest
    env:
      VERSION: ${{ github.ref_name }}
      PRERELEASE: ${{ contains(github.ref_name, '-') }}
      IMAGE: ${{ vars.IMAGE }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with: {go-version-file: go.mod}
      - uses: actions/setup-node@v4
        with: {node-version: 22}

      - name: Check that all three can be published
        env:
          HAS_SECRETS: ${{ secrets.REGISTRY_PASSWORD != '' && secrets.NPM_TOKEN != '' }}
        run: |
          compgen -G 'LICENSE*' || { echo "The repository has no LICENSE file."; exit 1; }
          [ -n "$IMAGE" ] && [ "$HAS_SECRETS" = true ] || { echo "Set the variables and secrets that this workflow lists."; exit 1; }
      - run: go test ./...
      - run: .ci/release "$VERSION"

      - name: Publish the image
        env:
          REGISTRY_USER: ${{ vars.REGISTRY_USER }}
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          podman login --username "$REGISTRY_USER" --password-stdin "${IMAGE%%/*}" <<<"$REGISTRY_PASSWORD"
          podman manifest create release
          for arch in amd64 arm64; do
            podman manifest add release "containers-storage:localhost/jetbridge:$VERSION-$arch"
          done
          podman manifest push --all --format v2s2 release "docker://$IMAGE:${VERSION#v}"
          [ "$PRERELEASE" = true ] || podman manifest push --all --format v2s2 release "docker://$IMAGE:latest"

      - name: Publish the npm package
        env:
          NPM_TOKEN: ${{ secrets.NPM_TOKEN }}
          NPM_TAG: ${{ contains(github.ref_name, '-') && 'next' || 'latest' }}
        run: |
          registry="$(npm config get registry)"
          npm config set "${registry#https:}:_authToken" "$NPM_TOKEN"
          npm publish "./dist/jetbridge-${VERSION#v}.tgz" --tag "$NPM_TAG"

      - name: Publish the archives
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$VERSION" dist/* --verify-tag --prerelease="$PRERELEASE" --notes "CHANGELOG.md has the upgrade steps."
