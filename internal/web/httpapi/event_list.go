package httpapi

import (
	"bufio"
	"iter"
	"net/http"

	"github.com/klauspost/compress/gzhttp"
	"github.com/klauspost/compress/gzip"
)

// maxCompressors bounds the answers being gzipped, as each holds about 1 MiB until its
// client has read it. Further answers are sent uncompressed.
const maxCompressors = 32

var gzipped, _ = gzhttp.NewWrapper(gzhttp.EnableZstd(false), gzhttp.CompressionLevel(gzip.BestSpeed)) // The options are valid.

// writeEvents answers with a JSON object: the fields, and then "events". It streams the
// events, so that a slow client holds no copy of them, and gzips if the client accepts that.
func (rt *Router) writeEvents(w http.ResponseWriter, r *http.Request, fields string, events iter.Seq[[]byte]) {
	write := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		out := bufio.NewWriterSize(w, 16<<10)
		_, _ = out.WriteString("{" + fields + `,"events":[`) // A later write repeats any error.
		comma := ""
		for event := range events {
			_, _ = out.WriteString(comma)
			if _, err := out.Write(event); err != nil {
				return // The client has gone.
			}
			comma = ","
		}
		_, _ = out.WriteString("]}\n")
		out.Flush()
	})
	if rt.compressors.TryAcquire(1) {
		defer rt.compressors.Release(1)
		write = gzipped(write)
	}
	write(w, r)
}
