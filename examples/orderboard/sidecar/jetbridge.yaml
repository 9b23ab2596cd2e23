# The app sets what differs from run to run in the environment: JETBRIDGE_LISTEN,
# JETBRIDGE_API_KEY and JETBRIDGE_AUTH_CALLBACK_URL.
base_path: /realtime
nats:
  embedded:
    listen: 127.0.0.1:0
topics:
  - name: orders
    description: The open orders, one subject per shop.
    reach: consented
    state: true
    types:
      order: order.json
  - name: online
    description: Who has a shop's board open.
    reach: consented
    presence: true
log:
  level: warn
