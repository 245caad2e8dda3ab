# NATS reads its certificate at the start and on SIGHUP, which keeps its connections.
certificate=/etc/podtender-tls/tls.crt
if [ -e $certificate ]; then
  loaded=$(cat $certificate)
  while sleep 10; do
    present=$(cat $certificate)
    [ "$present" = "$loaded" ] || kill -HUP $$
    loaded=$present
  done &
fi
exec nats-server --config /etc/podtender/nats.conf
