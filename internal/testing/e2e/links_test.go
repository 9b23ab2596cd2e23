package e2e

import (
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

var (
	fencedBlock = regexp.MustCompile("(?ms)^ *```(\\w*)\n(.*?)^ *```$")
	codeSpan    = regexp.MustCompile("`[^`]*`")
	linkTarget  = regexp.MustCompile(`(?m)\]\(([^)\s]+)[^)]*\)|^\[[^\]]+\]: +(\S+)`)
	headingLine = regexp.MustCompile(`(?m)^#+ +(.+)$`)
	notInAnchor = regexp.MustCompile(`\]\([^)]*\)|[^\pL\pN_ -]`)
)

// checkoutFiles lists the repository's files, less what tools leave in it.
func checkoutFiles(t *testing.T) (names []string) {
	t.Helper()
	err := fs.WalkDir(os.DirFS(rig.Root(t)), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains([]string{".git", "node_modules", "dist", "jetbridge-data"}, entry.Name()):
			return fs.SkipDir
		case entry.Type().IsRegular():
			names = append(names, name)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return names
}

// anchorsOf names a page's headings as GitHub does.
func anchorsOf(prose string) (anchors []string) {
	seen := map[string]int{}
	for _, heading := range headingLine.FindAllStringSubmatch(prose, -1) {
		name := strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-")
		if seen[name]++; seen[name] > 1 {
			name += fmt.Sprint("-", seen[name]-1)
		}
		anchors = append(anchors, name)
	}
	return anchors
}

func TestEveryLinkInTheManualResolves(t *testing.T) {
	files, links := checkoutFiles(t), 0
	prose := func(page string) string { return fencedBlock.ReplaceAllString(filesText(t, page), "") }
	for _, page := range files {
		if path.Ext(page) != ".md" {
			continue
		}
		for _, match := range linkTarget.FindAllStringSubmatch(codeSpan.ReplaceAllString(prose(page), ""), -1) {
			link, err := url.Parse(match[1] + match[2])
			if err != nil {
				t.Errorf("%s: %v", page, err)
				continue
			}
			if link.IsAbs() {
				continue
			}
			links++
			target := page
			if link.Path != "" {
				target = path.Join(path.Dir(page), link.Path)
			}
			switch {
			case !slices.ContainsFunc(files, func(name string) bool { return strings.HasPrefix(name+"/", target+"/") }):
				t.Errorf("%s links to %s, and there is no %s", page, link, target)
			case link.Fragment != "" && !slices.Contains(anchorsOf(prose(target)), link.Fragment):
				t.Errorf("%s links to %s, and %s has no such heading", page, link, target)
			}
		}
	}
	if links < 50 {
		t.Errorf("found only %d links", links)
	}
}
