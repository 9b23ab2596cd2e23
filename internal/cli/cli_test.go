package cli

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/alecthomas/kong"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) {
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "JETBRIDGE_") {
			os.Unsetenv(name)
		}
	}
	goleak.VerifyTestMain(m)
}

type result struct {
	stdout, stderr string
	err            error
}

func run(ctx context.Context, stdin string, args ...string) result {
	var stdout, stderr strings.Builder
	err := Run(ctx, args, Process{Name: "jetbridge", Stdin: strings.NewReader(stdin), Stdout: &stdout, Stderr: &stderr})
	return result{stdout.String(), stderr.String(), err}
}

func (r result) want(t *testing.T, stdout string) {
	t.Helper()
	if r.err != nil || r.stdout != stdout {
		t.Errorf("output %q, error %v; want %q", r.stdout, r.err, stdout)
	}
}

func (r result) wantError(t *testing.T, parts ...string) {
	t.Helper()
	if r.err == nil {
		t.Fatalf("output %q and no error, want one with %q", r.stdout, parts)
	}
	for _, part := range parts {
		if !strings.Contains(r.err.Error(), part) || strings.Contains(r.err.Error(), "\n") {
			t.Errorf("error %q, want one line with %q", r.err, part)
		}
	}
}

func settingsFile(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "jetbridge.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestEveryCommandHasAnExampleAndEveryFlagIsInTheManual(t *testing.T) {
	page, err := os.ReadFile("../../docs/commands.md")
	if err != nil {
		t.Fatal(err)
	}
	shared, _, _ := strings.Cut(string(page), "\n## ")
	overview := strings.Join(strings.Fields(run(t.Context(), "").stdout), " ") // A long line is wrapped.
	for _, command := range kong.Must(&commands{}).Model.Children {
		help := run(t.Context(), "", command.Name, "--help")
		if help.err != nil || !strings.Contains(help.stdout, "\n    jetbridge "+command.Name) || !strings.Contains(overview, command.Help) {
			t.Errorf("%s lacks help or an example: %+v", command.Name, help)
		}
		run(t.Context(), "", "help", command.Name).want(t, help.stdout)

		_, section, found := strings.Cut(string(page), "\n## "+command.Name+"\n")
		section, _, _ = strings.Cut(section, "\n## ")
		if !found {
			t.Errorf("the manual lacks %s", command.Name)
		}
		for _, flag := range command.Flags {
			if !strings.Contains(shared+section, "`--"+flag.Name+"`") {
				t.Errorf("the manual lacks %s --%s", command.Name, flag.Name)
			}
		}
	}
}

func TestMistakesOnTheCommandLine(t *testing.T) {
	for args, want := range map[string]string{
		"sevre":                          "jetbridge --help",
		"pub":                            "jetbridge pub --help",
		"token":                          "--sub",
		"token --sub a --ttl soon":       "--ttl",
		"dev Orders":                     "must start with a-z",
		"dev --listen 0.0.0.0:8080":      "--listen must be a loopback address",
		"dev --nats-listen [::]:4222":    "--nats-listen must be a loopback address",
		"pub orders.* {}":                "wildcard",
		"pub orders/42 {}":               "such as orders.42",
		"pub orders messages.json":       "< FILE",
		"pub orders. {}":                 "the subject is empty",
		"pub orders {} -H audience":      "header 1 must be",
		"pub orders --subject-prefix a.": "--subject-prefix",
		"tail orders:":                   "the subject is empty",
		"tail orders --since 1.5":        "--since must be",
		"tail orders --url nats://a":     "--url must be",
	} {
		run(t.Context(), "", strings.Fields(args)...).wantError(t, want)
	}
}

func TestCheckRefusesWhatServeDoes(t *testing.T) {
	const topics = "topics: [{name: orders, reach: published}]\n"
	for text, want := range map[string]string{
		"auth: {anonymous: true}":         "topics is missing",
		topics:                            "auth has no method",
		topics + "auth: {anonymus: true}": "line 2: unknown key auth.anonymus",
		topics + "auth: {jwt: {public_key_file: jetbridge.yaml}}":                                      "auth.jwt.public_key_file",
		topics + "auth: {anonymous: true}\ntls: {cert_file: jetbridge.yaml, key_file: jetbridge.yaml}": "PEM",
	} {
		path := settingsFile(t, text)
		run(t.Context(), "", "check", "--config", path).wantError(t, want)
		run(t.Context(), "", "serve", "--config", path).wantError(t, want)
		if entries, _ := os.ReadDir(filepath.Dir(path)); len(entries) != 1 {
			t.Errorf("a refusal left files behind: %v", entries)
		}
	}
}

func TestWhereSettingsAreFound(t *testing.T) {
	check := func(args ...string) result { return run(t.Context(), "", append([]string{"check"}, args...)...) }
	named := func(topic string) string { return settingsFile(t, "topics: [{name: "+topic+"}]") }
	t.Chdir(t.TempDir())
	check().wantError(t, "--config", "jetbridge dev")
	check("--config", "absent.yaml").wantError(t, "cannot read absent.yaml")

	t.Setenv("JETBRIDGE_AUTH_ANONYMOUS", "true")
	t.Setenv("JETBRIDGE_TOPICS", "[{name: variable, reach: published}]")
	check().want(t, "ok: variable (published)\n")
	t.Setenv("JETBRIDGE_TOPICS", "")

	t.Chdir(filepath.Dir(named("here")))
	check().want(t, "ok: here (principal)\n")
	t.Setenv("JETBRIDGE_CONFIG", named("there"))
	check().want(t, "ok: there (principal)\n")
	r := check("-c", named("flag"))
	r.want(t, "ok: flag (principal)\n")
	if !strings.Contains(r.stderr, "no possible reader") {
		t.Errorf("standard error %q lacks the warning", r.stderr)
	}
}

func TestDevStaysOnLoopback(t *testing.T) {
	for given, want := range map[string]string{"9090": "127.0.0.1:9090", ":9090": "127.0.0.1:9090", "localhost:0": "127.0.0.1:0", "[::1]:1": "[::1]:1"} {
		if got, err := loopback("--listen", given); got != want {
			t.Errorf("%s gave %q, %v; want %s", given, got, err, want)
		}
	}
}

func TestTailTakesTheBridgesAddressOrTheSockets(t *testing.T) {
	for given, want := range map[string]string{
		"a:1": "http://a:1", "https://a/live/": "https://a/live", "http://a/events": "http://a/events",
		"ws://a": "http://a", "ws://a/events": "http://a", "wss://a/live/events/": "https://a/live",
	} {
		if got, err := bridgeURL(given); err != nil || got.String() != want {
			t.Errorf("%s gave %v, %v; want %s", given, got, err, want)
		}
	}
}

func TestShellQuote(t *testing.T) {
	for name, want := range map[string]string{
		"jetbridge":                     "jetbridge",
		"./jetbridge":                   "./jetbridge",
		"/home/o'neil/my bin/jetbridge": `'/home/o'\''neil/my bin/jetbridge'`,
	} {
		if got := shellQuote(name); got != want {
			t.Errorf("%s gave %s, want %s", name, got, want)
		}
	}
}

func TestVersion(t *testing.T) {
	run(t.Context(), "", "--version").want(t, "jetbridge (devel)\n")
	if got := (Process{Version: "v1.2.3"}).version(); got != "v1.2.3" {
		t.Errorf("the linker's version became %s", got)
	}
}

func TestTokenNeedsASecret(t *testing.T) {
	run(t.Context(), "", "token", "--sub", "alice", "-c", settingsFile(t, "")).wantError(t, "auth.jwt.secret")
}
