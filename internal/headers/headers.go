// Package headers limits the memory that the headers of all HTTP requests take together.
// net/http limits only each request's, to 1 MiB, and reads it before any handler runs.
package headers

import (
	"fmt"
	"net/http"
	"time"

	"github.com/jetbridge/jetbridge/internal/refusal"
)

// A header's size is its bytes, with the URL, plus lineBytes for each line.
const (
	lineBytes = 96
	// An ordinary header is always read, so large ones cannot lock other clients out.
	ordinaryBytes = 16 << 10
	// A large header, such as one with 120 KiB of cookies, waits for one of maxLarge places.
	largeBytes, maxLarge = 160 << 10, 64
	// A huge header is refused unless one of maxHuge places is free. If it waited, it
	// would keep a large header's place meanwhile.
	hugeBytes, maxHuge = 1280 << 10, 16

	// patience is how long a header waits. It is less than the server's ReadHeaderTimeout.
	patience = 8 * time.Second
)

var (
	errNoLargePlace, errNoHugePlace = noPlace(maxLarge, ordinaryBytes), noPlace(maxHuge, largeBytes)

	errTooLarge = refusal.New(refusal.TooLarge, "the header is over the limit of %d KiB, in which each line counts for %d more bytes", hugeBytes>>10, lineBytes)
)

func noPlace(places, over int) *refusal.Error {
	return refusal.New(refusal.Full, "the limit of %d requests at once with a URL and header over %d KiB is reached; try again", places, over>>10)
}

// problem is the RFC 9457 document for one of the refusals above, whose text is ASCII.
func problem(status int, why *refusal.Error) []byte {
	return fmt.Appendf(nil, `{"type":"about:blank","title":%q,"status":%d,"detail":%q,"code":%q}`+"\n", http.StatusText(status), status, why.Reason, why.Code)
}

// place is a request's hold on one of the server's places.
type place struct {
	among chan struct{} // nil while it holds none
}

type placeKey struct{}

// take gives up the place that is held for another, if one is free.
func (p *place) take(among chan struct{}) bool {
	select {
	case among <- struct{}{}:
		p.release()
		p.among = among
		return true
	default:
		return false
	}
}

// await is like take for a request that holds no place, but waits.
func (p *place) await(among chan struct{}) bool {
	select {
	case among <- struct{}{}:
		p.among = among
		return true
	case <-time.After(patience):
		return false
	}
}

func (p *place) release() {
	if p.among != nil {
		<-p.among
		p.among = nil
	}
}

// Size returns about how much memory a request's URL and header take.
func Size(r *http.Request) int {
	size := len(r.RequestURI) + len(r.Host)
	for name, values := range r.Header {
		for _, value := range values {
			size += lineBytes + len(name) + len(value)
		}
	}
	return size
}

// Release frees a request's place, if it has one. It is for a handler that runs for
// long, and accounts for the header's [Size] by itself. Call it on the handler's goroutine.
func Release(r *http.Request) {
	if p, ok := r.Context().Value(placeKey{}).(*place); ok {
		p.release()
	}
}
