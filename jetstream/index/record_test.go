package index

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/jetbridge/jetbridge/internal/event"
)

func segmentOfSubjects(subject func(i int) string) (s segment, ids map[string][]uint64) {
	ids = map[string][]uint64{}
	for i := range 32 << 10 {
		m := event.Message{ID: 1<<50 + uint64(i) + 1, NATSSubject: subject(i), Stored: time.Unix(1, int64(i))}
		s.add(&m)
		ids[m.NATSSubject] = append(ids[m.NATSSubject], m.ID)
	}
	return s, ids
}

func TestRecordsGiveBackEveryIDInAtMostEightBytes(t *testing.T) {
	for _, subjects := range []int{1, 100, 10_000, 1 << 30} {
		rng := rand.New(rand.NewPCG(1, 0))
		s, want := segmentOfSubjects(func(int) string { return fmt.Sprint("orders.", rng.IntN(subjects)) })
		var records []record
		size := 0
		for _, r := range s.records("epoch", 7) {
			stored, err := decode(r.encode())
			if err != nil || stored.Number != 7*shards+uint64(len(records)) || stored.After != s.after || stored.Through != s.through {
				t.Fatalf("got %+v, %v", stored, err)
			}
			records, size = append(records, stored), size+len(r.encode())
		}
		for subject, ids := range want {
			hash := hashOf(subject)
			if got, err := records[shardOf(hash)].idsOf(hash); err != nil || !slices.Equal(got, ids) {
				t.Fatalf("%s: got %v (%v), want %v", subject, got, err, ids)
			}
		}
		perID := float64(size) / float64(len(s.hashes))
		if t.Logf("%d subjects: %.1f bytes for each id", subjects, perID); perID > 8 {
			t.Error("that is too many")
		}
	}
}

func FuzzRecord(f *testing.F) {
	var s segment
	for i, subject := range []string{"a", "a", "b", "a"} {
		s.add(&event.Message{ID: uint64(i + 200), NATSSubject: subject})
	}
	f.Add(s.records("epoch", 0)[shardOf(hashOf("a"))].encode(), hashOf("a"))
	f.Fuzz(func(t *testing.T, data []byte, hash uint32) {
		r, err := decode(data)
		if err != nil {
			return
		}
		ids, _ := r.idsOf(hash)
		previous := r.After.ID
		for _, id := range ids {
			if id <= previous || id > r.Through.ID {
				t.Fatalf("%v are not in order above %d and up to %d", ids, r.After.ID, r.Through.ID)
			}
			previous = id
		}
	})
}
