# shellcheck shell=sh disable=SC1090,SC1091,SC2016,SC2046,SC2154,SC2317,SC3028,SC3041,SC3044,SC3045,SC3047
# Reads the files that a person's shell would, and prints its state before them and after. It runs once in a container.
# Given: _sk_env, the value of ENV; and _sk_earlier, the code of an earlier reading.
# Files are read outside any function, in which their `declare` would make local variables.
exec 8>&1 >/dev/null 2>&1
[ -z "$_sk_env" ] || export ENV="$_sk_env"

# _sk_report STAGE: the stage, the variables and aliases, the functions, and the file that each function came from.
_sk_report() {
  set +aeuvx
  unset IFS
  command printf '%s\000' "$1"
  case ${BASH_VERSION-} in
    ?*)
      declare -p && command alias -p && command printf '\000'
      declare -F && command printf '\036\n' && declare -f && command printf '\000'
      (command shopt -s extdebug && declare -F $(command compgen -A function))
      ;;
    *) set && export -p && command printf '\000\000' ;;
  esac
  command printf '\000'
} >&8

# Debian's /etc/profile overwrites PATH, which would hide the toolchain that an image put there.
_sk_put_image_path_first() {
  case :$PATH: in *":$_sk_image_path:"*) return ;; esac
  _sk_rest=$PATH: PATH=$_sk_image_path
  while [ "$_sk_rest" ]; do
    case :$PATH: in *":${_sk_rest%%:*}:"*) ;; *) PATH=$PATH:${_sk_rest%%:*} ;; esac
    _sk_rest=${_sk_rest#*:}
  done
}

# One block, so that all of it is parsed before the files define any alias.
{
  case ${BASH_VERSION-} in ?*) shopt -s extglob ;; esac
  eval "$_sk_earlier"
  unset _sk_reader _sk_earlier
  _sk_image_path=$PATH _sk_stage=begun _sk_system_rc='' _sk_user_rc=''
  # A file that would become another shell goes on instead.
  case ${BASH_VERSION-} in
    ?*) shopt -u expand_aliases extglob && eval 'exec() { :; }' ;;
    *) alias exec=: ;;
  esac
  case $-:${BASH_VERSION-} in
    *i*:?*) _sk_system_rc=/etc/bash.bashrc _sk_user_rc=$HOME/.bashrc ;;
  esac
  _sk_report before
  # What was set up to an exit, or up to the timeout, still counts.
  trap '_sk_report "$_sk_stage"' EXIT
  trap exit TERM

  # On the local backend the system's files are the host's, and the environment is to be clean.
  if [ -z "${_SANDKEEPER_HOST-}" ]; then
    # Without PS1, /etc/profile leaves bash.bashrc alone, whose additions to PATH belong ahead of the image's.
    unset PS1
    [ -r /etc/profile ] && command . /etc/profile
    set +eu
    _sk_put_image_path_first
    case $- in *i*) PS1='$ ' ;; esac
    [ -r "$_sk_system_rc" ] && command . "$_sk_system_rc"
    set +eu
  fi

  # Most profiles read .bashrc themselves, and it must not be read twice.
  case $_sk_user_rc in ?*)
    set -T
    trap 'case ${BASH_SOURCE-} in */.bashrc) [[ $BASH_SOURCE -ef $_sk_user_rc ]] && _sk_user_rc= ;; esac' DEBUG
    ;;
  esac
  for _sk_file in ${BASH_VERSION:+.bash_profile .bash_login} .profile; do
    [ -r "$HOME/$_sk_file" ] && { command . "$HOME/$_sk_file"; break; }
  done
  set +eu
  _sk_stage=logged-in
  case $-:${BASH_VERSION-} in
    *:?*) trap - DEBUG && set +T ;;
    *i*:) command eval "_sk_user_rc=\"${ENV-}\"" ;;
  esac
  [ -r "$_sk_user_rc" ] && { _sk_report "$_sk_stage" && command . "$_sk_user_rc"; }
  trap - EXIT
  _sk_report "$_sk_stage"
}
