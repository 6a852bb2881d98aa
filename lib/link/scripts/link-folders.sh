# shellcheck shell=sh disable=SC2154,SC2030,SC2031
# For a hosted sandbox, in which we can mount nothing.
# Given: _sk_workdirs, where a WORKDIR is kept, and _sk_unkept, the pattern of those that are not.

# A folder that is or holds a mount, such as an image's VOLUME, can't give way to a link.
_sk_is_pinned() {
  while read -r _ _ _ _ _sk_line _; do
    case $_sk_line in *\\*) _sk_line=$(printf %b "$_sk_line") ;; esac
    case $_sk_line/ in "$1"/*) return 0 ;; esac
  done </proc/self/mountinfo
  return 1
}

# A volume may take no owners or times.
_sk_copy() { cp -a "$1/." "$2" || cp -RPf "$1/." "$2"; }

# _sk_gather FOLDER TARGET: makes FOLDER a copy of TARGET. If it is cut short, FOLDER or FOLDER.whole is whole.
_sk_gather() {
  _sk_settle "$1" && rm -rf "$1.new" && mkdir -p "$2" "$1.new" || return
  _sk_copy "$2" "$1.new" && mv "$1.new" "$1.whole" && _sk_settle "$1"
}

_sk_settle() { [ ! -d "$1.whole" ] || { rm -rf "$1" && mv "$1.whole" "$1"; }; }

# _sk_link FOLDER TARGET: makes TARGET lead to FOLDER, which starts as what the image has at TARGET.
# A pinned TARGET gets a copy of FOLDER instead.
_sk_link() (
  PATH=/usr/bin:/bin:$PATH
  _sk_settle "$1" || exit
  if _sk_is_pinned "$2"; then
    [ -d "$1" ] || exit 0
    # The mounts themselves stay.
    rm -rf "${2:?}"/* "$2"/.[!.]* "$2"/..?* 2>/dev/null
    _sk_copy "$1" "$2"
  else
    [ -d "$1" ] || _sk_gather "$1" "$2" || exit
    rm -rf "$2" && ln -s "$1" "$2"
  fi
)

# Unlike a mount, a link can be deleted and a folder made in its place, as by `rm -rf /app && git clone URL /app`.
# That folder is then the one to keep, like a pinned one. Before the link is made, it is only the image's.
_sk_is_unlinked() { [ "$(cd "$1" 2>/dev/null && pwd -P)" = "$1" ]; }

# Sets _sk_folder to where the image's WORKDIR is kept, and fails if it is not kept.
_sk_place_workdir() {
  _sk_folder=$_sk_workdirs$_SANDKEEPER_WORKDIR
  printf '%s\n' "${_SANDKEEPER_WORKDIR:-/}" | grep -Ev "$_sk_unkept" >/dev/null
}

_sk_link_workdir() (
  PATH=/usr/bin:/bin:$PATH
  _sk_place_workdir || exit 0
  _sk_link "$_sk_folder" "$_SANDKEEPER_WORKDIR"
)
