package grants

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go/jetstream"
)

// maxLogged bounds the log lines about single records in one round.
const maxLogged = 1000

// follower brings the mirror up to the stream. It uses no consumer, as a consumer
// that is silent looks the same as one that has nothing to say. It belongs to Run.
type follower struct {
	*Store
	revoked func(identity, topic, subject string)

	// matched is the last state of the stream that the mirror was shown to equal.
	matched summary
	created time.Time
	// anchor is the newest message read. That the stream still holds it, or its
	// replacement, shows that the history was not rolled back.
	anchor message
	// skipped holds the subjects of stored messages that are not records.
	skipped map[string]bool
}

// summary changes whenever the stream's contents do.
type summary struct {
	created, lastTime int64
	last, messages    uint64
}

func summarize(info *jetstream.StreamInfo) summary {
	return summary{info.Created.UnixNano(), info.State.LastTime.UnixNano(), info.State.LastSeq, info.State.Msgs}
}

// catchUp returns nil if the mirror holds all that was stored before the call.
func (f *follower) catchUp(ctx context.Context) error {
	info, err := f.ensure(ctx, f.access)
	if err != nil {
		return err
	}
	if err := checkLimits(info.Config); err != nil {
		return err
	}
	f.mu.Lock()
	f.capacity = int(info.Config.MaxMsgs)
	f.mu.Unlock()
	if summarize(info) == f.matched {
		return nil
	}
	if info.Created.Equal(f.created) {
		if ok, err := f.extend(ctx, info); ok || err != nil {
			return err
		}
	} else {
		f.scale(ctx)
	}
	return f.reload(ctx, info)
}

// extend applies what follows the anchor, and reports whether that explains the stream.
func (f *follower) extend(ctx context.Context, info *jetstream.StreamInfo) (bool, error) {
	messages, err := f.read(ctx, max(f.anchor.seq, 1), info.State.LastSeq)
	if err != nil {
		return false, err
	}
	switch {
	case f.anchor.seq == 0:
	case len(messages) > 0 && messages[0].seq == f.anchor.seq:
		if !messages[0].stored.Equal(f.anchor.stored) {
			return false, nil
		}
		messages = messages[1:]
	case !slices.ContainsFunc(messages, func(m message) bool { return m.token == f.anchor.token }):
		return false, nil
	}
	if err := f.vet(messages); err != nil {
		return false, err
	}
	f.mu.Lock()
	unknown := f.take(f.mirror, messages)
	f.mu.Unlock()
	for _, k := range unknown {
		f.revoked(k.identity, k.topic, k.subject)
	}
	return f.match(info), nil
}

// reload reads the stream from its start, and deals with whatever is missing from it.
func (f *follower) reload(ctx context.Context, info *jetstream.StreamInfo) error {
	messages, err := f.read(ctx, 1, info.State.LastSeq)
	if err != nil {
		return err
	}
	if err := f.vet(messages); err != nil {
		return err
	}
	f.created, f.anchor, f.skipped = info.Created, message{}, map[string]bool{}
	fresh := newMirror()
	f.take(fresh, messages)
	unknown, vanished := fresh.succeed(f.mirror)

	f.mu.Lock()
	f.mirror = fresh
	// Only now can anyone act on them, so an answer asked for during the load is not newer.
	now := time.Now()
	for _, k := range unknown {
		r, _ := fresh.revoked.get(k)
		r.learned = now
		fresh.revoked.put(k, r)
	}
	f.mu.Unlock()

	for _, k := range unknown {
		f.revoked(k.identity, k.topic, k.subject)
	}
	f.report(vanished)
	if !f.match(info) {
		return errors.New("what was read from it does not add up to what it holds")
	}
	return nil
}

// vet stops at a record of a later format, which may be a revocation, and logs
// the messages that are not records at all.
func (f *follower) vet(messages []message) error {
	if i := slices.IndexFunc(messages, func(m message) bool { return errors.Is(m.fault, errNewerFormat) }); i >= 0 {
		return fmt.Errorf("message %d: %w", messages[i].seq, errNewerFormat)
	}
	logged := 0
	for _, m := range messages {
		if m.fault != nil && logged < maxLogged {
			logged++
			f.log.Error("ignoring a message among the grants and revocations", "stream", f.access.Name, "seq", m.seq, "error", m.fault)
		}
	}
	return nil
}

// take returns the revocations that the mirror did not know.
func (f *follower) take(into *mirror, messages []message) (unknown []key) {
	now := time.Now()
	for _, m := range messages {
		f.anchor = m
		if m.fault != nil {
			f.skipped[m.token] = true
			continue
		}
		delete(f.skipped, m.token)
		if into.apply(m.seq, m.record, now) {
			unknown = append(unknown, m.record.key())
		}
	}
	return unknown
}

// match counts the mirror against the stream, which finds records removed behind
// the anchor. If more was written since info, the next round counts instead.
func (f *follower) match(info *jetstream.StreamInfo) bool {
	f.matched = summary{}
	if f.anchor.seq > info.State.LastSeq {
		return true
	}
	if uint64(f.mirror.records+len(f.skipped)) != info.State.Msgs {
		return false
	}
	f.matched = summarize(info)
	return true
}

// writeBack stores orphans again, so that they outlive this process and reach the
// replicas that never knew them. It gives way to the next round after a moment.
func (f *follower) writeBack(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, pollEvery/2)
	defer cancel()
	for k, orphan := range f.mirror.orphans.all {
		r := k.record(opRevoke, orphan.at)
		r.Restored = true
		body, _ := json.Marshal(r) // It was decoded from JSON.
		// What another replica has stored since, be it the same or a grant, must stay.
		seq, _ := f.mirror.latest(k)
		_, err := f.publish(ctx, subjectIn(f.access, k.token()), body, jetstream.WithExpectLastSequencePerSubject(seq))
		e, refused := errors.AsType[*jetstream.APIError](err)
		switch {
		case err == nil:
			f.poke()
		case ctx.Err() != nil:
			return
		case !refused || e.ErrorCode != jetstream.JSErrCodeStreamWrongLastSequence && e.ErrorCode != jetstream.JSErrCodeStreamWrongLastSequenceConstant:
			f.writeFailures.Do(func() {
				f.log.Error("cannot write back the revocations that vanished, so a restart would forget them", "stream", f.access.Name, "error", err)
			})
			return
		}
	}
}

// report gives the operator what they need to post the records again.
func (f *follower) report(vanished []record) {
	if len(vanished) == 0 {
		return
	}
	count := map[string]int{}
	for _, r := range vanished {
		count[r.Op]++
	}
	f.log.Error("grants and revocations vanished from JetStream; the revocations are being written back, but the grants are void until they are posted again",
		"stream", f.access.Name, "grants", count[opGrant], "revocations", count[opRevoke])
	for _, r := range vanished[:min(len(vanished), maxLogged)] {
		f.log.Error("vanished from JetStream", "op", r.Op, "identity", r.Identity, "topic", r.Topic, "subject", r.Subject, "at", r.At)
	}
}
