# shellcheck shell=sh disable=SC2154
# file-write PATH BYTES: replaces the file with stdin in one step, through a link, keeping its mode and owner.
_sk_resolve "$1"
file=$_sk_path
fail() { echo "$1" >&2 && exit 1; }
[ -L "$file" ] && { file=$(readlink -f "$file") || fail 'it is a link that leads nowhere'; }
[ -d "$file" ] || [ -z "${file##*/}" ] && fail 'it is a directory'
[ -e "$file" ] && [ ! -f "$file" ] && fail 'it is not a regular file'
[ -e "$file" ] && [ ! -w "$file" ] && fail 'it is read-only'
[ -d "${file%/*}/" ] || mkdir -p "${file%/*}" || exit
draft=${file%/*}/.sandkeeper-${_SANDKEEPER_COMMAND}tmp
trap '[ ! -e "$draft" ] || rm -f "$draft"' EXIT
trap 'exit 1' TERM
true >"$draft" || exit
if [ -e "$file" ]; then
  chown "$(stat -c %u:%g "$file")" "$draft" 2>/dev/null
  chmod "$(stat -c %a "$file")" "$draft"
fi
cat >>"$draft" || exit
[ "$(wc -c <"$draft")" -eq "$2" ] || fail 'the data did not arrive whole'
mv -f "$draft" "$file"
