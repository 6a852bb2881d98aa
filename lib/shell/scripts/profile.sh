# shellcheck shell=sh disable=SC1090,SC1091
# Reads the login profile. It runs once in a container, and every shell starts from what it changed.
exec >/dev/null 2>&1
_sk_image_path=$PATH
# On the local backend that file is the host's, and the environment is to be clean.
[ -z "${_SANDKEEPER_HOST-}" ] && [ -r /etc/profile ] && command . /etc/profile

# Debian's /etc/profile overwrites PATH, which would hide the toolchain that an image put there.
case :$PATH: in *":$_sk_image_path:"*) ;; *)
  _sk_rest=$PATH: PATH=$_sk_image_path
  while [ "$_sk_rest" ]; do
    case :$PATH: in *":${_sk_rest%%:*}:"*) ;; *) PATH=$PATH:${_sk_rest%%:*} ;; esac
    _sk_rest=${_sk_rest#*:}
  done
  ;;
esac

for _sk_file in ${BASH_VERSION:+.bash_profile .bash_login} .profile; do
  [ -r "$HOME/$_sk_file" ] && { command . "$HOME/$_sk_file"; break; }
done
