#!/usr/bin/env bash
# Builds weir and weir-agent as Debian packages, and the agent as one static file too,
# in the folder that it is given or in target/packages.
# With WEIR_BINARIES, it packs the two programs in that folder and builds nothing.
set -euo pipefail
out=$(realpath -m "${1:-$(dirname "$0")/../target/packages}")
cd "$(dirname "$0")/.."
if [[ -z "${WEIR_BINARIES:-}" ]]; then
  cargo build --locked --release -p weir -p weir-agent
  WEIR_BINARIES=${CARGO_TARGET_DIR:-target}/release
  host=$(rustc --print host-tuple)
  RUSTFLAGS='-C target-feature=+crt-static' cargo build --locked --release -p weir-agent --target "$host"
  install -D -s "$WEIR_BINARIES/../$host/release/weir-agent" "$out/weir-agent"
fi
version=$("$WEIR_BINARIES/weir" --version | cut -d' ' -f2)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
umask 022

put() { install -D -m 644 "$1" "$root/$2"; }

# Its name, and then its services.
begin() {
  name=$1 root=$work/$1 services=("${@:2}")
  install -D -s "$WEIR_BINARIES/$name" "$root/usr/bin/$name"
  mkdir -p "$root"/{DEBIAN,etc/weir,usr/share/man/man1}
  put LICENSE "usr/share/doc/$name/copyright"
  for service in "${services[@]}"; do
    put "packaging/systemd/$service.service" "lib/systemd/system/$service.service"
    [[ ! -f packaging/default/$service ]] || put "packaging/default/$service" "etc/default/$service"
  done
}

# A maintainer script that runs these lines on that action. No service is started before it is configured.
script() {
  printf '%s\n' '#!/bin/sh' 'set -e' "[ \"\$1\" = $2 ] || exit 0" "${@:3}" >"$root/DEBIAN/$1"
  chmod 755 "$root/DEBIAN/$1"
}

# Its summary, what it needs besides the C library, and any first line of its postinst.
finish() {
  local libc no_systemd='[ -d /run/systemd/system ] || exit 0'
  libc=$(objdump -T "$root/usr/bin/$name" | grep -oP 'GLIBC_\K[0-9.]+' | sort -V | tail -1)
  gzip -9n "$root"/usr/share/man/man1/*
  (cd "$root" && find etc -type f -printf '/%p\n') >"$root/DEBIAN/conffiles"
  script postinst configure "${3:-}" "$no_systemd" 'systemctl daemon-reload' "systemctl try-restart ${services[*]}"
  script prerm remove "$no_systemd" "systemctl disable --now ${services[*]}"
  printf '%s\n' "Package: $name" "Version: $version" "Architecture: $(dpkg --print-architecture)" \
    'Maintainer: The Weir project' 'Section: net' 'Priority: optional' \
    "Installed-Size: $(du -sk "$root" | cut -f1)" "Depends: libc6 (>= $libc), libgcc-s1, $2" \
    "Description: $1" >"$root/DEBIAN/control"
  mkdir -p "$out"
  dpkg-deb --root-owner-group --build "$root" "$out"
}

begin weir weir weir-worker
"$root/usr/bin/weir" manual "$root/usr/share/man/man1"
for shell in bash:bash-completion/completions/weir zsh:zsh/vendor-completions/_weir fish:fish/vendor_completions.d/weir.fish; do
  "$root/usr/bin/weir" completions "${shell%%:*}" >"$work/completions"
  put "$work/completions" "usr/share/${shell#*:}"
done
for file in configs/example/*; do put "$file" "etc/weir/${file##*/}"; done
cp -r README.md docs configs "$root/usr/share/doc/weir"
finish 'Measures and regulates the RoCEv2 network under a GPU cluster' 'adduser, ca-certificates, openssh-client' \
  'adduser --quiet --system --group --no-create-home --home /var/lib/weir weir && install -d -m 750 -o weir -g weir /var/lib/weir'

begin weir-agent weir-agent
help2man --no-info --name "report a host's NICs, or a switch, to Weir" "$root/usr/bin/weir-agent" >"$root/usr/share/man/man1/weir-agent.1"
finish "Reports a host's RDMA NICs, or a switch, to Weir" ca-certificates
