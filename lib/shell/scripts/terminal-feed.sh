# shellcheck shell=sh disable=SC2154
# terminal-feed ID REQUEST: offers terminal.sh its request, then waits for the end of stdin. Needs processes.sh.
# That shell takes this command's mark, so it is killed with it if the host goes away.
fifo=$_sk_run/terminal.$1
trap 'rm -f "$fifo" "$fifo.pid"' EXIT
trap 'exit 1' TERM
mkfifo -m 600 "$fifo" || exit
# Nothing here may wait for the shell, which may never come. The writer gets SIGPIPE once this script has ended.
# shellcheck disable=SC2094
exec 7<>"$fifo" 8>"$fifo"
printf '%s\ngo\n' "$2" >&8 7<&- &
echo "$_SANDKEEPER_COMMAND"
read -r _
# An engine keeps the shell running when its client is killed or detaches.
read -r pid <"$fifo.pid" && carries "$pid" "_SANDKEEPER_COMMAND=$_SANDKEEPER_COMMAND" && kill -s HUP "$pid"
exit 0
