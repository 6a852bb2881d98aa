# shellcheck shell=sh disable=SC2034
# Finds and ends processes through /proc. Builtins do the work, so that it goes on at the pid limit.

# Sets parent, session and token for a live process. The token has its start time: a reused pid has another.
inspect() {
  read -r stat 2>/dev/null <"/proc/$1/stat" || return
  token=$1
  # shellcheck disable=SC2086
  set -- ${stat##*) }
  [ $# -ge 20 ] || return
  parent=$2 session=$4 started=${20} token=$token:${20}
  [ "$1" != Z ] || [ "${18}" -gt 1 ]
}

# is_alive TOKEN
is_alive() { inspect "${1%:*}" && [ "$token" = "$1" ]; }

# carries PID TEXT: the process was started with TEXT in its environment.
carries() {
  while IFS= read -r variables || [ "$variables" ]; do
    case $variables in *"$2"*) return 0 ;; esac
  done 2>/dev/null <"/proc/$1/environ" && return 1
}

# `command` keeps a failed fork from ending the shell.
nap() { command eval "sleep $1" 2>/dev/null; }

# Sets now, in hundredths of a second.
read_clock() {
  read -r now _ </proc/uptime
  now=${now%.*}${now#*.}
}

# Adds to `family` whatever carries `mark`, is a member's child, or is in a session that a member leads.
# Sets `living` to the members' pids, and `grew` if any is new. Nothing started before `since` can belong.
gather_family() {
  grew='' again=1
  while [ "$again" ]; do
    again='' living=''
    for pid in /proc/[0-9]*; do
      pid=${pid#/proc/}
      { inspect "$pid" && [ "$started" -ge "$since" ]; } || continue
      case $family in
        *" $token "*) ;;
        *" $parent:"* | *" $session:"*)
          is_related || continue
          family="$family$token " grew=1 again=1
          ;;
        *)
          case $strangers in *" $token "*) continue ;; esac
          carries "$pid" "$mark" || { strangers="$strangers$token " && continue; }
          family="$family$token " grew=1 again=1
          ;;
      esac
      living="$living $pid"
    done
    # A fork bomb never holds still; one more look is enough for this round.
    [ "$grew" = "${1-}" ] && break
    set -- 1
  done
}

# The pid of a dead member may be a stranger's by now. A session keeps its leader's pid from reuse.
is_related() {
  own_token=$token own_session=$session
  related=1
  inspect "$parent" && case $family in *" $token "*) related=0 ;; esac
  case $family in *" $own_session:"*)
    inspect "$own_session" || related=0
    case $family in *" $token "*) related=0 ;; esac
    ;;
  esac
  token=$own_token
  return "$related"
}

signal_family() {
  for pid in $living; do
    kill -s "$1" "$pid" 2>/dev/null || [ ! -d "/proc/$pid" ] || command eval "signal_as_owner $1 $pid" 2>/dev/null
  done
}

# Root has no CAP_KILL here, so it must become the user whose process it ends.
signal_as_owner() {
  while read -r field uid _; do [ "$field" = Uid: ] && break; done <"/proc/$2/status"
  setpriv --reuid="$uid" /bin/sh -c "kill -s $1 $2" && return
  while IFS=: read -r name _ number _; do
    [ "$number" = "$uid" ] && su -s /bin/sh -c "kill -s $1 $2" "$name" && return
  done </etc/passwd
} </dev/null >/dev/null

# end_family MARK SINCE [TOKEN...]: TERM, a second's grace (none with _sk_grace=0), then KILL. Fails if any survive.
end_family() {
  mark=$1 since=$2 strangers=' '
  shift 2
  family=' '
  # The pid of one that died long ago may be the session of strangers by now.
  # shellcheck disable=SC2048
  for seed in $*; do is_alive "$seed" && family="$family$seed "; done
  gather_family
  read_clock
  deadline=$((now + ${_sk_grace:-100}))
  [ "${_sk_grace-}" = 0 ] || { signal_family TERM; signal_family CONT; }
  while gather_family && [ "$living" ] && read_clock && [ "$now" -lt "$deadline" ]; do nap 0.01; done
  deadline=$((now + 400))
  while [ "$living" ] && read_clock && [ "$now" -lt "$deadline" ]; do
    # Frozen first, so that nothing forks between the look and the kill.
    signal_family STOP
    gather_family
    [ "$grew" ] && [ "$now" -lt $((deadline - 100)) ] && continue
    signal_family KILL
    gather_family
  done
  [ -z "$living" ] || return
  # The dead count towards the pid limit until init has reaped them.
  deadline=$((now + 50))
  for member in $family; do
    while [ -d "/proc/${member%:*}" ] && read_clock && [ "$now" -lt "$deadline" ]; do nap 0.01; done
  done
}
