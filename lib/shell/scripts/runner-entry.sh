# shellcheck shell=sh disable=SC2154
# What each command's shell is started with. One line, so that errors count lines from the command's first.
# The redirections are made before the command runs: whatever it does to its descriptors, our own traces stay hidden.
eval "$_SANDKEEPER_RUNNER"; { eval "$_sk_command" 2>|"$_sk_stderr"; _sk_finish $? returned; } 2>/dev/null; exit "$_sk_status"
