# shellcheck shell=sh disable=SC2154
# Runs the agent with these arguments, as root in a sandbox of another user. Given: _sk_build.
# So it uses no program that the user could have changed: only the host's read-only copy, or one of its own.
PATH=/usr/bin:/bin:/usr/sbin:/sbin
_sk_find_agent "$_sk_build" "$_sk_door" && exec "$_sk_agent" "$@"
# Some runtimes give an exec none, and the user could then write in the draft as it is made.
umask 22
_sk_receive_agent "$_sk_run" /dev / || exit
"$_sk_agent" "$@"
exec "$_sk_agent" discard
