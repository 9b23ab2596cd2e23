# The bridge of docker-compose.yml. The key is public: replace it before anyone else
# can reach the bridge.
api_key: trial-key-change-me
console: true
nats:
  url: nats://nats:4222
auth:
  anonymous: true
topics:
  - name: orders
    description: Order changes, one subject per shop.
    reach: published
    state: true
