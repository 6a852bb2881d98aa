# shellcheck shell=sh disable=SC2154,SC2034,SC2164,SC3013,SC3044,SC1090,SC1091
# Readies a shell for one command, and has it show its state before and after. Nothing here forks.
# The saved state and the command may redefine anything, hence `command` before builtins.
#
# Descriptors: 3 reports to the agent; 6 brings the request; 7, 8 and 9 are the command's input, output and errors.
# script.go sets the variables: some before this, the rest in the request.
_sk_is_bash=${BASH_VERSION:+1}

_sk_load() {
  for _sk_file; do command test -f "$_sk_file" && command . "$_sk_file"; done
}

_sk_dump() {
  case $_sk_is_bash in
    ?*) declare -p && command alias -p && command printf '\000' && declare -F && command printf '\036\n' && declare -f ;;
    *) set && export -p && command printf '\000' ;;
  esac && command printf '\000'
} >>"$_sk_dumps"

_sk_finish() {
  set +aeuvx
  unset -f command
  _sk_status=$1 _sk_file=$_sk_report _sk_report=''
  case $_sk_file in '') return ;; esac
  # PWD is only a variable, and may have been set to anything.
  command test "$PWD" -ef . || command cd . >/dev/null
  command printf '%s\000' "$PWD" >|"$_sk_file"
  unset _sk_command
  case $_sk_dumps in ?*) trap '' XFSZ && _sk_dump ;; esac
}

# shellcheck disable=SC2317
case $_sk_editor in ?*) command -v editor && editor() { /bin/sh "$_sk_editor" run editor "$@"; } ;; esac
# Functions that were written under extglob don't parse without it.
case $_sk_is_bash in ?*) shopt -s extglob ;; esac
case $_sk_kept in ?*) _sk_load "$_sk_kept"/login/* ;; esac

# Most clients take one file of authorities in place of the system's, so the agent joins all of these with the proxy's.
case $_sk_trust in ?*)
  command printf '%s\n' "${SSL_CERT_FILE-}" "${CURL_CA_BUNDLE-}" "${REQUESTS_CA_BUNDLE-}" "${GIT_SSL_CAINFO-}" \
    "${NODE_EXTRA_CA_CERTS-}" "${PIP_CERT-}" "${AWS_CA_BUNDLE-}" >&3
  _sk_file=$_sk_trust/bundle.pem
  export SSL_CERT_FILE="$_sk_file" CURL_CA_BUNDLE="$_sk_file" REQUESTS_CA_BUNDLE="$_sk_file" GIT_SSL_CAINFO="$_sk_file" \
    PIP_CERT="$_sk_file" AWS_CA_BUNDLE="$_sk_file" CARGO_HTTP_CAINFO="$_sk_file" APT_CONFIG="${APT_CONFIG:-$_sk_trust/apt.conf}"
  # Node adds this file to its own roots, and reads it at every start.
  case ${NODE_EXTRA_CA_CERTS-} in '') _sk_file=$_sk_trust/ca.pem ;; esac
  export NODE_EXTRA_CA_CERTS="$_sk_file"
  ;;
esac

case $_sk_state in ?*) _sk_load "$_sk_state"/* ;; esac
_sk_old=${OLDPWD-}
export OLDPWD="$_sk_old"
case $_sk_dumps in ?*) _sk_dump ;; esac
command printf '\000' >&3

# A shell that was started ahead waits here.
_sk_directory=''
command . /proc/self/fd/6
case $_sk_directory in '') exit ;; esac
command cd "$_sk_directory" || command cd /
# If it fails, the command's result is the shell's own complaint.
# shellcheck disable=SC2016
case $_sk_cwd in ?*) command cd "$_sk_cwd" || _sk_command='command cd "$_sk_cwd"' ;; esac
OLDPWD=$_sk_old

# Saved variables become read-only this late so that they can't block a call's own.
for _sk_name in $_sk_readonly; do
  case " $_sk_private " in *" $_sk_name "*) ;; *) command readonly "$_sk_name" ;; esac
done
command eval "$_sk_exports"
unset _sk_exports
case $_sk_is_bash in ?*) command shopt -u extglob && command shopt -s expand_aliases ;; esac
case $_sk_report in ?*) trap '{ _sk_finish $?; } 2>/dev/null' EXIT ;; esac
case $_sk_has_input in ?*) exec <&7 ;; esac
case $_sk_merges in ?*) exec 9>&8 ;; esac
command printf '%s\000' "$PWD" >&3
exec >&8 2>&9 3>&- 5<&- 6<&- 7<&- 8>&- 9>&-
