# shellcheck shell=sh
# local-main AGENT FOLDER MARK [remove]: does for a local sandbox what an engine does for a container.
trap '' HUP INT TERM
exec >/dev/null 2>&1
# This shell goes without the mark, and so is not among what it ends.
(
  export _SANDKEEPER_HOST="$3"
  eval "$_SANDKEEPER_KEEPER"
)
"$1" end "$3"
PATH=/usr/bin:/bin:$PATH
[ "$4" ] && chmod -R u+rwX "$2" && rm -rf "$2"
