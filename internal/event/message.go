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
	Transaction
}

// MaxTransaction is the most messages that readers see together. A larger transaction arrives in several parts.
const MaxTransaction = 1000

// Transaction is a message's place among the consecutive messages that readers must see
// together. The zero value is that of a message that stands alone.
type Transaction struct {
	// Earlier counts the transaction's messages before this one. It is below MaxTransaction.
	Earlier uint16
	// Continues is true unless this message is the transaction's last.
	Continues bool
}

// Start returns the id that precedes the transaction, given the id of this message.
// It is 0 if Earlier reaches back before the first id.
func (t Transaction) Start(id uint64) uint64 { return id - 1 - min(uint64(t.Earlier), id-1) }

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
