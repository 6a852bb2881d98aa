# shellcheck shell=sh disable=SC2034
# Where the agent may be. A backend without containers sets the variables.
_sk_door=${_SANDKEEPER_DOOR:-/dev/.sandkeeper-host}
_sk_run=${_SANDKEEPER_RUN:-/dev/.sandkeeper}
_sk_kept=${_SANDKEEPER_KEPT:-/var/lib/sandkeeper}

# _sk_find_agent BUILD FOLDER...: sets _sk_agent. Only running it shows that its mount and its architecture allow that.
_sk_find_agent() {
  _sk_pattern=$1
  shift
  for _sk_folder; do
    for _sk_agent in "$_sk_folder"/sandkeeper.$_sk_pattern; do
      [ -f "$_sk_agent" ] && "$_sk_agent" check 2>/dev/null && return
    done
  done
  return 1
}
