# shellcheck shell=sh
# discard-download PATH: runs on the host, and deletes a download's draft once stdin ends, as it does if the host is killed.
trap '' HUP INT PIPE TERM
read -r _
rm -rf "$1" || { chmod -R u+rwX "$1" && rm -rf "$1"; }
