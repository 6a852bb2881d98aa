# shellcheck shell=sh disable=SC2154
# job-start ID TITLE REQUEST JOB_SCRIPT RUNNER_SCRIPT. Needs processes.sh. Keeps the records of 32 ended jobs.
# The job inherits this shell's variables, so until it has started ours begin with _sk_.
_sk_job=$_sk_kept/jobs/$1
mkdir -p "$_sk_job" && printf %s "$2" >"$_sk_job/title" || exit
_sk_setsid=$(command -v setsid)
# shellcheck disable=SC2016
printf '%s\ngo\n' "$3" |
  PATH=$_sk_user_path _SANDKEEPER_COMMAND=job.$_SANDKEEPER_CONTAINER.$1. _SANDKEEPER_JOB=$4 _SANDKEEPER_RUNNER=$5 \
    $_sk_setsid /bin/sh -c '_sk_job=$1; eval "$_SANDKEEPER_JOB"' sandkeeper-job "$_sk_job" >/dev/null 2>&1 &
token=$!:0
inspect $!
echo "$token" >"$_sk_job/leader" || exit

set --
for job in "$_sk_kept"/jobs/*; do
  { read -r leader <"$job/leader" && ! is_alive "$leader"; } 2>/dev/null && set -- "$@" "$job"
done
while [ $# -gt 32 ]; do
  rm -rf "$1"
  shift
done
