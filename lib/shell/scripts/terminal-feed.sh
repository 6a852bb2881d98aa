# shellcheck shell=sh disable=SC2154
# terminal-feed ID REQUEST: offers terminal.sh its request, then waits for the end of stdin.
# That shell takes this command's mark, so it is killed with it if the host goes away.
fifo=$_sk_run/terminal.$1
trap 'rm -f "$fifo"' EXIT
trap 'exit 1' TERM
mkfifo -m 600 "$fifo" && echo "$_SANDKEEPER_COMMAND" && printf '%s\ngo\n' "$2" >"$fifo" || exit
read -r _
exit 0
