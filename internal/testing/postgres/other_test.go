//go:build !linux

package postgres

import "testing"

func TestPostgres(t *testing.T) { t.Skip("the Postgres tests start their servers only on Linux") }
