# shellcheck shell=sh disable=SC2154
# Connects this exec to the agent, or else takes delivery of it. Given: _sk_build.
# Containers of 0.2.0 can't run programs in our tmpfs, and their own disk may be read-only.
set -- "$_sk_run" "$_sk_kept" "${TMPDIR:-/tmp}"
_sk_find_agent "$_sk_build" "$_sk_door" "$@" && exec "$_sk_agent" join
PATH=$PATH:/usr/bin:/bin
_sk_receive_agent "$@" && exec "$_sk_agent" install
