# shellcheck shell=sh disable=SC2154
# A job's own session: runs the request that comes on stdin, and keeps the last of its output. Given: _sk_job, its folder.
# The log is a run of files, each named for the offset of its first byte.

keep_log() {
  PATH=$_sk_tools
  offset=0 size=0 previous=''
  # dd passes each read straight on, where head would buffer it.
  while dd bs=8192 count=64 >>"$_sk_job/log.$offset" 2>/dev/null; do
    grown=$(wc -c <"$_sk_job/log.$offset")
    [ "$grown" -eq "$size" ] && return
    size=$grown
    [ "$size" -lt 524288 ] && continue
    [ "$previous" ] && rm -f "$_sk_job/log.$previous"
    previous=$offset offset=$((offset + size)) size=0
  done
  # With the log deleted or the disk full, the job must still be able to write.
  cat >/dev/null
}

unset _SANDKEEPER_JOB
echo $$
exec >/dev/null 2>&1
# These outlast a TERM, so that what the job prints as it ends is kept.
trap : HUP TERM
{
  trap : HUP TERM
  "$_SANDKEEPER_SHELL" -c "$_sk_entry" "${_SANDKEEPER_SHELL##*/}" 5<&0 3>&1 4>&1 </dev/null
  echo $? >"$_sk_job/exit"
  [ ! -e "$_sk_job/command" ] || PATH=$_sk_tools rm -f "$_sk_job/command"
} | { trap '' HUP TERM && keep_log; }
