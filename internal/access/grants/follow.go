package grants

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/nats/natsio"
	"github.com/jetbridge/jetbridge/internal/wait"
)

// maxLogged limits the log lines about single records in one poll.
const maxLogged = 1000

// recreateAfter is the wait before a deleted stream is created again. A stream that is created
// while NATS is still deleting the old one can be left unable to store anything.
const recreateAfter = 250 * time.Millisecond

// follower keeps the table equal to the stream. It polls, because a consumer that has
// stalled looks the same as one with no new messages. Only Run's goroutine uses it.
type follower struct {
	*Store
	listener Listener

	// matched is the last state of the stream that the table was found to equal.
	matched summary
	// epoch is that of the stream from which the table was loaded. It is empty until the first load.
	epoch string
	// newest is the last message read that is not a watermark. While the stream holds it, or a record
	// that replaced it, no record has been rolled back. A watermark is replaced too often to show that.
	newest message
	// lastRead is the sequence of the last message read.
	lastRead uint64
	// nonRecords holds the stored messages that are not records, by the last token of their subject.
	nonRecords map[string]nonRecord
	// announcedAt is when the unstored revocations were last announced.
	announcedAt time.Time
}

// nonRecord is a watermark, a tombstone (see erase.go) or an unreadable message.
type nonRecord struct {
	seq       uint64
	tombstone bool
}

// summary changes whenever the stream's contents do.
type summary struct {
	epoch             string
	lastTime          int64
	lastSeq, messages uint64
}

func summarize(info *jetstream.StreamInfo) summary {
	return summary{natsio.Epoch(info), info.State.LastTime.UnixNano(), info.State.LastSeq, info.State.Msgs}
}

// catchUpWhileConnected is catchUp, but gives up when the connection is lost. A request in
// progress could then only time out, and events would be held back for that long.
func (f *follower) catchUpWhileConnected(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	f.cancelPoll.Store(&cancel)
	if err := f.catchUp(ctx); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	return nil
}

// catchUp returns nil if the table holds all that was stored before the call.
func (f *follower) catchUp(ctx context.Context) error {
	info, err := f.streamInfo(ctx)
	if err != nil {
		return err
	}
	if err := checkLimits(info.Config); err != nil {
		return err
	}
	f.mu.Lock()
	f.capacity = capacityOf(info)
	f.messages = int(info.State.Msgs)
	f.mu.Unlock()
	if summarize(info) == f.matched {
		return nil
	}
	if natsio.Epoch(info) == f.epoch {
		if ok, err := f.readNew(ctx, info); ok || err != nil {
			return err
		}
	}
	return f.reload(ctx, info)
}

// streamInfo returns the stream's state, and creates the stream if there is none.
func (f *follower) streamInfo(ctx context.Context) (*jetstream.StreamInfo, error) {
	if f.epoch != "" {
		switch info, err := f.accessIO.Info(ctx); {
		case err == nil:
			return info, checkSubjects(info.Config, f.accessConfig)
		case !errors.Is(err, jetstream.ErrStreamNotFound):
			return nil, err
		}
		if err := wait.Sleep(ctx, recreateAfter); err != nil {
			return nil, err
		}
	}
	return f.ensure(ctx, f.accessConfig)
}

// readNew applies the messages after f.newest. It reports false if the table
// still differs from the stream, which then has lost messages or was rolled back.
func (f *follower) readNew(ctx context.Context, info *jetstream.StreamInfo) (bool, error) {
	messages, err := f.read(ctx, max(f.newest.Seq, 1), info.State.LastSeq)
	if err != nil {
		return false, err
	}
	switch {
	case f.newest.Seq == 0: // There is nothing to compare with.
	case len(messages) > 0 && messages[0].Seq == f.newest.Seq:
		if f.newest.Contradicts(messages[0].Checkpoint) {
			return false, nil
		}
		messages = messages[1:]
	case !slices.ContainsFunc(messages, func(m message) bool { return m.subjectToken == f.newest.subjectToken }):
		return false, nil // f.newest is gone, and nothing has replaced it.
	}
	if f.lostWatermark(messages) {
		return false, nil
	}
	if err := f.checkFormats(messages); err != nil {
		return false, err
	}
	f.mu.Lock()
	f.noteWatermarks(messages)
	revoked, erased := f.apply(f.table, messages)
	f.mu.Unlock()
	f.enforce(revoked)
	for _, k := range erased {
		f.listener.Ungranted(k.Identity)
		f.noteErased(k)
	}
	return f.countsMatch(info), nil
}

// reload reads the whole stream into a new table, and logs the records that the stream has lost.
func (f *follower) reload(ctx context.Context, info *jetstream.StreamInfo) error {
	messages, err := f.read(ctx, 1, info.State.LastSeq)
	if err != nil {
		return err
	}
	if err := f.checkFormats(messages); err != nil {
		return err
	}
	f.epoch, f.newest, f.lastRead, f.nonRecords = natsio.Epoch(info), message{}, 0, map[string]nonRecord{}
	loaded := access.NewTable()
	f.apply(loaded, messages)
	revoked, lost := loaded.CarryOver(f.table)

	f.mu.Lock()
	f.table = loaded
	clear(f.watermarks)
	f.noteWatermarks(messages)
	// Date the revocations as learned now, when they take effect. The app's authorization callback outweighs
	// only a revocation that was learned before it was asked, so an answer given during the load lifts none of them.
	loaded.SetLearned(revoked, time.Now())
	f.mu.Unlock()

	f.enforce(revoked)
	var vanished []access.Record
	for _, r := range lost {
		if !r.Revokes {
			f.listener.Ungranted(r.Identity)
		}
		if f.nonRecords[subjectTokenOf(r.Key)].tombstone {
			f.noteErased(r.Key)
		} else {
			vanished = append(vanished, r)
		}
	}
	f.logLost(vanished)
	if !f.countsMatch(info) {
		return errors.New("it holds another number of messages than were read from it")
	}
	return nil
}

// checkFormats returns an error for a record of a newer format, which may be a revocation.
// Otherwise it logs the messages that are not records, tombstones or watermarks.
func (f *follower) checkFormats(messages []message) error {
	if i := slices.IndexFunc(messages, func(m message) bool { return errors.Is(m.err, errNewerFormat) }); i >= 0 {
		return fmt.Errorf("message %d: %w", messages[i].Seq, errNewerFormat)
	}
	logged := 0
	for _, m := range messages {
		if m.err != nil && m.erasedSeq == 0 && m.watermarkIssuedAt == 0 && logged < maxLogged {
			logged++
			f.log.Error("ignoring a message among the grants and revocations", "stream", f.accessConfig.Name, "seq", m.Seq, "error", m.err)
		}
	}
	return nil
}

func (f *follower) enforce(revoked []access.Key) {
	for _, k := range revoked {
		f.listener.Revoked(k.Identity, k.Filter)
	}
}

func (f *follower) noteErased(k access.Key) {
	if f.onErase != nil {
		f.onErase(k)
	}
}

// apply adds messages to a table. It returns the revocations that have yet to be enforced, and the erased grants.
func (f *follower) apply(into *access.Table, messages []message) (revoked, erased []access.Key) {
	now, tombstones := time.Now(), map[uint64]bool{}
	for _, m := range messages {
		if f.lastRead = m.Seq; !m.isWatermark() {
			f.newest = m
		}
		if m.err != nil {
			f.nonRecords[m.subjectToken] = nonRecord{m.Seq, m.erasedSeq != 0}
			if m.erasedSeq != 0 {
				tombstones[m.erasedSeq] = true
			}
			continue
		}
		delete(f.nonRecords, m.subjectToken)
		if f.onRead != nil {
			f.onRead(m.record)
		}
		if into.Apply(m.record, now) {
			revoked = append(revoked, m.record.Key)
		}
	}
	if len(tombstones) > 0 {
		erased = into.EraseGrants(tombstones)
	}
	return revoked, erased
}

// countsMatch compares the number of messages read with the number in the stream, which
// shows whether older records were removed. If the stream has grown since info was
// taken, the numbers cannot be compared, and that is left to the next poll.
func (f *follower) countsMatch(info *jetstream.StreamInfo) bool {
	f.matched = summary{}
	if f.lastRead > info.State.LastSeq {
		return true
	}
	if uint64(f.table.Len()+len(f.nonRecords)) != info.State.Msgs {
		return false
	}
	f.matched = summarize(info)
	return true
}

// logLost gives the operator what they need to post the records again.
func (f *follower) logLost(lost []access.Record) {
	if len(lost) == 0 {
		return
	}
	count := map[string]int{}
	for _, r := range lost {
		count[opOf(r)]++
	}
	f.log.Error("grants and revocations vanished from JetStream; the revocations are being written back, but the grants are void until they are posted again",
		"stream", f.accessConfig.Name, "grants", count[opGrant], "revocations", count[opRevoke])
	for _, r := range lost[:min(len(lost), maxLogged)] {
		f.log.Error("vanished from JetStream", "op", opOf(r), "identity", r.Identity, "topic", r.Filter.Topic, "subject", r.Filter.Subject, "at", r.At)
	}
}
