# shellcheck shell=sh disable=SC2154
# Runs the agent with these arguments, as root in a sandbox of another user. Given: _sk_build.
# So it uses no program that the user could have changed: only the host's read-only copy, or one of its own.
PATH=/usr/bin:/bin:/usr/sbin:/sbin:$PATH
_sk_find_agent "$_sk_build" "$_sk_door" && exec "$_sk_agent" "$@"
_sk_receive_agent "$_sk_run" /dev / || exit
"$_sk_agent" "$@"
exec "$_sk_agent" discard
