# shellcheck shell=sh disable=SC2154,SC2034
# Runs a file script, which is the function `main`, on an exec of its own. Given: mark.
# An exec stream has no exit code and may be cut anywhere, so the output ends with the mark and the status.
report() { printf '\036%s%03d' "$mark" "$1"; }

# It stays until the host hangs up: engines drop what a slow reader has not taken of a process that has ended.
# They also let a process go on whose reader has left, so this shell watches stdin.
sending() {
  exec 3<&0
  (
    trap 'kill $!; exit' TERM
    main "$@" &
    wait $!
    set -- $?
    trap - TERM
    report "$1"
    read -r _ <&3
  ) &
  read -r _
  kill $! 2>/dev/null
  wait
}

receiving() {
  (main "$@")
  report $?
  cat >/dev/null
}
