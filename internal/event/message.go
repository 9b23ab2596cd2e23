package event

import "time"

// Message is what a producer stored.
type Message struct {
	ID          uint64
	NATSSubject string
	// Subject is NATSSubject as "topic" or "topic.subject", or empty if it cannot be a topic's.
	Subject string
	Stored  time.Time
	Header  map[string][]string
	// BadHeader is true if the message has a header block that cannot be read.
	BadHeader bool
	Body      []byte
}

// HeaderSize is the length of the headers as NATS clients write them.
func HeaderSize(header map[string][]string) int {
	if len(header) == 0 {
		return 0
	}
	n := len("NATS/1.0\r\n\r\n")
	for name, values := range header {
		for _, v := range values {
			n += len(name) + len(": \r\n") + len(v)
		}
	}
	return n
}
