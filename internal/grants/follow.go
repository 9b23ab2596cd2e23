package grants

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/internal/natsio"
	"github.com/jetbridge/jetbridge/internal/port"
)

// maxLogged bounds the log lines about single records in one round.
const maxLogged = 1000

// follower brings the mirror up to the stream. It uses no consumer, as a consumer
// that is silent looks the same as one that has nothing to say. It belongs to Run.
type follower struct {
	*Store
	revoked func(identity string, f port.Filter)

	// matched is the last state of the stream that the mirror was shown to equal.
	matched summary
	epoch   string
	// newest is the last message read. While the stream holds it, or a record that
	// replaced it, the stream has not been rolled back.
	newest message
	// skipped holds the subjects of stored messages that are not records.
	skipped map[string]bool
}

// summary changes whenever the stream's contents do.
type summary struct {
	epoch          string
	lastTime       int64
	last, messages uint64
}

func summarize(info *jetstream.StreamInfo) summary {
	return summary{natsio.Epoch(info), info.State.LastTime.UnixNano(), info.State.LastSeq, info.State.Msgs}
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
	f.capacity = capacityOf(info)
	f.mu.Unlock()
	if summarize(info) == f.matched {
		return nil
	}
	if natsio.Epoch(info) == f.epoch {
		if ok, err := f.extend(ctx, info); ok || err != nil {
			return err
		}
	} else {
		f.scale(ctx)
	}
	return f.reload(ctx, info)
}

// extend applies what follows the newest message read, and reports whether that explains the stream.
func (f *follower) extend(ctx context.Context, info *jetstream.StreamInfo) (bool, error) {
	messages, err := f.read(ctx, max(f.newest.Seq, 1), info.State.LastSeq)
	if err != nil {
		return false, err
	}
	switch {
	case f.newest.Seq == 0:
	case len(messages) > 0 && messages[0].Seq == f.newest.Seq:
		if f.newest.Contradicts(messages[0].Checkpoint) {
			return false, nil
		}
		messages = messages[1:]
	case !slices.ContainsFunc(messages, func(m message) bool { return m.token == f.newest.token }):
		return false, nil
	}
	if err := f.checkFormats(messages); err != nil {
		return false, err
	}
	f.mu.Lock()
	unknown := f.apply(f.mirror, messages)
	f.mu.Unlock()
	for _, k := range unknown {
		f.revoked(k.identity, port.Filter{Topic: k.topic, Subject: k.subject})
	}
	return f.match(info), nil
}

// reload reads the stream from its start, and deals with whatever is missing from it.
func (f *follower) reload(ctx context.Context, info *jetstream.StreamInfo) error {
	messages, err := f.read(ctx, 1, info.State.LastSeq)
	if err != nil {
		return err
	}
	if err := f.checkFormats(messages); err != nil {
		return err
	}
	f.epoch, f.newest, f.skipped = natsio.Epoch(info), message{}, map[string]bool{}
	fresh := newMirror()
	f.apply(fresh, messages)
	unknown, vanished := fresh.succeed(f.mirror)

	f.mu.Lock()
	f.mirror = fresh
	// The revocations take effect only now. An answer that the app gave during the load must count as older.
	now := time.Now()
	for _, k := range unknown {
		r, _ := fresh.revoked.get(k)
		r.learned = now
		fresh.revoked.put(k, r)
	}
	f.mu.Unlock()

	for _, k := range unknown {
		f.revoked(k.identity, port.Filter{Topic: k.topic, Subject: k.subject})
	}
	f.report(vanished)
	if !f.match(info) {
		return errors.New("what was read from it does not add up to what it holds")
	}
	return nil
}

// checkFormats stops at a record of a later format, which may be a revocation, and logs
// the messages that are not records at all.
func (f *follower) checkFormats(messages []message) error {
	if i := slices.IndexFunc(messages, func(m message) bool { return errors.Is(m.err, errNewerFormat) }); i >= 0 {
		return fmt.Errorf("message %d: %w", messages[i].Seq, errNewerFormat)
	}
	logged := 0
	for _, m := range messages {
		if m.err != nil && logged < maxLogged {
			logged++
			f.log.Error("ignoring a message among the grants and revocations", "stream", f.access.Name, "seq", m.Seq, "error", m.err)
		}
	}
	return nil
}

// apply adds messages to a mirror, and returns the revocations that were new to it.
func (f *follower) apply(into *mirror, messages []message) (unknown []key) {
	now := time.Now()
	for _, m := range messages {
		f.newest = m
		if m.err != nil {
			f.skipped[m.token] = true
			continue
		}
		delete(f.skipped, m.token)
		if into.apply(m.Seq, m.record, now) {
			unknown = append(unknown, m.record.key())
		}
	}
	return unknown
}

// match counts the mirror against the stream, which finds records removed before
// the newest one read. If more was written since info, the next round counts instead.
func (f *follower) match(info *jetstream.StreamInfo) bool {
	f.matched = summary{}
	if f.newest.Seq > info.State.LastSeq {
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
		switch {
		case err == nil:
			f.poke()
		case ctx.Err() != nil:
			return
		case !natsio.IsConflict(err):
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
