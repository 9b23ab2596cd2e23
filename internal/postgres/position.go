package postgres

import (
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"
)

// commit names a transaction. Its commit time (micros) tells it from another that a restored database has at the same place.
type commit struct {
	lsn    lsn
	micros int64
}

// position is a place in the log. It is finer than an LSN: it can lie between two messages that were made from one change.
// It is unrelated to a position in a stream. The zero position is before everything.
type position struct {
	commit commit
	// changes counts the transaction's changes that are wholly published. messages counts the published
	// messages of the next change, but only the repeatable ones (see messagesOfEffect).
	changes, messages int
}

const positionFormat = "%x.%x.%d.%d"

func (p position) String() string {
	return fmt.Sprintf(positionFormat, uint64(p.commit.lsn), p.commit.micros, p.changes, p.messages)
}

func parsePosition(text string) (p position, ok bool) {
	_, err := fmt.Sscanf(text, positionFormat, (*uint64)(&p.commit.lsn), &p.commit.micros, &p.changes, &p.messages)
	return p, err == nil
}

// sourcePrefix begins the Jetbridge-Source header that holds a position. It depends on the subject,
// so an event that a service republishes elsewhere with its headers is not taken for the relay's.
func sourcePrefix(slot, natsSubject string) string {
	return fmt.Sprintf("postgres %08x ", crc32.ChecksumIEEE([]byte(slot+" "+natsSubject)))
}

// snapshot says which transactions a query sees.
type snapshot struct {
	// next is the snapshot's xmax: no transaction with this id or a higher one had ended.
	next uint64
	// running has the lower ids whose transactions had not ended.
	running []uint64
}

// Scan reads the text of pg_current_snapshot, which is xmin:xmax:running.
func (s *snapshot) Scan(src any) error {
	text, _ := src.(string)
	var ids []uint64
	for _, field := range strings.FieldsFunc(text, func(r rune) bool { return r == ':' || r == ',' }) {
		id, err := strconv.ParseUint(field, 10, 64)
		if err != nil {
			return err
		}
		ids = append(ids, id)
	}
	if len(ids) < 2 {
		return fmt.Errorf("%q is not a snapshot", text)
	}
	*s = snapshot{ids[1], ids[2:]}
	return nil
}

// sees reports whether the snapshot sees a transaction, which must be known to have committed.
func (s snapshot) sees(txid uint64) bool { return txid < s.next && !slices.Contains(s.running, txid) }

// widen returns the 64 bits of a transaction id of which the log has the lower 32. Postgres
// keeps the ids in use within 2^31 of each other.
func (s snapshot) widen(xid uint32) uint64 {
	return uint64(int64(s.next) + int64(int32(xid-uint32(s.next))))
}
