# shellcheck shell=sh
# Gives the host Docker's name as well, on a Podman that knows it only by its own.
while read -r _sk_address _sk_names; do
  [ "$_sk_names" = host.containers.internal ] && break
done </etc/hosts
[ "$_sk_address" ] && [ -w /etc/hosts ] && echo "$_sk_address host.docker.internal" >>/etc/hosts
