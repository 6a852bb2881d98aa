# shellcheck shell=sh disable=SC2154
# The main process of a helper container. Given: _sk_build.
# Without the host's copy it waits for a line, which says that an exec has brought the agent to the helper's own tmpfs.
_sk_find_agent "$_sk_build" "$_sk_door" && exec "$_sk_agent" assist
printf '\000sandkeeper needs delivery\n'
read -r _sk_line && _sk_find_agent "$_sk_build" "$_sk_run" && exec "$_sk_agent" assist
