package catalog

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/jetbridge/jetbridge/internal/subject"
)

func findRow(t interface{ Fatal(...any) }, columns int, subj string) error {
	c, err := New([]Topic{{Name: "t", Reach: Published, Wildcards: true, Rows: &Rows{[]string{"a", "b"}[:columns]}}}, Limits{})
	if err != nil {
		t.Fatal(err)
	}
	_, err = c.Find(subject.Filter{Topic: "t", Subject: subj})
	return err
}

func TestASubjectThatNoRowCanHaveIsRefusedWithItsEncodedForm(t *testing.T) {
	for _, c := range []struct {
		columns       int
		subject, want string
	}{
		{1, "", ""}, {0, "", ""}, {1, "*", ""}, {2, ">", ""}, {2, "a%2Eb.*", ""}, {2, "a.>", ""},
		{1, "ann@example.com", `write "ann@example%2Ecom",`},
		{1, "ann%40example%2ecom", `write "ann@example%2Ecom",`},
		{1, "Acme, Inc", `write "Acme%2C%20Inc",`},
		{1, "100%", `write "100%25",`},
		{2, "a b.*", `write "a%20b.*",`},
		{2, "acme.com.7", `write "acme%2Ecom.7" or "acme.com%2E7",`},
		{2, "acme", "each subject column (a, b)"},
		{2, "*", "each subject column (a, b)"},
		{1, "acme.>", "each subject column (a)"},
		{0, "acme", "name the topic alone"},
	} {
		if err := findRow(t, c.columns, c.subject); (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestTheSubjectOfAnyRowIsAccepted(t *testing.T) {
	value := rapid.StringOfN(rapid.RuneFrom([]rune("a2E5%.*>, \né+")), 1, 6, -1)
	rapid.Check(t, func(t *rapid.T) {
		if err := findRow(t, 2, subject.EscapeToken(value.Draw(t, "a"))+"."+subject.EscapeToken(value.Draw(t, "b"))); err != nil {
			t.Fatal(err)
		}
	})
}
