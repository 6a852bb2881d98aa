# shellcheck shell=sh disable=SC2154,SC3067
# _sk_receive_agent FOLDER...: asks the host for the agent, which comes on stdin behind a line with its size.
# Sets _sk_agent to a draft of it in the first folder that can run one.
_sk_receive_agent() {
  _sk_kind=other
  while read -r _sk_line; do
    case $_sk_line in vendor_id*Intel* | vendor_id*AMD* | vendor_id*Hygon* | flags*' lm '*) _sk_kind=x64 ;; 'CPU architecture'*8) _sk_kind=arm64 ;; esac
    [ "$_sk_kind" = other ] || break
  done </proc/cpuinfo
  set -C
  for _sk_folder; do
    _sk_agent=$_sk_folder/arriving.$$
    # Root must take no file that the sandbox's user has put there.
    { true >"$_sk_agent" && [ ! -L "$_sk_agent" ] && [ -O "$_sk_agent" ]; } 2>/dev/null || continue
    chmod 755 "$_sk_agent" || return
    "$_sk_agent" 2>/dev/null || continue
    printf '\000sandkeeper needs %s\n' "$_sk_kind"
    read -r _sk_line && cat >>"$_sk_agent" && "$_sk_agent" arrived "$_sk_line" && return
    true >|"$_sk_agent"
    return 1
  done
  echo "None of these folders can take the agent and run it: $*" >&2
  return 1
}
