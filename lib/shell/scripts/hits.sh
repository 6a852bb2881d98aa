# shellcheck shell=sh disable=SC2154,SC2034
# Sets _sk_hits to "FORKS,KILLS": how many forks the pid limit has refused, and how many processes the memory limit has
# killed. Each is empty if it can't be told. Given: what limits.sh finds. It runs in a command's shell, hence `command`.
_sk_count_hits() {
  _sk_hits=''
  case $_sk_pids_events in ?*) IFS=' ' command read -r _sk_line _sk_hits <"$_sk_pids_events" ;; esac
  _sk_hits=$_sk_hits,
  # The limit can come and go while the sandbox runs.
  case $_sk_memory_events in
    *.events) IFS='' command read -r _sk_line <"${_sk_memory_events%.*}.max" ;;
    ?*) IFS='' command read -r _sk_line <"${_sk_memory_events%.*}.limit_in_bytes" ;;
    *) _sk_line=max ;;
  esac
  # Without one, a kill is the machine's doing. Version 1 writes "none" as a number of 19 digits.
  case $_sk_line in max | ???????????????????) ;; *)
    while IFS='' command read -r _sk_line; do
      case $_sk_line in 'oom_kill '*) _sk_hits=$_sk_hits${_sk_line#* } ;; esac
    done <"$_sk_memory_events"
    ;;
  esac
}
