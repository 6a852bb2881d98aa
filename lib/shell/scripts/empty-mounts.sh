# shellcheck shell=sh
# empty-mounts FOLDER...: prints the position of each folder that is readable and empty.
position=0
for folder; do
  empty=1
  for entry in "$folder"/* "$folder"/.[!.]* "$folder"/..?*; do
    [ -e "$entry" ] || [ -L "$entry" ] && empty='' && break
  done
  [ "$empty" ] && [ -r "$folder" ] && [ -x "$folder" ] && echo "$position"
  position=$((position + 1))
done
true
