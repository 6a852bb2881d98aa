# shellcheck shell=sh disable=SC2154,SC2034
# Finds, once for each channel, where the kernel tells of the sandbox's own limits.

# _sk_locate_cgroup MOUNT PATH: an engine mounts either the whole hierarchy or the container's part alone.
_sk_locate_cgroup() {
  _sk_cgroup=$1${2%/}
  [ -d "$_sk_cgroup" ] || _sk_cgroup=$1
  # The path is going to be quoted.
  case $_sk_cgroup in *\'*) return 1 ;; esac
}

# Version 1 hides other processes, so only the name tells: engines put the container's id in it.
_sk_is_named_for_container() {
  set -- "${1##*/}" '[0-9a-f][0-9a-f][0-9a-f][0-9a-f]'
  # shellcheck disable=SC2254
  [ ${#1} -ge 64 ] && case $1 in *$2$2$2$2*) ;; *) false ;; esac
}

# Version 2 lists an outsider as 0. A cgroup that was there before the container begins with one.
_sk_began_with_container() { read -r _sk_line <"$_sk_cgroup/cgroup.procs" && [ "$_sk_line" != 0 ]; }

# _sk_find_counters ROOT: sets _sk_pids_events and _sk_memory_events for hits.sh, from /proc/self/cgroup on stdin.
_sk_find_counters() {
  while IFS=: read -r _ _sk_name _sk_path; do
    case $_sk_name in
      pids)
        _sk_is_named_for_container "$_sk_path" && _sk_locate_cgroup "$1/pids" "$_sk_path" &&
          [ -r "$_sk_cgroup/pids.events" ] && _sk_pids_events=$_sk_cgroup/pids.events
        ;;
      memory)
        _sk_is_named_for_container "$_sk_path" && _sk_locate_cgroup "$1/memory" "$_sk_path" &&
          [ -r "$_sk_cgroup/memory.limit_in_bytes" ] && _sk_memory_events=$_sk_cgroup/memory.oom_control
        ;;
      '')
        { _sk_locate_cgroup "$1" "$_sk_path" && _sk_began_with_container; } || continue
        [ -r "$_sk_cgroup/pids.events" ] && _sk_pids_events=$_sk_cgroup/pids.events
        [ -r "$_sk_cgroup/memory.max" ] && _sk_memory_events=$_sk_cgroup/memory.events
        ;;
    esac
  done 2>/dev/null
}

# Sets `sized` to the user's folders that are a tmpfs of the sandbox's own, from /proc/self/mountinfo on stdin.
find_sized_folders() {
  while read -r _ _ _ root target details; do
    case $target in /tmp | /var/tmp | /workspace | /home | /root | "$HOME") ;; *) continue ;; esac
    # A folder of the host, which may be on a tmpfs too, has another root.
    case "$root $details" in '/ '*' - tmpfs '*) sized="$sized $target" ;; esac
  done
}

# free_space [FOLDER]: answers with a line for it and each of those: free blocks, block size, free and all inodes, path.
free_space() {
  # shellcheck disable=SC2086
  _sk_has_room 1 && answer=$(exec stat -f -c '%a %S %d %c %n' "$@" $sized)
}
