# shellcheck shell=sh disable=SC2154,SC2016,SC2086,SC2034
# Starts relay.pl, or else is the relay itself, out of busybox. relay/frames.ts describes the frames.
# Needs processes.sh. Given: perl_program, _SK_CONNECTION (relay-connection.sh), _SK_FRAME_BYTES and _SK_LISTENING.
#
# A shell can't hold any bytes, so each frame passes through a file, and a connection has one under way in each direction.
# Descriptor 5 takes lines for the host from all of our processes, and one sender puts them in order.
export PATH="$_sk_tools" LC_ALL=C
unset PERL5OPT PERL5LIB PERLIO PERL_UNICODE

refuse() { echo "$1 - 0" && exit; }
_sk_has_room 2 || refuse full
if perl -MErrno -MFcntl -MSocket -e 1 2>/dev/null </dev/null; then
  _SK_RELAY=$perl_program exec perl -e 'eval $ENV{_SK_RELAY}; die $@' sandkeeper-relay
fi

_sk_has_room 6 || refuse full
for nc in nc 'busybox nc' ''; do
  [ "$nc" ] || refuse lacks
  usage=$($nc --help 2>&1 </dev/null)
  case $usage in *BusyBox*'-e PROG'*) break ;; esac
done
for tool in cat grep mkdir mkfifo readlink rm setsid sleep wc; do command -v $tool >/dev/null || refuse lacks; done
dd iflag=fullblock count=1 </dev/null >/dev/null 2>&1 || refuse lacks
# busybox has two programs by that name.
case $usage in *'-s ADDR'*) address_flag=-s ;; *) address_flag='' ;; esac

# nc can't both half-close a socket and go on reading it. httpd half-closes its stdout after a request, and adds nothing
# to a CGI program that prints nothing.
can_half_close() {
  for httpd in httpd 'busybox httpd'; do
    case $($httpd --help 2>&1 </dev/null) in *BusyBox*Inetd*) ;; *) continue ;; esac
    mkdir cgi-bin && ln -s /bin/sh cgi-bin/sh && printf 'GET /cgi-bin/sh HTTP/1.0\n\n' >request || return
    # One that was built without CGI answers with an error page.
    [ -z "$($httpd -i -c /dev/null 2>&1 <request)" ] && export _SK_HALF_CLOSE="$httpd -i -c /dev/null"
    return
  done
  return 1
}

# end_relay TOKEN
end_relay() {
  [ -d "$_sk_run/relay.$1" ] || return
  _sk_grace=0 end_family "_SANDKEEPER_RELAY=$1." "${1#*:}"
  rm -rf "$_sk_run/relay.$1"
}

say() { echo "$1 $2 ${3:-0}" >&5; }

send() {
  trap 'is_alive "$own" && kill $$' EXIT
  while read -r verb id number; do
    case $verb in
      forget) rm -f "$id".* ;;
      data)
        [ -s "$id.out" ] || continue
        # Not cat: once the host has these bytes the file takes the next frame, which a cat that still ran would read on into.
        echo "data $id $number"
        dd if="$id.out" bs="$number" count=1 iflag=fullblock 2>/dev/null || break
        ;;
      *) echo "$verb $id $number" ;;
    esac
  done
}

# open ID PORT. A connection ends this shell, which spares a process.
open() {
  read -r pid _ </proc/self/stat
  inspect "$pid"
  case $1 in *_*) addresses=${1#*_} ;; *) addresses='127.0.0.1 ::1' ;; esac
  for address in $addresses; do
    $nc -w 30 $address "$2" -e setsid /bin/sh -c 'eval "$_SK_CONNECTION"' sandkeeper-relay opened "$1" "$token"
  done
  say refused "$1"
}

# listen ID PORT
listen() {
  $nc -ll -p "$2" $address_flag 127.0.0.1 -e setsid /bin/sh -c 'eval "$_SK_CONNECTION"' sandkeeper-relay accepted "$2" \
    2>"$1.error" &
  until socket=$(readlink "/proc/$!/fd/3") && socket=${socket#socket:?} && grep -q " 0A .* ${socket%?} " /proc/net/tcp; do
    if ! inspect $!; then
      if grep -q 'in use' "$1.error"; then say answer "$1" 0; else say answer "$1" 2; fi
      say forget "$1"
      return
    fi
    nap 0.01
  done
  say answer "$1" 1
  wait
  say quit -
}

# probe ID PORT
probe() {
  # shellcheck disable=SC2059
  grep -Eqs "$(printf "$_SK_LISTENING" "$2")" /proc/net/tcp /proc/net/tcp6
  say answer "$1" $(($? == 0))
}

# tell FIFO WORD. Opened for reading too, it never blocks.
tell() { [ ! -p "$1" ] || echo "$2" 1<>"$1"; }

obey() {
  while read -r verb id number; do
    case $verb in
      data)
        [ -p "$id.writer" ] && file=$id.in || file=/dev/null
        dd bs="$number" count=1 iflag=fullblock >"$file" || break
        tell "$id.writer" data
        ;;
      end) tell "$id.writer" end ;;
      more) tell "$id.reader" more ;;
      close)
        # One that is still connecting is closed again when it has opened.
        [ -s "$id.token" ] || continue
        read -r leader <"$id.token"
        is_alive "$leader" && kill -KILL "-${leader%:*}"
        say forget "$id"
        ;;
      open)
        # Forgets the shells that have ended.
        jobs
        if _sk_has_room 16; then open "$id" "$number" & else say full "$id"; fi
        ;;
      listen) listen "$id" "$number" & ;;
      probe) if _sk_has_room 2; then probe "$id" "$number"; else say answer "$id" 0; fi ;;
    esac
  done
}

# What a relay left that was killed with all of its shells.
for folder in "$_sk_run"/relay.*; do is_alive "${folder##*/relay.}" || end_relay "${folder##*/relay.}"; done

inspect $$
own=$token
export _SANDKEEPER_RELAY="$own."
mkdir -m 700 "$_sk_run/relay.$own" && cd "$_sk_run/relay.$own" && mkfifo lines || exit
trap 'end_relay "$own"' EXIT
# A connection is up to four processes. Those of one direction may take half of the sandbox's.
case ${_sk_most:-max} in max) most=0 ;; *) most=$((_sk_most / 8)) ;; esac
if can_half_close; then echo "ready nc $most"; else echo "ready nc-without-half-close $most"; fi
send <lines &
exec 5>lines >/dev/null 2>&1
# Either of the two shells tidies up if the other is killed.
(
  trap 'end_relay "$own"' EXIT
  trap exit PIPE
  obey
)
