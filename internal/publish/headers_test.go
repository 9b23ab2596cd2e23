package publish

import (
	"errors"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/internal/refusal"
)

func (f *fixture) sendWith(key, body string, header ...string) (Receipt, error) {
	r := Request{Topic: "orders", Key: key, Body: []byte(body), Header: map[string][]string{}}
	for _, line := range header {
		name, value, _ := strings.Cut(line, ": ")
		r.Header[name] = append(r.Header[name], value)
	}
	return f.Publish(f.t.Context(), r)
}

func TestAKeyStandsForOneAudience(t *testing.T) {
	f := start(t, jetstream.StreamConfig{AllowAtomicPublish: true})
	for _, body := range []string{`1`, `[1,2]`} {
		_, err := f.sendWith(body, body, "Jetbridge-Audience: ann, bo b", "Jetbridge-Occurred-At: first try")
		must(t, err)
		stored := f.last()
		for _, same := range [][]string{
			{"Jetbridge-Audience: bo%20b,ann,ann"},
			{"jetbridge-audience: bo b", "Jetbridge-Audience: ann", "Jetbridge-Occurred-At: second try"},
		} {
			if got, err := f.sendWith(body, body, same...); err != nil || !got.Duplicate {
				t.Errorf("%s with %q gave %+v, %v", body, same, got, err)
			}
		}
		for _, other := range [][]string{nil, {"Jetbridge-Audience: ann"}, {"Jetbridge-Audience: ann%2Cbo b"}, {"Jetbridge-Audience: ann, bo b, cy"}} {
			if _, err := f.sendWith(body, body, other...); !errors.Is(err, errKeyReused) {
				t.Errorf("%s with %q gave %v", body, other, err)
			}
		}
		if f.last() != stored {
			t.Errorf("a retry of %s was stored", body)
		}
	}
}

func TestAMarkHasNoBody(t *testing.T) {
	f := start(t, jetstream.StreamConfig{AllowAtomicPublish: true})
	got, err := f.sendWith("k", "", "Jetbridge-Lost: too large", "Jetbridge-Entity: order,1")
	must(t, err)
	m, err := f.stream.GetMsg(t.Context(), got.IDs[0])
	must(t, err)
	if len(m.Data) > 0 || m.Header.Get("Jetbridge-Lost") != "too large" || m.Header.Get("Jetbridge-Entity") != "order,1" {
		t.Errorf("stored %q with %v", m.Data, m.Header)
	}
	if got, err := f.sendWith("k", "", "Jetbridge-Lost: in other words", "Jetbridge-Entity: order, 1"); err != nil || !got.Duplicate {
		t.Errorf("a retry gave %+v, %v", got, err)
	}
	for _, other := range [][]string{{"Jetbridge-Lost: x"}, {"Jetbridge-Lost: x", "Jetbridge-Entity: order,2"}, {"Jetbridge-Complete: true"}} {
		if _, err := f.sendWith("k", "", other...); !errors.Is(err, errKeyReused) {
			t.Errorf("%q gave %v", other, err)
		}
	}
	if _, err := f.sendWith("", "", "Jetbridge-Source: shop"); !errors.Is(err, ErrNotJSON) {
		t.Errorf("a missing body gave %v", err)
	}
}

func TestAProducerCannotSetTheDigest(t *testing.T) {
	f := start(t, jetstream.StreamConfig{})
	if _, err := f.sendWith("", `1`, "jetbridge-digest: x"); err == nil || refusal.From(err).Code != refusal.Invalid || f.last() != 0 {
		t.Errorf("got %v", err)
	}
}
