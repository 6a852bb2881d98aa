# shellcheck shell=sh
# Tells git that every repository is safe: in one sandbox all is one trust domain, but a mount's owner is seldom its user.
# Only the system's file reaches a git before 2.38, and the other half of a local clone. One that is mounted is left alone.
_sk_trust_repositories() {
  [ -w /etc ] && [ ! -L /etc/gitconfig ] || return
  while read -r _ _ _ _ _sk_line _; do
    case $_sk_line in /etc | /etc/gitconfig) return ;; esac
  done </proc/self/mountinfo
  if [ -f /etc/gitconfig ]; then
    while read -r _sk_line; do [ "$_sk_line" != 'directory = *' ] || return; done </etc/gitconfig
  fi
  printf '\n[safe]\n\tdirectory = *\n' >>/etc/gitconfig
}
