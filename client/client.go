// Package client is jetbridge's client for Go programs. [Connect] returns one that
// subscribes, reads state and history, and publishes.
//
// [Script] returns the browser client, for a program that serves it itself.
package client

import _ "embed"

//go:generate go run ./bundle

//go:embed jetbridge.js
var script string

// Script returns the client's JavaScript module, which the sidecar serves at /client.js.
func Script() []byte { return []byte(script) }
