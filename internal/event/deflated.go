package event

import (
	"sync"
	"sync/atomic"
)

// minDeflateBytes is the size below which compressing an event saves too little.
const minDeflateBytes = 512

// deflated holds an event's compressed form, which the first reader that needs it makes for all.
type deflated struct {
	once sync.Once
	data atomic.Pointer[[]byte]
}

// AllowDeflate makes room for the compressed form, unless the event is small. Call it before the event is shared.
func (e *Event) AllowDeflate() {
	if len(e.JSON) >= minDeflateBytes {
		e.deflated = new(deflated)
	}
}

// DeflateRoom is the most memory that the compressed form can take; a larger one saves too little, and is dropped.
// A cache counts it from the start, so that an entry's size never changes.
func (e *Event) DeflateRoom() int {
	if e.deflated == nil {
		return 0
	}
	return len(e.JSON) * 3 / 4
}

// Deflated returns what deflate makes of the JSON, and calls it at most once for the
// event. It returns nil if the event is to be sent as it is.
func (e *Event) Deflated(deflate func([]byte) []byte) []byte {
	if e.deflated == nil {
		return nil
	}
	e.deflated.once.Do(func() {
		if data := deflate(e.JSON); len(data) <= e.DeflateRoom() {
			e.deflated.data.Store(&data)
		}
	})
	return e.AlreadyDeflated()
}

// AlreadyDeflated returns the compressed form if some reader has made it, and otherwise nil.
func (e *Event) AlreadyDeflated() []byte {
	if e.deflated != nil {
		if data := e.deflated.data.Load(); data != nil {
			return *data
		}
	}
	return nil
}
