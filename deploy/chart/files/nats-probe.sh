# Takes a path of the monitoring port, which listens on loopback alone, and the names of the cluster's servers.
answers() { wget -q -Y off -O /dev/null "http://127.0.0.1:8222$1"; }
answers "$1" && exit
shift

# While TLS is being switched on or off, the first server to change cannot join the others. The rollout must go on.
[ $# -gt 0 ] && answers /varz || exit
[ -e /etc/podtender-tls/tls.crt ] && own=tls || own=plain
for peer; do
  # On a route without TLS, the server speaks first.
  greeting=$(nc -w 1 "$peer" 6222 </dev/null 2>/dev/null) || continue
  case $own:$greeting in tls:INFO* | plain:) exit 0 ;; esac
done
exit 1
