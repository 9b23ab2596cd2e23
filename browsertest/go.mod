// Not a Go module in earnest. This file keeps `go test ./...` and `go install` out of
// node_modules, where some packages ship Go source.
module browsertest

go 1.26
