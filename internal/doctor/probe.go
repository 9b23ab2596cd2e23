package doctor

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	probeTimeout = 5 * time.Second
	// reservedReply is a reply subject that NATS keeps for itself.
	reservedReply = "_R_.jetbridge-check"
)

// prober finds out what a NATS user may do.
type prober struct {
	nc *nats.Conn
	// domain is the JetStream domain, or empty.
	domain string
}

// missing lists the permissions of a need that the NATS user lacks. It is empty if the user has them all.
func (p prober) missing(ctx context.Context, n need) (string, error) {
	var lacks []string
	for _, action := range []struct {
		verb     string
		patterns []string
		try      func(ctx context.Context, subject string) (denial string, err error)
	}{{"publish to ", n.publish, p.tryPublish}, {"subscribe to ", n.subscribe, p.trySubscribe}} {
		var denied []string
		for _, pattern := range action.patterns {
			for _, subject := range samples(pattern) {
				denial, err := action.try(ctx, p.inDomain(subject))
				if err != nil {
					return "", err
				}
				if denial == "" {
					continue
				}
				// A server that is itself in the JetStream domain removes the domain from the subject before it checks permissions.
				// So the pattern is reported in the form that the denial quotes.
				if !strings.Contains(denial, `"`+apiPrefix) {
					pattern = p.inDomain(pattern)
				}
				denied = append(denied, `"`+pattern+`"`)
				break
			}
		}
		if denied != nil {
			lacks = append(lacks, action.verb+strings.Join(denied, ", "))
		}
	}
	return strings.Join(lacks, ", and to "), nil
}

func (p prober) inDomain(subject string) string {
	if request, ok := strings.CutPrefix(subject, apiPrefix); ok && p.domain != "" {
		return "$JS." + p.domain + ".API." + request
	}
	return subject
}

// samples returns subjects without wildcards that are tried in place of a pattern.
func samples(pattern string) (subjects []string) {
	if stream, ok := strings.CutPrefix(pattern, apiPrefix+"STREAM.*."); ok {
		for _, request := range []string{"INFO", "CREATE", "UPDATE", "PURGE"} {
			subjects = append(subjects, apiPrefix+"STREAM."+request+"."+stream)
		}
		return subjects
	}
	return []string{strings.NewReplacer("*", "check", ">", "check.check").Replace(pattern)}
}

// tryPublish sends a message that NATS never delivers. NATS checks the permission first, and then refuses
// the reserved reply subject, so its error tells which of the two stopped the message. A trace-only message
// cannot do this: it needs a permission of its own, for the trace.
func (p prober) tryPublish(ctx context.Context, subject string) (denial string, err error) {
	// The body is broken JSON because an empty one would be a valid request to purge.
	denial, err = p.denialOf(ctx, func() error { return p.nc.PublishRequest(subject, reservedReply, []byte("{")) })
	switch {
	case err != nil || strings.Contains(denial, reservedReply):
		return "", err
	case denial == "":
		return "", errors.New("this server gives no safe way to try a permission; compare the user's permissions with those in the manual")
	}
	return denial, nil
}

func (p prober) trySubscribe(ctx context.Context, subject string) (denial string, err error) {
	return p.denialOf(ctx, func() error {
		sub, err := p.nc.SubscribeSync(subject)
		if err != nil {
			return err
		}
		return sub.Unsubscribe()
	})
}

// denialOf returns the permission error with which NATS answers what send sent, if any.
func (p prober) denialOf(ctx context.Context, send func() error) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	before := p.nc.LastError()
	// The server answers in order, so any error has arrived when the flush returns.
	if err := errors.Join(send(), p.nc.FlushWithContext(ctx)); err != nil {
		return "", fmt.Errorf("NATS stopped answering (%w); see its log, and try again", err)
	}
	//nolint:errorlint // Each denial is a new value, and only its identity tells it from the last.
	if after := p.nc.LastError(); after != before && errors.Is(after, nats.ErrPermissionViolation) {
		return after.Error(), nil
	}
	return "", nil
}
