#!/usr/bin/env bash
# deb.sh VERSION FILE: packs bazel-bin/gyre and what goes with it. Run it from the checkout's root.
set -euo pipefail
version=$1 file=$2
umask 022
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
# dpkg's tools look for this layout.
tree=$scratch/debian/gyre

# put MODE FOLDER FILE...
put() {
  install -D -m "$1" -t "$tree/$2" "${@:3}"
}

# write FILE: from stdin.
write() {
  mkdir -p "$tree/${1%/*}"
  cat >"$tree/$1"
}

# Not stripped: a stall's stack takes its files and lines from the binary.
put 755 usr/bin bazel-bin/gyre
install tools/build-plugin "$tree/usr/bin/gyre-build-plugin"
put 644 usr/include/gyre/v1 proto/gyre/v1/*.proto
bazel query --noshow_progress 'kind("source file", deps(//services/sdk:headers))' |
  sed 's|^//||; s|:|/|' |
  while read -r header; do put 644 "usr/include/gyre/${header%/*}" "$header"; done
services/sdk/headers_digest.sh "$tree/usr/include/gyre"
put 644 lib/systemd/system deploy/systemd/gyre.service
put 644 etc/gyre deploy/systemd/gyre.toml
put 644 usr/share/gyre deploy/monitoring/*
put 644 usr/share/doc/gyre docs/*.md
put 644 usr/share/doc/gyre/recipes docs/recipes/*.md
put 644 usr/share/doc/gyre/examples examples/bank/bank.cc
install -m 644 LICENSE "$tree/usr/share/doc/gyre/copyright"
bazel-bin/gyre help --man | gzip -9n | write usr/share/man/man1/gyre.1.gz
bazel-bin/gyre completion bash | write usr/share/bash-completion/completions/gyre
bazel-bin/gyre completion zsh | write usr/share/zsh/vendor-completions/_gyre
put 755 DEBIAN deploy/debian/{postinst,prerm,postrm}
put 644 DEBIAN deploy/debian/conffiles

cp deploy/debian/control "$scratch/debian"
cd "$scratch"
# dpkg-gencontrol takes the version from a changelog, and from nowhere else.
printf 'gyre (%s) unstable; urgency=medium\n\n  * Release.\n\n -- The gyre authors <>  %s\n' \
  "$version" "$(date -R)" >debian/changelog
dpkg-shlibdeps "$tree/usr/bin/gyre"
dpkg-gencontrol -P"$tree"
dpkg-deb --root-owner-group -Zzstd --build "$tree" "$file"
