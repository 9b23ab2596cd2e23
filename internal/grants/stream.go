package grants

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/synadia-io/orbit.go/jetstreamext"
)

const (
	batchSize = 2000
	// peerSilence is how long a leader may go without hearing from a majority
	// before it is doubted. Its peers answer every second.
	peerSilence = 3 * time.Second
)

func accessStream(name, root string, replicas int) jetstream.StreamConfig {
	return jetstream.StreamConfig{
		Name:              name + "_ACCESS",
		Description:       "jetbridge: grants and revocations",
		Subjects:          []string{root + ".access.*"},
		Storage:           jetstream.FileStorage,
		Replicas:          replicas,
		MaxMsgs:           1_000_000,
		MaxMsgsPerSubject: 1,
		MaxMsgSize:        16 << 10,
		Discard:           jetstream.DiscardNew,
		AllowDirect:       true,
	}
}

func subjectIn(stream jetstream.StreamConfig, token string) string {
	return strings.TrimSuffix(stream.Subjects[0], "*") + token
}

// ensure returns the stream's state, and creates it if there is none. It leaves
// one that exists as it is, so that an operator can raise its limits.
func (s *Store) ensure(ctx context.Context, want jetstream.StreamConfig) (*jetstream.StreamInfo, error) {
	if !s.nc.IsConnected() {
		return nil, errors.New("NATS is not connected")
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	stream, err := s.js.Stream(ctx, want.Name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		stream, err = s.js.CreateStream(ctx, want)
	}
	if err != nil {
		return nil, err
	}
	info := stream.CachedInfo()
	if !slices.Equal(info.Config.Subjects, want.Subjects) {
		return nil, fmt.Errorf("it does not capture exactly %s, so it is not this bridge's; choose another stream.name", want.Subjects[0])
	}
	return info, checkLeader(info)
}

// checkLimits refuses a stream of records that was edited so that it would forget
// one, or could not be loaded.
func checkLimits(c jetstream.StreamConfig) error {
	var fix string
	switch {
	case c.MaxAge != 0:
		fix = "max_age to 0"
	case c.Discard != jetstream.DiscardNew:
		fix = "discard to new"
	case c.MaxMsgsPerSubject != 1:
		fix = "max_msgs_per_subject to 1"
	case !c.AllowDirect:
		fix = "allow_direct to true"
	default:
		return nil
	}
	return fmt.Errorf("it cannot keep revocations as it is configured; set its %s", fix)
}

// checkLeader refuses an answer that may be stale: a partitioned follower answers
// with no leader, and a partitioned leader goes on naming itself for a while.
func checkLeader(info *jetstream.StreamInfo) error {
	if info.Config.Replicas <= 1 {
		return nil
	}
	if info.Cluster == nil || info.Cluster.Leader == "" {
		return errors.New("it has no leader")
	}
	heard := 1
	for _, peer := range info.Cluster.Replicas {
		if !peer.Offline && peer.Active < peerSilence {
			heard++
		}
	}
	if heard <= info.Config.Replicas/2 {
		return errors.New("its leader is cut off from its peers")
	}
	return nil
}

// scale gives the streams the replicas that the settings now ask for.
func (s *Store) scale(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	for _, want := range []jetstream.StreamConfig{s.access, s.proofs} {
		stream, err := s.js.Stream(ctx, want.Name)
		if err == nil {
			if have := stream.CachedInfo().Config; have.Replicas != want.Replicas && slices.Equal(have.Subjects, want.Subjects) {
				have.Replicas = want.Replicas
				_, err = s.js.UpdateStream(ctx, have)
			}
		}
		if err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
			s.log.Warn("cannot apply stream.replicas", "stream", want.Name, "error", err)
		}
	}
}

// read returns the stream's messages from a sequence number on, up to an end
// that the stream had when it held last, or later. Gaps are normal here, since a
// record replaces the one before it, so they prove nothing.
func (s *Store) read(ctx context.Context, from, last uint64) ([]message, error) {
	var all []message
	for {
		batch, err := s.readBatch(ctx, from)
		if err != nil {
			return nil, err
		}
		if len(batch) > 0 {
			all, from = append(all, batch...), batch[len(batch)-1].seq+1
			if len(batch) == batchSize {
				continue
			}
			if from > last {
				return all, nil
			}
		}
		// A follower that lags may have answered. Only the leader can say that this is the end.
		next, found, err := s.readLeader(ctx, from)
		if err != nil || !found {
			return all, err
		}
		all, from = append(all, next), next.seq+1
	}
}

// message is a stored message, decoded at once so that a load holds no headers or bodies.
type message struct {
	seq    uint64
	stored time.Time
	token  string
	record record
	fault  error // instead of record
}

func newMessage(seq uint64, stored time.Time, subject string, body []byte) message {
	m := message{seq: seq, stored: stored, token: subject[strings.LastIndexByte(subject, '.')+1:]}
	m.record, m.fault = decode(m.token, body)
	return m
}

func (s *Store) readBatch(ctx context.Context, from uint64) ([]message, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	messages, err := jetstreamext.GetBatch(ctx, s.js, s.access.Name, batchSize, jetstreamext.GetBatchSeq(from))
	if err != nil {
		return nil, err
	}
	var batch []message
	for m, err := range messages {
		if errors.Is(err, jetstreamext.ErrNoMessages) {
			break
		}
		if err != nil {
			return nil, err
		}
		batch = append(batch, newMessage(m.Sequence, m.Time, m.Subject, m.Data))
	}
	// The iterator ends without an error when its context does.
	return batch, ctx.Err()
}

// readLeader asks for the first message at or after from. The client library would
// send this to any replica.
func (s *Store) readLeader(ctx context.Context, from uint64) (message, bool, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	api := jetstream.DefaultAPIPrefix
	if domain := s.js.Options().Domain; domain != "" {
		api = "$JS." + domain + ".API."
	}
	reply, err := s.nc.RequestWithContext(ctx, api+"STREAM.MSG.GET."+s.access.Name, fmt.Appendf(nil, `{"seq":%d,"next_by_subj":">"}`, from))
	if err != nil {
		return message{}, false, err
	}
	var answer struct {
		Error   *jetstream.APIError `json:"error"`
		Message struct {
			Seq     uint64    `json:"seq"`
			Time    time.Time `json:"time"`
			Subject string    `json:"subject"`
			Data    []byte    `json:"data"`
		} `json:"message"`
	}
	switch err := json.Unmarshal(reply.Data, &answer); {
	case err != nil:
		return message{}, false, err
	case answer.Error == nil:
		m := answer.Message
		return newMessage(m.Seq, m.Time, m.Subject, m.Data), true, nil
	case answer.Error.ErrorCode == jetstream.JSErrCodeMessageNotFound:
		return message{}, false, nil
	}
	return message{}, false, answer.Error
}
