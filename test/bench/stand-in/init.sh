#!/bin/sh
# init.sh ROOT DOOR: the first process of a stand-in container, in new mount and pid namespaces.
set -eu
[ $$ = 1 ]
cd "$1"
mount -t proc proc proc
mount -t tmpfs tmpfs dev
mknod -m 666 dev/null c 1 3
mkdir -m 1777 dev/.sandkeeper
mkdir dev/.sandkeeper-host
mount --bind -o ro "$2" dev/.sandkeeper-host
ln -s /proc/self/fd dev/fd
echo ready
# This shell stays, to reap orphans.
# shellcheck disable=SC2016
exec chroot . /bin/sh -c '/bin/sh -c "$_SANDKEEPER_KEEPER" & wait $!' >/dev/null
