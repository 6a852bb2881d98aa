# shellcheck shell=sh disable=SC3013,SC2015
# editor none FILE | git FILE | run PROGRAM ARGUMENT... | vim PID
# Stands in for an editor: one that would wait for keys is refused, and any other is run.
role=$1
shift

refuse() {
  echo 'sandkeeper: no editor can open, as nobody is at the keyboard. Write the file with a command.' >&2
  [ "$role" != git ] || echo 'Give git its message with -m or -F, or keep the one it has with GIT_EDITOR=true.' >&2
  exit 1
}

# needs_keys PROGRAM ARGUMENT...: vi and emacs also run scripts, given the options for it.
needs_keys() {
  program=$(readlink -f "$(command -v "$1")")
  case " $* " in *' -c '* | *' -'[sS]' '* | *' -'[eE]'s '* | *' --batch '* | *' --version '* | *' +'*[qx]*) return 1 ;; esac
  for name in "${1##*/}" "${program##*/}"; do
    case $name in vi | vim | vim.* | view | nvi | nvim | nano | pico | emacs* | micro | joe | mcedit | sensible-editor) return 0 ;; esac
  done
  return 1
}

case $role in
  none)
    [ -t 0 ] && exec vi "$@"
    refuse
    ;;
  git)
    # What git would have chosen without us.
    choice=$(unset GIT_EDITOR && git var GIT_EDITOR 2>/dev/null) || refuse
    # shellcheck disable=SC2086
    [ -t 0 ] || case $choice in *"$0"*) refuse ;; *) ! needs_keys $choice || refuse ;; esac
    exec /bin/sh -c "$choice \"\$@\"" "$choice" "$@"
    ;;
  run)
    [ /proc/$$/fd/0 -ef /dev/null ] && needs_keys "$@" && refuse
    exec "$@"
    ;;
  vim)
    # At the end of its input vim puts stderr in its place, and waits there for ever.
    input=/proc/$1/fd/0
    [ "$input" -ef /dev/null ] || { [ "$input" -ef "/proc/$1/fd/2" ] && [ ! -c "$input" ]; } || exit 0
    read -r name <"/proc/$1/comm" && [ "$name" != nvim ] || exit 0
    # It ignores signals until this script has ended.
    for _ in 1 2 3 4 5 6 7 8 9 10; do sleep 0.2 && kill -s TERM "$1" || break; done >/dev/null 2>&1 &
    refuse
    ;;
esac
