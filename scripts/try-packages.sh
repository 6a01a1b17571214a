#!/usr/bin/env bash
# Builds the release profile from what is committed, and runs the demo from `cargo install` and from the Debian package.
set -euo pipefail
repository=$(realpath "$(dirname "$0")/..")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

git clone --quiet "$repository" clone
cargo install --locked --git "file://$work/clone" --root installed weir weir-agent
WEIR_BINARIES=$work/installed/bin clone/scripts/package.sh packages
dpkg-deb --extract packages/weir_*.deb unpacked
# Neither program may need the checkout.
rm -rf clone
for weir in installed/bin/weir unpacked/usr/bin/weir; do
  time "./$weir" demo | grep '^throughput, all NICs'
done
du -h packages/*.deb
