# The bridge of docker-compose.yml. Anyone who reaches it may read its topic.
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
