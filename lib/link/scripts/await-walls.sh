# shellcheck shell=sh disable=SC2154
# A pod's init container, which succeeds only at a host's word. Given: _sk_patience, in seconds.
# One that is run again has a new network, so an earlier word must not count.
: >"$_sk_run/passed"
IFS=. read -r _sk_since _sk_line </proc/uptime || exit
until [ -s "$_sk_run/passed" ]; do
  IFS=. read -r _sk_now _sk_line </proc/uptime
  [ $((_sk_now - _sk_since)) -le "$_sk_patience" ] || { echo 'No host came to raise its walls.' >&2; exit 1; }
  sleep 0.02 2>/dev/null
done
exit 0
