package postgres

import (
	"bytes"
	"context"
	"fmt"
	"hash/maphash"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/jetbridge/jetbridge/internal/state"
	"github.com/jetbridge/jetbridge/internal/subject"
)

// lostHash is the hash of an entity whose value is not known, as when its latest one could not be published.
const lostHash = 0

// mirror summarises a topic's state: for each row's key, the entities that the state has for it. A nil mirror ignores changes.
type mirror map[string][]placement

// placement is one entity of a row: its subject, its type (kind) and a hash of its value.
type placement struct {
	subject, kind string
	hash          uint64
	// value is kept only if it is large, because the log may leave a large column out of the next update (see toast.go).
	value string
}

func (m mirror) find(e entity) int {
	return slices.IndexFunc(m[e.key], func(p placement) bool { return p.subject == e.subject && p.kind == e.kind })
}

func (m mirror) set(e entity, hash uint64, largeValue string) {
	p := placement{e.subject, e.kind, hash, largeValue}
	if i := m.find(e); i >= 0 {
		m[e.key][i] = p
	} else if m != nil {
		m[e.key] = append(m[e.key], p)
	}
}

// remove returns the hash that the entity had.
func (m mirror) remove(e entity) (hash uint64, found bool) {
	i := m.find(e)
	if i < 0 {
		return 0, false
	}
	hash = m[e.key][i].hash
	if m[e.key] = slices.Delete(m[e.key], i, i+1); len(m[e.key]) == 0 {
		delete(m, e.key)
	}
	return hash, true
}

func (m mirror) entities(yield func(entity) bool) {
	for key, placements := range m {
		for _, p := range placements {
			if !yield(entity{p.subject, p.kind, key}) {
				return
			}
		}
	}
}

// readMirror reads a topic's state, with its lost entities.
func (f *follower) readMirror(ctx context.Context, topic string) (mirror, state.Losses, error) {
	wholeTopic := subject.Filter{Topic: topic}
	losses, err := f.State.Losses(ctx, wholeTopic)
	if err != nil {
		return nil, losses, fmt.Errorf("read the state: %w", err)
	}
	view, err := f.State.Read(ctx, wholeTopic)
	if err != nil {
		return nil, losses, fmt.Errorf("read the state: %w", err)
	}
	defer view.Close()
	m := make(mirror, view.Len())
	var stored struct {
		Subject string `json:"subject"`
		Data    struct {
			Type  string         `json:"type"`
			Key   string         `json:"key"`
			Value jsontext.Value `json:"value"`
		} `json:"data"`
	}
	var text []byte
	lenient := json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	for e := range view.Unordered {
		text = append(text[:0], e...)
		if err := json.Unmarshal(text, &stored, lenient); err != nil {
			return nil, losses, fmt.Errorf("read the state: %w", err)
		}
		value, large := stored.Data.Value, ""
		if len(value) >= largeValueBytes {
			at := bytes.Index(text, value)
			large = e[at : at+len(value)] // It shares the state's memory.
		}
		m.set(entity{stored.Subject, stored.Data.Type, stored.Data.Key}, maphash.Bytes(hashSeed, value), large)
	}
	for _, loss := range losses.List {
		if loss.Entity && loss.Key != "" { // The state leaves out a key that is too long.
			m.set(entity{loss.Subject, loss.Type, loss.Key}, lostHash, "")
		}
	}
	return m, losses, nil
}

// needsLoad reports whether the state has a loss that no write to an entity can end.
func needsLoad(losses state.Losses) bool {
	return losses.Topic || latestSubjectLoss(losses) > 0
}

// latestSubjectLoss returns the id of the latest loss that concerns a whole subject rather than one entity, or 0.
func latestSubjectLoss(losses state.Losses) (id uint64) {
	for _, loss := range losses.List {
		if !loss.Entity {
			id = max(id, loss.ID)
		}
	}
	return id
}
