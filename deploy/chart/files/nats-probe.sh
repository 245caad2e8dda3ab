# Takes a path of the monitoring port, which listens on loopback alone, and the names of the cluster's servers.
answers() { wget -q -Y off -O /dev/null "http://127.0.0.1:8222$1"; }
answers "$1" && exit
shift

# While TLS is being switched on or off, the first server to change cannot join the others. The rollout must go on.
[ $# -gt 0 ] && answers /varz || exit
uses_tls() {
  case $(nc -w 1 "$1" 6222 </dev/null 2>/dev/null) in
    *'"tls_required":true'*) echo yes ;;
    INFO*) echo no ;;
  esac
}
own=$(uses_tls 127.0.0.1)
for peer; do
  case $own$(uses_tls "$peer") in yesno | noyes) exit 0 ;; esac
done
exit 1
