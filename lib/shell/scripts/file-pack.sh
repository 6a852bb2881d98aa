# shellcheck shell=sh disable=SC2154
# file-pack PATH: prints a line that describes the path, and then a folder as an archive. For a file, file-read.sh follows.
facts=$(stat -Lc '%f %s %Y' "$_sk_path") || exit
if [ -d "$_sk_path" ]; then
  needs tar
  cd -P "$_sk_path" 2>/dev/null || fail 'Permission denied'
  echo "$facts"
  # For GNU's tar. busybox's would refuse them as flags.
  export TAR_OPTIONS='--format=gnu --blocking-factor=128'
  exec tar -cf - .
fi
echo "$facts"
