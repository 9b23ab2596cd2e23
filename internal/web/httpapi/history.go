package httpapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/subject"
	"github.com/jetbridge/jetbridge/internal/web/wire"
)

const (
	// historyTimeout bounds a request's wait for its turn, together with its reading.
	historyTimeout = 20 * time.Second
	// maxHistoryReads bounds the answers being gathered, of about 1 MiB each at most.
	maxHistoryReads = 64
	// maxUnsentHistory bounds the gathered answers that slow clients hold. An answer of
	// up to smallHistory takes no more than its connection does, and is not counted.
	maxUnsentHistory, smallHistory = 64 << 20, 32 << 10
)

var (
	errHistorySlow = refusal.New(refusal.Unavailable, "the history could not be read within %s; try again", historyTimeout)
	errHistoryFull = refusal.New(refusal.Full, "%d MiB of history are being sent to slow clients; try again", maxUnsentHistory>>20)
)

// MountHistory mounts /history. It calls countAnswer for each answer.
func (rt *Router) MountHistory(countAnswer func()) {
	reads, unsent := semaphore.NewWeighted(maxHistoryReads), semaphore.NewWeighted(maxUnsentHistory)
	serve := func(w http.ResponseWriter, r *http.Request, caller access.Caller) error {
		q, err := historyQuery(r)
		if err != nil {
			return err
		}
		var answer bridge.History
		err = rt.bridge.Guard().WithPermit(r.Context(), caller, q.Filter, func(p *access.Permit) error {
			ctx, cancel := context.WithTimeout(r.Context(), historyTimeout)
			defer cancel()
			err := reads.Acquire(ctx, 1)
			if err == nil {
				defer reads.Release(1)
				q.Filter, q.MaySee = p.Filter, caller.Viewer().MaySee
				answer, err = rt.bridge.Feed(p.Topic.Stream).History(ctx, q)
			}
			if errors.Is(err, context.DeadlineExceeded) {
				return errHistorySlow
			}
			return err
		})
		if err != nil {
			return err
		}
		var size int64
		for _, e := range answer.Events {
			size += int64(len(e.JSON))
		}
		if size > smallHistory {
			if !unsent.TryAcquire(size) {
				return errHistoryFull
			}
			defer unsent.Release(size)
		}
		countAnswer()
		fields := fmt.Sprintf(`"more":%t,"truncated":%t,"head":%d,"epoch":%q`, answer.More, answer.Truncated, answer.Head.ID, answer.Head.Epoch)
		if r.URL.Query().Has("proof") {
			fields += fmt.Sprintf(`,"proof":%q`, answer.Head.Proof)
		}
		rt.writeEvents(w, r, fields+whoField(r, caller), func(yield func([]byte) bool) {
			for _, e := range answer.Events {
				if !yield(e.JSON) {
					return
				}
			}
		})
		return nil
	}
	rt.Reader("GET /history/{topic}", serve)
	rt.Reader("GET /history/{topic}/{subject...}", serve)
}

func historyQuery(r *http.Request) (q bridge.HistoryQuery, err error) {
	query, errQuery := wire.ParseParams(r.URL.RawQuery)
	subj, errSubject := subjectOf(r)
	limit, errLimit := wire.ParseLimit(query.Get("limit"))
	if err := cmp.Or(errQuery, errSubject, wire.CheckOnce(query, "since", "before", "epoch", "proof", "limit"), errLimit); err != nil {
		return q, err
	}
	since, badSince := wire.ParseID("since", query.Get("since"))
	before, badBefore := wire.ParseID("before", query.Get("before"))
	proof, badProof := wire.ParseProof(query.Get("proof"))
	if why := cmp.Or(badSince, badBefore, badProof); why != nil {
		return q, why
	}
	if since != nil && before != nil {
		return q, refusal.New(refusal.Invalid, "since and before do not go together; send one of them")
	}
	filter := subject.Filter{Topic: r.PathValue("topic"), Subject: subj}
	return bridge.HistoryQuery{Filter: filter, Since: since, Before: before, Epoch: query.Get("epoch"), Proof: proof, Limit: limit}, nil
}
