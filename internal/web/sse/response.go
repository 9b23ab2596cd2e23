package sse

import (
	"context"
	"errors"
	"net/http"
	"runtime"
	"sync"
	"time"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/wait"
	"github.com/jetbridge/jetbridge/internal/web/wire"
)

// maxKeptBuffer is the largest buffer that goes back to the pool, and that a write may hold while it waits.
const maxKeptBuffer = 96 << 10

// response is one connection. Only end and wake may be called off the request's goroutine.
type response struct {
	handler     *Handler
	server      *http.Server // nil if the request came from none
	multiplexed bool         // the request came over HTTP/2 or later
	w           http.ResponseWriter
	control     *http.ResponseController
	end         context.CancelCauseFunc
	woken       chan struct{}

	session *bridge.Session
	client  wire.Client
	kiosk   bool // the framing is Kiosk, not plain
	plain   plainFraming
}

// scratch is the memory of one write. An idle response has none.
type scratch struct {
	items []bridge.Item
	buf   []byte
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

func (res *response) wake() { wait.Signal(res.woken) }

// stream writes until the session ends or a write fails.
func (res *response) stream(ctx context.Context, req *request) {
	first := res.begin()
	if res.kiosk {
		first = appendData(first, wire.Message{Body: res.client.Welcome(res.session, false)})
	}
	if res.write(first) != nil {
		return
	}
	// The context ends at shutdown, and when the client leaves. Both end the session
	// with ErrRestarting, the one reason that does not count as a refusal.
	defer context.AfterFunc(ctx, func() {
		if !errors.Is(context.Cause(ctx), bridge.ErrRestarting) {
			res.session.NoteEnd(bridge.ErrClientClosed)
		}
		res.session.End(bridge.ErrRestarting)
	})()
	var background sync.WaitGroup
	defer background.Wait()
	defer res.end(nil)
	if res.kiosk {
		// The app may be slow to authorize one subscription, which must not hold up the others' events.
		background.Go(func() {
			if err := req.subscribe(ctx, res.session); err != nil && ctx.Err() == nil {
				res.session.End(refusal.From(err))
			}
		})
	}
	pings := time.NewTicker(req.Ping)
	defer pings.Stop()
	for {
		// Under HTTP/2, a deadline that passes resets the response even while it is idle.
		_ = res.control.SetWriteDeadline(time.Time{})
		select {
		case <-pings.C:
			res.session.Ping()
		case <-res.woken:
			if !res.send() {
				return
			}
		}
	}
}

// send writes one batch. It reports false if that was the last.
func (res *response) send() bool {
	mem := scratches.Get().(*scratch)
	items, more := res.session.Next(mem.items[:0])
	if more && cap(mem.buf) < maxKeptBuffer {
		// This batch is probably full. Growing the buffer step by step would overshoot maxKeptBuffer, and it could not be pooled.
		mem.buf = make([]byte, 0, maxKeptBuffer)
	}
	var last *bridge.Item
	if res.kiosk {
		mem.buf, last = res.encodeKiosk(mem.buf[:0], items)
	} else {
		mem.buf, last = res.plain.encode(mem.buf[:0], items, res.client)
	}
	ended := last != nil
	if ended {
		res.session.NoteEnd(last.Why)
		mem.buf = res.appendEnd(mem.buf, last.Why, last.ID)
	}
	parts := [][]byte{mem.buf}
	if cap(mem.buf) > maxKeptBuffer {
		parts, mem.buf = wire.Detach(mem.buf, 0, items), nil
	}
	clear(items)
	mem.items = items
	err := res.write(parts...)
	scratches.Put(mem)
	if !ended && err == nil {
		res.session.Wrote()
	}
	if more {
		res.wake()
		runtime.Gosched() // so that a long replay does not hold up live readers
	}
	return !ended && err == nil
}

// write sends the parts at once. The router's writer renews the deadline as they are taken.
func (res *response) write(parts ...[]byte) error {
	if len(parts) == 0 || len(parts[0]) == 0 {
		return nil
	}
	var err error
	for ; len(parts) > 0 && err == nil; parts = parts[1:] {
		_, err = res.w.Write(parts[0])
	}
	if err == nil {
		err = res.control.Flush()
		res.handler.warnIfCannotFlush(err)
	}
	if err != nil && res.session != nil {
		res.session.NoteEnd(bridge.Broken(err))
	}
	return err
}

func appendData(b []byte, m wire.Message) []byte {
	return append(m.AppendTo(append(b, "data: "...)), "\n\n"...)
}

// appendEnd says why the response ends. The plain framing has no such message, so there it is an SSE comment.
func (res *response) appendEnd(b []byte, why *refusal.Error, cursor uint64) []byte {
	disconnect := wire.Disconnect(res.client.TurnAway(res.handler.bridge, why), cursor)
	if res.kiosk {
		return appendData(b, wire.Message{Body: disconnect})
	}
	return append(append(append(b, ": "...), disconnect...), '\n')
}
