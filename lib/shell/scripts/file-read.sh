# shellcheck shell=sh disable=SC2154
# file-read PATH LIMIT: exits 100 if the file is too large. /proc's files claim no size, so the host counts too.
_sk_resolve "$1"
fail() { echo "$1" >&2 && exit 1; }
[ -e "$_sk_path" ] || fail 'no such file'
[ -d "$_sk_path" ] && fail 'it is a directory'
[ -f "$_sk_path" ] || fail 'it is not a regular file'
[ "$(stat -Lc %s "$_sk_path" 2>/dev/null)" -gt "$2" ] 2>/dev/null && exit 100
cat "$_sk_path"
