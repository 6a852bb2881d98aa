# shellcheck shell=sh disable=SC2154
# Prints what the channel's last command started and ended with.
cat "$_sk_scratch/state" && true >"$_sk_scratch/state"
