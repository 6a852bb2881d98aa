# shellcheck shell=sh disable=SC2154
# local-main FOLDER MARK [remove]: does for a local sandbox what an engine does for a container. Needs processes.sh.
# The keeper gets the mark and this shell does not, so that it can end everything that has it.
PATH=/usr/bin:/bin:$PATH
trap '' HUP INT TERM
exec >/dev/null 2>&1
inspect $$
born=$started
# shellcheck disable=SC2016
_SANDKEEPER_HOST=$2 /bin/sh -c 'eval "$_SANDKEEPER_KEEPER"'
_sk_grace=0 end_family "_SANDKEEPER_HOST=$2" "$born"
[ "$3" ] && chmod -R u+rwX "$1" && rm -rf "$1"
