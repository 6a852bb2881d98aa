# shellcheck shell=sh
# local-kill MARK SINCE TOKEN: ends a local sandbox's processes, and no others. Needs processes.sh.
_sk_grace=0 end_family "_SANDKEEPER_HOST=$1" "$2" "$3"
