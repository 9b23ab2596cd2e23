// Package postgres tests the way from a commit to a subscriber, with real processes of
// Postgres, NATS and jetbridge. Its tests skip on a machine that has no Postgres server.
package postgres
