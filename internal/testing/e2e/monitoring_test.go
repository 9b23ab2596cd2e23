package e2e

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

// selector matches a metric in a query, with its matchers.
var selector = regexp.MustCompile(`\b(?:jetbridge|process|go)_\w+(?:\{[^}]*\})?`)

// TestTheDashboardAndTheAlertsFitTheMetrics has promtool evaluate them on the series of a real bridge.
func TestTheDashboardAndTheAlertsFitTheMetrics(t *testing.T) {
	t.Parallel()
	b := rig.StartBridge(t, "", `
auth: {callback: {url: "http://`+rig.FreeAddress(t)+`/"}}
postgres: {url: "postgres://`+rig.FreeAddress(t)+`/"}
topics: [{name: orders, reach: published, state: true}]
`)
	exposed := b.Keyed("GET", "/metrics", "").Body
	files := filesText(t, "deploy/alerts.yaml") + filesText(t, "deploy/dashboard.json")
	for _, name := range captures(t, files, `\b(jetbridge_\w+)`, 30) {
		if !regexp.MustCompile(`(?m)^` + name + `[{ ]`).MatchString(exposed) {
			t.Errorf("deploy/ names %s, which /metrics lacks", name)
		}
	}
	promtool, err := exec.LookPath("promtool")
	if err != nil {
		t.Skip("promtool is not installed")
	}

	var series, checks []members
	for _, match := range regexp.MustCompile(`(?m)^(\w+)(?:\{(.*)\})? \S+$`).FindAllStringSubmatch(exposed, -1) {
		series = append(series, members{"series": fmt.Sprintf(`%s{job="bridges",instance="one",%s}`, match[1], match[2]), "values": "1+1x10"})
	}
	wantSeries := func(query string) {
		checks = append(checks, members{"expr": "count(" + query + ") > bool 0", "eval_time": "10m", "exp_samples": []members{{"labels": "{}", "value": 1}}})
	}
	var dashboard struct {
		Panels []struct {
			Targets []struct{ Expr, LegendFormat string }
		}
	}
	orPanic(0, json.Unmarshal([]byte(filesText(t, "deploy/dashboard.json")), &dashboard))
	variables := strings.NewReplacer("$job", "bridges", "$topic", "orders", "$__rate_interval", "5m")
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			query := variables.Replace(target.Expr)
			wantSeries(query)
			for _, label := range captures(t, target.LegendFormat, `\{\{(\w+)\}\}`, 0) {
				wantSeries(fmt.Sprintf(`(%s) unless on (%s) vector(1)`, query, label)) // which leaves the series that have the label
			}
		}
	}
	// An alert has no series while all is well, so its selectors are evaluated alone.
	alerts := captures(t, filesText(t, "deploy/alerts.yaml"), `expr: (.*)`, 10)
	for _, query := range slices.Compact(selector.FindAllString(strings.Join(alerts, "\n"), -1)) {
		wantSeries(query)
	}

	check := rig.NewProcess(t, promtool, "test", "rules", "test.yaml")
	check.WriteFile("test.yaml", string(orPanic(yaml.Marshal(members{
		"rule_files": []string{filepath.Join(rig.Root(t), "deploy", "alerts.yaml")},
		"tests":      []members{{"interval": "1m", "input_series": series, "promql_expr_test": checks}},
	}))))
	if check.Launch(); check.Wait() != 0 || len(checks) < 40 {
		t.Errorf("of %d checks, promtool says: %s", len(checks), check.Output())
	}
}
