package state

import (
	"strings"
	"testing"
)

func TestSplitTakesOnlyTheEnvelopesParts(t *testing.T) {
	const insert = `"headers":{"operation":"insert"}`
	// The value is empty if the event must not be split.
	for data, value := range map[string]string{
		`{"type":"t","key":"k","value":{"a":[1]},` + insert + `}`:                                                  `{"a":[1]}`,
		`{"type":"t","key":"k","value":7,"old_value":8,"headers":{"operation":"update","txid":"9"}}`:               `7`,
		`{"key":"k","type":"t","value":7,` + insert + `}`:                                                          "",
		`{"type":"t","key":"k\"","value":7,` + insert + `}`:                                                        "",
		`{"type":"t","key":"k","value":{"a":1,"key":"b"},` + insert + `}`:                                          "",
		`{"type":"t","key":"k","value":{"a":1,` + insert + `},"headers":{"operation":"upsert"}}`:                   "",
		`{"type":"t","key":"k","value":7,"headers":{"operation":"upsert"}}`:                                        "",
		`{"type":"t","old_value":{"a":1,"key":"b","value":2},` + insert + `,"key":"k","value":7}`:                  "",
		`{"value":{"a":1,"data":{"type":"u","key":"b","value":2}},` + insert + `,"type":"t","key":"k"}`:            "",
		`{"type":"t","key":"k","value":"` + strings.Repeat("x", maxPacked) + `","headers":{"operation":"insert"}}`: "",
	} {
		subject, entityType, key, rest, ok := new(View).Split(pack(1, `{"id":1,"topic":"a","subject":"s,","occurred_at":"2026-01-02T03:04:05Z","data":`+data+`}`))
		if ok != (value != "") || ok && (subject != `"s,"` || entityType != "t" || key != "k" || !strings.HasPrefix(rest, value) || rest == value) {
			t.Errorf("%.120s gave %q, %q, %q, %q, %t", data, subject, entityType, key, rest, ok)
		}
	}
}
