# shellcheck shell=sh disable=SC2154
# The same as join.sh for an exec of root's, which runs no copy that another user could have changed. Given: _sk_build.
_sk_find_agent "$_sk_build" "$_sk_door" /dev / && exec "$_sk_agent" join
PATH=/usr/bin:/bin:/usr/sbin:/sbin
umask 22
_sk_receive_agent /dev / && exec "$_sk_agent" install
