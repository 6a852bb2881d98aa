# shellcheck shell=sh disable=SC2154
# state-write FOLDER [NAME TEXT]...: a file for each variable or function, so parallel commands don't undo each other.
folder=$_sk_kept/$1 staging=$_sk_kept/$1/.$$
shift
mkdir -p "$staging" || exit
trap 'rm -rf "$staging"' EXIT
while [ $# -gt 0 ]; do
  printf '%s\n' "$2" >"$staging/$1" || exit
  shift 2
done
mv -f "$staging"/* "$folder/"
