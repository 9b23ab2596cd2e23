//go:build linux

package main

import "testing"

func testClient(s session, done *bool) *client {
	return &client{session: s, next: 1, step: 1, last: 3, subscribed: func() {}, finished: func() { *done = true }}
}

func TestScanAcceptsOnlyTheExactSequence(t *testing.T) {
	for _, tc := range []struct {
		name         string
		events       []int
		done, failed bool
	}{
		{"in order", []int{1, 2, 3}, true, false},
		{"short", []int{1, 2}, false, false},
		{"gap", []int{1, 3}, false, true},
		{"duplicate", []int{1, 1, 2, 3}, false, true},
		{"swapped", []int{2, 1, 3}, false, true},
		{"extra", []int{1, 2, 3, 4}, true, true},
	} {
		var msg []byte
		for _, n := range tc.events {
			msg = append(msg, payload(n)...)
		}
		var done bool
		err := testClient(&jetbridgeSession{}, &done).scan(msg)
		if done != tc.done || (err != nil) != tc.failed {
			t.Errorf("%s: done = %v, err = %v", tc.name, done, err)
		}
	}
}
