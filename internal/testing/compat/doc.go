// Package compat holds the tests of what must not change: the exported Go names, the
// direction of imports, and the data that a release has stored.
package compat
