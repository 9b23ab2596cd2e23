package manual

import (
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// sources joins the files under a folder whose names have one of the endings.
func sources(t *testing.T, folder string, endings ...string) string {
	var text strings.Builder
	err := fs.WalkDir(repository(), folder, func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (entry.Name() == "node_modules" || entry.Name() == ".git"):
			return fs.SkipDir
		case slices.ContainsFunc(endings, func(ending string) bool { return strings.HasSuffix(name, ending) }):
			text.WriteString(read(t, name))
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return text.String()
}

// A test claims a block by the call with which it reads it, so a claim ends with its test.
var claim = regexp.MustCompile(`\b(manual\.Block|sample|section|newReader)\((?:t, )?"([\w/]+\.md)"(?:, ("(?:[^"\\]|\\.)*"))?\)`)

func TestEverySampleHasATest(t *testing.T) {
	claimed := map[Sample]bool{}
	for _, call := range claim.FindAllStringSubmatch(sources(t, ".", "_test.go", ".test.js"), -1) {
		argument, _ := strconv.Unquote(call[3])
		for _, s := range samplesOf(t, call[2]) {
			switch call[1] {
			case "newReader": // It fails if a step is left over.
				claimed[s] = claimed[s] || slices.Contains([]string{"sh", "yaml", "go"}, s.Language)
			case "section":
				claimed[s] = claimed[s] || s.Section == argument
			default:
				claimed[s] = claimed[s] || s.Text == Block(t, s.Page, argument)
			}
		}
	}
	samples := All(t)
	for _, s := range samples {
		// TestSamplesPassCheck has all settings, and the next test has the commands that would start a test or a benchmark.
		if !claimed[s] && s.Language != "yaml" && !onlyGoCommands.MatchString(joinLines(s.Text)) {
			t.Errorf("no test reads this block of %s:\n%s", s.Page, s.Text)
		}
	}
	if len(samples) < 50 {
		t.Errorf("found only %d blocks", len(samples))
	}
}

var (
	onlyGoCommands = regexp.MustCompile(`^(((JETBRIDGE_TESTS=\S+ )?go test|go run -C bench|go install \S+@v\d)[^\n]*\n)+$`)
	goCommand      = regexp.MustCompile("(?:JETBRIDGE_TESTS=([\\w,]+) )?go (test|run -C bench) ([^`\n]+)")
	goTestFlags    = strings.Fields("v run bench benchtime fuzz timeout parallel count race tags")
)

func joinLines(command string) string { return strings.ReplaceAll(command, "\\\n", "") }

func TestTheCommandsForContributorsNameSuitesTestsAndFlagsThatExist(t *testing.T) {
	suites, commands := read(t, "internal/testing/suite/suite.go"), 0
	for _, page := range pages() {
		for _, command := range goCommand.FindAllStringSubmatch(joinLines(read(t, page)), -1) {
			commands++
			for name := range strings.SplitSeq(command[1], ",") {
				if name != "" && !strings.Contains(suites, strconv.Quote(name)) {
					t.Errorf("%s: %s names no suite", page, command[0])
				}
			}
			args := strings.Fields(strings.NewReplacer("'", "", "=", " ").Replace(command[3]))
			folder, ending := "bench", ".go"
			if i := slices.IndexFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "./") }); i >= 0 && command[2] == "test" {
				folder, ending = path.Clean(strings.TrimSuffix(args[i], "...")), "_test.go"
			}
			checkFlags(t, page+": "+command[0], args, sources(t, folder, ending))
		}
	}
	if commands < 10 {
		t.Errorf("found only %d commands", commands)
	}
}

func checkFlags(t *testing.T, command string, args []string, source string) {
	functions := regexp.MustCompile(`(?m)^func ((?:Test|Benchmark|Fuzz)\w+)`).FindAllStringSubmatch(source, -1)
	for i, arg := range args {
		switch flag, isFlag := strings.CutPrefix(arg, "-"); {
		case !isFlag:
		case slices.Contains([]string{"run", "bench", "fuzz"}, flag) && args[i+1] != "^$":
			pattern := regexp.MustCompile(args[i+1])
			if !slices.ContainsFunc(functions, func(f []string) bool { return pattern.MatchString(f[1]) }) {
				t.Errorf("%s matches no test", command)
			}
		case !slices.Contains(goTestFlags, flag) && !regexp.MustCompile(`flag\.\w+\((&[\w.]+, )?"`+flag+`"`).MatchString(source):
			t.Errorf("%s has the unknown flag %s", command, arg)
		}
	}
}
