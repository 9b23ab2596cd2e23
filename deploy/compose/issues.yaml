# The bridge of the postgres profile. It shares NATS with the other, so it has a stream of its own.
console: true
nats:
  url: nats://nats:4222
stream:
  name: ISSUES
postgres:
  url: postgres://postgres@postgres/postgres
auth:
  anonymous: true
topics:
  - name: issues
    reach: published
    state: true
    table: {name: public.issues, columns: [id, title, status]}
