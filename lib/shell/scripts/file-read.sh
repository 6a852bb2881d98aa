# shellcheck shell=sh disable=SC2154
# file-read PATH LIMIT [START [LENGTH]]: prints that part of the file. /proc's files claim no size, so the host counts too.
# files/changes.ts says what the exit codes above 100 are for.
if [ ! -f "$_sk_path" ]; then
  stat -L "$_sk_path" >/dev/null || exit
  [ -d "$_sk_path" ] && fail 'Is a directory'
  fail 'Not a regular file'
fi
# Of the open file, which stays whole if another is renamed over it.
version() { stat -Lc '%s %y' /proc/self/fd/0; }
{
  before=$(version) || exit
  [ "$2" ] && [ "${before%% *}" -gt "$2" ] && exit 100
  # It seeks, where busybox's tail would read all that comes before.
  [ "${3:-0}" = 0 ] || { needs dd && dd bs=1 skip="$3" count=0 2>/dev/null; }
  if [ "${4-}" ]; then set -- head -c "$4"; else set -- cat; fi
  trap 'kill -s KILL $!; exit' TERM
  { "$@" <&4 & } 4<&0
  wait $! && after=$(version) || exit
} <"$_sk_path" || exit
[ "$after" = "$before" ] && exit
[ "${after%% *}" -gt "${before%% *}" ] && exit 101
echo 'File changed' >&2
exit 102
