# shellcheck shell=sh disable=SC2154
# local-main FOLDER MARK [remove]: does for a local sandbox what an engine does for a container. Needs processes.sh.
PATH=/usr/bin:/bin:$PATH
trap '' HUP INT TERM
exec >/dev/null 2>&1
inspect $$
born=$started
# The keeper reads the mark. It is not exported, so this shell is not among what it ends.
# shellcheck disable=SC2034
_SANDKEEPER_HOST=$2
(eval "$_SANDKEEPER_KEEPER")
_sk_grace=0 end_family "_SANDKEEPER_HOST=$2" "$born"
[ "$3" ] && chmod -R u+rwX "$1" && rm -rf "$1"
