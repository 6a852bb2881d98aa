# shellcheck shell=sh disable=SC3044,SC3045,SC2163
# Becomes an interactive shell, taking the state's functions along.
for _sk_name in ${BASH_VERSION:+$(compgen -A function)}; do
  case $_sk_name in _sk_*) ;; *) export -f "$_sk_name" ;; esac
done
exec "$_SANDKEEPER_SHELL" -i
