// Package e2e holds the tests that use jetbridge as its users do: the real binary,
// a real nats-server and real sockets. JETBRIDGE_TESTS=long adds the slow ones.
package e2e
