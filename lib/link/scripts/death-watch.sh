# shellcheck shell=sh
# death-watch REMOVER...: runs on the host. Each line of stdin replaces the list of names; at its end they are removed.
exec >/dev/null 2>&1
PATH=$PATH:/usr/bin:/bin
names=''
while read -r line; do names=$line; done
# A create may still be on its way. The remover prints a line only for a container that it has removed.
tries=15
while [ "$names" ] && [ "$tries" -gt 0 ]; do
  left=''
  for name in $names; do [ "$("$@" "$name")" ] || left="$left $name"; done
  names=$left tries=$((tries - 1))
  [ -z "$names" ] || sleep 1
done
