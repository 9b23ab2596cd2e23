package postgres

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
)

// connectError says in one line why no connection was made. The driver gives a line for each
// attempt, and by default makes two for each address: with TLS, and then without.
type connectError struct{ *pgconn.ConnectError }

// explainConnect rewords a failure to connect, and returns any other error as it is.
func explainConnect(err error) error {
	if failed, ok := errors.AsType[*pgconn.ConnectError](err); ok {
		return connectError{failed}
	}
	return err
}

func (e connectError) Unwrap() error { return e.ConnectError }

func (e connectError) Error() string {
	attempts := strings.Split(e.ConnectError.Unwrap().Error(), "\n")
	var causes []string
	for i, attempt := range attempts {
		// A server's lack of TLS is not the cause if it was then tried without.
		address, lacksTLS := strings.CutSuffix(attempt, "tls error: server refused TLS connection")
		retried := lacksTLS && i+1 < len(attempts) && strings.HasPrefix(attempts[i+1], address)
		if !retried && !slices.Contains(causes, attempt) {
			causes = append(causes, attempt)
		}
	}
	return fmt.Sprintf("cannot connect as %s: %s; check postgres.url and the server", quote(e.Config.User), strings.Join(causes, "; "))
}
