package ws

import (
	"cmp"
	"encoding/json"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/jetbridge/jetbridge/internal/feed"
	"github.com/jetbridge/jetbridge/internal/port"
	"github.com/jetbridge/jetbridge/internal/session"
)

const defaultPing = 30 * time.Second

// query is what the socket's URL asks for.
type query struct {
	topics   []target
	since    *uint64
	badSince *port.Refusal
	epoch    string
	hasEpoch bool
	ping     time.Duration
	renew    bool // the client can renew its credential
}

// target is one subscription of the URL.
type target struct {
	topic, subject string
	hasSubject     bool
}

// parseQuery fails for what concerns the whole socket in either framing.
func parseQuery(raw string) (query, *port.Refusal) {
	q := query{ping: defaultPing}
	// The library refuses a semicolon, which a browser leaves as it is in a subject.
	values, err := url.ParseQuery(strings.ReplaceAll(raw, ";", "%3B"))
	if err != nil {
		return q, port.Refuse(port.Invalid, "the URL's query is malformed; a %% is written %%25")
	}
	for _, name := range []string{"since", "epoch", "ping"} {
		if len(values[name]) > 1 {
			return q, port.Refuse(port.Invalid, "%s is given more than once", name)
		}
	}
	q.epoch, q.hasEpoch = strings.Clone(values.Get("epoch")), values.Has("epoch")
	q.renew = values.Get("renew") == "1"
	q.since, q.badSince = parseSince(values.Get("since"))
	if values.Has("ping") {
		seconds, err := strconv.ParseUint(values.Get("ping"), 10, 8)
		if err != nil || seconds < 1 || seconds > 60 {
			return q, port.Refuse(port.Invalid, "ping must be a number of seconds from 1 to 60")
		}
		q.ping = time.Duration(seconds) * time.Second
	}
	seen := map[target]bool{}
	for _, list := range values["topic"] {
		// A copy, or a subscription would keep the whole request line alive.
		for text := range strings.SplitSeq(strings.Clone(list), ",") {
			t := target{topic: text}
			if i := strings.IndexAny(text, ":."); i >= 0 {
				t = target{topic: text[:i], subject: text[i+1:], hasSubject: true}
			}
			if !seen[t] {
				seen[t] = true
				q.topics = append(q.topics, t)
			}
		}
	}
	return q, nil
}

func (t target) filter() port.Filter { return port.Filter{Topic: t.topic, Subject: t.subject} }

// check refuses an empty topic, and an empty subject, which in a filter would mean the
// whole topic. The catalog validates the rest.
func (t target) check() *port.Refusal {
	switch {
	case t.topic == "":
		return port.Refuse(port.Invalid, "the topic is empty")
	case t.hasSubject && t.subject == "":
		return port.Refuse(port.Invalid, "the subject is empty; leave it out to read the whole topic")
	}
	return nil
}

func parseSince(text string) (*uint64, *port.Refusal) {
	if text == "" {
		return nil, nil
	}
	since, err := strconv.ParseUint(text, 10, 64)
	if err != nil || since > port.MaxID {
		return nil, port.Refuse(port.Invalid, "since must be a decimal integer from 0 to 2^53 - 1")
	}
	return &since, nil
}

// identifier is the name that Kiosk framing gives a subscription of the URL.
func (q query) identifier(t target) string {
	id := appendString([]byte(`{"channel":"`+channel+`","topic":`), t.topic)
	if t.hasSubject {
		id = appendString(append(id, `,"subject":`...), t.subject)
	}
	if q.since != nil {
		id = strconv.AppendUint(append(id, `,"since":`...), *q.since, 10)
	}
	return string(append(id, '}'))
}

// refuseHandshake answers a request that is not a WebSocket handshake.
func refuseHandshake(w http.ResponseWriter, _ *http.Request, status int, reason error) {
	w.Header().Set("Content-Type", "application/problem+json")
	w.Header().Set("Sec-Websocket-Version", "13")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(map[string]any{
		"type": "about:blank", "title": http.StatusText(status), "status": status,
		"detail": "this address is for WebSockets: " + strings.TrimPrefix(reason.Error(), "websocket: "),
	})
}

// requestOf gathers the URL's subscriptions, which share one cursor.
func (s *socket) requestOf(q query, asked time.Time) (session.Request, error) {
	r := session.Request{Resume: feed.Resume{Since: q.since, Epoch: q.epoch, Asked: asked}, AllOrNone: !s.kiosk}
	if !s.kiosk && len(q.topics) == 0 {
		return r, port.Refuse(port.Invalid, "name a subscription in the URL, as in ?topic=orders")
	}
	for _, t := range q.topics {
		sub := &session.Subscription{Filter: t.filter()}
		if s.kiosk {
			sub.Name = nameOf(q.identifier(t))
		}
		switch why := cmp.Or(q.badSince, t.check()); {
		case why != nil && !s.kiosk:
			return r, why
		case why != nil:
			s.session.Refuse(sub, why)
		default:
			if s.kiosk {
				s.commands.expectAnswer(sub)
			}
			r.Subs = append(r.Subs, sub)
		}
	}
	return r, nil
}
