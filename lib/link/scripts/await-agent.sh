# shellcheck shell=sh disable=SC2154
# Sets _sk_agent for a main process, which ends if no host sends one. Given: _sk_patience, in seconds.
# Any version will do: after a sleep, the host may be a later one.
_sk_read_clock() { IFS=. read -r _sk_now _sk_line </proc/uptime; }
_sk_is_arriving() { [ -f "$1" ] && [ $((_sk_now - _sk_since)) -lt 60 ]; }
_sk_since=''
until _sk_find_agent '*' "$_sk_door" "$_sk_run"; do
  _sk_read_clock
  [ $((_sk_now - ${_sk_since:=$_sk_now})) -le "$_sk_patience" ] || _sk_is_arriving "$_sk_run"/arriving.* || exit 0
  sleep 0.02 2>/dev/null
done
