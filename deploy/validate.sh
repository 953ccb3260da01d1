#!/usr/bin/env bash
# Submits job.yaml to a real API server on loopback, as docs/experiments.md does it.
# It needs etcd, kube-apiserver, kubectl and openssl.
set -euo pipefail
cd "$(dirname "$0")"
work=$(mktemp -d)
trap 'kill -9 $(jobs -p); wait; rm -rf "$work"' EXIT

openssl genrsa -out "$work/key" 2048 2>/dev/null
echo 'token,admin,1,system:masters' >"$work/tokens"
etcd --data-dir "$work/etcd" --listen-client-urls http://127.0.0.1:12379 \
  --advertise-client-urls http://127.0.0.1:12379 --listen-peer-urls http://127.0.0.1:12380 \
  >"$work/etcd.log" 2>&1 &
kube-apiserver --etcd-servers http://127.0.0.1:12379 --bind-address 127.0.0.1 --secure-port 16443 \
  --advertise-address 127.0.0.1 --endpoint-reconciler-type none --cert-dir "$work" \
  --token-auth-file "$work/tokens" --service-account-issuer https://localhost \
  --service-account-key-file "$work/key" --service-account-signing-key-file "$work/key" \
  --service-cluster-ip-range 10.0.0.0/24 >"$work/api.log" 2>&1 &

k() {
  kubectl --server https://127.0.0.1:16443 --token token --insecure-skip-tls-verify \
    --cache-dir "$work/cache" "$@"
}
for _ in $(seq 120); do
  k get namespace default >/dev/null 2>&1 && break
  sleep 1
done
k label namespace default pod-security.kubernetes.io/warn=restricted
k set env --local -f job.yaml -o yaml TOPIC=bench START_AT=$(($(date +%s) + 60)) |
  k create --validate=strict --warnings-as-errors -f -
k get job fetchscope -o 'jsonpath={.spec.completionMode}{"\n"}' | grep Indexed
k version
