# shellcheck shell=sh disable=SC2154,SC2030,SC2031
# The life of a sandbox whose files are on its own disk while it runs, and in an archive between sandboxes.
# Given: _sk_run, _sk_kept, _sk_unfilled, link-folders.sh, and _sk_store if there is a volume.
# That is a bucket: no file can be renamed, and one that was cut short looks whole. So N.tar counts only beside N.done.

# Sets _sk_last to the number of the newest archive, or 0.
_sk_look() {
  grep -q " $_sk_store " /proc/self/mountinfo || ! echo 'its volume is not mounted' || return
  _sk_names=$(ls "$_sk_store") || return
  _sk_last=0
  for _sk_name in $_sk_names; do
    case $_sk_name in *.done) [ "${_sk_name%.done}" -gt "$_sk_last" ] && _sk_last=${_sk_name%.done} ;; esac
  done
  return 0
}

# The image has the file _sk_unfilled. While that is there, the folders are not the key's, and are never saved.
_sk_fill() (
  PATH=/usr/bin:/bin:$PATH
  [ "$_sk_store" ] && [ -e "$_sk_unfilled" ] || exit 0
  command -v tar >/dev/null || ! echo 'its image has no tar' || exit
  _sk_look || exit
  if [ "$_sk_last" != 0 ]; then
    rm -rf /workspace/* /workspace/.[!.]* /workspace/..?* /root/* /root/.[!.]* /root/..?* || exit
    tar -xpf "$_sk_store/$_sk_last.tar" --numeric-owner -C / || exit
  fi
  _sk_link_workdir && rm "$_sk_unfilled"
)

# Only for a sandbox that has been filled, and in which nothing runs.
_sk_gather_workdir() {
  _sk_place_workdir && _sk_is_unlinked "$_SANDKEEPER_WORKDIR" || return 0
  if _sk_is_pinned "$_SANDKEEPER_WORKDIR"; then
    _sk_gather "$_sk_folder" "$_SANDKEEPER_WORKDIR"
  else
    mkdir -p "${_sk_folder%/*}" && rm -rf "$_sk_folder" && mv "$_SANDKEEPER_WORKDIR" "$_sk_folder" || return
    ln -s "$_sk_folder" "$_SANDKEEPER_WORKDIR"
  fi
}

_sk_save() {
  [ "$_sk_store" ] && [ ! -e "$_sk_unfilled" ] || return 0
  _sk_look && mkdir -p /workspace /root "$_sk_workdirs" && _sk_gather_workdir || return
  _sk_next=$_sk_store/$((_sk_last + 1))
  tar -cf "$_sk_next.tar" -C / workspace/. root/. "${_sk_workdirs#/}/." && tar -tf "$_sk_next.tar" >/dev/null || return
  echo saved >"$_sk_run/done" && cp "$_sk_run/done" "$_sk_next.done" || return
  for _sk_name in $_sk_names; do
    [ "$_sk_store/$_sk_name" = "$_sk_next.tar" ] || rm -f "$_sk_store/$_sk_name"
  done
  return 0
}

# Does what the end of a container would, and then saves. It runs once for each start, whoever asks.
_sk_finish() (
  PATH=/usr/bin:/bin:$PATH
  unset TAR_OPTIONS
  mkdir -p "$_sk_run/begun" && mkdir "$_sk_run/ending" || exit
  rm -f "$_sk_run/environment"
  [ -s "$_sk_run/since" ] && _sk_find_agent '*' "$_sk_kept" && "$_sk_agent" vacate "$(cat "$_sk_run/since")"
  if _sk_save >"$_sk_run/log" 2>&1; then echo saved; else echo "unsaved $(tail -n 3 "$_sk_run/log")"; fi >"$_sk_run/outcome"
)

# Starts the main process, once for each start. Given: the functions _sk_prepare and _sk_keep.
_sk_begin() {
  (PATH=/usr/bin:/bin:$PATH && mkdir -p "$_sk_run" && mkdir "$_sk_run/begun") 2>/dev/null || return 0
  read -r _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _sk_line _ <"/proc/$$/stat"
  echo "$_sk_line" >"$_sk_run/since"
  (
    trap '' HUP TERM
    if (unset TAR_OPTIONS && _sk_fill) >"$_sk_run/log" 2>&1; then
      _sk_prepare
      (umask 77 && export -p >"$_sk_run/environment")
      _sk_keep &
      echo $! >"$_sk_run/keeper"
      wait
      _sk_finish
    else
      echo "failed $(tail -n 3 "$_sk_run/log")" >"$_sk_run/outcome"
    fi
  ) </dev/null >/dev/null 2>&1 &
}

_sk_end() { _sk_finish </dev/null >/dev/null 2>&1 & }

_sk_tell() {
  if [ -s "$_sk_run/outcome" ]; then
    PATH=/usr/bin:/bin:$PATH cat "$_sk_run/outcome"
  elif [ -d "$_sk_run/ending" ]; then
    echo saving
  elif [ ! -d "$_sk_run/begun" ]; then
    echo new
  elif [ ! -s "$_sk_run/keeper" ]; then
    echo filling
  elif read -r _sk_line <"$_sk_run/keeper" && [ -d "/proc/$_sk_line" ]; then
    echo running
  else
    _sk_end
    echo saving
  fi
}
