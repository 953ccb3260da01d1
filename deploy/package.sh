#!/usr/bin/env bash
# Builds the binary for this machine's system, and packs it with its manual and completions into
# target/dist. On Linux the binary is static, and target/dist/image gets the container's files.
set -euo pipefail
cd "$(dirname "$0")/.."

if [[ $(uname -s) == Linux ]]; then
  # Only the last link needs the flag, so an ordinary release build's dependencies are reused.
  cargo rustc --locked --release --bin fetchscope -- -C target-feature=+crt-static -C strip=symbols
else
  cargo rustc --locked --release --bin fetchscope -- -C strip=symbols
fi
binary=${CARGO_TARGET_DIR:-target}/release/fetchscope

dist=target/dist
name=$("$binary" --version | tr ' ' -)-$(uname -s | tr '[:upper:]' '[:lower:]')-$(uname -m)
rm -rf "${dist:?}/$name" "$dist/image"
mkdir -p "$dist/$name/completions"
cp -R "$binary" LICENSE README.md docs "$dist/$name"
"$binary" man >"$dist/$name/fetchscope.1"
"$binary" completions bash >"$dist/$name/completions/fetchscope.bash"
"$binary" completions zsh >"$dist/$name/completions/_fetchscope"
"$binary" completions fish >"$dist/$name/completions/fetchscope.fish"
(cd "$dist" && tar -czf "$name.tar.gz" "$name" && shasum -a 256 "$name.tar.gz" >"$name.tar.gz.sha256")
echo "$dist/$name.tar.gz"

roots=${SSL_CERT_FILE:-/etc/ssl/certs/ca-certificates.crt}
if [[ $(uname -s) == Linux && -f $roots ]]; then
  install -D -m 755 "$binary" "$dist/image/usr/local/bin/fetchscope"
  install -D -m 644 "$roots" "$dist/image/etc/ssl/certs/ca-certificates.crt"
  echo 'fetchscope:x:65532:65532::/:/sbin/nologin' >"$dist/image/etc/passwd"
  chmod -R a+rX "$dist/image"
elif [[ $(uname -s) == Linux ]]; then
  echo "No files for the image: $roots is missing. Name this system's CA roots in SSL_CERT_FILE." >&2
fi
