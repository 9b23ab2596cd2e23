package support

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/jetbridge/jetbridge/internal/nats/natsio"
	"github.com/jetbridge/jetbridge/internal/refusal"
)

// gather returns the answers of all bridges, this one among them, and lists those that gave none.
func (s *Service) gather(ctx context.Context, q question) (answers []*answer, missing []Missing, _ error) {
	ctx, cancel := context.WithTimeout(ctx, 2*answerTimeout)
	defer cancel()
	if s.asking.Acquire(ctx, 1) != nil {
		return nil, nil, refusal.New(refusal.Full, "the bridge is busy with other lookups; try again")
	}
	defer s.asking.Release(1)

	if s.nc.IsConnected() {
		select {
		case <-s.settled:
		case <-ctx.Done():
		}
	}

	var others map[string]*answer
	var unnamed []Missing
	var work sync.WaitGroup
	switch {
	case !s.nc.IsConnected():
		unnamed = []Missing{{Reason: noAnswer, Detail: "this bridge cannot reach NATS, so it cannot ask any other"}}
	case !s.permitted.Load():
		unnamed = []Missing{{Reason: notPermitted, Detail: "NATS does not let this bridge ask any other; allow it to publish and subscribe to " + s.subject("*")}}
	default:
		work.Go(func() { others = s.askOthers(ctx, q) })
		work.Go(func() { unnamed = s.findOlderReleases(ctx) })
	}
	own := s.answer(ctx, q)
	work.Wait()

	add := func(a *answer, seen sighting) {
		switch {
		case a == nil:
			missing = append(missing, seen.missing())
		case a.Error != "":
			missing = append(missing, Missing{Bridge: a.Name, Reason: noAnswer, Detail: a.Error})
		default:
			answers = append(answers, a)
		}
	}
	add(own, sighting{})
	for _, seen := range s.roster.list() {
		add(others[seen.Bridge], seen)
	}
	return answers, append(missing, unnamed...), nil
}

// askOthers returns the answers by bridge. It waits for every bridge that has been heard lately.
func (s *Service) askOthers(ctx context.Context, q question) map[string]*answer {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	q.Number = s.nextNumber()
	arrived := make(chan *answer, maxBridges)
	s.mu.Lock()
	s.waiting[q.Number] = arrived
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.waiting, q.Number)
	}()

	if s.publish(q) != nil {
		return nil
	}
	answers := map[string]*answer{}
	shortest := time.After(shortestWait)
	for shortest != nil || slices.ContainsFunc(s.roster.list(), func(b sighting) bool { return b.expected() && answers[b.Bridge] == nil }) {
		select {
		case a := <-arrived:
			answers[a.Name] = a
		case <-shortest:
			shortest = nil
		case <-ctx.Done():
			return answers
		}
	}
	return answers
}

// findOlderReleases lists the bridges that follow the stream but are too old to answer. Only their consumers show them.
func (s *Service) findOlderReleases(ctx context.Context) (missing []Missing) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	// Such a bridge has only the stream stream.name.
	if !slices.Contains(s.bridge.Streams(), s.opts.Stream) {
		return nil
	}
	stream, err := s.js.Stream(ctx, s.opts.Stream)
	if err == nil {
		consumers := stream.ListConsumers(ctx)
		for info := range consumers.Info() {
			if natsio.IsOlderFollower(info.Config) && len(missing) < maxBridges {
				missing = append(missing, Missing{Reason: olderRelease, Detail: "a bridge that is too old to answer follows the stream, with the consumer " + info.Name})
			}
		}
		err = consumers.Err()
	}
	if err != nil {
		missing = append(missing, Missing{Reason: noAnswer, Detail: "NATS did not list the stream's consumers, so there may be bridges that are too old to answer"})
	}
	return missing
}
