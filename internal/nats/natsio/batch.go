package natsio

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// directTimeout is how long a Direct Get waits for a silent replica.
	directTimeout = time.Second
	// hastyTimeout replaces directTimeout for the first reply while the leader hears nothing
	// from some replica. NATS goes on sending reads to such a replica for a minute or more.
	hastyTimeout = 100 * time.Millisecond
	// directTries is how many times a Direct Get is sent if it reaches a mirror or a stalled replica. NATS
	// picks at random among the stream's replicas and the nearest mirrors (streams that copy this one).
	directTries = 4
	// A window is a set of one-message reads that are sent together. windowReads limits their
	// number, and windowBytes the size that their replies could have.
	windowReads = 64
	windowBytes = 32 << 20
)

// Query selects the messages of a [Stream.Batch].
type Query struct {
	// From is the first sequence to consider.
	From uint64
	// Filter, unless empty, is a subject or a pattern that the messages must match.
	Filter string
	// The batch ends after Count messages, or with the message that reaches MaxBytes.
	Count, MaxBytes int
	// Slow says that the server may have to search many blocks, which other requests should not wait for.
	Slow bool
}

// Batch reads several messages by one Direct Get, which any replica may answer. That replica may be
// behind or silent, so a short or empty batch does not show that no more messages follow.
//
// It reads from the leader instead if every try reaches a mirror or a stalled replica, if a batch
// could hang the server, or if a replica may serve removed messages unnoticed.
func (s *Stream) Batch(ctx context.Context, q Query) ([]Message, error) {
	info, err := s.RecentInfo(ctx)
	if err != nil {
		return nil, err
	}
	// During a rolling upgrade, the connected server may hold a replica and run another version than the leader.
	connected := Version(s.js.Conn().ConnectedServerVersion())
	mayHang := VersionOf(info.Config).DeadlocksOnBatch() || connected.DeadlocksOnBatch() && !s.isRemote(info)
	if !mayHang && !s.mayServeRemoved(info) {
		messages, needsRetry, err := s.direct(ctx, s.conn(q.Slow), getRequest{Seq: q.From, NextFor: q.Filter, Batch: q.Count, MaxBytes: q.MaxBytes}, hasStalledReplica(info))
		if !needsRetry {
			return messages, err
		}
	}
	return s.leaderBatch(ctx, q, s.maxWindow(info))
}

func (s *Stream) maxWindow(info *jetstream.StreamInfo) int {
	return int(min(max(windowBytes/s.largestReply(info), 1), windowReads))
}

// NextOfEach is [Stream.Next] for many sequences, a window at a time. The result lacks those
// for which no message was found.
func (s *Stream) NextOfEach(ctx context.Context, seqs []uint64) (map[uint64]Message, error) {
	info, err := s.RecentInfo(ctx)
	if err != nil {
		return nil, err
	}
	found := map[uint64]Message{}
	for window := range slices.Chunk(seqs, s.maxWindow(info)) {
		answers, err := s.readWindow(ctx, window, "")
		if err != nil {
			return nil, err
		}
		for i, m := range answers {
			if m.Seq != 0 {
				found[window[i]] = m
			}
		}
	}
	return found, nil
}

// leaderBatch reads a window of sequences at a time. Each window is twice the number of messages that
// the last one found, so that the leader of a stream with many gaps does not send each message many times.
func (s *Stream) leaderBatch(ctx context.Context, q Query, maxWindow int) (messages []Message, _ error) {
	for size, window := 0, 1; ; {
		seqs := make([]uint64, min(window, maxWindow, q.Count-len(messages)))
		for i := range seqs {
			seqs[i] = q.From + uint64(i)
		}
		answers, err := s.readWindow(ctx, seqs, q.Filter)
		if err != nil {
			return nil, err
		}
		before := len(messages)
		for _, m := range answers {
			if m.Seq == 0 {
				return messages, nil
			}
			if m.Seq < q.From {
				continue // The reads of a gap all find the message after it.
			}
			messages, q.From, size = append(messages, m), m.Seq+1, size+len(m.Subject)+len(m.Body)
			if len(messages) == q.Count || q.MaxBytes > 0 && size >= q.MaxBytes {
				return messages, nil
			}
		}
		window = 2 * (len(messages) - before)
	}
}

// readWindow calls [Stream.Next] for several sequences at once. A zero Message is "not found".
func (s *Stream) readWindow(ctx context.Context, seqs []uint64, filter string) ([]Message, error) {
	if len(seqs) == 0 {
		return nil, nil
	}
	select {
	case s.windowLock <- struct{}{}:
		defer func() { <-s.windowLock }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	answers, errs := make([]Message, len(seqs)), make([]error, len(seqs))
	var reads sync.WaitGroup
	for i, seq := range seqs {
		reads.Go(func() { answers[i], _, errs[i] = s.Next(ctx, seq, filter) })
	}
	reads.Wait()
	return answers, cmp.Or(errs...)
}

// direct makes a Direct Get. It tries again if a mirror answers, as a mirror may lack messages and
// have other subjects. With hasty, it also tries again if no reply comes within hastyTimeout.
// If every try ends in one of those ways, needsRetry is true and there are no messages.
func (s *Stream) direct(ctx context.Context, nc *nats.Conn, request getRequest, hasty bool) (messages []Message, needsRetry bool, err error) {
	for range directTries {
		if messages, needsRetry, err = s.directOnce(ctx, nc, request, hasty); !needsRetry {
			break
		}
	}
	return messages, needsRetry, err
}

func (s *Stream) directOnce(ctx context.Context, nc *nats.Conn, request getRequest, hasty bool) (messages []Message, needsRetry bool, _ error) {
	// A synchronous subscription would take a stored Status header for the server's.
	count := max(request.Batch, 1)
	replies := make(chan *nats.Msg, count+1) // One more for the status that ends a batch.
	sub, err := nc.ChanSubscribe(nc.NewInbox(), replies)
	if err != nil {
		return nil, false, err
	}
	defer sub.Unsubscribe() //nolint:errcheck // It fails only on a closed connection.
	if err := nc.PublishRequest(s.API("DIRECT.GET"), sub.Subject, request.encode()); err != nil {
		return nil, false, err
	}
	silence := time.NewTimer(directTimeout)
	defer silence.Stop()
	if hasty {
		silence.Reset(hastyTimeout)
	}
	for len(messages) < count {
		select {
		case reply := <-replies:
			m, stream := directMessage(reply)
			if stream == "" {
				return messages, false, nil
			}
			if stream != s.name {
				return nil, true, nil
			}
			messages = append(messages, m)
			silence.Reset(directTimeout)
		case <-silence.C:
			return messages, hasty && len(messages) == 0, nil
		case <-ctx.Done():
			return nil, false, ctx.Err()
		}
	}
	return messages, false, nil
}

// directMessage recovers the stored message from a reply, and the name of the stream that
// sent it. That name is empty if the reply is a status. The server appends its headers to
// the producer's, who may have used the same names, so the last value of each is the server's.
func directMessage(reply *nats.Msg) (_ Message, stream string) {
	take := func(name string) string {
		values := reply.Header[name]
		if len(values) == 0 {
			return ""
		}
		if reply.Header[name] = values[:len(values)-1]; len(values) == 1 {
			delete(reply.Header, name)
		}
		return values[len(values)-1]
	}
	stream = take("Nats-Stream")
	take("Nats-Num-Pending")
	take("Nats-Last-Sequence")
	subject := strings.Clone(take("Nats-Subject"))
	seq, errSeq := strconv.ParseUint(take("Nats-Sequence"), 10, 64)
	stored, errTime := time.Parse(time.RFC3339Nano, take("Nats-Time-Stamp"))
	if errSeq != nil || errTime != nil {
		return Message{}, ""
	}
	return Message{Checkpoint: Checkpoint{seq, stored}, Subject: subject, Header: reply.Header, Body: reply.Data}, stream
}
