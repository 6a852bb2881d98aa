# shellcheck shell=sh disable=SC2154,SC2030,SC2031
# The end of a sandbox whose kept folders are links into a volume, and which ends with its main process.
# Given: _sk_run, _sk_kept, link-folders.sh, and `_sk_each_folder ACTION`, which runs ACTION FOLDER TARGET until one fails.

_sk_each() { { ! _sk_place_workdir || "$1" "$_sk_folder" "$_SANDKEEPER_WORKDIR"; } && _sk_each_folder "$1"; }
_sk_is_safe() { ! _sk_is_unlinked "$2"; }
_sk_make_safe() { _sk_is_safe "$@" || _sk_gather "$@"; }

# Runs the function _sk_keep once the links are made, and then saves what has taken their place.
_sk_keep_and_save() {
  read -r _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _sk_born _ <"/proc/$$/stat"
  trap '' HUP INT QUIT TERM
  _sk_keep &
  echo $! >"$_sk_run/keeper"
  wait
  PATH=/usr/bin:/bin:$PATH
  echo saving >"$_sk_run/ending"
  until _sk_each _sk_is_safe; do
    _sk_find_agent '*' "$_sk_kept" && "$_sk_agent" vacate "$_sk_born"
    _sk_each _sk_make_safe >"$_sk_run/log" 2>&1 && break
    # The only copy would end with this process, so it waits to be asked again.
    echo "unsaved $(tail -n 3 "$_sk_run/log")" >"$_sk_run/outcome"
    while [ -s "$_sk_run/outcome" ]; do sleep 1; done
  done
}

# For a host that wants the sandbox gone. Unless it says `safe`, the main process does the ending.
_sk_end() {
  if [ -s "$_sk_run/outcome" ]; then
    cat "$_sk_run/outcome"
  elif [ -s "$_sk_run/ending" ]; then
    echo saving
  elif [ ! -s "$_sk_run/keeper" ] || _sk_each _sk_is_safe; then
    echo safe
  else
    echo saving
    read -r _sk_line <"$_sk_run/keeper" && kill -9 "$_sk_line" 2>/dev/null
  fi
}
