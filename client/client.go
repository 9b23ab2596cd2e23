// Package client holds jetbridge's browser client, for a Go program that serves it itself.
package client

import _ "embed"

//go:embed jetbridge.js
var script string

// Script returns the client's JavaScript module, which the sidecar serves at /client.js.
func Script() []byte { return []byte(script) }
