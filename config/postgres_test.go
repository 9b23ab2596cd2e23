package config

import (
	"strings"
	"testing"
)

func TestTableSettingsThatCanNeverWorkAreRefused(t *testing.T) {
	t.Parallel()
	for topic, want := range map[string]string{
		`reach: published, types: {issue: {}}, table: {name: public.issues, columns: [id]}`:                                         `rows of the type "issues"`,
		`reach: published, types: {issues: {}}, table: {name: public.issues, columns: [id]}`:                                        "",
		`reach: published, types: {a.b: {}}, table: {name: 'shop."a.b"', columns: [id]}`:                                            "",
		`reach: consented, grant_from_claims: ["{/org}"], table: {name: t, subject: [org, team], columns: [id]}`:                    "can never match",
		`reach: consented, grant_from_claims: ["{/org}.x"], table: {name: t, subject: [org], columns: [id]}`:                        "can never match",
		`reach: consented, wildcards: true, grant_from_claims: ["{/org}.>"], table: {name: t, subject: [org], columns: [id]}`:       "can never match",
		`reach: consented, wildcards: true, grant_from_claims: ["{/org}.>"], table: {name: t, subject: [org, a, b], columns: [id]}`: "",
		`owner: subject, table: {name: t, readers: [a, b], columns: [id], where: "id > 0"}`:                                         "",
		`owner: subject, table: {name: t, readers: [a], subject: [b], columns: [id]}`:                                               "replaces subject",
		`reach: published, table: {name: t, readers: [a], columns: [id]}`:                                                           "goes only with owner: subject",
	} {
		_, err := loadText(t, "auth: {jwt: {secret: a-secret-of-at-least-thirty-two-bytes}}\ntopics: [{name: t, "+topic+"}]")
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %q", topic, err, want)
		}
	}
}
