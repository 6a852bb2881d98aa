# shellcheck shell=sh disable=SC2154,SC2030,SC2031
# For a hosted sandbox, in which we can mount nothing. Given: _sk_unkept, the pattern of the folders that are not kept.

# _sk_link FOLDER TARGET: makes TARGET lead to FOLDER, which starts as what the image has at TARGET.
_sk_link() (
  PATH=/usr/bin:/bin:$PATH
  if [ ! -d "$1" ]; then
    rm -rf "$1.new" && mkdir -p "$2" "$1.new" || exit
    # A volume may take no owners or times.
    cp -RPp "$2/." "$1.new" || cp -RPf "$2/." "$1.new" || exit
    mv "$1.new" "$1" || exit
  fi
  rm -rf "$2" && ln -s "$1" "$2"
)

# The image's WORKDIR is kept as a part of the home. Sets _sk_folder to where, and fails if it is not kept.
_sk_place_workdir() {
  _sk_folder=/root/.sandkeeper-workdirs$_SANDKEEPER_WORKDIR
  printf '%s\n' "${_SANDKEEPER_WORKDIR:-/}" | grep -Ev "$_sk_unkept" >/dev/null
}

_sk_link_workdir() (
  PATH=/usr/bin:/bin:$PATH
  _sk_place_workdir || exit 0
  _sk_link "$_sk_folder" "$_SANDKEEPER_WORKDIR"
)

# Unlike a mount, the link can be deleted and a folder made in its place, as by `rm -rf /app && git clone URL /app`.
# That folder is then the one to keep. Only for a sandbox that has had the link, and in which nothing runs.
_sk_gather_workdir() (
  _sk_place_workdir && [ "$(cd "$_SANDKEEPER_WORKDIR" 2>/dev/null && pwd -P)" = "$_SANDKEEPER_WORKDIR" ] || exit 0
  mkdir -p "${_sk_folder%/*}" && rm -rf "$_sk_folder" && mv "$_SANDKEEPER_WORKDIR" "$_sk_folder" || exit
  ln -s "$_sk_folder" "$_SANDKEEPER_WORKDIR"
)
