# shellcheck shell=sh disable=SC2154
# job-start ID TITLE REQUEST JOB_SCRIPT RUNNER_SCRIPT LONG. Needs processes.sh.
# With LONG, the command is on stdin. The records of 32 ended jobs are kept.
# The job inherits this shell's variables, so until it has started ours begin with _sk_.
_sk_job=$_sk_kept/jobs/$1
mkdir -p "$_sk_job" && printf %s "$2" >"$_sk_job/title" || exit
_sk_setsid=$(command -v setsid)
[ -z "$6" ] || cat >"$_sk_job/command" || exit

# The second setsid forks and returns. That is better than `&`, under which SIGINT is ignored for good.
_sk_detach() {
  [ "$_sk_setsid" ] && exec "$_sk_setsid" "$_sk_setsid" "$@"
  exec 3<&0
  "$@" <&3 3<&- &
}

pid=$(
  export PATH="$_sk_user_path" _SANDKEEPER_COMMAND="job.$_SANDKEEPER_CONTAINER.$1." _SANDKEEPER_JOB="$4" _SANDKEEPER_RUNNER="$5"
  # shellcheck disable=SC2016
  printf '%s\ngo\n' "$3" | _sk_detach /bin/sh -c '_sk_job=$1; eval "$_SANDKEEPER_JOB"' sandkeeper-job "$_sk_job"
)
[ "$pid" ] || exit 1
token=$pid:0
inspect "$pid"
echo "$token" >"$_sk_job/leader" || exit

set --
for job in "$_sk_kept"/jobs/*; do
  [ "$job" = "$_sk_job" ] && continue
  { read -r leader <"$job/leader" && ! is_alive "$leader"; } 2>/dev/null && set -- "$@" "$job"
done
while [ $# -gt 32 ]; do
  rm -rf "$1"
  shift
done
