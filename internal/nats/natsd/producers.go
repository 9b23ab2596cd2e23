package natsd

import (
	"crypto/subtle"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"golang.org/x/time/rate"
)

const (
	// maxAccounts bounds the clients with no credential. nats-server never frees an account.
	maxAccounts = 4096
	// ackLifetime is how long the server remembers where an acknowledgement is to go.
	ackLifetime = 30 * time.Second
)

// gate authenticates clients. One with a token joins the account that holds the streams.
//
// One with no credential gets an empty account to itself, which imports the topics as
// services. Permissions alone could not isolate such a client: they cannot tell its inbox from
// another's, and they do not apply to the reply subject of a message, on which the stream
// would publish its acknowledgement.
type gate struct {
	tokens      []string
	subjects    []string // the topics', as in [Options]
	logger      *slog.Logger
	refusalLogs rate.Sometimes

	mu       sync.Mutex
	ns       *server.Server // nil until the topics are exported
	accounts []*producerAccount
}

type producerAccount struct {
	*server.Account
	// idleSince is when the account was first seen without its client.
	idleSince time.Time
}

// open exports the topics. It must be called before the server starts.
func (g *gate) open(ns *server.Server) error {
	streams := ns.GlobalAccount()
	for _, subject := range g.subjects {
		if err := errors.Join(streams.AddServiceExport(subject, nil), streams.SetServiceExportResponseThreshold(subject, ackLifetime)); err != nil {
			return fmt.Errorf("export %s: %w", subject, err)
		}
	}
	g.ns = ns
	return nil
}

// Check implements [server.Authentication].
func (g *gate) Check(c server.ClientAuthentication) bool {
	given := c.GetOpts()
	if given.Token != "" || given.Username != "" || given.Password != "" {
		if !slices.ContainsFunc(g.tokens, func(token string) bool {
			return subtle.ConstantTimeCompare([]byte(token), []byte(given.Token)) == 1
		}) {
			return false
		}
		c.RegisterUser(&server.User{Account: g.ns.GlobalAccount()})
		return true
	}

	g.mu.Lock()
	defer g.mu.Unlock()
	account, err := g.vacantAccount()
	if err != nil {
		g.refusalLogs.Do(func() { g.logger.Error("refused a NATS client with no credential", "error", err) })
		return false
	}
	// A subscription to a topic would hear nothing. Denying it tells the client so.
	denied := &server.SubjectPermission{Deny: g.subjects}
	c.RegisterUser(&server.User{Account: account, Permissions: &server.Permissions{Subscribe: denied}})
	return true
}

// vacantAccount returns an account that has no client, and that no acknowledgement for an
// earlier client can still reach.
func (g *gate) vacantAccount() (*server.Account, error) {
	for _, account := range g.accounts {
		if account.NumLocalConnections() > 0 {
			continue
		}
		if account.idleSince.IsZero() {
			account.idleSince = time.Now()
		}
		// The server looks for expired reply routes once in each ackLifetime, so a route can last for twice that.
		if g.ns.GlobalAccount().NumPendingAllResponses() == 0 || time.Since(account.idleSince) > 2*ackLifetime {
			account.idleSince = time.Time{}
			return account.Account, nil
		}
	}
	if len(g.accounts) == maxAccounts {
		return nil, fmt.Errorf("%d are connected, or were within a minute; keep connections open, or give api_key as the token", maxAccounts)
	}
	account, err := g.newAccount("producer-" + strconv.Itoa(len(g.accounts)))
	if err != nil {
		return nil, err
	}
	g.accounts = append(g.accounts, &producerAccount{Account: account})
	return account, nil
}

func (g *gate) newAccount(name string) (*server.Account, error) {
	account, _ := g.ns.LookupOrRegisterAccount(name)
	if account == nil {
		return nil, errors.New("the server is stopping")
	}
	// The server imports its own APIs into every account. These mappings send requests for them to a subject
	// that nobody serves. Unlike a permission, a mapping also diverts an acknowledgement whose reply subject is such an API.
	err := errors.Join(account.AddMapping("$JS.>", "_REFUSED.>"), account.AddMapping("$SYS.>", "_REFUSED.>"))
	for _, subject := range g.subjects {
		err = errors.Join(err, account.AddServiceImport(g.ns.GlobalAccount(), subject, subject))
	}
	return account, err
}
