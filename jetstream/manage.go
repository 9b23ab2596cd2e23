package jetstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/nats/natsio"
	"github.com/jetbridge/jetbridge/internal/subject"
)

const (
	// ownerKey, in a stream's metadata, says that the bridge may change the stream.
	ownerKey, ownerValue = "managed-by", "jetbridge"

	errCodeSubjectOverlap jetstream.ErrorCode = 10065
	errCodeInvalidConfig  jetstream.ErrorCode = 10052
	errCodeNotClustered   jetstream.ErrorCode = 10074
)

// setupError is a fault that only an operator can fix. At start-up it ends the bridge.
type setupError struct{ error }

func setupErrorf(format string, args ...any) error { return setupError{fmt.Errorf(format, args...)} }

// ensure returns the stream's info. Unless the stream is adopted, it creates or updates it
// first. An existing stream gets the options' limits only if firstAttach is true, so that bridges with
// different settings do not keep undoing each other's. A new stream's ids start above highestID.
func (l *Stream) ensure(ctx context.Context, spec bridge.Spec, highestID uint64, firstAttach bool) (*jetstream.StreamInfo, error) {
	if l.opts.Adopt {
		info, err := l.stream.Info(ctx)
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			return nil, l.errNothingToAdopt()
		} else if err != nil {
			return nil, err
		}
		return info, cmp.Or(checkVersion(info.Config), checkAdopted(info.Config))
	}
	edit := func(cfg *jetstream.StreamConfig) error {
		if err := l.checkManaged(cfg, spec.Topics); err != nil {
			return err
		}
		natsio.TakePart(cfg)
		if firstAttach {
			l.applyLimits(cfg, spec)
		}
		cfg.AllowDirect, cfg.AllowAtomicPublish = true, natsio.VersionOf(*cfg).HasAtomicBatches()
		if err := l.recordNewTopics(ctx, cfg, spec.Topics); err != nil {
			return err
		}
		cfg.Subjects = append(cfg.Subjects, l.missingSubjects(*cfg, spec)...)
		return l.preventPurge(ctx, cfg)
	}
	info, err := l.stream.Update(ctx, edit)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		// Only an existing stream shows the version of the server that holds it. So the stream is
		// created without the settings that depend on that version, and edit adds them.
		info, err = l.create(ctx, l.newConfig(spec, highestID), edit)
	}
	if err != nil {
		return nil, l.explain(err)
	}
	l.lastConfig = &info.Config
	if info, err = l.declareMoves(ctx, info); err != nil {
		return nil, err
	}
	return l.pinEpoch(ctx, info)
}

// recordNewTopics notes the stream's head for each topic that cfg does not capture yet.
// The topic's state then knows that no earlier gap can have held its events.
func (l *Stream) recordNewTopics(ctx context.Context, cfg *jetstream.StreamConfig, topics []string) error {
	if topics = l.uncaptured(*cfg, topics); len(topics) == 0 {
		return nil
	}
	info, err := l.stream.Info(ctx)
	if err != nil {
		return err
	}
	// Another bridge may have added a topic since cfg was read.
	for _, topic := range l.uncaptured(info.Config, topics) {
		natsio.RecordCapture(cfg, info, l.natsSubject(topic, ""))
	}
	return nil
}

// pinEpoch stores the epoch in the stream's metadata if the cluster's version could otherwise change it.
// Call it after any other update, as the pin names the Raft group, which an update may have created.
func (l *Stream) pinEpoch(ctx context.Context, info *jetstream.StreamInfo) (*jetstream.StreamInfo, error) {
	if natsio.MissingPin(info) == "" {
		return info, nil
	}
	pinned, err := l.stream.Update(ctx, func(cfg *jetstream.StreamConfig) error {
		natsio.PinEpoch(cfg, info)
		return nil
	})
	if natsio.ErrorCode(err) != 0 && !isPartitioned(err) {
		l.opts.Logger.Warn("NATS refuses to store the stream's epoch", "error", err)
		return info, nil
	}
	return pinned, err
}

func checkVersion(cfg jetstream.StreamConfig) error {
	if natsio.VersionOf(cfg).Before(11, 0) {
		return setupErrorf("the NATS server that holds stream %s is too old: catching up needs batched Direct Get, from 2.11", cfg.Name)
	}
	return nil
}

// newConfig describes a new stream, whose ids start above highestID.
func (l *Stream) newConfig(spec bridge.Spec, highestID uint64) jetstream.StreamConfig {
	cfg := jetstream.StreamConfig{
		Name:        l.opts.Name,
		Storage:     jetstream.FileStorage,
		AllowDirect: true,
		Metadata:    map[string]string{ownerKey: ownerValue},
		FirstSeq:    l.opts.FirstID,
		MaxAge:      l.opts.DefaultMaxAge,
		Replicas:    l.opts.DefaultReplicas,
	}
	cfg.Subjects = l.missingSubjects(cfg, spec)
	l.applyLimits(&cfg, spec)
	if l.opts.FirstID == 0 || l.opts.FirstIDFromClock {
		// No stream stores a million messages a second for long, and this stays below 2^53 until 2255.
		cfg.FirstSeq = uint64(time.Now().UnixMicro())
	}
	if highestID > 0 {
		// One id is skipped, so that a reader whose cursor is at the old head meets a gap.
		// The old stream may have had more messages than this bridge saw.
		cfg.FirstSeq = max(cfg.FirstSeq, highestID+2)
	}
	if cfg.FirstSeq == 1 {
		cfg.FirstSeq = 0 // NATS starts at 1 anyway, and some servers mishandle first_seq; see preventPurge.
	}
	return cfg
}

// missingSubjects lists the topics' NATS subjects that cfg lacks. Callers only add subjects: a topic that
// is no longer declared keeps its own, as another bridge may still serve it.
func (l *Stream) missingSubjects(cfg jetstream.StreamConfig, spec bridge.Spec) (missing []string) {
	for _, topic := range spec.Topics {
		for _, subject := range []string{l.natsSubject(topic, ""), l.natsSubject(topic, ">")} {
			if !slices.Contains(cfg.Subjects, subject) {
				missing = append(missing, subject)
			}
		}
	}
	return missing
}

// explain names the setting behind JetStream's refusal to create or update the stream.
func (l *Stream) explain(err error) error {
	api, ok := errors.AsType[*jetstream.APIError](err)
	if !ok {
		return err
	}
	var fix string
	switch code := api.ErrorCode; {
	case code == errCodeSubjectOverlap:
		fix = "set stream.subject_prefix, or adopt that stream with stream.name and stream.manage: false; to move a topic here, first stop all bridges and remove its subjects from its old stream"
	case code == errCodeNotClustered:
		fix = "set stream.replicas to 1, or use a NATS cluster"
	case natsio.HasNoRoom(err) && l.opts.MaxBytes == 0 && l.lastConfig == nil: // The bridge chose the size, and even a small one did not fit.
		fix = "its streams have reserved all of its storage, so raise max_file_store or the account's limit"
	case natsio.HasNoRoom(err), natsio.NeedsMaxBytes(err):
		fix = "set stream.max_bytes to at most half of what the account may store; the state and the grants need the rest"
	case code == errCodeInvalidConfig:
		fix = "check the settings under stream"
	default:
		return err
	}
	return setupErrorf("NATS refuses stream %s (%s); %s", l.opts.Name, api.Description, fix)
}

func checkAdopted(cfg jetstream.StreamConfig) error {
	switch {
	case cfg.Retention != jetstream.LimitsPolicy:
		return setupErrorf("stream %s has %s retention, which drops messages once they are read; use a stream made with `nats stream add --retention limits`", cfg.Name, cfg.Retention)
	case !cfg.AllowDirect:
		return setupErrorf("stream %s lacks allow_direct, which catching up needs; run `nats stream edit %[1]s --allow-direct`", cfg.Name)
	}
	return nil
}

// uncaptured returns the topics of which a stream stores no subject.
func (l *Stream) uncaptured(cfg jetstream.StreamConfig, topics []string) []string {
	return slices.DeleteFunc(slices.Clone(topics), func(topic string) bool {
		root, below := subject.Filter{Subject: l.natsSubject(topic, "")}, subject.Filter{Subject: l.natsSubject(topic, ">"), Pattern: true}
		return slices.ContainsFunc(cfg.Subjects, func(pattern string) bool {
			captured := subject.Filter{Subject: pattern, Pattern: true}
			_, overlaps := captured.Overlap(below)
			return overlaps || captured.Covers(root)
		})
	})
}
