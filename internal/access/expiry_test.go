package access

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestALeaseEndsExactlyWithItsLatestCredential(t *testing.T) {
	for name, lifetimes := range map[string][]time.Duration{
		"never renewed": {time.Hour}, "extended": {time.Second, time.Hour}, "shortened": {time.Hour, time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			lasting := func(d time.Duration) Caller {
				return Caller{Identity: "anna", Expires: time.Now().Add(d), Credential: &Credential{IsToken: true}}
			}
			var holder oneRead
			lease, err := NewGuard(Options{Store: tableStore{table: NewTable()}}).Open(t.Context(), lasting(lifetimes[0]), &holder)
			if err == nil && len(lifetimes) > 1 {
				err = lease.Replace(t.Context(), lasting(lifetimes[1]))
			}
			if err != nil {
				t.Fatal(err)
			}
			defer lease.Close()
			time.Sleep(lifetimes[len(lifetimes)-1] - time.Nanosecond)
			synctest.Wait()
			early := holder.ended.Load()
			time.Sleep(time.Nanosecond)
			if synctest.Wait(); early != nil || holder.ended.Load() != ErrExpired {
				t.Errorf("%s: got %v just before the expiry, and %v at it", name, early, holder.ended.Load())
			}
		})
	}
}
