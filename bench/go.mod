module github.com/jetbridge/jetbridge/bench

go 1.26.5

require (
	github.com/gorilla/websocket v1.5.3
	github.com/nats-io/nats.go v1.56.0
	golang.org/x/sys v0.50.0
)

require (
	github.com/klauspost/compress v1.20.4 // indirect
	github.com/nats-io/nkeys v0.4.17 // indirect
	github.com/nats-io/nuid v1.0.1 // indirect
	golang.org/x/crypto v0.59.0 // indirect
)
