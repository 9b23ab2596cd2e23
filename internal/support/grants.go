package support

import (
	"cmp"
	"context"
	"encoding/base64"
	"net/url"
	"slices"
	"time"

	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/nats/peers"
	"github.com/jetbridge/jetbridge/internal/web/wire"
)

// Records is the answer of GET /admin/grants. All bridges share the store, so Missing is always empty.
type Records struct {
	Grants      []Record        `json:"grants"`
	Revocations []Record        `json:"revocations"`
	Next        string          `json:"next,omitzero"`
	Missing     []peers.Missing `json:"missing"`
}

// Record is a grant or a revocation. The revocation of a whole identity has no topic.
type Record struct {
	Identity string    `json:"identity"`
	Topic    *string   `json:"topic"`
	Subject  *string   `json:"subject"`
	At       time.Time `json:"at"`
	Lifted   bool      `json:"lifted,omitzero"`
	Unstored bool      `json:"unstored,omitzero"`
}

// Grants answers GET /admin/grants.
func (s *Service) Grants(ctx context.Context, query url.Values) (any, error) {
	if err := checkParameters(query, "identity", "limit", "after"); err != nil {
		return nil, err
	}
	identity, err := s.parseIdentity(query)
	if err != nil {
		return nil, err
	}
	limit, err := wire.ParseLimit(query.Get("limit"))
	if err != nil {
		return nil, err
	}
	after, err := base64.RawURLEncoding.DecodeString(query.Get("after"))
	if err != nil {
		return nil, errBadAfter
	}
	var records []access.Listed
	if s.opts.Records != nil {
		if records, err = s.opts.Records(ctx, identity); err != nil {
			return nil, err
		}
	}
	return pageOfRecords(records, string(after), limit), nil
}

// sortKey orders records by topic and subject. An unstored revocation follows the stored record of its filter.
func sortKey(r access.Listed) string {
	key := r.Filter.Topic + "\n" + r.Filter.Subject
	if r.Unstored {
		key += "\n"
	}
	return key
}

func pageOfRecords(records []access.Listed, after string, limit int) Records {
	page := Records{Grants: []Record{}, Revocations: []Record{}, Missing: []peers.Missing{}}
	records = slices.DeleteFunc(records, func(r access.Listed) bool { return sortKey(r) <= after })
	slices.SortFunc(records, func(a, b access.Listed) int { return cmp.Compare(sortKey(a), sortKey(b)) })
	if len(records) > limit {
		records = records[:limit]
		page.Next = base64.RawURLEncoding.EncodeToString([]byte(sortKey(records[limit-1])))
	}
	for _, r := range records {
		record := Record{r.Identity, orNull(r.Filter.Topic), orNull(r.Filter.Subject), r.At.UTC(), r.Lifted, r.Unstored}
		if r.Revokes {
			page.Revocations = append(page.Revocations, record)
		} else {
			page.Grants = append(page.Grants, record)
		}
	}
	return page
}
