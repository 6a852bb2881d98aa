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

# The image's WORKDIR is kept as a part of the home.
_sk_link_workdir() (
  PATH=/usr/bin:/bin:$PATH
  printf '%s\n' "${_SANDKEEPER_WORKDIR:-/}" | grep -Ev "$_sk_unkept" >/dev/null || exit 0
  _sk_link "/root/.sandkeeper-workdirs$_SANDKEEPER_WORKDIR" "$_SANDKEEPER_WORKDIR"
)
