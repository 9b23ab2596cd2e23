package doctor

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/config"
	"github.com/jetbridge/jetbridge/internal/nats/dial"
	"github.com/jetbridge/jetbridge/internal/nats/natsio"
	"github.com/jetbridge/jetbridge/internal/subject"
	"github.com/jetbridge/jetbridge/jetstream"
)

// Stream is a declared stream. If it has no topics, only its settings are filled in.
type Stream struct {
	config.Stream
	Topics   []config.Topic
	Subjects *subject.Map
	Log      *jetstream.Stream
}

// Connect tries NATS once. If that fails, or NATS is embedded, it returns a connection that
// reaches nothing, so that the other checks can still be made.
func Connect(o dial.Options, report Report) (*nats.Conn, error) {
	if o.URL == "" {
		report(Finding{OK, "NATS", "embedded, so there is nothing to reach"})
		return dial.Nowhere(o)
	}
	nc, err := dial.Once(o)
	if err != nil {
		report(Finding{Failure, "NATS", err.Error()})
		return dial.Nowhere(o)
	}
	report(Finding{OK, "NATS", fmt.Sprintf("connected to %s, version %s", nc.ConnectedAddr(), nc.ConnectedServerVersion())})
	return nc, nil
}

// NATS tries the permissions that the settings need, and then the streams. Nothing else may use the connection meanwhile.
func NATS(ctx context.Context, cfg *config.Config, streams []Stream, companions []*natsio.Companion, js natsjs.JetStream, report Report) {
	p := prober{nc: js.Conn(), domain: cfg.NATS.Domain}
	for _, need := range needs(cfg, streams) {
		missing, err := p.missing(ctx, need)
		name := "permissions for " + need.purpose
		switch {
		case err != nil:
			report(Finding{Failure, name, err.Error()})
			return
		case missing == "":
			report(Finding{OK, name, "allowed"})
		case need.optional:
			report(Finding{Warning, name, "allow the NATS user to " + missing})
		default:
			report(Finding{Failure, name, "allow the NATS user to " + missing})
		}
	}
	// NATS does not answer a request that it denies, so the permission is tried first, to avoid waiting for a timeout.
	mayAsk := func(request string) bool {
		missing, err := p.missing(ctx, need{publish: []string{apiPrefix + request}, subscribe: []string{inbox(cfg)}})
		return err == nil && missing == ""
	}
	lookUp := func(name string, check func() (string, error)) {
		detail, err := "", errors.New("cannot be looked up; add the permissions above, and check again")
		if mayAsk("STREAM.INFO." + name) {
			detail, err = check()
		}
		report.Result("stream "+name, detail, err)
	}
	for _, s := range streams {
		if len(s.Topics) == 0 {
			continue
		}
		lookUp(s.Name, func() (string, error) {
			detail, err := s.check(ctx)
			if err == nil && s.Manage && mayAsk("STREAM.NAMES") { // The bridge itself does not need this permission.
				err = s.checkOverlaps(ctx, js)
			}
			return detail, err
		})
	}
	for _, c := range companions {
		lookUp(c.Name(), func() (string, error) { return "serves no other app", c.CheckOnce(ctx) })
	}
}

func (s Stream) check(ctx context.Context) (string, error) {
	var topics []string
	for _, t := range s.Topics {
		topics = append(topics, t.Name)
	}
	return s.Log.Check(ctx, topics, s.Subjects)
}

// checkOverlaps fails if another stream captures a topic's subjects, as NATS would then not give them to this one.
func (s Stream) checkOverlaps(ctx context.Context, js natsjs.JetStream) error {
	for _, t := range s.Topics {
		for _, pattern := range []string{s.Subjects.ToNATS(t.Name, ""), s.Subjects.ToNATS(t.Name, ">")} {
			capturing, other := js.StreamNames(ctx, natsjs.WithStreamListSubject(pattern)), ""
			for name := range capturing.Name() {
				if name != s.Name {
					other = name
				}
			}
			if err := capturing.Err(); err != nil {
				return fmt.Errorf("list the streams that capture %s: %w", pattern, err)
			}
			if other != "" {
				return fmt.Errorf("stream %s already captures %s; set stream.subject_prefix, or adopt that stream with stream.name: %[1]s and stream.manage: false", other, pattern)
			}
		}
	}
	return nil
}
