# shellcheck shell=sh disable=SC2154
# Prints what the channel's last command started and ended with.
cat "$_sk_scratch/before" && printf '\000' && cat "$_sk_scratch/after" && true >"$_sk_scratch/after"
