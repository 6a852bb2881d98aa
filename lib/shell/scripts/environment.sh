# shellcheck shell=sh disable=SC2154
# What an exec of the engine lacks before it can start a user's shell. Needs places.sh.

_sk_complete_environment() {
  unset _SANDKEEPER_KEEPER
  # Values that could not pass through the engine's client under their own names.
  for _sk_name in ${_SANDKEEPER_ALIASES-}; do
    eval "export $_sk_name=\"\$_SANDKEEPER_ALIAS_$_sk_name\"; unset _SANDKEEPER_ALIAS_$_sk_name"
  done
  # The engine chooses the hostname, so the host could not exempt it from the proxy. A chosen one, such as `dev`, would
  # exempt every name under it.
  if [ "${_SANDKEEPER_EGRESS-}" ] && read -r _sk_name </proc/sys/kernel/hostname && [ ${#_sk_name} = 12 ]; then
    case $_sk_name in *[!0-9a-f]*) ;; *) export NO_PROXY="${NO_PROXY-},$_sk_name" no_proxy="${no_proxy-},$_sk_name" ;; esac
  fi
  unset _SANDKEEPER_EGRESS
  [ "${HOME:-/}" != / ] || export HOME=/root
  # For where trust-repositories.sh can't write. This is what `git -c` sets, so GIT_CONFIG_COUNT stays the user's.
  [ "${_SANDKEEPER_HOST-}" ] || export GIT_CONFIG_PARAMETERS="${GIT_CONFIG_PARAMETERS:+$GIT_CONFIG_PARAMETERS }'safe.directory=*'"
  _SANDKEEPER_SHELL=$(PATH=$_sk_tools command -v bash) || _SANDKEEPER_SHELL=/bin/sh
  export _SANDKEEPER_SHELL
}
