package httpapi

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"reflect"
	"strings"
	"testing"

	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/subject"
)

func wantRefusal(t *testing.T, err error) {
	t.Helper()
	if why, ok := errors.AsType[*refusal.Error](err); !ok || strings.ContainsAny(why.Reason, "\r\n") {
		t.Fatalf("%q is not a refusal of one line", err)
	}
}

func FuzzHistoryQuery(f *testing.F) {
	for _, seed := range []string{"", "since=5&limit=1000&epoch=a;b", "before=007&subject=eu.%3E", "since=1&before=2", "subject=&limit=0", "subject=%"} {
		f.Add(seed)
	}
	request := func(raw string) *http.Request { return &http.Request{URL: &url.URL{RawQuery: raw}} }
	f.Fuzz(func(t *testing.T, raw string) {
		q, err := historyQuery(request(raw))
		if err != nil {
			wantRefusal(t, err)
			return
		}
		if q.Limit < 1 || q.Limit > 1000 || q.Since != nil && q.Before != nil {
			t.Fatalf("accepted %+v", q)
		}
		if given, _ := url.ParseQuery(raw); given.Has("subject") && subject.CheckPattern(q.Filter.Subject) != nil {
			t.Fatalf("a request for a subject reads %q", q.Filter.Subject)
		}
		// Written out again, it asks for the same thing.
		written := url.Values{"limit": {fmt.Sprint(q.Limit)}, "epoch": {q.Epoch}}
		if !q.Filter.WholeTopic() {
			written.Set("subject", q.Filter.Subject)
		}
		for name, id := range map[string]*uint64{"since": q.Since, "before": q.Before} {
			if id != nil {
				written.Set(name, fmt.Sprint(*id))
			}
		}
		if again, err := historyQuery(request(written.Encode())); err != nil || !reflect.DeepEqual(again, q) {
			t.Fatalf("%s gives %+v, %v; want %+v", written.Encode(), again, err, q)
		}
	})
}

func FuzzAdminRequest(f *testing.F) {
	for _, seed := range []string{
		`{"identity":"ann","topic":"orders","subject":"42"}`, "\ufeff" + `{"topic":"orders"}`, `{"topic":"a","subject":""}`,
		`{"topic":"a","Subject":"1"}`, `{"topic":"a","subject":"1","subject":null}`, `[]`,
	} {
		f.Add(seed)
	}
	read := func(body string) (adminRequest, error) {
		return readAdminRequest(httptest.NewRecorder(), httptest.NewRequest("POST", "/", strings.NewReader(body)))
	}
	f.Fuzz(func(t *testing.T, body string) {
		req, err := read(body)
		if err != nil {
			wantRefusal(t, err)
			return
		}
		var written strings.Builder
		encode(&written, req)
		if again, err := read(written.String()); written.Len() <= maxAdminRequestBytes && (err != nil || !reflect.DeepEqual(again, req)) {
			t.Fatalf("%s gives %+v, %v", &written, again, err)
		}
		// A request that names a subject never widens to its topic, nor one that names a topic to the identity.
		if filter, err := req.filter(); err != nil {
			wantRefusal(t, err)
		} else if filter.Topic == "" || filter.WholeTopic() != (req.Subject == nil) {
			t.Fatalf("%s gives %+v", &written, filter)
		}
	})
}
