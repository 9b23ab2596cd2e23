package e2e

import (
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

// The first bridge dies after five minutes, and the second leaves service discovery after fifteen.
const deadBridges = `
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="rt",instance="a"}', values: 1x5 0x30}
      - {series: 'jetbridge_build_info{job="rt",instance="a"}', values: 1x5 stale}
      - {series: 'up{job="rt",instance="b"}', values: 1x15 stale}
      - {series: 'jetbridge_build_info{job="rt",instance="b"}', values: 1x15 stale}
      - {series: 'jetbridge_build_info{job="staging",instance="c"}', values: 1x25 stale}
      - {series: 'up{job="rt",instance="no bridge"}', values: 0x35}
    promql_expr_test:
      - {expr: 'ALERTS', eval_time: 5m}
      - expr: 'count by (alertname, instance) (ALERTS{alertstate="firing"})'
        eval_time: 10m
        exp_samples: [{labels: '{alertname="BridgeDown",instance="a"}', value: 1}]
      - expr: 'count by (job) (ALERTS{alertstate="firing",alertname="NoBridgeRuns"})'
        eval_time: 20m
        exp_samples: [{labels: '{job="rt"}', value: 1}]
  - interval: 1m
    promql_expr_test:
      - expr: 'count by (alertname) (ALERTS{alertstate="firing"})'
        eval_time: 5m
        exp_samples: [{labels: '{alertname="NoBridgeRuns"}', value: 1}]
`

func TestADeadBridgeFiresAnAlert(t *testing.T) {
	t.Parallel()
	promtool, err := exec.LookPath("promtool")
	if err != nil {
		t.Skip("promtool is not installed")
	}
	check := rig.NewProcess(t, promtool, "test", "rules", "test.yaml")
	check.WriteFile("test.yaml", "rule_files: ["+strconv.Quote(filepath.Join(rig.Root(t), "deploy", "alerts.yaml"))+"]"+deadBridges)
	if check.Launch(); check.Wait() != 0 {
		t.Errorf("promtool says: %s%s", check.Output(), check.Log())
	}
}
