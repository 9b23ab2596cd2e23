# Changes one of three orders every second.
while :; do
  for status in placed paid shipped; do
    for order in 1 2 3; do
      value="{\"status\":\"$status\",\"at\":\"$(date -u +%T)\"}"
      jetbridge pub orders.demo "{\"type\":\"order\",\"key\":\"demo-$order\",\"value\":$value,\"headers\":{\"operation\":\"update\"}}" >/dev/null
      sleep 1
    done
  done
done
