# shellcheck shell=sh disable=SC2034
# Our folders. A backend without containers sets the variables; a user who can't write the disk falls back to tmpfs.
_sk_run=${_SANDKEEPER_RUN:-/dev/.sandkeeper}
_sk_kept=${_SANDKEEPER_KEPT:-/var/lib/sandkeeper}
_sk_tools=$PATH:/usr/bin:/bin:/usr/sbin:/sbin
