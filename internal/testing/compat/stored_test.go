package compat

import (
	"archive/zip"
	"bytes"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/lestrrat-go/jwx/v3/jwa"
	"github.com/lestrrat-go/jwx/v3/jws"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

var write = flag.String("write", "", "write a data directory with this build, as testdata/stored-`NAME`.zip")

const secret = "the-secret-of-the-stored-data-fixtures"

// The stream keeps fewer events than were published, so the state must come from its own store.
const settings = `
nats: {embedded: {data_dir: data}}
stream: {max_age: 36500d, max_msgs: 4}
auth: {jwt: {secret: ` + secret + `}}
topics: [{name: orders, reach: consented, state: true}]
`

// bearer is the header for a token that is older than every fixture.
func bearer(t *testing.T, identity, grants string) []string {
	t.Helper()
	claims := fmt.Sprintf(`{"sub":%q,"grants":[%s],"iat":1700000000,"exp":%d}`, identity, grants, time.Now().Add(time.Hour).Unix())
	token, err := jws.Sign([]byte(claims), jws.WithKey(jwa.HS256(), []byte(secret)))
	if err != nil {
		t.Fatal(err)
	}
	return []string{"Authorization", "Bearer " + string(token)}
}

// answers is what the bridge tells of its events and state, byte for byte.
func answers(t *testing.T, b *rig.Bridge) string {
	reader := bearer(t, "reader", `"orders"`)
	lines := []string{b.Get("/head", reader...).Body, b.Get("/state/orders", reader...).Body}
	s := b.Dial("topic=orders&since=4", reader...)
	for range 5 {
		lines = append(lines, s.Next().Raw)
	}
	s.Close()
	return strings.Join(lines, "\n")
}

func TestWriteStoredData(t *testing.T) {
	if *write == "" {
		t.Skip("run with -write NAME when a stored format changes")
	}
	b := rig.StartBridge(t, "", withWildcards)
	for _, m := range [][2]string{
		{"orders.1", rig.Insert("kept", `{"total":10.50}`)},
		{"orders.1", rig.Insert("deleted", "1")},
		{"orders.2", rig.Insert("é *.>", "9007199254740993")},
		{"orders.3", rig.Insert("reset", "1")},
		{"orders.1", `{"type":"item","key":"deleted","headers":{"operation":"delete"}}`},
		{"orders.3", `{"headers":{"control":"reset"}}`},
		{"orders.2", `{"headers":{"control":"snapshot-start"}}`},
		{"orders.2", rig.Insert("in the snapshot", "2")},
	} {
		b.Publish(m[0], m[1])
		b.Get("/state/orders", bearer(t, "reader", `"orders"`)...) // folded before retention takes it
	}
	for _, call := range [][2]string{
		{"/admin/grant", `{"identity":"granted","topic":"orders","subject":"1"}`},
		{"/admin/revoke", `{"identity":"narrowed","topic":"orders","subject":"2"}`},
		{"/admin/revoke", `{"identity":"revoked"}`},
	} {
		if r := b.Keyed("POST", call[0], call[1]); r.Status != 204 {
			t.Fatalf("%s: %+v", call[0], r)
		}
	}
	storePatterns(t, b)
	kept := t.TempDir()
	must(t, os.WriteFile(filepath.Join(kept, "answers.txt"), []byte(answers(t, b)), 0o600))
	writeFixture(t, b, kept, "stored-"+*write)
}

// writeFixture stops the bridge, and packs its data together with the files in kept.
func writeFixture(t *testing.T, b *rig.Bridge, kept, name string) {
	b.Stop()
	must(t, os.Rename(filepath.Join(b.Dir, "data"), filepath.Join(kept, "data")))

	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	must(t, w.AddFS(os.DirFS(kept)))
	must(t, w.Close())
	must(t, os.WriteFile("testdata/"+name+".zip", archive.Bytes(), 0o644))
}

func TestWhatReleasesStoredOpensWhole(t *testing.T) {
	paths, _ := filepath.Glob("testdata/stored-*.zip")
	if len(paths) == 0 {
		t.Fatal("found no fixture")
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			archive, err := zip.OpenReader(path)
			must(t, err)
			defer archive.Close()
			want, err := fs.ReadFile(archive, "answers.txt")
			must(t, err)
			b := rig.NewBridge(t, "", settings)
			must(t, os.CopyFS(b.Dir, archive))
			b.Start()

			if got := answers(t, b); got != string(want) {
				t.Errorf("got\n%s\nwant\n%s", got, want)
			}
			for _, c := range []struct {
				identity, grants, subject string
				status                    int
			}{
				{"granted", "", "1", 200}, {"granted", "", "2", 403},
				{"narrowed", `"orders"`, "1", 200}, {"narrowed", `"orders"`, "2", 403},
				{"revoked", `"orders"`, "1", 401},
			} {
				if r := b.Get("/state/orders/"+c.subject, bearer(t, c.identity, c.grants)...); r.Status != c.status {
					t.Errorf("%+v: got %+v", c, r)
				}
			}
			// The ids go on, and so does the snapshot that was open.
			id := b.Publish("orders.2", `{"headers":{"control":"snapshot-end"}}`)
			var state struct {
				Complete bool
				Events   []struct{ ID uint64 }
			}
			b.Get("/state/orders", bearer(t, "reader", `"orders"`)...).Decode(t, &state)
			if got := fmt.Sprint(id, state); got != "9 {true [{1} {8}]}" {
				t.Errorf("after the snapshot's end: %s", got)
			}
		})
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
