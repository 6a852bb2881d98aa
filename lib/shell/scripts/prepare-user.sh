# shellcheck shell=sh disable=SC2154
# prepare-user FOLDER...: run as root, opens our folder and the managed ones to the sandbox's own user. Needs places.sh.
PATH=$_sk_tools
mkdir -p "$_sk_kept" && chmod a+rwx "$@" "$_sk_kept"
