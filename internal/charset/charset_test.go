package charset

import "testing"

func TestToUTF8(t *testing.T) {
	for data, want := range map[string]string{
		"":                      "",
		"1":                     "1",
		"é":                     "é",
		"\ufeffé":               "é",
		"\ufeff\ufeffé":         "\ufeffé",
		"\xff\xfe\xe9\x001\x00": "é1",
		"\xfe\xff\x00\xe9\x001": "é1",
		"caf\xe9":               "caf\xe9",
		"\ufeffcaf\xe9":         "caf\xe9",
	} {
		if got := ToUTF8([]byte(data)); string(got) != want {
			t.Errorf("%q gave %q, want %q", data, got, want)
		}
	}
}
